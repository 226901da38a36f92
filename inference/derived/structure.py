"""Which sites are summed out together, and which Dirichlet sites are conjugate to them."""

from collections.abc import Collection
from typing import NamedTuple

import jax

from mmtopics.inference.derived.forms import Form, joined
from mmtopics.inference.derived.sites import Site
from mmtopics.inference.derived.tracing import EXTRA, LABELS, REGIONS, TAGS, Traced
from mmtopics.models.batch import Vectors

_OTHER_PARTS = "index", "items", "weights", "possible", "mask", "scale"


def emits_vectors(site: Site) -> bool:
    """Whether the site is an emission of continuous items."""
    return site.family == "emission" and isinstance(
        jax.tree.unflatten(*site.parts["items"]), Vectors
    )


def main_part(site: Site) -> str:
    """The part that holds a site's density, or from which that follows."""
    if site.role == "choice":
        return "chances"
    names = "topics", "chance", "concentration", "log_prob", "mean"
    return next(name for name in names if name in site.parts)


def density_parts(site: Site) -> list[str]:
    """All the parts that a site's density depends on."""
    return [main_part(site), *(part for part in _OTHER_PARTS if part in site.parts)]


def density_form(traced: Traced, sites: Collection[Site]) -> Form:
    """The form of all that these sites' densities depend on."""
    return joined(traced.form(site, *density_parts(site)) for site in sites)


def is_conjugate(traced: Traced, site: Site, name: str) -> bool:
    """Whether the Dirichlet site `name` enters this site's density conjugately, or not at all."""
    if name in traced.form(site, *_OTHER_PARTS).reads:
        return False
    form = traced.form(site, part := main_part(site))
    is_probability = part in ("chances", "chance", "topics") and not emits_vectors(site)
    return name not in form.reads or (is_probability and form.is_conjugate_in(name))


class Group(NamedTuple):
    """Sites whose densities are multiplied, before their choices are summed out.

    That is a plate of positions, or else one site that belongs to a whole document.
    """

    name: str
    sites: tuple[Site, ...]
    # The local sites that it reads: those to which it is conjugate, and the others.
    conjugate: tuple[str, ...]
    drawn: tuple[str, ...]

    @property
    def choices(self) -> list[Site]:
        """The choices that are made for each position."""
        return [site for site in self.sites if site.role == "choice" and site.plate]

    @property
    def observed(self) -> list[Site]:
        """The sites that are observed."""
        return [site for site in self.sites if site.role == "observed"]


def groups_of(traced: Traced, hidden: Collection[str] = ()) -> list[Group]:
    """The groups of a document's density, without the `hidden` observed sites."""
    members: dict[tuple[bool, str], list[Site]] = {}
    for site in traced.with_role("choice", "observed"):
        if site.in_documents and site.name not in hidden:
            members.setdefault((site.plate is None, site.plate or site.name), []).append(site)
    groups = []
    for (is_alone, name), sites in members.items():
        reads = density_form(traced, sites).reads
        read = [local for local in traced.with_role("local") if local.name in reads]
        conjugate = tuple(
            local.name
            for local in read
            if local.is_dirichlet and all(is_conjugate(traced, site, local.name) for site in sites)
        )
        drawn = tuple(local.name for local in read if local.name not in conjugate)
        group = Group(name, tuple(sites), conjugate, drawn)
        if is_alone or group.observed:  # Choices that nothing observes sum to 1.
            groups.append(group._replace(name=group.observed[0].name if group.observed else name))
    return groups


def drawn_sites(traced: Traced, groups: Collection[Group]) -> list[str]:
    """The local sites whose part in the bound is estimated from draws."""
    locals_ = traced.with_role("local")
    needed = {name for group in groups for name in group.drawn}
    for site in locals_:
        needed |= density_form(traced, [site]).reads
    return [site.name for site in locals_ if site.name in needed]


def observed_data(traced: Traced, site: Site) -> frozenset[str]:
    """The fields of the batch that an observed site explains. For a factor, all that it reads."""
    return traced.form(
        site, *(["log_prob"] if site.family == "factor" else ["value", "items"])
    ).reads


def hidden_sites(traced: Traced, *, labels_too: bool) -> frozenset[str]:
    """The sites that prediction leaves out: the responses, and perhaps those of the labels."""
    found = set()
    for site in traced.with_role("observed"):
        data = observed_data(traced, site)
        is_response = any(name.startswith(EXTRA) for name in data)
        if (is_response or (labels_too and LABELS in data)) and data.isdisjoint({REGIONS, TAGS}):
            found.add(site.name)
    return frozenset(found)


def inputs_read(traced: Traced, hidden: Collection[str]) -> frozenset[str]:
    """All that a document's density reads, without the `hidden` sites."""
    kept = [site for group in groups_of(traced, hidden) for site in group.sites]
    return density_form(traced, kept + traced.with_role("local")).reads

"""Which sites read which, how they do so, and which are summed out together."""

from collections.abc import Collection

import jax

from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS, REGIONS, TAGS, Analysed
from mmtopics.inference.derived.analysis.forms import Form, joined
from mmtopics.inference.derived.reading.sites import Part, Site
from mmtopics.models.batch import Vectors

_OTHER_PARTS: tuple[Part, ...] = "index", "items", "weights", "possible", "mask", "scale"


def emits_vectors(site: Site) -> bool:
    """Whether the site is an emission of continuous items."""
    return site.kind == "emission" and isinstance(jax.tree.unflatten(*site.parts["items"]), Vectors)


def main_part(site: Site) -> Part:
    """The part that holds a site's density, or from which that follows."""
    if site.role == "choice":
        return "chances"
    names: tuple[Part, ...] = "topics", "chance", "log_prob", "mean"
    return next(name for name in names if name in site.parts)


def density_parts(site: Site) -> list[Part]:
    """All the parts that a site's density depends on."""
    return [main_part(site), *(part for part in _OTHER_PARTS if part in site.parts)]


def density_form(traced: Analysed, sites: Collection[Site]) -> Form:
    """The form of all that these sites' densities depend on."""
    return joined(traced.form(site, *density_parts(site)) for site in sites)


def readers_of(traced: Analysed, name: str) -> list[Site]:
    """The other sites whose densities depend on this one."""
    sites = traced.with_role("parameter", "local", "choice", "observed")
    return [one for one in sites if one.name != name and name in density_form(traced, [one]).reads]


def enters_only(traced: Analysed, reader: Site, name: str) -> bool:
    """Whether a site enters a reader's density only by its main part, and not by a mask, say."""
    return name not in traced.form(reader, *_OTHER_PARTS).reads


def enters_as_probability(traced: Analysed, reader: Site, name: str) -> bool:
    """Whether a site enters a reader's density as sums and products within a probability."""
    part = main_part(reader)
    is_probability = part in ("chances", "chance", "topics") and not emits_vectors(reader)
    is_polynomial = traced.form(reader, part).is_conjugate_in(name)
    return is_probability and is_polynomial and enters_only(traced, reader, name)


def enters_as_product(traced: Analysed, reader: Site, name: str) -> bool:
    """Whether it enters a probability with no sums, so that the choices say which entries count."""
    is_summed = name in traced.form(reader, main_part(reader)).summed
    return enters_as_probability(traced, reader, name) and not is_summed


def plates_of(traced: Analysed, hidden: Collection[str] = ()) -> dict[str, list[Site]]:
    """The sites whose densities are multiplied before their choices are summed out.

    Each list is a plate of positions, or else one site of a whole document. It goes by the name of
    its first observed site. The `hidden` sites are left out.
    """
    members: dict[tuple[bool, str], list[Site]] = {}
    for site in traced.with_role("choice", "observed"):
        if site.in_documents and site.name not in hidden:
            members.setdefault((site.plate is None, site.plate or site.name), []).append(site)
    found = {}
    for (is_alone, name), sites in members.items():
        observed = [site.name for site in sites if site.role == "observed"]
        if is_alone or observed:  # Choices that nothing observes sum to 1.
            found[observed[0] if observed else name] = sites
    return found


def observed_data(traced: Analysed, site: Site) -> frozenset[str]:
    """The fields of the batch that a site observes. Without a value, all that it reads."""
    if site.kind == "factor" and "value" not in site.parts:
        return traced.form(site, "log_prob").reads
    return traced.form(site, "value", "items").reads


def hidden_sites(traced: Analysed, *, labels_too: bool) -> frozenset[str]:
    """The sites that prediction leaves out: the responses, and perhaps those of the labels."""
    found = set()
    for site in traced.with_role("observed"):
        data = observed_data(traced, site)
        is_response = any(name.startswith(EXTRA) for name in data)
        if (is_response or (labels_too and LABELS in data)) and data.isdisjoint({REGIONS, TAGS}):
            found.add(site.name)
    return frozenset(found)


def inputs_read(traced: Analysed, hidden: Collection[str]) -> frozenset[str]:
    """All that a document's density reads, without the `hidden` sites."""
    kept = [site for sites in plates_of(traced, hidden).values() for site in sites]
    return density_form(traced, kept + traced.with_role("local")).reads

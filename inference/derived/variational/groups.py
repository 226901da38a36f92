"""The groups of sites in a document's density, and how each reads the document's own sites."""

from collections.abc import Collection
from typing import NamedTuple

from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.analysis.structure import density_form, plates_of
from mmtopics.inference.derived.families import family_of
from mmtopics.inference.derived.families.family import Conjugate
from mmtopics.inference.derived.reading.sites import Site


class Group(NamedTuple):
    """One of `plates_of`."""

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


def groups_of(traced: Analysed, hidden: Collection[str] = ()) -> list[Group]:
    """The groups of a document's density, without the `hidden` observed sites."""

    def is_conjugate(local: Site, sites: list[Site]) -> bool:
        family, name = family_of(traced, local), local.name
        readers = (site for site in sites if name in density_form(traced, [site]).reads)
        return isinstance(family, Conjugate) and all(
            family.is_conjugate(traced, reader, name) for reader in readers
        )

    groups = []
    for name, sites in plates_of(traced, hidden).items():
        reads = density_form(traced, sites).reads
        read = [local for local in traced.with_role("local") if local.name in reads]
        conjugate = tuple(local.name for local in read if is_conjugate(local, sites))
        drawn = tuple(local.name for local in read if local.name not in conjugate)
        groups.append(Group(name, tuple(sites), conjugate, drawn))
    return groups


def drawn_sites(traced: Analysed, groups: Collection[Group]) -> list[str]:
    """The local sites whose part in the bound is estimated from draws."""
    locals_ = traced.with_role("local")
    needed = {name for group in groups for name in group.drawn}
    for site in locals_:
        needed |= traced.form(site, *family_of(traced, site).prior_parts(site)).reads
    return [site.name for site in locals_ if site.name in needed]

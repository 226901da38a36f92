"""The families of continuous sites. To add one, write its file, and list it in `FAMILIES`."""

from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families import dirichlet, gamma, normal
from mmtopics.inference.derived.families.family import Family
from mmtopics.inference.derived.reading.sites import Site

# A site belongs to the first that takes it, and the last takes any.
FAMILIES: tuple[Family, ...] = (
    dirichlet.Dirichlet(),
    *gamma.FAMILIES,
    normal.GaussianMeans(),
    normal.Continuous(),
)


def family_of(traced: Analysed, site: Site) -> Family:
    """The family of a shared or local continuous site."""
    return next(family for family in FAMILIES if family.takes(traced, site))


def sampled_family(site: Site) -> Family:
    """The family in whose places a sampler holds a continuous site."""
    return next((own for own in FAMILIES if site.distribution in own.distributions), FAMILIES[-1])

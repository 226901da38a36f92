"""Finding the sites whose spread is learned, whether they are written centred or not."""

from collections.abc import Iterator
from math import prod

import numpyro.distributions as dist

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.reading.sites import Argument, Part, Site

# Each is a location plus a scale times a standard variable.
_SHIFTED_AND_SCALED = (
    *(dist.Normal, dist.Laplace, dist.StudentT, dist.Cauchy, dist.Logistic),
    *(dist.MultivariateNormal, dist.GaussianRandomWalk),
)
LOCATION, SCALE, ROOT = Argument("loc"), Argument("scale"), Argument("scale_tril")


def can_be_standardised(site: Site) -> bool:
    """Whether a site is latent, and its prior has a location and a scale."""
    return site.is_continuous and site.distribution in _SHIFTED_AND_SCALED


def multipliers(traced: Analysed) -> dict[str, tuple[int, int]]:
    """For each site that is written non-centred, as in `spread * raw`: that node, and its power."""
    found: dict[str, list[tuple[int, int]]] = {}
    for spread, power, other in _products(traced):
        of_spread, powers = traced.form_of(spread), traced.form_of(other).powers
        spreads = traced.latent(of_spread.reads)
        if not spreads or any(site.in_documents for site in spreads):
            continue
        size = sum(prod(site.shape) for site in spreads)
        for raw in filter(can_be_standardised, traced.latent(powers.keys() - of_spread.reads)):
            if powers[raw.name] <= {0, 1} and (size < prod(raw.shape) or not of_spread.signed):
                found.setdefault(raw.name, []).append((spread, power))
    # Of a global spread and one for each entry, the first is the one that mixes slowly.
    types = traced.program.types
    return {name: min(own, key=lambda one: types[one[0]].size) for name, own in found.items()}


def _products(traced: Analysed) -> Iterator[tuple[int, int, int]]:
    """Each factor, its power and what it multiplies, outside the distributions' own densities."""
    behind: set[int] = set()
    for site in traced.with_role("parameter", "local", "choice", "observed"):
        parts: list[Part] = [part for part in site.parts if isinstance(part, Argument)]
        if not site.is_continuous:
            parts = ["mean" if "mean" in site.parts else structure.main_part(site)]
        behind.update(node for part in parts for node in site.parts[part].nodes)
    for equation, inputs, outputs in reversed(traced.program.steps):
        if not behind.isdisjoint(outputs):
            behind.update(inputs)
            if equation.primitive.name == "mul":
                yield from ((inputs[0], 1, inputs[1]), (inputs[1], 1, inputs[0]))
            elif equation.primitive.name == "div":
                yield inputs[1], -1, inputs[0]

"""Looking inside the distribution of a NumPyro site."""

from typing import Any

import numpyro.distributions as dist

_WRAPPERS = dist.Independent, dist.ExpandedDistribution, dist.MaskedDistribution


def layers_of(distribution: Any) -> list[Any]:
    """The wrappers that plates, masks and `to_event` have added, and last the distribution."""
    layers = [distribution]
    while isinstance(layers[-1], _WRAPPERS):
        layers.append(layers[-1].base_dist)
    return layers


def core_of(support: Any) -> Any:
    """A constraint, without the wrappers that `to_event` puts around it."""
    while isinstance(support, dist.constraints.independent):
        support = support.base_constraint
    return support

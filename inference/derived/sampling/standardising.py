"""Moving a spread while its effects keep their values in the other parameterisation.

Given its effects, a spread can hardly move if the data say little of them. Given the standardised
effects, it can hardly move if the data say much. One step of each kind serves both cases (Yu and
Meng 2011). So a centred site keeps its standardised value here, and a non-centred one keeps its
product with the spread.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from mmtopics.inference.derived.analysis.spreads import LOCATION, ROOT, SCALE
from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.plan import Names


class _Map(NamedTuple):
    """A value is `location` + `scale` × what it keeps. The scale may be a Cholesky factor."""

    location: Array
    scale: Array
    is_matrix: bool = False


def _map_of(at: At, name: str) -> _Map:
    traced, site = at.traced, at.traced.sites[name]
    if traced.form(site, LOCATION, SCALE, ROOT).reads.isdisjoint(traced.nodes):
        node, power = traced.multipliers[name]
        spread = traced.program.run(at.run.known, [node])[node]
        return _Map(
            jnp.zeros(()),
            spread.reshape(spread.shape[max(spread.ndim - len(site.shape), 0) :]) ** -power,
        )
    location = at.part(name, LOCATION) if LOCATION in site.parts else jnp.zeros(())
    if ROOT in site.parts:
        return _Map(location, at.part(name, ROOT), is_matrix=True)
    scale = at.part(name, SCALE)
    is_walk = site.distribution is dist.GaussianRandomWalk  # Its scale has no axis for the steps.
    return _Map(location, scale[0, ..., None] if is_walk else scale)


def kept(at: At, names: Names) -> dict[str, Array]:
    """What each of these sites keeps while the spreads move."""
    found = {}
    for name in names:
        location, scale, is_matrix = _map_of(at, name)
        away = at.places[name] - location
        if is_matrix:
            identity = jnp.broadcast_to(jnp.eye(scale.shape[-1]), scale.shape)
            found[name] = _times(solve_triangular(scale, identity, lower=True), away)
        else:
            found[name] = away / scale
    return found


def restored(at: At, standard: Arrays) -> tuple[At, dict[str, Array]]:
    """The state with these sites rebuilt from what they `kept`, and each one's log Jacobian."""
    jacobians = {}
    for site in at.traced.latent(standard):
        (location, scale, is_matrix), own = _map_of(at, site.name), standard[site.name]
        at = at.moved({site.name: location + (_times(scale, own) if is_matrix else scale * own)})
        stretch = jnp.diagonal(scale, axis1=-2, axis2=-1) if is_matrix else scale
        jacobians[site.name] = jnp.broadcast_to(jnp.log(jnp.abs(stretch)), own.shape)
    return at, jacobians


def _times(matrices: Array, vectors: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrices, vectors, precision="highest")

"""The variational families of a document's continuous sites: their draws and expectations.

A Dirichlet or Beta site has a Dirichlet q. Any other has a diagonal Normal q, in NumPyro's
unconstrained coordinates.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import softmax
from jaxtyping import Array, Float, Int

from mmtopics.inference.blocks import dirichlet
from mmtopics.inference.derived.terms import Weight
from mmtopics.inference.numerics.special import digamma, log_gamma

ByDocument = Float[Array, " documents"]
Arrays = Mapping[str, Array]

# A concentration of 0 rules an entry out. This does as much, and keeps every formula finite.
LEAST_CONCENTRATION = 1e-8
# How far a Gamma's shape is raised before it is drawn, which leaves errors near 1e-3.
_BOOSTS = 3


class Local(NamedTuple):
    """Each document's q, as arrays by site name."""

    # Of the Dirichlet sites.
    gamma: Arrays
    # Of the others.
    mean: Arrays
    log_sd: Arrays
    # The fraction of a natural-gradient step that last succeeded.
    step: ByDocument
    # It fixes the document's draws, so that its bound is the same function at every pass.
    seed: Int[Array, " documents"]


def by_document(array: Array) -> ByDocument:
    """Sum over every axis but the first."""
    return array.reshape(len(array), -1).sum(1)


def like_rows(values: Array, array: Array) -> Array:
    """Give one value for each document the axes that it needs to broadcast against the array."""
    return jnp.expand_dims(values, range(1, array.ndim))


def mean_weight(gamma: Array) -> Weight:
    """E[θ]."""
    return Weight(gamma / gamma.sum(-1, keepdims=True), jnp.zeros(len(gamma)))


def mean_field_weight(gamma: Array, *, rescale: bool) -> Weight:
    """exp E[log θ]. With `rescale`, a factor for each document is kept apart, against underflow."""
    rows = gamma.reshape(-1, gamma.shape[-1])
    log_factor = -1 / rows.max(-1) - digamma(rows.sum(-1))
    if gamma.dtype == jnp.float32:
        values = dirichlet.weights(rows).linear
    else:
        values = jnp.exp(dirichlet.expected_log(rows) - log_factor[:, None])
    log_factor = log_factor.reshape(len(gamma), -1)
    log_scale = log_factor.max(1) if rescale else jnp.zeros(len(gamma))
    if not rescale or log_factor.shape[1] > 1:
        values *= jnp.exp(log_factor - log_scale[:, None]).reshape(-1, 1)
    return Weight(values.reshape(gamma.shape), log_scale)


def dirichlet_divergence(gamma: Array, alpha: Array) -> ByDocument:
    """KL(Dirichlet(γ) ‖ Dirichlet(α)), where α broadcasts against γ."""
    total = gamma.sum(-1, keepdims=True)
    by_entry = log_gamma(alpha) - log_gamma(gamma)
    by_entry += (gamma - alpha) * (digamma(gamma) - digamma(total))
    return by_document(by_entry) + by_document(log_gamma(total[..., 0]) - log_gamma(alpha.sum(-1)))


def natural_gradient(gamma: Array, gradient: Array) -> Array:
    """Divide a gradient in γ by the Fisher information, diag ψ′(γ) − ψ′(Σγ), in linear time."""

    def inverse_trigamma(x: Array) -> Array:
        return 1 / jnp.asarray(jax.jvp(digamma, (x,), (jnp.ones_like(x),))[1])

    inverse = inverse_trigamma(gamma)
    gap = inverse_trigamma(gamma.sum(-1, keepdims=True)) - inverse.sum(-1, keepdims=True)
    shared = (gradient * inverse).sum(-1, keepdims=True) / jnp.maximum(gap, 1e-6)
    return (gradient + shared) * inverse


def noise_for(local: Local, names: list[str], n_draws: int) -> dict[str, Array]:
    """The random numbers behind the draws of these sites, with the draws on the first axis.

    They come in mirrored pairs, and the Normal ones have a variance of exactly 1. That removes the
    error of whatever is linear in a site, and most of what is quadratic.
    """

    def for_document(seed: Array) -> dict[str, Array]:
        found = {}
        for number, name in enumerate(names):
            key = jax.random.fold_in(jax.random.key(seed), number)
            is_dirichlet = name in local.gamma
            shape = (local.gamma if is_dirichlet else local.mean)[name].shape[1:]
            whole = n_draws // 2, 1 + _BOOSTS * is_dirichlet, *shape
            # So that the bound is the same function in float64.
            uniform = jax.random.uniform(key, whole, jnp.float32, 1e-6, 1 - 1e-6).astype(float)
            uniform = jnp.concatenate([uniform, 1 - uniform])
            normal = jax.lax.erf_inv(2 * uniform[:, :1] - 1)
            normal /= jnp.sqrt(jnp.mean(normal**2, axis=0, keepdims=True))
            found[name] = jnp.concatenate([normal, jnp.log(uniform[:, 1:])], axis=1)
        return found

    return jax.vmap(for_document, out_axes=2)(local.seed) if names else {}


def dirichlet_draw(gamma: Array, noise: Array) -> Array:
    """A draw from Dirichlet(γ) that is a smooth function of γ, and needs no loop.

    Gamma(a) is Gamma(a + 1) U^(1/a), and for a large shape it is nearly the cube of a Normal
    (Wilson and Hilferty 1931).
    """
    shape = gamma + _BOOSTS
    root = jnp.maximum(1 - 1 / (9 * shape) + noise[0] / (3 * jnp.sqrt(shape)), 1e-3)
    logs = sum(noise[1 + boost] / (gamma + boost) for boost in range(_BOOSTS))
    # The floor keeps log θ finite.
    return softmax(jnp.log(shape * root**3) + logs) + 1e-30

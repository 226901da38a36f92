"""What the samplers share: a sweep with θ integrated out, and averaging over sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import one_hot
from jaxtyping import Array, Float, Int

from mmtopics.inference import draws
from mmtopics.models.batch import Data

# Marks a token that has no assignment yet; its one-hot row is all zero.
UNASSIGNED = -1
# Sweep t weighs about t³ in an average, so burn-in fades without having to be marked.
_RECENCY = 3


class Chain(NamedTuple):
    assignments: Int[Array, "rows width"]
    counts: Float[Array, "rows choices"]

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_choices: int) -> "Chain":
        return cls(jnp.full(shape, UNASSIGNED, jnp.int32), jnp.zeros((shape[0], n_choices)))


def conditional(
    others: Float[Array, "rows choices"], likelihood: Float[Array, "rows choices"]
) -> Float[Array, "rows choices"]:
    """p(z_n = k | the rest) ∝ (N_k without token n + α_k) p(token n | k)."""
    weights = others * likelihood
    return weights / weights.sum(-1, keepdims=True)


def tally(
    assignments: Int[Array, "rows width"], weights: Float[Data, "rows width"], n_choices: int
) -> Float[Array, "rows choices"]:
    counts = (one_hot(assignments, n_choices, dtype=jnp.int32) * (weights > 0)[..., None]).sum(1)
    return counts.astype(weights.dtype)


def _last_token(weights: Float[Array, "rows width"]) -> Int[Array, ""]:
    """Where the longest row ends; a sweep need not visit the padding beyond."""
    return jnp.max(jnp.where(weights.any(0), jnp.arange(weights.shape[1]) + 1, 0))


def running_average(average: Any, latest: Any, n_sweeps: Int[Array, ""]) -> Any:
    """Fold in sweep number `n_sweeps`, counted from 0."""
    rate = (_RECENCY + 1) / (n_sweeps + _RECENCY + 1)
    return jax.tree.map(lambda old, new: old + rate * (new - old), average, latest)


def sweep(
    u: Float[Array, "rows width"],
    weights: Float[Array, "rows width"],
    chain: Chain,
    conditional_at: Callable[[Array, Array], Float[Array, "rows choices"]],
    kept: Float[Array, "rows width choices"] | None = None,
) -> tuple[Chain, Float[Array, "rows choices"], Float[Array, "rows width choices"] | None]:
    """Redraw each position in turn, in all rows at once.

    `conditional_at(position, counts without that token)` gives the probabilities to draw from.
    Their sum over a row's tokens is returned too, as a less noisy stand-in for its counts, and
    each is added to `kept`.
    """
    n_choices = chain.counts.shape[1]

    def visit(position: Array, carry: Any) -> Any:
        (assignments, counts), expected, kept = carry
        present = weights[:, position, None]
        others = counts - present * one_hot(assignments[:, position], n_choices)
        probabilities = conditional_at(position, others)
        drawn = draws.categorical(u[:, position], probabilities)
        counts = others + present * one_hot(drawn, n_choices)
        kept = None if kept is None else kept.at[:, position].add(probabilities)
        moved = Chain(assignments.at[:, position].set(drawn), counts)
        return moved, expected + present * probabilities, kept

    start = chain, jnp.zeros_like(chain.counts), kept
    chain, expected, kept = jax.lax.fori_loop(0, _last_token(weights), visit, start)
    return chain, expected, kept

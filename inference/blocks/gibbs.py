"""What the samplers share: a sweep with θ integrated out, and averaging over sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import one_hot
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import add_at, row_sums
from mmtopics.inference.numerics.draws import uniform
from mmtopics.inference.numerics.special import log_gamma
from mmtopics.models.batch import Data, Items

# Marks a token that has no assignment yet; its one-hot row is all zero.
_UNASSIGNED = -1
# Sweep t has a weight of about t³ in the average, so early sweeps fade and no burn-in need be set.
_RECENCY = 3

Assignments = Int[Array, "rows width"]
# (position, the row's counts without that token) -> the probabilities to draw from
ConditionalAt = Callable[[Array, Array], Array]


class Global(NamedTuple):
    """A sampler's shared state: the latest parameters, and the average of its Stats."""

    params: Any  # the latest draw
    average: Any  # Stats, averaged over sweeps
    n_sweeps: Int[Array, ""]
    priors: Any

    def after(self, draw: Any, stats: Any) -> "Global":
        """The state after a sweep that drew these parameters and gave these Stats."""
        rate = (_RECENCY + 1) / (self.n_sweeps + _RECENCY + 1)
        average = jax.tree.map(lambda old, new: old + rate * (new - old), self.average, stats)
        return Global(draw, average, self.n_sweeps + 1, self.priors)


class Chain(NamedTuple):
    """The assignments of each row's tokens, and how many tokens have each choice."""

    assignments: Assignments
    counts: Float[Array, "rows choices"]

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_choices: int) -> "Chain":
        """A chain in which no token is assigned yet."""
        return cls(jnp.full(shape, _UNASSIGNED, jnp.int32), jnp.zeros((shape[0], n_choices)))


class Tokens(NamedTuple):
    """A Gibbs sweep over tokens whose assignments depend on each other through their counts.

    Attributes:
        assignments: Documents × positions. −1 marks a token that has no assignment yet.
        weights: The items' weights: 1 for a token, and 0 for padding.
        n_choices: How many values an assignment may take.
        conditional_at: `(position, counts) ->` that position's probabilities, as documents ×
            choices. `counts` holds each document's assignments, without the token itself.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mmtopics.inference.blocks import Tokens
        >>> likelihood = jnp.array([[[1.0, 0.0], [0.0, 1.0]]])  # documents × positions × topics
        >>> def lda_conditional(position, counts):
        ...     odds = (counts + 0.1) * likelihood[:, position]
        ...     return odds / odds.sum(-1, keepdims=True)
        >>> tokens = Tokens(jnp.array([[-1, -1]]), jnp.ones((1, 2)), 2, lda_conditional)
        >>> tokens.redraw(jax.random.key(0)).tolist()
        [[0, 1]]
    """

    assignments: Assignments
    weights: Float[Data, "rows width"]
    n_choices: int
    conditional_at: ConditionalAt

    def redraw(self, key: PRNGKeyArray) -> Assignments:
        """Draw each position in turn, in all the documents at once.

        Args:
            key: A JAX random key.

        Returns:
            The new assignments.
        """
        chain = Chain(
            self.assignments, count_assignments(self.assignments, self.weights, self.n_choices)
        )
        u = uniform(key, self.assignments.shape)
        return sweep(u, jnp.asarray(self.weights), chain, self.conditional_at)[0].assignments

    def conditionals(self) -> Float[Array, "rows width choices"]:
        """Each token's distribution given all the others, which a `Conditional` shows to `verify`.

        Returns:
            Documents × positions × choices.
        """
        own = one_hot(self.assignments, self.n_choices) * self.weights[..., None]
        others = own.sum(1, keepdims=True) - own
        return jax.vmap(self.conditional_at, (0, 1), 1)(jnp.arange(own.shape[1]), others)


def unassigned(items: Items) -> Assignments:
    """Assignments that mark every item as not yet drawn."""
    return jnp.full(items.weights.shape, _UNASSIGNED, jnp.int32)


def conditional(
    others: Float[Array, "rows choices"], likelihood: Float[Array, "rows choices"]
) -> Float[Array, "rows choices"]:
    """p(z_n = k | the rest) ∝ (N_k without token n + α_k) p(token n | k)."""
    weights = others * likelihood
    return weights / weights.sum(-1, keepdims=True)


def count_assignments(
    assignments: Assignments, weights: Float[Data, "rows width"], n_choices: int
) -> Float[Array, "rows choices"]:
    """How many of each row's tokens have each choice. Padding and unassigned ones are skipped."""
    cells = jnp.arange(len(weights))[:, None] * n_choices + jnp.maximum(assignments, 0)
    counted = ((weights > 0) & (assignments != _UNASSIGNED)).astype(jnp.int32)
    counts = add_at(jnp.zeros(len(weights) * n_choices, jnp.int32), cells, counted)
    return counts.reshape(-1, n_choices).astype(weights.dtype)


def log_prior(
    counts: Float[Array, "rows topics"], alpha: Float[Array, " topics"]
) -> Float[Array, " rows"]:
    """log p(z), with θ integrated out."""
    by_topic = jnp.where(counts > 0, log_gamma(counts + alpha[None]) - log_gamma(alpha)[None], 0)
    length = counts.sum(-1)
    total = jnp.where(length > 0, log_gamma(length + alpha.sum()) - log_gamma(alpha.sum()), 0)
    return row_sums(by_topic) - total


def sweep(
    u: Float[Array, "rows width"],
    weights: Float[Array, "rows width"],
    chain: Chain,
    conditional_at: ConditionalAt,
    kept: Float[Array, "rows width choices"] | None = None,
) -> tuple[Chain, Float[Array, "rows choices"], Float[Array, "rows width choices"] | None]:
    """Redraw each position in turn, in all rows at once.

    The sum of a row's conditionals is returned too, as a less noisy stand-in for its counts, and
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
        moved = Chain(assignments.at[:, position].set(drawn.astype(assignments.dtype)), counts)
        return moved, expected + present * probabilities, kept

    # A sweep need not visit the padding beyond the longest row.
    end = jnp.max(jnp.where(weights.any(0), jnp.arange(weights.shape[1]) + 1, 0))
    start = chain, jnp.zeros_like(chain.counts), kept
    chain, expected, kept = jax.lax.fori_loop(0, end, visit, start)
    return chain, expected, kept

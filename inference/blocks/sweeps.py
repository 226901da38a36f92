"""A Gibbs sweep that visits each position in turn, in many documents at once.

Here the documents are the *last* axes of every array. A sum over the choices then adds whole rows,
which a CPU does several times faster than summing within each short row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.blocks import emission
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import add_at, stored, take
from mmtopics.models.batch import Data, Items, Words

# Marks a token that has no assignment yet.
UNASSIGNED = -1

Assignments = Int[Array, "rows width"]
ByChoice = Float[Array, "choices *columns"]
# (position, each column's counts without that token) -> the odds of the token's choices
OddsAt = Callable[[Array, Array], Array]


class Chain(NamedTuple):
    """The assignments of each column's tokens, and how many tokens have each choice."""

    assignments: Int[Array, "width *columns"]
    counts: ByChoice

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_choices: int) -> "Chain":
        """A chain in which no token is assigned yet."""
        return cls(jnp.full(shape, UNASSIGNED, jnp.int32), jnp.zeros((n_choices, *shape[1:])))

    @classmethod
    def of(cls, assignments: Array, weights: Data, n_choices: int) -> "Chain":
        """Count these assignments. The weights broadcast to their shape."""
        flat = len(assignments), math.prod(assignments.shape[1:])
        weights = jnp.broadcast_to(weights, assignments.shape).reshape(flat)
        counts = count_assignments(assignments.reshape(flat).T, weights.T, n_choices)
        return cls(assignments, counts.T.reshape(n_choices, *assignments.shape[1:]))


class Sweep(NamedTuple):
    """Tokens whose assignments depend on each other through their document's counts."""

    assignments: Assignments
    weights: Float[Data, "rows width"]
    n_choices: int
    odds_at: OddsAt

    def redraw(self, key: PRNGKeyArray) -> Assignments:
        """Draw each position in turn, in all the documents at once."""
        weights = jnp.asarray(self.weights).T
        chain = Chain.of(self.assignments.T, weights, self.n_choices)
        u = draws.uniform(key, (2, *weights.shape))
        return sweep(u, weights, chain, self.odds_at)[0].assignments.T

    def conditionals(self) -> Float[Array, "rows width choices"]:
        """Each token's distribution given all the others."""
        own = jax.nn.one_hot(self.assignments, self.n_choices) * self.weights[..., None]
        others = (own.sum(1, keepdims=True) - own).transpose(1, 2, 0)
        odds = jax.vmap(self.odds_at)(jnp.arange(len(others)), others).transpose(2, 0, 1)
        return odds / odds.sum(-1, keepdims=True)


def count_assignments(
    assignments: Assignments, weights: Float[Data, "rows width"], n_choices: int
) -> Float[Array, "rows choices"]:
    """How many of each row's tokens have each choice. Padding and unassigned ones are skipped."""
    cells = jnp.arange(len(weights))[:, None] * n_choices + jnp.maximum(assignments, 0)
    counted = ((weights > 0) & (assignments != UNASSIGNED)).astype(jnp.int32)
    counts = add_at(jnp.zeros(len(weights) * n_choices, jnp.int32), cells, counted)
    return counts.reshape(-1, n_choices).astype(weights.dtype)


def logs_by_position(
    topics: emission.Topics, items: Items
) -> Float[Array, "width topics documents"]:
    """log p(item | topic), in the layout of a sweep."""
    if not isinstance(items, Words):
        return emission.log_likelihood(topics, items).transpose(1, 2, 0)
    table = jnp.log(topics).T
    by_position: Array = jax.lax.map(lambda ids: take(table, ids).T, jnp.asarray(items.ids).T)
    return by_position


def odds_from(weights: Float[Array, "*#cells"], logs: ByChoice) -> ByChoice:
    """weights × exp(logs), scaled so that no column underflows."""
    logs = stored(logs)
    return weights * jnp.exp(logs - stored(logs.max(0))[None])


def sweep(
    u: Float[Array, "2 width *columns"],
    weights: Float[Array, "width *#columns"],
    chain: Chain,
    odds_at: OddsAt,
    tally: Callable[[Any, Array, Array], Any] = lambda sums, position, chances: sums,
    sums: Any = (),
) -> tuple[Chain, Any]:
    """Redraw each position in turn. `tally` may add each conditional to some `sums`."""
    choices = jax.lax.broadcasted_iota(jnp.int32, chain.counts.shape, 0)

    def visit(position: Array, carry: Any) -> Any:
        (assignments, counts), sums = carry
        present = weights[position][None]
        others = counts - jnp.where(choices == assignments[position][None], present, 0)
        odds = odds_at(position, others)
        drawn, total = draws.down_columns(u[:, position], odds)
        counts = others + jnp.where(choices == drawn[None], present, 0)
        moved = Chain(assignments.at[position].set(drawn.astype(assignments.dtype)), counts)
        return moved, tally(sums, position, odds * (present / total[None]))

    # A sweep need not visit the padding beyond the longest document.
    is_used = weights.any(tuple(range(1, weights.ndim)))
    end = jnp.max(jnp.where(is_used, jnp.arange(len(weights)) + 1, 0), initial=0)
    moved, sums = loops.up_to(end, visit, (chain, sums), len(weights))
    kept = jnp.where(weights > 0, moved.assignments, chain.assignments)
    return moved._replace(assignments=kept), sums

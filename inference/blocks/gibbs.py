"""What the samplers share: a sweep with θ integrated out, and averaging over sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.blocks.sweeps import UNASSIGNED, Sweep
from mmtopics.inference.blocks.sweeps import Assignments as Assignments
from mmtopics.inference.blocks.sweeps import count_assignments as count_assignments
from mmtopics.inference.numerics.arrays import row_sums
from mmtopics.inference.numerics.special import log_gamma
from mmtopics.models.batch import Data, Items

# Sweep t has a weight of about t³ in the average, so early sweeps fade and no burn-in need be set.
_RECENCY = 3
# A prior that is worth so many tokens holds θ at its mean.
_HOLDING = 1e6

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
        return self._by_columns().redraw(key)

    def conditionals(self) -> Float[Array, "rows width choices"]:
        """Each token's distribution given all the others, which a `Conditional` shows to `verify`.

        Returns:
            Documents × positions × choices.
        """
        return self._by_columns().conditionals()

    def _by_columns(self) -> Sweep:
        return Sweep(*self[:3], lambda position, others: self.conditional_at(position, others.T).T)


def unassigned(items: Items) -> Assignments:
    """Assignments that mark every item as not yet drawn."""
    return jnp.full(items.weights.shape, UNASSIGNED, jnp.int32)


def sweep_alpha(
    alpha: Float[Array, " topics"], assignments: Assignments
) -> Float[Array, " topics"]:
    """α, except in a first sweep, which gets a prior that holds θ at its mean.

    Under a small α, a document's first tokens would pull all the others into their topics,
    whatever those are, and later sweeps would hardly free them.
    """
    is_first = (assignments == UNASSIGNED).all()
    return jnp.where(is_first, alpha * (_HOLDING / alpha.sum()), alpha)


def log_prior(
    counts: Float[Array, "rows topics"], alpha: Float[Array, " topics"]
) -> Float[Array, " rows"]:
    """log p(z), with θ integrated out."""
    by_topic = jnp.where(counts > 0, log_gamma(counts + alpha[None]) - log_gamma(alpha)[None], 0)
    length = counts.sum(-1)
    total = jnp.where(length > 0, log_gamma(length + alpha.sum()) - log_gamma(alpha.sum()), 0)
    return row_sums(by_topic) - total

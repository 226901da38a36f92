"""A Gibbs sweep of plain LDA with θ integrated out: a faster form of `gibbs.sweep`.

The topics are arranged in a grid. A token first draws a column from the columns' sums, which a CPU
adds a whole row at a time, and then draws a topic in that column. So a token's K probabilities are
never stored.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.blocks import at_once, emission, gibbs
from mmtopics.inference.blocks.emission import Topics
from mmtopics.inference.blocks.gibbs import Assignments, Tokens
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import add_at, take
from mmtopics.models.batch import Items, Words

# The grid's rows and columns are unrolled, so beyond this the plain form is used.
MOST_TOPICS = draws.MOST_UNROLLED**2


class LdaTokens(NamedTuple):
    """p(z_n = k | ·) ∝ (the other tokens' count of k + `others`_k + α_k) p(item n | k)."""

    topics: Topics
    items: Items
    assignments: Assignments
    alpha: Float[Array, " topics"]
    # The counts of the document's tokens of another kind.
    others: Float[Array, "rows topics"] | int = 0

    def plain(self) -> Tokens:
        """The same conditionals as general `Tokens`, which are simpler but slower."""
        likelihood, _ = emission.likelihood(self.topics, self.items)
        rest = self.others + self.alpha[None]

        def conditional_at(n: Array, others: Array) -> Array:
            odds = (others + rest) * likelihood[:, n]
            return odds / odds.sum(-1, keepdims=True)

        return Tokens(self.assignments, self.items.weights, len(self.topics), conditional_at)

    def conditionals(self) -> Float[Array, "rows width topics"]:
        """Each token's distribution given all the others."""
        return self.plain().conditionals()

    def redraw(self, key: PRNGKeyArray, *, is_caption: bool = False) -> Assignments:
        """Draw a new topic for each position in turn, in all the documents at once.

        An accelerator draws all the positions at once too, unless they are a short caption.
        """
        n_topics, weights = len(self.topics), self.items.weights
        if not self.topics.size:  # A corpus may have no labels.
            return self.assignments
        counts = self.others + gibbs.count_assignments(self.assignments, weights, n_topics)
        if at_once.is_wanted() and not (is_caption and weights.shape[1] <= at_once.SHORT):
            if isinstance(self.items, Words):
                given = self.topics, jnp.asarray(self.items.ids), self.assignments
                return at_once.redraw_words(key, counts, self.alpha, *given)
            logs = emission.log_likelihood(self.topics, self.items)
            return at_once.redraw(key, counts, self.alpha, logs)
        alpha = self.alpha if is_caption else gibbs.sweep_alpha(self.alpha, self.assignments)
        if n_topics > MOST_TOPICS:
            return self._replace(alpha=alpha).plain().redraw(key)
        if isinstance(self.items, Words):
            table, ids = self.topics.T, jnp.asarray(self.items.ids)
        else:
            table = emission.likelihood(self.topics, self.items)[0].reshape(-1, n_topics)
            ids = jnp.arange(len(table)).reshape(weights.shape)
        return sweep(key, table, ids, jnp.asarray(weights), self.assignments, counts, alpha[None])


def sweep(
    key: PRNGKeyArray,
    table: Float[Array, "words topics"],
    ids: Int[Array, "rows width"],
    weights: Float[Array, "rows width"],
    assignments: Assignments,
    counts: Float[Array, "rows topics"],
    alpha: Float[Array, "#rows topics"],
) -> Assignments:
    """Redraw each token in two short steps: a column of a grid of topics, then a row of it."""
    n_topics = alpha.shape[1]
    n_columns = min(n_topics, 16 if n_topics <= 256 else draws.MOST_UNROLLED)
    table, counts, prior = (
        jnp.pad(each, ((0, 0), (0, -n_topics % n_columns))) for each in (table, counts, alpha)
    )
    (n_rows, size), starts = counts.shape, jnp.arange(len(counts)) * counts.shape[1]
    bands = [slice(start, start + n_columns) for start in range(0, size, n_columns)]
    down = jnp.arange(0, size, n_columns)[:, None]

    def visit(flat: Array, token: Any) -> tuple[Array, Array]:
        word, weight, old, u, v = token
        flat = add_at(flat, starts + jnp.maximum(old, 0), -weight * (old >= 0))
        others = flat.reshape(n_rows, size)
        sums = sum((others[:, b] + prior[:, b]) * take(table[:, b], word) for b in bands)
        column = draws.among(u, jnp.unstack(sums, axis=1))
        topics = column[None] + down
        cells = starts[None] + topics
        odds = take(flat, cells) + take(prior.ravel(), cells if len(prior) > 1 else topics)
        odds *= take(table.ravel(), word[None] * size + topics)
        new = column + n_columns * draws.among(v, jnp.unstack(odds))
        return add_at(flat, starts + new, weight), new

    u, v = draws.uniform(key, (2, *ids.T.shape))
    _, drawn = jax.lax.scan(visit, counts.ravel(), (ids.T, weights.T, assignments.T, u, v))
    return drawn.T.astype(assignments.dtype)

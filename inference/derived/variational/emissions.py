"""log Σ_k p_k p(item | topic k), in whichever of three forms is fastest for the items.

Each form's `logs` takes proportions with any leading axes, and gives a value for each entry of its
`weights`. Its gradient is the E-step's sum over the tokens, so φ is never stored.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, Float, Int

from mmtopics.inference.blocks import emission
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Items, Vectors, Words

# One table for all documents, or a table for each.
Topics = Float[Array, "*tables topics words"]
Bias = Float[Array, "*tables topics"]
Proportions = Float[Array, "*leading documents choices"]
ByEntry = Float[Array, "*leading documents entries"]

_TINY = 1e-30
# Finite, so that 0 × log 0 is 0, and far below any log-likelihood that matters.
_IMPOSSIBLE = -1e5


def safe_log(probabilities: Array) -> Array:
    """A logarithm with a finite value and no gradient at 0. A negative number still gives NaN."""
    is_zero = jnp.abs(probabilities) <= _TINY
    return jnp.where(is_zero, _IMPOSSIBLE, jnp.log(jnp.where(is_zero, 1, probabilities)))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def summed_out(logs: Array, axes: tuple[int, ...]) -> Array:
    """`logsumexp` over some choices. Its second derivative holds their probabilities still.

    Newton's step is then that of EM. The true curvature would let one step empty a whole topic.
    """
    return logsumexp(logs, axes)


@summed_out.defjvp
def _slope(
    axes: tuple[int, ...], logs: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    chances = jax.nn.softmax(jax.lax.stop_gradient(logs[0]), axes)
    return summed_out(logs[0], axes), (chances * tangents[0]).sum(axes)


def summed_or_averaged(logs: Array, axes: tuple[int, ...], is_even: Array | None) -> Array:
    """`summed_out` or, if `is_even`, the mean over the choices' possible values."""
    if not axes:
        return logs
    if is_even is None:
        return summed_out(logs, axes)
    is_possible = logs != -jnp.inf
    mean = jnp.where(is_possible, logs, 0).sum(axes) / jnp.maximum(is_possible.sum(axes), 1)
    return jnp.where(is_even, mean, summed_out(logs, axes))


class Dense(NamedTuple):
    """Documents as rows of word counts, so that a step is two matrix products."""

    weights: Float[Array, "documents words"]
    topics: Float[Array, "choices words"]

    def logs(self, proportions: Proportions) -> ByEntry:
        """The log probability of each word of the vocabulary."""
        return jnp.log(dot(proportions, self.topics) + _TINY)


class Columns(NamedTuple):
    """The probability of each of a document's words, under each topic that it may choose."""

    weights: Float[Array, "documents width"]
    columns: Float[Array, "documents width choices"]

    def logs(self, proportions: Proportions) -> ByEntry:
        """The log probability of each position's word."""
        totals = jnp.einsum("dnk,...dk->...dn", self.columns, proportions, precision="highest")
        return jnp.log(totals + _TINY)

    def terms(self, proportions: Float[Array, "documents _ choices"]) -> tuple[Array, Array]:
        """With proportions for each position: its log probability, and its responsibilities."""
        joint = self.columns * proportions
        total = joint.sum(-1, keepdims=True) + _TINY
        return jnp.log(total[..., 0]), joint / total


class LogColumns(NamedTuple):
    """The same as logarithms, for items whose likelihoods differ by more than a float can hold."""

    weights: Float[Array, "documents width"]
    columns: Float[Array, "documents width choices"]

    def logs(self, proportions: Proportions) -> ByEntry:
        """The log probability of each position's item."""
        columns = jnp.expand_dims(self.columns, range(proportions.ndim - 2))
        return summed_out(columns + safe_log(proportions)[..., None, :], (-1,))

    def terms(self, proportions: Float[Array, "documents _ choices"]) -> tuple[Array, Array]:
        """With proportions for each position: its log probability, and its responsibilities."""
        joint = self.columns + safe_log(proportions)
        total = logsumexp(joint, axis=-1)
        return total, jnp.exp(joint - total[..., None])


Evidence = Dense | Columns | LogColumns


def _each_alone(by_document: Any) -> Any:
    """Each document as a batch of its own."""
    return jax.tree.map(lambda own: own[:, None], by_document)


def log_likelihoods(
    topics: Topics, items: Items, bias: Bias
) -> Float[Array, "documents width topics"]:
    """log p(item | topic) + `bias`, whose gradient counts the items that each topic emits."""
    if topics.ndim == 3:
        return jax.vmap(log_likelihoods)(topics, _each_alone(items), bias)[:, 0]
    table = topics if isinstance(items, Vectors) else topics + _TINY
    return emission.log_likelihood(table, items) + bias[None, None]


def prepare(
    topics: Topics,
    items: Items,
    bias: Bias,
    slots: Int[Array, "documents choices"] | None,
    by_position: bool,
) -> Evidence:
    """Do the work that no E-step changes.

    With `slots`, each document chooses among its own few topics. `by_position` rules out `Dense`.
    """
    if topics.ndim == 3:
        alone, own_slots = _each_alone((items, slots))
        each = jax.vmap(partial(prepare, by_position=True))(topics, alone, bias, own_slots)
        return jax.tree.map(lambda own: own[:, 0], each)  # type: ignore[no-any-return]
    weights = jnp.asarray(items.weights)
    if slots is not None:
        listed = Words(slots, jnp.ones(slots.shape))
        if isinstance(items, Words):
            return Columns(weights, emission.slot_likelihood(topics, items, listed)[0])
        table = topics if isinstance(items, Vectors) else topics + _TINY
        logs = emission.slot_log_likelihood(table, items, listed)
        return LogColumns(weights, logs + bias[slots][:, None])
    if not isinstance(items, Words):
        return LogColumns(weights, log_likelihoods(topics, items, bias))
    if by_position or topics.shape[1] > emission.DENSE_UP_TO * weights.shape[1]:
        return Columns(weights, topics.T[items.ids])
    rows, counts = jnp.arange(len(weights))[:, None], jnp.zeros((len(weights), topics.shape[1]))
    return Dense(counts.at[rows, items.ids].add(weights), topics)

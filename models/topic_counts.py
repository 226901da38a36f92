"""Summing out region topics when the caption depends on all of them, through their mean z̄."""

from itertools import combinations_with_replacement
from math import comb

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from jaxtyping import Array, Float

from mmtopics.errors import InputError
from mmtopics.models.batch import Items
from mmtopics.models.parts import Topics, log_likelihoods

MAX_COUNT_VECTORS = 20_000


def require_summable(n_regions: int, n_topics: int) -> None:
    """Raise InputError if the topic counts can take too many values to sum over."""
    if comb(n_regions + n_topics - 1, n_regions) > MAX_COUNT_VECTORS:
        raise InputError(
            f"{n_regions} regions fall into {n_topics} topics in more than "
            f"{MAX_COUNT_VECTORS:,} ways, too many to sum out; use method='gibbs', or NumPyro's "
            "DiscreteHMCGibbs on the form with explicit assignments"
        )


def sum_over_topics(
    topics: Topics, proportions: Float[Array, "documents 1 topics"], regions: Items
) -> tuple[
    Float[Array, "documents 1"],
    Float[Array, "documents vectors topics"],
    Float[Array, "documents vectors"],
]:
    """Return log p(regions | θ), every value of z̄, and p(z̄ | regions, θ) for each.

    The recursion adds one region at a time: p_n(c) = Σ_k p(z_n = k | r_n, θ) p_(n-1)(c − e_k).
    The last topic's count is whatever the others leave.
    """
    weights = jnp.asarray(regions.weights)
    n_documents, n_regions = weights.shape
    n_topics = topics.shape[0]
    require_summable(n_regions, n_topics)
    counts, one_fewer = _count_vectors(n_regions, n_topics)

    joint = jnp.log(proportions) + log_likelihoods(topics, regions)
    evidence = logsumexp(joint, axis=-1)
    posterior = jnp.exp(joint - evidence[..., None])
    posterior = jnp.where(weights[..., None] > 0, posterior, jnp.eye(n_topics)[None, -1:])

    def add_region(chance: Array, region: Array) -> tuple[Array, None]:
        impossible = jnp.zeros((n_documents, 1))
        before = jnp.concatenate([chance, impossible], axis=1)[:, one_fewer]
        return (before * region[:, None]).sum(-1), None

    start = jnp.tile(jnp.asarray(counts.sum(1) == 0, posterior.dtype), (n_documents, 1))
    chance, _ = jax.lax.scan(add_region, start, posterior.swapaxes(0, 1))

    length = jnp.maximum(weights.sum(1), 1)[:, None, None]
    others = counts[None] / length
    last = jnp.maximum(1 - others.sum(-1, keepdims=True), 0)
    frequencies = jnp.concatenate([others, last], axis=-1)
    return (weights * evidence).sum(1, keepdims=True), frequencies, chance


def _count_vectors(n_regions: int, n_topics: int) -> tuple[np.ndarray, np.ndarray]:
    """List every way to count the regions by topic, leaving out the last topic's count.

    The second result gives, for each such row and each topic k, the row with one region fewer in k.
    """
    choices = combinations_with_replacement(range(n_topics), n_regions)
    counts = np.array([np.bincount(choice, minlength=n_topics)[:-1] for choice in choices])
    row_of = {vector.tobytes(): row for row, vector in enumerate(counts)}
    steps = np.eye(n_topics, dtype=counts.dtype)[:, :-1]
    one_fewer = [[row_of.get((c - step).tobytes(), len(counts)) for step in steps] for c in counts]
    return counts, np.array(one_fewer)

"""Learning the priors, by the fixed point that best predicts each token from all the others.

This is Minka's (2000) leave-one-out update. A token's chance of a topic has two factors, and each
is a count plus a prior. A prior grows if the tokens owe it more than its share of the weight.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mmtopics.inference.blocks.smoothing import LEAST, MOST
from mmtopics.inference.cvb0.passes import ONE_CORE, TINY, Prior, Rows, Shares, Tables, positive
from mmtopics.inference.cvb0.tiles import Cell
from mmtopics.inference.numerics.arrays import column_sums, dot, row_sums, stored, take
from mmtopics.models.batch import Data


class Owed(NamedTuple):
    """For α, and then for each β: the tokens that it explains, and those that it is expected to."""

    found: Float[Data, " priors"]
    expected: Float[Data, " priors"]


@partial(jax.jit, static_argnames="n_entries", compiler_options=ONE_CORE)
def owed(
    first: Int[Array, ""],
    n_entries: int,
    cell: Cell,
    shares: Shares,
    tables: Tables,
    totals: Rows,
    prior: Prior,
) -> Owed:
    """Weigh all the topics for some of a cell's entries, from the `first` on.

    The topics that an entry keeps are mostly its document's own, and would make α far too small.
    """
    n_places, (n_kept, width) = prior.alpha.size, (shares.blocks.shape[-1], prior.alpha.shape[1])

    def chosen(array: Any, *each: int) -> Array:
        return jax.lax.dynamic_slice_in_dim(array.reshape(-1, *each), first, n_entries)

    documents, words, modalities, weights = map(chosen, cell)
    own = chosen(shares.mass, n_kept, width) / jnp.maximum(weights, 1)[:, None, None]
    own_places = jnp.arange(n_entries)[:, None], chosen(shares.blocks, n_kept)

    def of_others(table: Rows, owners: Array) -> Array:
        rows = take(table.reshape(-1, *prior.alpha.shape), owners).at[own_places].add(-own)
        return positive(rows).reshape(n_entries, n_places)

    alpha, beta = jnp.reshape(prior.alpha, (1, -1)), jnp.asarray(prior.beta)[modalities, None]
    strengths = jnp.multiply(prior.beta, prior.vocabularies)[:, None]
    per_token = take(1 / (jnp.maximum(totals.reshape(-1, n_places), 0) + strengths), modalities)
    in_document = stored(of_others(tables.documents, documents) + alpha)
    in_topic = stored((of_others(tables.words, words) + beta) * per_token)
    odds = stored(in_document * in_topic)
    each = weights / (row_sums(odds) + TINY)
    to_alpha = each * dot(in_topic, alpha[0]), weights * alpha.sum() / row_sums(in_document)
    to_beta = (
        each * row_sums(stored(in_document * per_token * beta)),
        each * row_sums(stored(odds * per_token)) * strengths[modalities, 0],
    )
    by_modality = jax.nn.one_hot(modalities, len(prior.beta))
    pairs = zip(to_alpha, to_beta, strict=True)
    return Owed(*(jnp.append(one.sum(), dot(other, by_modality)) for one, other in pairs))


@partial(jax.jit, compiler_options=ONE_CORE)
def uses(documents: Rows, alpha: Float[Array, "blocks block"]) -> Float[Array, "blocks block"]:
    """For each topic, Σ_d α_k n_dk / (n_dk − 1 + α_k): about how many documents have it."""
    counts, flat = jnp.maximum(documents.reshape(-1, alpha.size), 0), alpha.reshape(1, -1)
    return column_sums(flat * counts / (jnp.maximum(counts - 1, 0) + flat + TINY)).reshape(
        alpha.shape
    )


def updated(prior: Prior, debts: Owed, used: Float[np.ndarray, "blocks block"]) -> Prior:
    """Scale Σα and each β by what they are owed, and share out Σα as the topics are used."""
    ratios = np.where(debts.expected > 0, debts.found / (debts.expected + TINY), 1)
    # The plain step in Σα creeps, as EM does. One of twice its length still converges.
    alpha = used * (ratios[0] ** 2 * prior.alpha.sum() / (used.sum() + TINY))
    alpha = np.clip(alpha, LEAST, MOST) * prior.is_topic
    beta = np.clip(prior.beta * ratios[1:], LEAST, MOST)
    return prior._replace(alpha=alpha.astype(prior.alpha.dtype), beta=beta.astype(prior.beta.dtype))

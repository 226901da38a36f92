"""Labelling a document's regions and tags from among the labels that it is known to have."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from mmtopics.inference.blocks import lda
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch, Items

ByItem = Float[Array, "documents _ labels"]


def own_labels(by_region: ByItem, batch: Batch, by_tag: tuple[ByItem, ...] = ()) -> Prediction:
    """Share each of a document's labels among its regions, then see which label holds each region.

    Under cLDA this is p(caption word m picked region n), normalised over m. Tags go likewise.
    """
    rows = jnp.arange(len(by_region))[:, None]
    own = jnp.zeros_like(by_region[:, 0]).at[rows, batch.labels.ids].add(batch.labels.weights)

    def shared_out(chances: Array, items: Items) -> Array:
        chances = jnp.broadcast_to(chances, (*items.weights.shape, own.shape[1]))
        picks = chances * (own / jnp.maximum(lda.totals(chances, items), 1e-30))[:, None]
        return picks / jnp.maximum(picks.sum(-1, keepdims=True), 1e-30)

    tags = tuple(map(shared_out, by_tag, batch.tags))
    return Prediction(own, shared_out(by_region, batch.regions), tags)


def explain_by(
    predict: Callable[..., Prediction], keys: Key[Array, " documents"], params: object, batch: Batch
) -> Prediction:
    """A kernel's `explain`, from its `predict` alone. The labels do not change what it infers."""
    hidden = batch.labels._replace(weights=jnp.zeros_like(batch.labels.weights))
    found = predict(keys, params, batch._replace(labels=hidden))
    return own_labels(found.regions, batch, found.tags)

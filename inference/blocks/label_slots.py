"""What M3LDA's kernels share.

A slot is a position in a document's list of labels. Each region and tag picks one of the slots.
If the model has background components, each document has a slot for each, ahead of its labels.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from mmtopics.inference.blocks import lda, topics
from mmtopics.inference.blocks.emission import TopicStats
from mmtopics.models.batch import Batch, Items, Sizes, Words
from mmtopics.models.m3lda import Params, Priors
from mmtopics.models.parts import TopicPrior

PerSlot = Float[Array, "documents slots"]
# λ of each modality of tags; the regions have what is left of 1. None counts all tokens alike.
TagWeights = Sequence[Any] | None


class Stats(NamedTuple):
    """Word counts: of labels by topic, and of visual words and tags by label."""

    label: Any
    visual: Any
    tags: tuple[Any, ...]

    @classmethod
    def zeros(cls, sizes: Sizes, priors: Priors) -> "Stats":
        """The counts of an empty corpus."""
        n_sources = sizes.n_labels + sizes.n_background
        return cls(
            jnp.zeros((sizes.n_topics, sizes.n_labels)),
            topics.zero_counts(priors.visual, n_sources, sizes.n_visual_words),
            tuple(jnp.zeros((n_sources, n)) for n in sizes.n_tags),
        )


def modalities(batch: Batch) -> tuple[Items, ...]:
    """The regions and each kind of tag, less those of documents without labels."""
    labelled = (lda.lengths(batch.labels) > 0)[:, None]
    return tuple(m._replace(weights=m.weights * labelled) for m in (batch.regions, *batch.tags))


def token_weights(tag_weights: TagWeights, batch: Batch) -> list[Float[Array, "documents 1"]]:
    """What one token of each modality counts for (section 3.4): λ_m (M + G) / its length.

    A modality that a document lacks gets no weight, and the others share it in proportion. If
    they have none, its tokens count alike.
    """
    lengths = jnp.stack([lda.lengths(items) for items in (batch.regions, *batch.tags)])
    if tag_weights is None:
        return list(jnp.ones_like(lengths)[..., None])
    shares = jnp.array([jnp.maximum(1 - sum(tag_weights), 0), *tag_weights])[:, None]
    shares *= lengths > 0
    present = shares.sum(0, keepdims=True)
    weighted = shares * lengths.sum(0, keepdims=True) / jnp.maximum(present * lengths, 1e-9)
    return list(jnp.where(present > 0, weighted, 1)[..., None])


def word_topics(params: Params) -> tuple[Array, ...]:
    """φ of each of the `modalities`."""
    return params.visual_topics, *params.tag_topics


def n_background(params: Params) -> int:
    """How many background components the parameters have."""
    return len(params.visual_topics) - params.label_topics.shape[1]


def slots_of(params: Params, batch: Batch) -> Words:
    """Each slot's row in the tables of topics, with a weight of 0 for padding."""
    if not (count := n_background(params)):
        return batch.labels
    ids, weights = jnp.asarray(batch.labels.ids), batch.labels.weights
    n_labels = params.label_topics.shape[1]
    rows = jnp.tile(n_labels + jnp.arange(count, dtype=ids.dtype), (len(ids), 1))
    is_used = jnp.tile(jnp.sign(weights.sum(1, keepdims=True)), (1, count))
    return Words(jnp.hstack([rows, ids]), jnp.hstack([is_used, weights]))


def slot_prior(priors: Priors, batch: Batch, n_background: int = 0) -> PerSlot:
    """α′ = η N_y / L_n over the document's own labels, and η / B for each background slot."""
    n_labels = jnp.maximum(lda.lengths(batch.labels), 1)[:, None]
    of_labels = jnp.asarray(priors.eta * batch.labels.weights) / n_labels
    if not n_background:
        return of_labels
    return jnp.hstack([background_prior(of_labels, n_background), of_labels])


def background_prior(
    of_labels: Float[Array, "rows _"], n_background: int
) -> Float[Array, "rows background"]:
    """The background components share as much prior weight as the labels have together."""
    return jnp.tile(of_labels.sum(1, keepdims=True) / n_background, (1, n_background))


def prior_in(state: Any, batch: Batch) -> PerSlot:
    """`slot_prior` under a kernel's Global."""
    return slot_prior(state.priors, batch, n_background(state.params))


def with_priors(priors: Priors, stats: Stats) -> list[tuple[TopicStats, TopicPrior]]:
    """Pair each table of counts with its prior: labels, visual words, then each kind of tag."""
    tags = ((counts, priors.tag) for counts in stats.tags)
    return [(stats.label, priors.label), (stats.visual, priors.visual), *tags]


def as_params(alpha: Array, tables: Iterable[Array]) -> Params:
    """Build Params from tables in the order of `with_priors`."""
    label, visual, *tags = tables
    return Params(alpha, label, visual, tuple(tags))


def posterior_mean(alpha: Array, priors: Priors, stats: Stats) -> Params:
    """Estimate every table of topics from its counts and its prior."""
    return as_params(alpha, (topics.estimate_topics(*pair) for pair in with_priors(priors, stats)))

"""What M3LDA's two kernels share: a document's own labels as the slots that its tokens pick."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from mmtopics.inference import lda
from mmtopics.models.batch import Batch, Items, Sizes
from mmtopics.models.m3lda import Params, Priors

PerSlot = Float[Array, "documents slots"]


class Stats(NamedTuple):
    label: Num[Array, "topics labels"]
    # The regions, then each tag modality.
    words: tuple[Num[Array, "labels _"], ...]

    @classmethod
    def zeros(cls, sizes: Sizes) -> "Stats":
        words = (jnp.zeros((sizes.n_labels, n)) for n in (sizes.n_visual_words, *sizes.n_tags))
        return cls(jnp.zeros((sizes.n_topics, sizes.n_labels)), tuple(words))


def modalities(batch: Batch) -> tuple[Items, ...]:
    """The regions and each kind of tag, less those of documents without labels."""
    labelled = (lda.lengths(batch.labels) > 0)[:, None]
    return tuple(m._replace(weights=m.weights * labelled) for m in (batch.regions, *batch.tags))


def word_topics(params: Params) -> tuple[Array, ...]:
    """φ of each of the `modalities`."""
    return params.visual_topics, *params.tag_topics


def slot_prior(priors: Priors, batch: Batch) -> PerSlot:
    """α′ = η N_y / L_n, over the document's own labels."""
    n_labels = jnp.maximum(lda.lengths(batch.labels), 1)[:, None]
    return jnp.asarray(priors.eta * batch.labels.weights) / n_labels


def concentrations(priors: Priors, stats: Stats) -> list[Array]:
    """Counts + β for the label topics, the visual topics, then each tag modality's."""
    visual, *tags = stats.words
    return [stats.label + priors.label, visual + priors.visual, *(t + priors.tag for t in tags)]


def as_params(alpha: Array, tables: Any) -> Params:
    label, visual, *tags = tables
    return Params(alpha, label, visual, tuple(tags))


def posterior_mean(alpha: Array, priors: Priors, stats: Stats) -> Params:
    return as_params(alpha, (t / t.sum(-1, keepdims=True) for t in concentrations(priors, stats)))

"""M3LDA's five-step prediction with every draw replaced by its expectation.

All regions and tags move at once, so this is many times faster than sampling, and has no noise.
It follows one mode where the sampler averages over several.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from mmtopics.inference.blocks import label_slots, lda
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.predictors.five_steps import (
    PerLabel,
    Settings,
    as_prediction,
    item_likelihoods,
    label_proportions,
    mix_prior,
)
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch
from mmtopics.models.m3lda import Params


class _State(NamedTuple):
    labels: tuple[Float[Array, "documents _ sources"], ...]  # p(v), then each p(g)
    topic_counts: Float[Array, "documents topics"]


def predict(
    settings: Settings, keys: Key[Array, " documents"], params: Params, batch: Batch
) -> Prediction:
    """Predict the labels without sampling. The keys are unused."""
    likelihoods = item_likelihoods(settings, params, batch)
    return as_prediction(params, *from_likelihoods(settings, params, batch, likelihoods))


def from_likelihoods(
    settings: Settings,
    params: Params,
    batch: Batch,
    likelihoods: Sequence[Float[Array, "documents _ sources"]],
) -> tuple[PerLabel, tuple[Array, ...]]:
    """Iterate the five steps, given p(item | label) for the regions and each kind of tag.

    Returns θ′, and each modality's probabilities. Both include any background components.
    """
    n_labels = params.label_topics.shape[1]
    modalities = batch.regions, *batch.tags
    token_weights = label_slots.token_weights(settings.tag_weights, batch)

    def counts(state: _State) -> list[PerLabel]:
        return [lda.totals(q, items) for q, items in zip(state.labels, modalities, strict=True)]

    def counts_and_prior(state: _State) -> tuple[PerLabel, PerLabel]:
        """Eq. 4's weighted counts, and α′."""
        weighted = jnp.stack([w * n for w, n in zip(token_weights, counts(state), strict=True)])
        return weighted.sum(0), mix_prior(settings, params, state.topic_counts, batch.label_prior)

    def five_steps(sweep: Array, state: _State) -> _State:
        (total, prior), labels = counts_and_prior(state), []
        for q, likelihood, weight in zip(state.labels, likelihoods, token_weights, strict=True):
            others = jnp.maximum(total[:, None] - weight[..., None] * q, 0)
            odds = likelihood * (others + prior[:, None])
            target = odds / jnp.maximum(odds.sum(-1, keepdims=True), 1e-37)
            labels.append(q + jnp.where(sweep == 0, 1, lda.DAMPING) * (target - q))
        state = state._replace(labels=tuple(labels))
        theta = state.topic_counts + params.alpha[None]
        ratios = jnp.stack(counts(state)).sum(0)[:, :n_labels] / dot(theta, params.label_topics)
        return state._replace(topic_counts=theta * dot(ratios, params.label_topics.T))

    no_topics = jnp.zeros((len(likelihoods[0]), params.alpha.size))
    start = _State(tuple(map(jnp.zeros_like, likelihoods)), no_topics)
    end = jax.lax.fori_loop(0, settings.burn_in + settings.n_sweeps, five_steps, start)
    return label_proportions(*counts_and_prior(end)), end.labels

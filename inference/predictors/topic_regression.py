"""tr-mmLDA's prediction, whichever kernel trained it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from mmtopics.inference.blocks import lda, regression
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.predictors.given_labels import explain_by
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch
from mmtopics.models.trmmlda import Params


def predict(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """Infer z̄ by plain LDA on the regions, and predict the labels through the regression.

    A single region gets the labels of a picture that holds only that region's topic.
    """
    phi = lda.fold_in(params.alpha, params.visual_topics, batch.regions)
    z_mean = lda.topic_frequencies(params.alpha, phi, batch.regions)
    covariance = lda.frequency_covariance(phi, batch.regions)
    by_topic = jax.lax.map(
        lambda pure: regression.caption_words(params, pure[None])[0], jnp.eye(params.alpha.size)
    )
    return Prediction(regression.caption_words(params, z_mean, covariance), dot(phi, by_topic))


def explain(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """No caption word belongs to one region here, so the regions are read as in `predict`."""
    return explain_by(predict, keys, params, batch)

"""Correspondence LDA (Blei and Jordan 2003)."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import logsumexp

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.mmlda import Params, Priors, draw_params
from mmtopics.models.topic_counts import sum_over_topics

__all__ = ["Params", "Priors", "model", "summed_model"]


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """Each caption word picks a region y uniformly, and comes from that region's topic.

    A document without regions has nothing to pick, so its caption is left out.

    Args:
        batch: The documents. Items whose values are None are drawn, and the others are observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    present, pictured = batch.regions.weights, parts.has_any(batch.regions.weights)
    uniform = jnp.where(pictured, present, 1)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        with parts.each("region", present):
            z = parts.assign("z", theta)
            parts.emit("regions", params.visual_topics, z, batch.regions)
        with parts.each("label", batch.labels.weights * pictured):
            y = parts.assign("y", (uniform / uniform.sum(1, keepdims=True))[:, None])
            topic = jnp.take_along_axis(z, y, axis=1)
            parts.emit("labels", params.label_topics, topic, batch.labels)


def summed_model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """The same model with z and y summed out, for NUTS: p(w | z) = Σ_k z̄_k β(k, w).

    Args:
        batch: The documents, with all their items observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    caption = batch.labels.weights * parts.has_any(batch.regions.weights)
    by_topic = jnp.exp(parts.log_likelihoods(params.label_topics, batch.labels))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        evidence, z_mean, chance = sum_over_topics(params.visual_topics, theta, batch.regions)
        numpyro.factor("regions", evidence)
        by_word = jnp.log((z_mean[:, :, None] * by_topic[:, None]).sum(-1))
        given_z = (caption[:, None] * by_word).sum(-1)
        numpyro.factor("labels", logsumexp(given_z, axis=1, b=chance, keepdims=True))

"""Topic-regression multi-modal LDA (Putthividhya, Attias and Nagarajan 2010)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import log_softmax, logsumexp, one_hot, softmax
from jaxtyping import Array, Float

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.parts import Scalar, TopicPrior
from mmtopics.models.topic_counts import sum_over_topics


class Priors(NamedTuple):
    """The Dirichlet concentrations of mmLDA, and the priors that the paper leaves out.

    z̄ sums to 1, so only a prior tells A from μ: both are Normal(0, 1/`ridge`). Each noise
    precision λ is Gamma(`precision_shape`, `precision_rate`).
    """

    alpha: Scalar = 1.0
    visual: TopicPrior = 1.0
    label: Scalar = 1.0
    ridge: Scalar = 1.0
    precision_shape: Scalar = 2.0
    precision_rate: Scalar = 2.0


class Params(NamedTuple):
    alpha: Float[Array, " topics"]
    visual_topics: Float[Array, "topics visual_words"]
    label_topics: Float[Array, "text_topics labels"]
    regression: Float[Array, "text_topics topics"]  # A
    intercept: Float[Array, " text_topics"]  # μ
    precision: Float[Array, " text_topics"]  # the diagonal of Λ


def draw_params(sizes: Sizes, priors: Priors) -> Params:
    n_topics, n_text_topics = sizes.n_topics, sizes.n_text_topics or sizes.n_topics
    coefficient = dist.Normal(0.0, priors.ridge**-0.5)
    precision = dist.Gamma(priors.precision_shape, priors.precision_rate)
    return Params(
        parts.topic_prior(priors.alpha, n_topics),
        parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, priors.visual),
        parts.draw_topics("label_topics", n_text_topics, sizes.n_labels, priors.label),
        numpyro.sample("regression", coefficient.expand([n_text_topics, n_topics]).to_event(2)),
        numpyro.sample("intercept", coefficient.expand([n_text_topics]).to_event(1)),
        numpyro.sample("precision", precision.expand([n_text_topics]).to_event(1)),
    )


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """Caption topics follow softmax(x), where x = A z̄ + μ + noise and z̄ is the mean region topic.

    A document without regions has no z̄, so its caption is left out. Without a caption nothing
    depends on x, so it is cut loose as a standard normal; the other variables are unaffected.
    """
    params = draw_params(sizes, priors)
    present = jnp.asarray(batch.regions.weights)
    caption = batch.labels.weights * parts.has_any(present)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        with parts.each("region", present):
            z = parts.assign("z", theta)
            parts.emit("regions", params.visual_topics, z, batch.regions)
        counts = (one_hot(z, sizes.n_topics) * present[..., None]).sum(1, keepdims=True)
        z_mean = counts / jnp.maximum(counts.sum(-1, keepdims=True), 1)
        captioned = parts.has_any(caption)[..., None]
        mean = jnp.where(captioned, _regress(params, z_mean), 0)
        scale = jnp.where(captioned, params.precision[None, None] ** -0.5, 1)
        x = numpyro.sample("x", dist.Normal(mean, scale).to_event(1))
        with parts.each("label", caption):
            s = parts.assign("s", softmax(x))
            parts.emit("labels", params.label_topics, s, batch.labels)


def summed_model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """The same model with z and s summed out and x written non-centred, for NUTS."""
    params = draw_params(sizes, priors)
    caption = batch.labels.weights * parts.has_any(batch.regions.weights)
    by_topic = parts.log_likelihoods(params.label_topics, batch.labels)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        evidence, z_mean, chance = sum_over_topics(params.visual_topics, theta, batch.regions)
        numpyro.factor("regions", evidence)
        noise = numpyro.sample("noise", dist.Normal().expand(params.precision.shape).to_event(1))
        x = _regress(params, z_mean) + noise * params.precision[None, None] ** -0.5
        by_word = logsumexp(log_softmax(x)[:, :, None] + by_topic[:, None], axis=-1)
        given_z = (caption[:, None] * by_word).sum(-1)
        numpyro.factor("labels", logsumexp(given_z, axis=1, b=chance, keepdims=True))


def _regress(
    params: Params, z_mean: Float[Array, "documents vectors topics"]
) -> Float[Array, "documents vectors text_topics"]:
    product = jnp.matmul(z_mean, params.regression.T, precision="highest")
    return product + params.intercept[None, None]

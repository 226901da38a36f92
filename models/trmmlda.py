"""Topic-regression multi-modal LDA (Putthividhya, Attias and Nagarajan 2010)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import log_softmax, logsumexp, softmax
from jaxtyping import Array, Float

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.parts import Scalar, TopicPrior
from mmtopics.models.topic_counts import sum_over_topics


class Priors(NamedTuple):
    """The Dirichlet priors of mmLDA, and priors for the regression, which the paper leaves out.

    Attributes:
        alpha: α, the Dirichlet concentration of a document's topic proportions θ.
        visual: β, the Dirichlet concentration of each visual topic. For continuous regions, a
            `Gaussian`.
        label: β of each text topic's distribution over labels.
        ridge: Each entry of A and μ is Normal with mean 0 and this precision. Because z̄ sums to 1,
            the data alone cannot tell A from μ.
        precision_shape: The shape of the Gamma prior on each noise precision λ.
        precision_rate: The rate of that prior.
    """

    alpha: Scalar = 1.0
    visual: TopicPrior = 1.0
    label: Scalar = 1.0
    ridge: Scalar = 1.0
    precision_shape: Scalar = 2.0
    precision_rate: Scalar = 2.0


class Params(NamedTuple):
    """The parameters of tr-mmLDA. Each field has the name of its NumPyro site.

    Attributes:
        alpha: α, with one value for each visual topic.
        visual_topics: Topics × visual words. For continuous regions, each topic's mean.
        label_topics: Text topics × labels.
        regression: A, as text topics × topics.
        intercept: μ, with one value for each text topic.
        precision: The diagonal of Λ, the precision of the noise in x.
    """

    alpha: Float[Array, " topics"]
    visual_topics: Float[Array, "topics visual_words"]
    label_topics: Float[Array, "text_topics labels"]
    regression: Float[Array, "text_topics topics"]
    intercept: Float[Array, " text_topics"]
    precision: Float[Array, " text_topics"]


def draw_params(sizes: Sizes, priors: Priors) -> Params:
    """Declare the sites that all documents share, and return their values."""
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
    depends on x, so x is then a standard normal. That does not affect the other variables.

    Args:
        batch: The documents. Items whose values are None are drawn, and the others are observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    present = jnp.asarray(batch.regions.weights)
    caption = batch.labels.weights * parts.has_any(present)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        with parts.each("region", present):
            z = parts.assign("z", theta)
            parts.emit("regions", params.visual_topics, z, batch.regions)
        z_mean = parts.mean_choice(z, present, sizes.n_topics)
        captioned = parts.has_any(caption)[..., None]
        mean = jnp.where(captioned, _regress(params, z_mean), 0)
        scale = jnp.where(captioned, params.precision[None, None] ** -0.5, 1)
        x = numpyro.sample("x", dist.Normal(mean, scale).to_event(1))
        with parts.each("label", caption):
            s = parts.assign("s", softmax(x))
            parts.emit("labels", params.label_topics, s, batch.labels)


def summed_model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """The same model with z and s summed out and x written non-centred, for NUTS.

    Args:
        batch: The documents, with all their items observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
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

"""Multi-modal LDA (Barnard et al. 2003; Blei and Jordan 2003)."""

from typing import NamedTuple

import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.parts import Scalar, TopicPrior


class Priors(NamedTuple):
    """The priors of mmLDA and cLDA.

    Attributes:
        alpha: α, the Dirichlet concentration of a document's topic proportions θ.
        visual: β, the Dirichlet concentration of each visual topic. For continuous regions, a
            `Gaussian`.
        label: β of each topic's distribution over labels.
    """

    alpha: Scalar = 1.0
    visual: TopicPrior = 1.0
    label: Scalar = 1.0


class Params(NamedTuple):
    """The parameters of mmLDA and cLDA. Each field has the name of its NumPyro site.

    Attributes:
        alpha: α, with one value for each topic.
        visual_topics: Topics × visual words. For continuous regions, each topic's mean.
        label_topics: Topics × labels.
    """

    alpha: Float[Array, " topics"]
    visual_topics: Float[Array, "topics visual_words"]
    label_topics: Float[Array, "topics labels"]


def draw_params(sizes: Sizes, priors: Priors) -> Params:
    """Declare the sites that all documents share, and return their values."""
    return Params(
        parts.topic_prior(priors.alpha, sizes.n_topics),
        parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, priors.visual),
        parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, priors.label),
    )


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """Regions and caption words pick their topics from the same proportions θ.

    Args:
        batch: The documents. Items whose values are None are drawn, and the others are observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", params.visual_topics, z, batch.regions)
        with parts.each("label", batch.labels.weights):
            s = parts.assign("s", theta)
            parts.emit("labels", params.label_topics, s, batch.labels)


def summed_model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """The same model with z and s summed out, for NUTS.

    Args:
        batch: The documents, with all their items observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        parts.emit_from_mixture("regions", params.visual_topics, theta, batch.regions)
        parts.emit_from_mixture("labels", params.label_topics, theta, batch.labels)

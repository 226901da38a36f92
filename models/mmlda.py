"""Multi-modal LDA (Barnard et al. 2003; Blei and Jordan 2003)."""

from typing import NamedTuple

import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.parts import Scalar, TopicPrior


class Priors(NamedTuple):
    """Dirichlet concentrations: α for topic proportions, β for each kind of topic.

    For continuous regions, `visual` is a `Gaussian`.
    """

    alpha: Scalar = 1.0
    visual: TopicPrior = 1.0
    label: Scalar = 1.0


class Params(NamedTuple):
    alpha: Float[Array, " topics"]
    visual_topics: Float[Array, "topics visual_words"]
    label_topics: Float[Array, "topics labels"]


def draw_params(sizes: Sizes, priors: Priors) -> Params:
    return Params(
        parts.topic_prior(priors.alpha, sizes.n_topics),
        parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, priors.visual),
        parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, priors.label),
    )


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """Regions and caption words pick their topics from the same proportions θ."""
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
    """The same model with z and s summed out, for NUTS."""
    params = draw_params(sizes, priors)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        parts.emit_from_mixture("regions", params.visual_topics, theta, batch.regions)
        parts.emit_from_mixture("labels", params.label_topics, theta, batch.labels)

"""The structural topic model (Roberts et al. 2014): covariates set each topic's share."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import softmax
from jax.scipy.special import betaln
from jaxtyping import Array, Float
from scipy.linalg import helmert

from mmtopics.corpus.extras import DESIGN
from mmtopics.models import parts
from mmtopics.models.batch import Batch, Sizes, Vectors

_dot = partial(jnp.matmul, precision="highest")


class Priors(NamedTuple):
    """The priors of the structural topic model.

    Attributes:
        spread: The standard deviation of each intercept and each effect, on the log-odds.
        seeds: By the name of a site of topics, the counts of words that each topic is taken to
            have emitted already, as topics × words.
    """

    spread: float = 1.5
    seeds: Mapping[str, Float[np.ndarray, "topics words"]] = {}


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """θ = softmax(η), where η is Normal about an intercept plus the design times the effects.

    Each topic's η has a scale of its own. The regions, any labels and any tags are all drawn from
    θ, each with its own table of topics, and each kind of word learns its β.

    Args:
        batch: The documents. Their extra "design matrix", if any, holds their covariates.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    n_topics = sizes.n_topics

    def draw_topics(name: str, n_words: int) -> Float[Array, "topics words"]:
        beta = numpyro.sample(name.replace("topics", "smoothing"), dist.LogNormal(np.log(0.1), 1))
        prior = jnp.full((n_topics, n_words), beta)
        if (seeds := priors.seeds.get(name)) is not None:
            prior += seeds
            numpyro.factor(name.replace("topics", "seeds"), _log_chance_of_seeds(seeds, beta))
        return jnp.asarray(numpyro.sample(name, dist.Dirichlet(prior).to_event(1)))

    if isinstance(batch.regions, Vectors):
        means = parts.Gaussian()
        visual = parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, means)
    else:
        visual = draw_topics("visual_topics", sizes.n_visual_words)
    modalities = {"regions": (visual, batch.regions)}
    if sizes.n_labels > 1:  # A corpus without labels counts as having one.
        modalities["labels"] = draw_topics("label_topics", sizes.n_labels), batch.labels
    for number, (n_tags, tags) in enumerate(zip(sizes.n_tags, batch.tags, strict=True)):
        modalities[f"tags_{number}"] = draw_topics(f"tag_topics_{number}", n_tags), tags

    # Raising every η alike changes nothing, so its mean has only K − 1 free directions.
    each, contrasts = dist.Normal(0, priors.spread), helmert(n_topics)
    mean = numpyro.sample("intercept", each.expand([n_topics - 1]).to_event(1))
    if DESIGN in batch.extras:
        design = batch.extras[DESIGN]  # documents × 1 × columns
        shape = design.shape[-1], n_topics - 1
        mean = mean + _dot(design, numpyro.sample("effects", each.expand(shape).to_event(2)))
    scale = numpyro.sample("scale", dist.LogNormal(0.4, 0.4).expand([n_topics]).to_event(1))
    with parts.documents(batch):
        eta = numpyro.sample("eta", dist.Normal(_dot(mean, contrasts), scale).to_event(1))
        theta = numpyro.deterministic("theta", softmax(eta))
        for name, (topics, items) in modalities.items():
            parts.emit_from_mixture(name, topics, theta, items)


def _log_chance_of_seeds(seeds: Float[np.ndarray, "topics words"], beta: Any) -> Float[Array, ""]:
    """log p(the seeds | β), with the topics integrated out, up to a constant.

    Without it, β would grow until the seeds hardly mattered, and blur every topic.
    """
    totals = seeds.sum(1)
    of_topics = betaln(seeds.shape[1] * beta, totals[totals > 0]).sum()
    return of_topics - betaln(beta, seeds[seeds > 0]).sum()

"""Multi-modal multi-instance multi-label LDA (Nguyen, Zhan and Zhou 2013)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import logsumexp
from jaxtyping import Array, Float, Int

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Data, Items, Sizes
from mmtopics.models.parts import Scalar, TopicPrior, Topics


class Priors(NamedTuple):
    """The priors of M3LDA.

    Attributes:
        alpha: α, the Dirichlet concentration of a document's topic proportions θ.
        visual: β(c), the Dirichlet concentration of each label's distribution over visual words.
            For continuous regions, a `Gaussian`.
        label: β(y), the concentration of each topic's distribution over labels.
        tag: β(t), the concentration of each label's distribution over tags.
        eta: η, the total concentration of a document's label proportions θ′. The document's labels
            share it equally. Any background components share as much again.
    """

    alpha: Scalar = 1.0
    visual: TopicPrior = 1.0
    label: Scalar = 1.0
    tag: Scalar = 1.0
    eta: Scalar = 2.0


class Params(NamedTuple):
    """The parameters of M3LDA. Each field has the name of its NumPyro site.

    Attributes:
        alpha: α, with one value for each topic.
        label_topics: φ(y), as topics × labels.
        visual_topics: φ(c), as labels × visual words. For continuous regions, each label's mean.
            Any background components have rows of their own, after the labels'.
        tag_topics: φ(t) of each modality, as labels × tags, with those rows too. The sites are
            `tag_topics_0`, `tag_topics_1` and so on.
    """

    alpha: Float[Array, " topics"]
    label_topics: Float[Array, "topics labels"]
    visual_topics: Float[Array, "sources visual_words"]
    tag_topics: tuple[Float[Array, "sources _"], ...]


def draw_params(sizes: Sizes, priors: Priors) -> Params:
    """Declare the sites that all documents share, and return their values."""
    n_sources = sizes.n_labels + sizes.n_background
    return Params(
        parts.topic_prior(priors.alpha, sizes.n_topics),
        parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, priors.label),
        parts.draw_topics("visual_topics", n_sources, sizes.n_visual_words, priors.visual),
        tuple(
            parts.draw_topics(f"tag_topics_{index}", n_sources, n_tags, priors.tag)
            for index, n_tags in enumerate(sizes.n_tags)
        ),
    )


def model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """Algorithm 1: topics generate labels, and each region or tag comes from one of the labels.

    The paper calls the labels a set but draws them with replacement, as here, so a simulated
    document may repeat one. The prior α′ is zero off the document's labels, so θ′ and the
    assignments v and g range over its slots: the positions in its list of labels. If a document
    has no labels, its regions and tags are left out.

    With `sizes.n_background`, every document has that many more slots, ahead of its labels. They
    explain what no label names. The paper has none.

    Args:
        batch: The documents. Items whose values are None are drawn, and the others are observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        with parts.each("label", batch.labels.weights):
            z = parts.assign("z", theta)
            labels = parts.emit("labels", params.label_topics, z, batch.labels)
        mix = draw_label_mix(_slot_prior(batch, sizes, priors))
        sources = _sources(labels, sizes)
        for name, assignment, topics, items in _modalities(params, batch):
            with parts.each(f"each_of_{name}", items.weights * parts.has_any(batch.labels.weights)):
                slot = parts.assign(assignment, mix)
                parts.emit(name, topics, jnp.take_along_axis(sources, slot, axis=1), items)


def summed_model(batch: Batch, sizes: Sizes, priors: Priors) -> None:
    """The same model with z, v and g summed out, for NUTS.

    Args:
        batch: The documents, with all their items observed.
        sizes: The numbers of topics and of words.
        priors: The model's `Priors`.
    """
    params = draw_params(sizes, priors)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        parts.emit_from_mixture("labels", params.label_topics, theta, batch.labels)
        mix = draw_label_mix(_slot_prior(batch, sizes, priors))
        slots = _sources(jnp.asarray(batch.labels.ids), sizes)[:, None]
        for name, _, topics, items in _modalities(params, batch):
            by_slot = jnp.take_along_axis(parts.log_likelihoods(topics, items), slots, axis=-1)
            weights = items.weights * parts.has_any(batch.labels.weights)
            by_item = logsumexp(by_slot, axis=-1, b=mix)
            numpyro.factor(name, (weights * by_item).sum(1, keepdims=True))


def draw_label_mix(
    concentration: Float[Array, "documents slots"],
) -> Float[Array, "documents 1 slots"]:
    """θ′ ~ Dirichlet(concentration), where trailing slots may have concentration 0.

    NumPyro's Dirichlet has no such slots, so this breaks a stick: slot s takes the share
    Beta(a_s, Σ_(t>s) a_t) of what is left. A break that is not needed is uniform and unused.
    """
    later = jnp.cumsum(concentration[:, :0:-1], axis=1)[:, ::-1]
    later = jnp.pad(later, ((0, 0), (0, 1)))[:, None]
    needed = later > 0
    breaks = dist.Beta(jnp.where(needed, concentration[:, None], 1), jnp.where(needed, later, 1))
    share = jnp.where(needed, numpyro.sample("breaks", breaks.to_event(1)), 1)
    left = jnp.cumprod(jnp.pad(1 - share, ((0, 0), (0, 0), (1, 0)), constant_values=1), axis=-1)
    mix: Array = numpyro.deterministic("label_mix", share * left[..., :-1])
    return mix


def _sources(labels: Int[Data, "documents labels"], sizes: Sizes) -> Int[Data, "documents slots"]:
    """Each slot's row in the tables of topics: the background's, then the document's labels."""
    if not sizes.n_background:
        return labels
    background = sizes.n_labels + jnp.arange(sizes.n_background, dtype=labels.dtype)
    return jnp.hstack([jnp.tile(background, (len(labels), 1)), labels])


def _slot_prior(batch: Batch, sizes: Sizes, priors: Priors) -> Float[Array, "documents slots"]:
    """α′ = η N_y / L_n for a label, and η / B for each of the B background components."""
    weights: Data = batch.labels.weights
    of_labels = jnp.asarray(priors.eta * weights / jnp.maximum(weights.sum(1, keepdims=True), 1))
    if not sizes.n_background:
        return of_labels
    each = of_labels.sum(1, keepdims=True) / sizes.n_background
    return jnp.hstack([jnp.tile(each, (1, sizes.n_background)), of_labels])


def _modalities(params: Params, batch: Batch) -> list[tuple[str, str, Topics, Items]]:
    """For each: the observed site, the assignment's site, the topics and the data."""
    tags = enumerate(zip(params.tag_topics, batch.tags, strict=True))
    return [
        ("regions", "v", params.visual_topics, batch.regions),
        *((f"tags_{index}", f"g_{index}", topics, words) for index, (topics, words) in tags),
    ]

"""Asking a model what it takes, before there are any documents to give it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers

from mmtopics.errors import InputError
from mmtopics.models.batch import Batch, Sizes, Vectors, Words
from mmtopics.models.parts import Gaussian
from mmtopics.models.responses import DrawResponses

Model = Callable[[Batch, Sizes, Any], Any]


def any_value(site: Any) -> Any:
    """For `handlers.substitute`: some value in a latent site's support, with no random number."""
    if site["type"] != "sample" or site["value"] is not None:
        return None
    kind = int if site["fn"].support.is_discrete else float
    return site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape(), kind))


def call(model: Model, batch: Batch, sizes: Sizes, priors: Any) -> Any:
    """Run a model, and say what to do if it needs priors and has none."""
    try:
        return model(batch, sizes, priors)
    except (AttributeError, TypeError) as error:
        if priors is None and "NoneType" in str(error) and batch.regions[0] is not None:
            raise InputError(f"the model reads its priors, so give priors= ({error})") from error
        raise


def _sites(model: Model, like: Batch, sizes: Sizes, priors: Any, vectors: bool) -> Any:
    def zeros(items: Any) -> Words:
        return Words(jnp.zeros(items.weights.shape, int), jnp.asarray(items.weights))

    shape = *like.regions.weights.shape, sizes.n_visual_words
    regions = Vectors(jnp.zeros(shape), like.regions.weights) if vectors else zeros(like.regions)
    tags = tuple(map(zeros, like.tags))
    batch = like._replace(regions=regions, labels=zeros(like.labels), tags=tags)
    filled = handlers.substitute(handlers.seed(DrawResponses(model), 0), substitute_fn=any_value)
    with (
        jax.numpy_rank_promotion("allow"),
        numpyro.validation_enabled(False),
        handlers.block(),
        handlers.trace() as sites,
    ):
        call(filled, batch, sizes, priors)
    return sites


def takes_vectors(model: Model, like: Batch, sizes: Sizes, priors: Any) -> bool:
    """Whether a model's regions are continuous. Only the shapes and extras of `like` are read.

    `priors.visual` says so, if there is one. Otherwise topics that are no probabilities do.
    """
    if hasattr(priors, "visual"):
        return isinstance(priors.visual, Gaussian)

    def totals() -> Any:
        site = _sites(model, like, sizes, priors, vectors=False).get("regions", {})
        emission = site.get("infer", {}).get("emission")
        return emission.topics.sum(-1) if emission else 1.0

    try:
        return bool(np.all(np.abs(jax.jit(totals)()) < 1e-3))
    except AttributeError as error:
        if error.name in Vectors._fields:
            return True
        raise


def has_labels_site(model: Model, like: Batch, sizes: Sizes, priors: Any) -> bool:
    """Whether a model draws its labels. If not, it may still condition on them."""
    names: list[str] = []
    vectors = isinstance(like.regions, Vectors)
    jax.eval_shape(lambda: names.extend(_sites(model, like, sizes, priors, vectors)))
    return "labels" in names

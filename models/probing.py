"""Asking a model what it takes, before there are any documents to give it."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers

from mmtopics._utils.precision import forget_other_precision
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
    shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
    return site["fn"].support.feasible_like(jnp.zeros(shape, kind))


def call(model: Model, batch: Batch, sizes: Sizes, priors: Any) -> Any:
    """Run a model, and say what to do if it needs priors and has none."""
    forget_other_precision()
    try:
        return model(batch, sizes, priors)
    except (AttributeError, TypeError) as error:
        if priors is None and "NoneType" in str(error) and batch.regions[0] is not None:
            raise InputError(f"the model reads its priors, so give priors= ({error})") from error
        raise


@contextmanager
def explained(model: Model) -> Iterator[None]:
    """Turn an error inside a model into one that also says how a model is called."""
    try:
        yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        if error.name != "funsor":
            raise
        raise InputError(
            "the model uses handlers.collapse or another part of NumPyro that needs funsor; "
            "take that off, since choices and conjugate sites are found without it"
        ) from error
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise InputError(
            f"the model fails{_place_of(error, model)} ({cause}). It is called as model(batch, "
            "sizes, priors), on batches of any size: use parts.documents and parts.each as its "
            "plates, in which a site or an extra is documents × 1 × its own shape, and bind any "
            "other argument with functools.partial"
        ) from error


def _place_of(error: Exception, model: Any) -> str:
    """The last line of the model's own file that an error passed through, in words."""
    while isinstance(model, partial):
        model = model.func
    code = getattr(inspect.unwrap(model), "__code__", None)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if code and frame.filename == code.co_filename]
    return f" at line {own[-1].lineno}, in {own[-1].name}" if own else ""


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

    with explained(model):
        try:
            return bool(np.all(np.abs(jax.jit(totals)()) < 1e-3))
        except AttributeError as error:
            if error.name in Vectors._fields:
                return True
            raise


def emits_vectors(model: Model, like: Batch, sizes: Sizes, priors: Any) -> bool:
    """Whether a model gives its vectors to `parts.emit`, and not to a likelihood of its own."""
    found: list[bool] = []

    def look() -> None:
        for site in _sites(model, like, sizes, priors, vectors=True).values():
            emission = site.get("infer", {}).get("emission")
            found.append(emission is not None and isinstance(emission.items, Vectors))

    with explained(model):
        jax.eval_shape(look)
    return any(found)


def has_labels_site(model: Model, like: Batch, sizes: Sizes, priors: Any) -> bool:
    """Whether a model draws its labels. If not, it may still condition on them."""
    names: list[str] = []
    vectors = isinstance(like.regions, Vectors)
    jax.eval_shape(lambda: names.extend(_sites(model, like, sizes, priors, vectors)))
    return "labels" in names

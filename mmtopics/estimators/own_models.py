"""Making a `Definition` of a user's own model, and finding its faults before training."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import constraints

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, map_shards
from mmtopics.errors import InputError, warn
from mmtopics.estimators.definition import Definition
from mmtopics.estimators.settings import COMMON, Setting, one_of
from mmtopics.inference.derived.kernel import example_of
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Batch, pad, probing
from mmtopics.models.simulation import as_sites
from mmtopics.specs.fitted import Fitted

Made = TypeVar("Made")


def _require_model(value: Any, name: str) -> None:
    if not callable(value) or isinstance(value, type):
        raise InputError(f"{name} must be a function of (batch, sizes, priors), not {value!r}")


def _require_kernel(value: Any, name: str) -> None:
    if not callable(value):
        given = "a Kernel that is already made" if isinstance(value, Kernel) else repr(value)
        raise InputError(f"{name} must be a function from the priors to a Kernel, not {given}")


SETTINGS = {
    "model": Setting(
        "A NumPyro model, called as `model(batch, sizes, priors)`. It observes the site "
        '"regions", and may observe or read labels, tags and extras.',
        _require_model,
    ),
    "priors": Setting(
        "What the model and the kernel are given as their priors: a named tuple of numbers or "
        "arrays. If its field `visual` is a `Gaussian`, regions stay continuous."
    ),
    "kernel": Setting(
        "A function that makes the model's `Kernel` from the priors. None derives a variational "
        "kernel from the model; `treatments_` then says what it does with each site.",
        lambda value, name: None if value is None else _require_kernel(value, name),
    ),
    "summed_model": Setting(
        "The model with its assignments summed out, for `fit_nuts` and `fit_svi`. They need it "
        "only if a token depends on another token's assignment. It is not saved.",
        lambda value, name: None if value is None else _require_model(value, name),
    ),
    "learn_smoothing": Setting(
        "Learn α and every Dirichlet β. The kernel needs `topic_counts`, and the fields of a stock "
        "kernel. A derived kernel learns whichever priors the model draws."
    ),
    "n_visual_words": COMMON["n_visual_words"]._replace(
        meaning="Where regions are vectors, the size of the k-means codebook that turns them into "
        "words; 0 keeps them continuous. None is 0 if the visual topics are `Gaussian`, and "
        "otherwise 256, or 1,000 for OpponentSIFT."
    ),
    "concentration": COMMON["concentration"]._replace(
        meaning="κ, the precision of a continuous region, as a unit vector, about its topic. None "
        "is 30 for `parts.emit`, and gives a likelihood of your own the vectors unchanged."
    ),
    "method": Setting(
        'None runs the kernel on the whole corpus at each pass; so does "cavi" for a variational '
        'kernel, and "gibbs" for a sampler. "svi" takes an M-step after each minibatch.',
        one_of("cavi", "svi", "gibbs", optional=True),
    ),
}


def define(estimator: Any) -> Definition:
    """The definition that a `TopicModel`'s own arguments give."""
    return Definition(
        None,
        estimator.model,
        estimator.summed_model,
        params=None,
        priors=lambda own, corpus: own.priors,
        kernels=dict.fromkeys(("cavi", "gibbs"), partial(_kernel, estimator)),
        continuous=takes_vectors,
        keeps_vectors=_keeps_vectors,
        learns_without_labels=True,
        prepare=_checked,
    )


def is_derived(estimator: Any) -> bool:
    """Whether it is a `TopicModel` that was given a model and no kernel."""
    return getattr(estimator, "kernel", True) is None


def takes_vectors(estimator: Any, corpus: Corpus) -> bool:
    """Whether the model's regions are continuous."""
    like, sizes = _without_regions(corpus), estimator._sizes(corpus)
    return keep_kernel(estimator).made(
        estimator.model,
        estimator.priors,
        lambda: probing.takes_vectors(estimator.model, like, sizes, estimator.priors),
        purpose="regions",
    )


def _keeps_vectors(estimator: Any, corpus: Corpus) -> bool:
    """A likelihood of the user's own gets their own numbers, unless they ask for a projection."""
    if estimator.concentration is not None or not takes_vectors(estimator, corpus):
        return False
    like, sizes = _without_regions(corpus), estimator._sizes(corpus)
    return not probing.emits_vectors(estimator.model, like, sizes, estimator.priors)


def _without_regions(corpus: Corpus) -> Batch:
    return example_of(replace(corpus[:0], regions=Counts.empty(0, 1), places=None))


def name_of(function: Any) -> str:
    """What a user calls their function or class."""
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


class _LastKernel:
    """Caches what was last made from a user's function, since closures would be compiled again."""

    def __init__(self) -> None:
        self._made: dict[str, tuple[Any, Any, str, Any]] = {}

    def made(
        self,
        function: Any,
        priors: Any,
        make: Callable[[], Made],
        details: str = "",
        purpose: str = "kernel",
    ) -> Made:
        """What `make` gives. It is called again only if any of the other arguments has changed."""
        # The priors count as text too, since a dict of them can be changed in place.
        old, text = self._made.get(purpose), repr(priors) + details
        if not (old and old[0] is function and old[1] is priors and old[2] == text):
            self._made[purpose] = old = function, priors, text, make()
        made: Made = old[3]
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return _LastKernel, ()  # Closures cannot be pickled.


def keep_kernel(estimator: Any) -> _LastKernel:
    """The estimator's kernel cache, made if need be. Later shallow copies share it."""
    last: _LastKernel = vars(estimator).setdefault("_last_kernel", _LastKernel())
    return last


def forget_kernel(estimator: Any) -> None:
    """Have the kernel made anew, in case a function that it calls has been redefined."""
    vars(estimator).pop("_last_kernel", None)


def _kernel(estimator: Any, priors: Any) -> Kernel:
    _require_kernel(make := estimator.kernel, "kernel")
    kernel = keep_kernel(estimator).made(make, priors, lambda: make(priors))
    if not isinstance(kernel, Kernel):
        raise InputError(f"{name_of(estimator.kernel)}(priors) must return a Kernel")
    if estimator.method and kernel.samples != (estimator.method == "gibbs"):
        asker = "partial_fit, or " * (estimator.method == "svi") + f"method={estimator.method!r}"
        kind = "a sampler" if kernel.samples else "a variational kernel"
        raise InputError(f"{name_of(make)} makes {kind}, which does not suit {asker}")
    return kernel


def params_like(estimator: Any, corpus: Corpus) -> Any:
    """The kernel's Params, with shapes in place of arrays."""
    kernel, sizes = estimator._kernel(corpus), estimator._sizes(corpus)
    return jax.eval_shape(lambda: kernel.params(kernel.init_global(jax.random.key(0), sizes)))


def _checked(estimator: Any, corpus: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
    """Refuse a model that does not suit the corpus, and leave out tags that it does not read."""
    example = fitted.encoding.example()
    sites = _trace(estimator, example)
    if "visual_topics" in sites:
        has_words = isinstance(example.regions, Counts)
        require_suited_regions(not sites["visual_topics"].on_simplex, has_words)
    params = params_like(estimator, example)
    fields = as_sites(params).values() if hasattr(params, "_asdict") else [None]
    if not all(isinstance(field, jax.ShapeDtypeStruct) for field in fields):
        raise InputError("the kernel's `params` must return a named tuple of arrays")
    if example.tags and _runs_alike_without_tags(estimator, example, sites):
        warn(f"{name_of(estimator.model)} has no place for tags and ignores them")
        corpus = map_shards(corpus, lambda shard: replace(shard, tags={}))
        fitted = fitted._replace(encoding=replace(fitted.encoding, tags={}))
    return corpus, fitted


class _Site(NamedTuple):
    shape: tuple[int, ...]
    on_simplex: bool


def require_suited_regions(takes_vectors: bool, has_words: bool) -> None:
    """Raise InputError if the model takes one kind of region, and the corpus has the other."""
    if takes_vectors != has_words:
        return
    if has_words:
        raise InputError(
            "the model's visual topics are mean vectors, but the regions are words; train on "
            "vectors with n_visual_words=0, or make priors.visual a number"
        )
    raise InputError(
        "the model's visual topics are distributions over words, but the regions are vectors; "
        "set n_visual_words, or make priors.visual a Gaussian"
    )


def _trace(estimator: Any, example: Corpus) -> dict[str, _Site]:
    """Trace the model without computing any values, to find each site's shape and support."""
    found = {}

    def run(batch: Any) -> None:
        seeded = handlers.seed(estimator.model, 0)
        trace = handlers.trace(seeded).get_trace(batch, estimator._sizes(example), estimator.priors)
        for name, site in trace.items():
            support = site["fn"].support if site["type"] == "sample" else None
            while isinstance(support, constraints.independent):
                support = support.base_constraint
            found[name] = _Site(np.shape(site["value"]), support is constraints.simplex)

    with jax.numpy_rank_promotion("allow"), probing.explained(estimator.model):
        jax.eval_shape(run, pad(example))
    return found


def _runs_alike_without_tags(estimator: Any, example: Corpus, sites: Any) -> bool:
    try:
        return bool(_trace(estimator, replace(example, tags={})) == sites)
    except (IndexError, TypeError, ValueError):
        return False

"""The `Definition` of a user's model that has no kernel, and what only such a model can answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mmtopics._utils import html
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, map_shards, shards
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators import own_models
from mmtopics.estimators.definition import Definition, Predictor
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.own_models import name_of
from mmtopics.inference.derived.kernel import Derived, derive, example_of, some_documents
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.chunk_store import call
from mmtopics.inference.protocol import traced
from mmtopics.models import Sizes, pad


class Treatments(dict[str, str]):
    """What a derived kernel does with each site, by name. It prints as a table."""

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{site:<{width}}  {treatment}" for site, treatment in self.items())

    def _repr_html_(self) -> str:
        return html.table("The derived kernel", ("site", "treatment"), self.items())


def define(estimator: Any) -> Definition:
    """The definition of a `TopicModel` whose kernel is derived."""
    return replace(
        own_models.define(estimator),
        kernels=dict.fromkeys(("cavi", "gibbs"), lambda priors, derived: derived.kernel),
        kernel_options=lambda own, corpus: {"derived": _derived(own, corpus)},
        sizes=_sizes,
        learns_without_labels=True,
        prepare=_checked,
        predictor=_predictor,
        diagnose=_diagnose,
    )


def _sizes(estimator: Any, corpus: Corpus) -> Sizes:
    """NumPyro has no empty distribution, so a corpus without labels counts as having one."""
    sizes = Sizes.of(corpus, estimator.n_topics)
    return sizes._replace(n_labels=max(sizes.n_labels, 1))


def _derived(estimator: Any, corpus: Corpus) -> Derived:
    if estimator.method == "gibbs":
        raise InputError("a derived kernel is variational; to sample, give kernel= a sampler")
    if estimator.learn_smoothing:
        raise InputError(
            "a derived kernel has no learn_smoothing; to learn a prior, draw it in the model, "
            "as in alpha = numpyro.sample('alpha', dist.Gamma(1.0, 1.0))"
        )
    sizes, example = _sizes(estimator, corpus), example_of(corpus)
    shapes = jax.tree.map(lambda own: (own.shape, own.dtype), example)
    return own_models.keep_kernel(estimator).made(
        estimator.model,
        estimator.priors,
        lambda: derive(estimator.model, sizes, estimator.priors, example),
        repr((sizes, shapes)),
    )


def fitted_derivation(estimator: Any, asker: str) -> Derived:
    """The derivation of a fitted model. `asker` names the method that needs one."""
    encoding = estimator._state.encoding
    if not own_models.is_derived(estimator):
        raise InputError(
            f"{asker} needs a derived kernel, as TopicModel(model) has without kernel="
        )
    return _derived(estimator, encoding.example())


def _checked(estimator: Any, corpus: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
    """Refuse a model that cannot be fitted rightly, and leave out tags that it does not read."""
    first = first_shard(corpus)
    has_words = isinstance(first.regions, Counts)
    own_models.require_suited_regions(own_models.takes_vectors(estimator, first), has_words)
    derived = _derived(estimator, first)
    derived.require_sound(some_documents(first))
    if first.tags and not derived.reads_tags:
        warn(f"{name_of(estimator.model)} has no place for tags and ignores them")
        corpus = map_shards(corpus, lambda shard: replace(shard, tags={}))
        fitted = fitted._replace(encoding=replace(fitted.encoding, tags={}))
    return corpus, fitted


def _diagnose(estimator: Any, corpus: Documents) -> None:
    """After an objective that was not finite, name the site and the documents at fault."""
    first = first_shard(corpus)
    derived, key = _derived(estimator, first), jax.random.key(0)
    params = jax.jit(lambda: derived.kernel.params(derived.kernel.init_global(key, None)))()  # type: ignore[arg-type]
    for shard in shards(corpus):
        for site, is_unfit in prediction.by_document(
            derived.unfit_documents, params, shard
        ).items():
            if ids := [shard.ids[row] for row in np.flatnonzero(is_unfit)]:
                raise InputError(
                    f"the site {site!r} has no finite density in the documents {listing(ids)}; "
                    "look there for a value outside its distribution's support"
                )
    raise InputError(
        f"the objective of {name_of(estimator.model)} overflowed in training; standardise its "
        "covariates and responses, or give its parameters narrower priors"
    )


def _why_no_labels(estimator: Any, derived: Derived) -> str | None:
    """Why the model cannot say which labels a document has, or None if it can."""
    if not estimator.labels_:
        return "the model was trained without labels"
    if (fault := derived.labels.why_no_labels()) or not derived.predictions.conditions_on_labels:
        return fault
    batch = pad(estimator._state.encoding.example())
    owns_some = np.any(call(traced(derived.labels.owners), estimator.params_, batch), axis=0)
    if not owns_some.all():
        label = estimator.labels_[owns_some.argmin()]
        return f"the model conditions on its labels, and {label!r} has no topic of its own"
    return None


def _predictor(estimator: Any, corpus: Corpus) -> Predictor:
    derived = fitted_derivation(estimator, "prediction")
    if fault := _why_no_labels(estimator, derived):
        raise InputError(f"{fault}, so it predicts none; use transform or predictive_mean")
    return Predictor(derived.kernel, corpus, why_no_items=derived.labels.why_no_regions())


def _by_shard(
    estimator: Any,
    corpus: Documents,
    labels: bool,
    function: Callable[..., Any],
    *options: Any,
    **how: Any,
) -> list[Any]:
    """Run a function of a derivation on each shard, in the model's own terms."""
    found = []
    for shard in shards(corpus):
        encoded = estimator.encode(shard) if labels else estimator._inputs(shard)
        known = encoded._keep_regions(encoded._region_sizes() > 0)
        params, seed = estimator.params_, estimator._state.seed
        found.append(prediction.by_document(function, params, known, *options, seed=seed, **how))
    return found


def expectation(
    estimator: Any, corpus: Documents, given_labels: bool, site: str | None
) -> np.ndarray:
    """As `TopicModel.predictive_mean` or, with no site, `transform`."""
    derived = fitted_derivation(estimator, "predictive_mean" if site else "transform")
    predictions = derived.predictions
    needs_labels = predictions.conditions_on_labels and not given_labels
    if needs_labels and (fault := _why_no_labels(estimator, derived)):
        raise InputError(f"{fault}; give the documents labels, and pass given_labels=True")
    function = predictions.predictive_mean if site else predictions.transform
    options = (given_labels, site) if site else (given_labels,)
    found = _by_shard(estimator, corpus, given_labels, function, *options)
    return np.concatenate(found, dtype=float)


def held_out_likelihood(estimator: Any, corpus: Documents) -> dict[str, float]:
    """As `TopicModel.held_out_likelihood`."""
    predictions = fitted_derivation(estimator, "held_out_likelihood").predictions
    labels_too = not predictions.conditions_on_labels
    halve = partial(prediction.halves, seed=estimator._state.seed, labels_too=labels_too)
    found = _by_shard(
        estimator, corpus, predictions.reads_labels, predictions.held_out, halve=halve
    )
    totals = {name: np.vstack([own[name] for own in found]).sum(0, float) for name in found[0]}
    tags = {f"tags_{index}": name for index, name in enumerate(estimator.tags_)}
    return {tags.get(name, name): float(logs / n) for name, (logs, n) in totals.items() if n}

"""All that is derived from a user's model: its kernel if it has none, and its expectations."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mmtopics._utils import html
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, map_shards, shards
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators import own_models
from mmtopics.estimators.definition import Definition, Predictor, definition_of
from mmtopics.estimators.own_models import name_of
from mmtopics.inference.derived.kernel import Derived, derive, example_of, some_documents
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.chunk_store import call, init_global
from mmtopics.inference.predictors.proportions import by_local_steps
from mmtopics.inference.protocol import traced
from mmtopics.models import pad
from mmtopics.models.simulation import as_sites
from mmtopics.specs import proportions
from mmtopics.specs.fitted import Fitted


class Treatments(dict[str, str]):
    """What a derived kernel does with each site, by name. It prints as a table."""

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{site:<{width}}  {treatment}" for site, treatment in self.items())

    def _repr_html_(self) -> str:
        return html.table("The derived kernel", ("site", "treatment"), self.items())


def define(estimator: Any) -> Definition:
    """The definition of a `TopicModel` of a user's own. Without a kernel, one is derived."""
    by_hand = replace(
        own_models.define(estimator), proportions={"topics": _transform}, completion=_completion
    )
    if not own_models.is_derived(estimator):
        return by_hand
    return replace(
        by_hand,
        kernels=dict.fromkeys(("cavi", "gibbs"), lambda priors, derived: derived.kernel),
        kernel_options=lambda own, corpus: {"derived": _to_train(own, corpus)},
        prepare=_checked,
        predictor=_predictor,
        diagnose=_diagnose,
    )


def _to_train(estimator: Any, corpus: Corpus) -> Derived:
    if estimator.method == "gibbs":
        raise InputError("a derived kernel is variational; to sample, give kernel= a sampler")
    if estimator.learn_smoothing:
        raise InputError(
            "a derived kernel has no learn_smoothing; to learn a prior, draw it in the model, "
            "as in alpha = numpyro.sample('alpha', dist.Gamma(1.0, 1.0))"
        )
    return _derived(estimator, corpus)


def _derived(estimator: Any, corpus: Corpus) -> Derived:
    sizes, example = estimator._sizes(corpus), example_of(corpus)
    shapes = jax.tree.map(lambda own: (own.shape, own.dtype), example)
    return own_models.keep_kernel(estimator).made(
        estimator.model,
        estimator.priors,
        lambda: derive(estimator.model, sizes, estimator.priors, example),
        repr((sizes, shapes)),
        purpose="derivation",
    )


def fitted_derivation(estimator: Any) -> Derived:
    """The derivation of a fitted model, whichever kernel trained it."""
    example = estimator._state.encoding.example()
    derived = _derived(estimator, example)
    if not own_models.is_derived(estimator):
        derived.require_sound(example)
        drawn = (site.name for site in derived.derivation.on().with_role("parameter"))
        if missing := [name for name in drawn if name not in as_sites(estimator.params_)]:
            raise InputError(f"the kernel's Params lack the model's site {listing(missing)}")
    return derived


def _derivation_for(estimator: Any, corpus: Corpus) -> Derived:
    """`fitted_derivation`, once these new documents are known to suit it."""
    derived = fitted_derivation(estimator)
    derived.indices.require_in_range(corpus)
    return derived


def _checked(estimator: Any, corpus: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
    """Refuse a model that cannot be fitted rightly, and leave out tags that it does not read."""
    first = first_shard(corpus)
    has_words = isinstance(first.regions, Counts)
    own_models.require_suited_regions(own_models.takes_vectors(estimator, first), has_words)
    derived = _to_train(estimator, first)
    derived.require_sound(some_documents(first))
    for shard in shards(corpus) if first.extras else ():
        derived.indices.require_in_range(shard)
    if first.tags and not derived.reads_tags:
        warn(f"{name_of(estimator.model)} has no place for tags and ignores them")
        corpus = map_shards(corpus, lambda shard: replace(shard, tags={}))
        fitted = fitted._replace(encoding=replace(fitted.encoding, tags={}))
    return corpus, fitted


def _diagnose(estimator: Any, corpus: Documents) -> None:
    """After an objective that was not finite, name the site and the documents at fault."""
    first = first_shard(corpus)
    derived, key = _derived(estimator, first), jax.random.key(0)
    sizes = estimator._sizes(first)
    params = jax.jit(lambda: derived.kernel.params(derived.kernel.init_global(key, sizes)))()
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
        f"the objective of {name_of(estimator.model)} overflowed in training; look for "
        "a density that has no upper limit, or give its parameters narrower priors"
    )


def why_no_labels(estimator: Any) -> str | None:
    """Why the model cannot say which labels a document has, or None if it can."""
    if not estimator.labels_:
        return "the model was trained without labels"
    derived = fitted_derivation(estimator)
    if (fault := derived.labels.why_no_labels()) or not derived.predictions.conditions_on_labels:
        return fault
    batch = pad(estimator._state.encoding.example())
    owns_some = np.any(call(traced(derived.labels.owners), estimator.params_, batch), axis=0)
    if not owns_some.all():
        label = estimator.labels_[owns_some.argmin()]
        return f"the model conditions on its labels, and {label!r} has no topic of its own"
    return None


def _predictor(estimator: Any, corpus: Corpus) -> Predictor:
    derived = _derivation_for(estimator, corpus)
    if fault := why_no_labels(estimator):
        raise InputError(f"{fault}, so it predicts none; use transform or predictive_mean")
    return Predictor(derived.kernel, corpus, why_no_items=derived.labels.why_no_regions())


def _expectation(estimator: Any, corpus: Corpus, given_labels: bool, *site: str) -> Any:
    predictions = _derivation_for(estimator, corpus).predictions
    needs_labels = predictions.conditions_on_labels and not given_labels
    if needs_labels and (fault := why_no_labels(estimator)):
        raise InputError(f"{fault}; give the documents labels, and pass given_labels=True")
    function = predictions.predictive_mean if site else predictions.transform
    return proportions.run(estimator, corpus, given_labels, function, given_labels, *site)


def predictive_mean(estimator: Any, corpus: Documents, given_labels: bool, site: str) -> np.ndarray:
    """As `TopicModel.predictive_mean`."""
    if definition_of(estimator).name:
        raise InputError("predictive_mean is for a model of your own; a stock one has transform")
    found = [_expectation(estimator, shard, given_labels, site) for shard in shards(corpus)]
    return np.concatenate(found, dtype=float)


def _transform(estimator: Any, corpus: Corpus, given_labels: bool) -> Any:
    try:
        fitted_derivation(estimator)
    except InputError as error:
        kernel = estimator._kernel(example := estimator._state.encoding.example())
        if kernel.topic_counts is None or not hasattr(estimator.params_, "alpha"):
            advice = "transform needs a kernel with `topic_counts` and the parameter `alpha`"
            raise InputError(f"{advice}, since {error}") from None
        state = init_global(
            traced(kernel.init_global), jax.random.key(0), estimator._sizes(example)
        )
        state = kernel.with_params(state, jax.device_put(estimator.params_._asdict()))
        steps = tuple(map(traced, (kernel.init_local, kernel.local_step, kernel.topic_counts)))
        given = steps, state, estimator.params_.alpha
        how = {"params": given, "merge": not kernel.samples}
        return proportions.run(estimator, corpus, given_labels, by_local_steps, **how)
    return _expectation(estimator, corpus, given_labels)


def _completion(estimator: Any, corpus: Corpus) -> Any:
    predictions = _derivation_for(estimator, corpus).predictions
    halve = proportions.halving(estimator, labels_too=not predictions.conditions_on_labels)
    reads_labels = predictions.reads_labels
    return proportions.run(estimator, corpus, reads_labels, predictions.held_out, halve=halve)

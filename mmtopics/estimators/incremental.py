"""`partial_fit`: stochastic steps that continue from a fitted model, and may add new words."""

import copy
from collections.abc import Mapping
from itertools import starmap
from numbers import Integral
from typing import Any

import jax
import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, audience_of, first_shard
from mmtopics.errors import InputError
from mmtopics.estimators import fitting, own_models, screening, settings
from mmtopics.estimators.definition import definition_of
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.drivers.chunk_store import call, init_global, stats_type
from mmtopics.inference.drivers.training import Running
from mmtopics.inference.numerics.arrays import by_name
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models import Gaussian, pad
from mmtopics.specs.fitted import Fitted


def one_more_pass(estimator: Any, corpus: Documents, total_documents: int | None) -> Fitted:
    """The estimator's state after a pass over these documents. The estimator is not changed."""
    if getattr(estimator, "classifier", None) is not None:
        raise InputError("a classifier cannot learn from one part at a time; use fit")
    if total_documents is not None and not (
        isinstance(total_documents, Integral) and total_documents > 0
    ):
        raise InputError(f"total_documents must be 1 or more, not {total_documents!r}")
    settings.check(estimator)
    own_models.keep_kernel(estimator)
    model, is_fitted = copy.copy(estimator), estimator.__sklearn_is_fitted__()
    model.method = "svi"
    corpus, fitted = _extended(model, corpus) if is_fitted else fitting.begin(model, corpus)
    if is_fitted and model.learn_smoothing:
        _take_learned_priors(model)
    run, corpus = fitting.run_for(model, fitted.seed), fitting.teachable(model, corpus)
    first = first_shard(corpus)
    fitted = fitted._replace(n_documents=is_fitted * fitted.n_documents + len(corpus))
    total = total_documents or fitted.n_documents
    start: Mapping[str, Any] | None
    if is_fitted:
        start, running = _resumed(model, first, total)
    else:
        start, running = definition_of(model).start(model, run, corpus), None
    kernel, sizes = fitting.training_kernel(model, first), model._sizes(first)
    with fitting.diagnosed(model, corpus):
        fit = run(
            kernel, corpus, sizes, most=1, start=start, running=running, total_documents=total
        )
    history = np.append(fitted.history, fit.history)
    return fitting.recorded(model, fitted, fit)._replace(history=history)


def _extended(model: Any, corpus: Documents) -> tuple[Documents, Fitted]:
    """Like `fitting.begin`, for a model that is already fitted."""
    fitted, (corpus, *means) = model._state, screening.screened_for(model, corpus)
    fitted = fitted._replace(audience=fitted.audience & audience_of(corpus))
    encoding, corpus = fitted.encoding.extended(corpus)
    has_new_labels = len(encoding.labels.totals) > len(fitted.encoding.labels.totals)
    if has_new_labels and model._sizes(first_shard(corpus)).n_background:
        raise InputError("partial_fit cannot add labels to a model with a background; use fit")
    counts = fitted.n_documents, len(corpus)
    old = fitted.labels_per_document, fitted.items_per_document
    labels, items = np.average([old, means], axis=0, weights=counts).tolist()
    fitted = fitted._replace(
        encoding=encoding, labels_per_document=labels, items_per_document=items
    )
    return definition_of(model).prepare(model, corpus, fitted)


def _take_learned_priors(model: Any) -> None:
    """Start each β where the last pass left it."""
    for name, beta in model.smoothing_.items():
        if hasattr(model, f"{name}_smoothing"):
            setattr(model, f"{name}_smoothing", beta)
        elif not isinstance(getattr(model.priors, name), Gaussian):
            model.priors = model.priors._replace(**{name: beta})


def _resumed(model: Any, first: Corpus, total: int) -> tuple[Mapping[str, Any], Running]:
    """The parameters and running statistics to continue from, widened for any new words."""
    fitted, learns = model._state, model.learn_smoothing
    if not (saved := fitted.running):
        raise InputError("this model kept no statistics to go on from; use fit")
    unchanged = own_models.params_like(model, fitted.encoding.example())
    if _shapes(unchanged._asdict()) != _shapes(old := fitted.params._asdict()):
        raise InputError("partial_fit cannot change the number of topics; use fit")
    kernel, key, blank = model._kernel(first), jax.random.key(0), pad(first[:0], merge=True, rows=1)
    state = init_global(traced(kernel.init_global), key, model._sizes(first))
    types = stats_type(smoothing.learning(kernel) if learns else kernel, state, blank)

    def widened(name: str, wanted: Any) -> np.ndarray:
        array = np.zeros(wanted.shape, wanted.dtype)
        return _overlaid(array, saved[name]) if name in saved else array

    types = types if learns else (types,)
    stats = jax.tree.unflatten(jax.tree.structure(types), starmap(widened, by_name(types).items()))
    running = Running(stats if learns else stats[0], saved["weight"], int(saved["visited"]))
    new = jax.device_get(kernel.params(state)._asdict())
    kept = {name: value for name, value in old.items() if _shapes(value) == _shapes(new[name])}
    if len(kept) == len(old):
        return old, running._replace(optimiser=_remembered(kernel, state, saved))
    # A table that has grown comes from an M-step on the widened Stats. One that takes gradient
    # steps has no Stats, so its old entries are copied.
    if kernel.ascent:
        kept = jax.tree.map(_overlaid, new, old)
    scaled = jax.tree.map(lambda a: a * (total / saved["weight"]), stats[0])
    state = call(traced(kernel.global_step), key, kernel.with_params(state, kept), scaled)
    return kernel.params(state)._asdict(), running


def _remembered(kernel: Kernel, state: Any, saved: Mapping[str, np.ndarray]) -> Any:
    """What the kernel's gradient steps last remembered, or None if they must begin again."""
    like = by_name({"optimiser": state.optimiser}) if kernel.ascent else {}
    if not like or _shapes(like) != {name: saved[name].shape for name in like if name in saved}:
        return None
    return jax.tree.unflatten(jax.tree.structure(state.optimiser), map(saved.get, like))


def _overlaid(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """A copy of the larger array, with the smaller in its first corner."""
    found = np.array(larger)
    found[tuple(map(slice, smaller.shape))] = smaller
    return found


def _shapes(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.shape, tree)

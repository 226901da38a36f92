"""`partial_fit`: stochastic steps that continue from a fitted model, and may add new words."""

from collections.abc import Mapping
from itertools import starmap
from numbers import Integral
from typing import Any

import jax
import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, audience_of, first_shard
from mmtopics.errors import InputError
from mmtopics.fitting import steps, unknown_labels
from mmtopics.fitting.screening import screened_for
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.drivers.chunk_store import call, init_global, stats_type
from mmtopics.inference.drivers.training import Running
from mmtopics.inference.numerics.arrays import by_name
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models import pad
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec


def one_more_pass(
    spec: KernelSpec, fitted: Fitted | None, corpus: Documents, total_documents: int | None
) -> Fitted:
    """What is fitted after a pass over these documents. None begins afresh."""
    if spec.has_classifier:
        raise InputError("a classifier cannot learn from one part at a time; use fit")
    if total_documents is not None and not (
        isinstance(total_documents, Integral) and total_documents > 0
    ):
        raise InputError(f"total_documents must be 1 or more, not {total_documents!r}")
    if fitted and unknown_labels.has_unknown(corpus):
        corpus = unknown_labels.filled(spec, fitted, corpus)
    spec, old = spec.changed(method="svi"), fitted
    begun = _extended(spec, old, corpus) if old else steps.begin(spec, corpus, is_whole=False)
    encoded, fitted = spec.prepare(*begun)
    if old and spec.settings.learn_smoothing:
        spec = spec.with_smoothing(old.smoothing or {})
    run, encoded = spec.run(fitted.seed), steps.teachable(spec, encoded)
    first, n_documents = first_shard(encoded), len(encoded) + (old.n_documents if old else 0)
    total = total_documents or n_documents
    start, running = _resumed(spec, old, first, total) if old else (spec.start(run, encoded), None)
    kernel, sizes = steps.training_kernel(spec, first), spec.sizes(first)
    with steps.diagnosed(spec, encoded):
        fit = run(
            kernel, encoded, sizes, most=1, start=start, running=running, total_documents=total
        )
    return steps.recorded(spec, fitted, fit, spec.priors(first))._replace(
        history=np.append(fitted.history, fit.history), n_documents=n_documents
    )


def _extended(spec: KernelSpec, fitted: Fitted, corpus: Documents) -> tuple[Documents, Fitted]:
    """Like `steps.begin`, for a model that is already fitted."""
    corpus, *means = screened_for(spec, corpus)
    audience = fitted.audience & audience_of(corpus)
    encoding, corpus = fitted.encoding.extended(corpus)
    has_new_labels = len(encoding.labels.totals) > len(fitted.encoding.labels.totals)
    if has_new_labels and spec.sizes(first_shard(corpus)).n_background:
        raise InputError("partial_fit cannot add labels to a model with a background; use fit")
    counts = fitted.n_documents, len(corpus)
    old = fitted.labels_per_document, fitted.items_per_document
    labels, items = np.average([old, means], axis=0, weights=counts).tolist()
    return corpus, fitted._replace(
        encoding=encoding, labels_per_document=labels, items_per_document=items, audience=audience
    )


def _resumed(
    spec: KernelSpec, fitted: Fitted, first: Corpus, total: int
) -> tuple[Mapping[str, Any] | None, Running | None]:
    """The parameters and running statistics to continue from, widened for any new words."""
    learns = spec.settings.learn_smoothing
    if not (saved := fitted.running):
        raise InputError("this model kept no statistics to go on from; use fit")
    unchanged = spec.params_like(fitted.encoding.example())
    if _shapes(unchanged._asdict()) != _shapes(old := fitted.params._asdict()):
        raise InputError("partial_fit cannot change the number of topics; use fit")
    kernel, key, blank = spec.kernel(first), jax.random.key(0), pad(first[:0], merge=True, rows=1)
    state = init_global(traced(kernel.init_global), key, spec.sizes(first))
    types = stats_type(smoothing.learning(kernel) if learns else kernel, state, blank)

    def widened(name: str, wanted: Any) -> np.ndarray:
        array = np.zeros(wanted.shape, wanted.dtype)
        if (old := saved.get(name)) is None:
            return array
        if name.startswith("0.sums.") and old.ndim:  # A new word was as exposed as the others.
            more = [(0, 0)] * (old.ndim - 1) + [(0, array.shape[-1] - old.shape[-1])]
            old = np.pad(old, more, "mean")
        return _overlaid(array, old)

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

"""What the papers' four models add to `TopicModel`: stochastic steps, and `partial_fit`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from numbers import Integral, Real
from typing import Any, Self

import jax
import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, specimen
from mmtopics.errors import InputError
from mmtopics.estimators import settings
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run, Steps
from mmtopics.estimators.settings import checked, choice, whole
from mmtopics.estimators.storage import Fitted
from mmtopics.inference import smoothing
from mmtopics.inference.checkpoint import by_name
from mmtopics.inference.kernel import Kernel, traced
from mmtopics.inference.training import Fit, Running
from mmtopics.inference.workload import call, init_global, stats_type
from mmtopics.models import Sizes, pad


def _require_rate(value: Any, name: str) -> None:
    if not (
        value is None or callable(value) or (isinstance(value, Real) and 0 < float(value) <= 1)
    ):
        raise InputError(f"{name} must be above 0 and at most 1, or a schedule, not {value!r}")


@dataclass(eq=False, repr=False, kw_only=True)
class Incremental(TopicModel):
    """The settings of training by minibatches.

    method: "cavi" (variational EM), "svi" (the same, with an M-step after each minibatch) or
        "gibbs".
    batch_size: documents in a minibatch. None is about a quarter of them, from 256 to 4,096.
    learning_rate: ρ, each minibatch's weight: a number, or an Optax schedule over the steps, which
        is not saved. None averages over 8,192 documents at first, and in the end over all.
    """

    method: str = choice("cavi", "svi", "gibbs")
    batch_size: int | None = whole(None)
    learning_rate: float | Callable[[Any], Any] | None = checked(None, _require_rate)

    def _run(self, seed: int) -> Run:
        steps = Steps(self.batch_size, self.learning_rate) if self.method == "svi" else None
        return replace(super()._run(seed), steps=steps)

    def _recorded(self, fitted: Fitted, fit: Fit) -> Fitted:
        stats, weight, visited = fit.running
        named = by_name(stats if self.learn_smoothing else (stats,))
        running = {name: np.asarray(leaf) for name, leaf in named.items()}
        running |= {"weight": np.asarray(weight), "visited": np.asarray(visited)}
        return super()._recorded(fitted, fit)._replace(running=running)

    def partial_fit(self, corpus: Documents, *, total_documents: int | None = None) -> Self:
        """Go on learning with one stochastic pass over these documents, whatever the `method`.

        New named labels, tags and visual words join the model. A codebook or projection stays that
        of the first call. `total_documents` is the length of the whole stream, which sets the
        weight of the priors and of each step; None counts the documents given so far.
        """
        if getattr(self, "classifier", None) is not None:
            raise InputError("a classifier cannot learn from one part at a time; use fit")
        if total_documents is not None and not (
            isinstance(total_documents, Integral) and total_documents > 0
        ):
            raise InputError(f"total_documents must be 1 or more, not {total_documents!r}")
        settings.check(self)
        model, goes_on = copy.copy(self).set_params(method="svi"), self.__sklearn_is_fitted__()
        corpus, fitted = model._extended(corpus) if goes_on else model._begin(corpus)
        if goes_on and self.learn_smoothing:
            model.set_params(**{f"{name}_smoothing": b for name, b in self.smoothing_.items()})
        run, like = model._run(fitted.seed), specimen(corpus := model._teaching(corpus))
        kernel, sizes = model._kernel(like), model._sizes(like)
        learning = smoothing.learning(kernel) if self.learn_smoothing else kernel
        fitted = fitted._replace(n_documents=goes_on * fitted.n_documents + len(corpus))
        total = total_documents or fitted.n_documents
        if goes_on:
            start, running = _resumed(fitted, kernel, sizes, like, total, self.learn_smoothing)
        else:
            start, running = model._start(run, corpus), None
        fit = run(
            learning, corpus, sizes, most=1, start=start, running=running, total_documents=total
        )
        history = np.append(fitted.history, fit.history)
        self._fitted = model._recorded(fitted, fit)._replace(history=history)
        return self

    def _extended(self, corpus: Documents) -> tuple[Documents, Fitted]:
        """Like `_begin`, for a model that is already fitted."""
        fitted, (corpus, *means) = self._state, self._screened(corpus)
        encoding, corpus = fitted.encoding.extended(corpus)
        counts = fitted.n_documents, len(corpus)
        old = fitted.labels_per_document, fitted.items_per_document
        labels, items = np.average([old, means], axis=0, weights=counts).tolist()
        return corpus, fitted._replace(
            encoding=encoding,
            labels_per_document=labels,
            items_per_document=items,
        )


def _resumed(
    fitted: Fitted, kernel: Kernel, sizes: Sizes, like: Corpus, total: int, learns: bool
) -> tuple[Mapping[str, Any], Running]:
    """The parameters and blended Stats to go on from, with room for any new words."""
    saved, old = fitted.running or {}, fitted.params._asdict()
    key, blank = jax.random.key(0), pad(like[:0], merge=True, rows=1)
    state = init_global(traced(kernel.init_global), key, sizes)
    if len(old["alpha"]) != sizes.n_topics or len(old.get("precision", ())) != len(
        getattr(state.params, "precision", ())
    ):
        raise InputError("partial_fit cannot change the number of topics; use fit")
    types = stats_type(smoothing.learning(kernel) if learns else kernel, state, blank)

    def widened(name: str, wanted: Any) -> np.ndarray:
        array = np.zeros(wanted.shape, wanted.dtype)
        if (own := saved.get(name)) is not None:
            array[tuple(map(slice, own.shape))] = own
        return array

    types = types if learns else (types,)
    stats = jax.tree.unflatten(jax.tree.structure(types), starmap(widened, by_name(types).items()))
    running = Running(stats if learns else stats[0], saved["weight"], int(saved["visited"]))
    if jax.tree.map(np.shape, old) == jax.tree.map(np.shape, state.params._asdict()):
        return old, running
    state = kernel.with_params(state, {n: v for n, v in old.items() if not n.endswith("_topics")})
    scaled = jax.tree.map(lambda a: a * (total / saved["weight"]), stats[0])
    return call(traced(kernel.global_step), key, state, scaled).params._asdict(), running

"""The batch driver: variational EM or blocked Gibbs, adding Stats over chunks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics._utils.progress import progress
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import InputError
from mmtopics.inference.drivers.checkpoint import Checkpoint, watching
from mmtopics.inference.drivers.chunk_store import ChunkStore, call, init_global
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.keeping import Keeper, Kept
from mmtopics.inference.drivers.rereading import sample_of
from mmtopics.inference.numerics.arrays import add, by_name
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.simulation import as_sites

# A sampler's objective is noisy, so it is compared between means over this many sweeps.
_SAMPLER_WINDOW = 50
# `tol` is for a token. A gain for a whole document is compared with this many times as much.
_TOKENS_FOR_A_DOCUMENT = 20


class Running(NamedTuple):
    """The running mean of the Stats, from which `fit_stochastic` can continue."""

    # Stats for one average document, times `weight`.
    stats: Any
    weight: Any
    # The documents that steps have read so far, with repeats.
    visited: int
    # What the kernel's `Ascent` remembers, if it has one.
    optimiser: Any = None


class Fit(NamedTuple):
    """The result of `fit` or `fit_stochastic`.

    Attributes:
        state: The kernel's Global after the last pass.
        params: The model's Params, for `predict`.
        history: The objective at each pass.
        converged: Whether, by `tol`, the objective had levelled off when the run ended, and any
            parameters that take gradient steps had settled.
        objective: The last objective. For a sampler, its mean over the last 50 sweeps.
        running: The running mean of the Stats. Hand it to `fit_stochastic` to go on with more
            documents; its contents are private.
        kept: For a sampler: its latest draws, from at most the second half of its sweeps.
    """

    state: Any
    params: Any
    history: Float[np.ndarray, " passes"]
    converged: bool
    objective: float
    running: Running
    kept: Kept | None = None


def fit(
    kernel: Kernel,
    corpus: Documents,
    sizes: Sizes,
    key: PRNGKeyArray,
    *,
    max_iter: int = 100,
    tol: float = 1e-4,
    start: Mapping[str, Any] | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: Checkpoint | None = None,
    stage: str = "training",
    watch: Callable[[Any], None] | None = None,
    verbose: bool = False,
) -> Fit:
    """Train a kernel by whole passes over a corpus: variational EM, or Gibbs sampling.

    Each pass runs `local_step` on every chunk of documents, adds up their Stats, and runs
    `global_step`.

    Args:
        kernel: The inference algorithm.
        corpus: The documents, in memory or in shards on disk.
        sizes: The numbers of topics and of words.
        key: A JAX random key.
        max_iter: The most passes over the corpus.
        tol: Stop once a pass gains less than this many nats for each token. 0 never stops early.
        start: Parameters to begin from, by name. The others start as the kernel chooses.
        devices: JAX devices that share the documents between them. None uses the default device.
        checkpoint: Where to save the run as it goes, and to resume it from.
        stage: The run's name in the progress display and in the checkpoint.
        watch: A function that is called with the kernel's Global after each pass.
        verbose: Whether to show progress.

    Returns:
        The parameters, with the history of the objective.

    Examples:
        >>> import jax
        >>> from mmtopics import Corpus
        >>> from mmtopics.inference import fit, mmlda_cavi
        >>> from mmtopics.models import Sizes, mmlda
        >>> corpus = Corpus.from_counts([[2, 1, 0], [0, 0, 1]], [[1, 0], [0, 1]])
        >>> kernel, sizes = mmlda_cavi.kernel(mmlda.Priors()), Sizes.of(corpus, n_topics=2)
        >>> result = fit(kernel, corpus, sizes, jax.random.key(0), max_iter=3)
        >>> result.params.visual_topics.shape, len(result.history)
        ((2, 3), 3)
    """
    if kernel.couples_documents:
        if devices and len(devices) > 1:
            raise InputError("this kernel visits documents in turn, so it runs on one device")
        corpus = in_memory(corpus)

    def lower(kernel: Kernel, *types: Any) -> Any:
        return _visit.lower(traced(kernel.local_step), key, 0, 0, *types)

    def lower_finish(*types: Any) -> Any:
        return _finish.lower(_final_steps(kernel), key, 0, *types)

    store = ChunkStore(kernel, corpus, sizes, place := Placement(devices), lower, lower_finish)
    global_key, local_key, pass_key = jax.random.split(key, 3)
    state, stats = first_state(kernel, global_key, sizes, start, place, checkpoint, stage), None
    window, least_gain = _SAMPLER_WINDOW if kernel.samples else 1, tol * store.plan.n_tokens
    history, ended = list[float](), False
    locals_: Any = None
    keeper = _Recent(kernel, state) if kernel.sampler else None
    if checkpoint:
        saved, history, ended = checkpoint.resume(stage, "global", (state, store.stats_type), place)
    if checkpoint and history:
        state, stats = place.shared(saved)
        # Another backend makes other chunks, so the Locals may not fit. The parameters still do.
        locals_ = checkpoint.restore(stage, "local", list(map(store.local_type, range(len(store)))))
    if checkpoint and history and keeper:
        keeper.resume(checkpoint.restore(stage, "draws", keeper.arrays), len(history))
    if not ended:
        store.pad_all()
        locals_ = locals_ or first_locals(store, kernel, local_key, state, range(len(store)))
    n_documents = sum(store.lengths)
    corpus_again = sample_of(store, locals_ or [], range(len(store)), n_documents)
    if kernel.ascent and not history:
        state = place.shared(kernel.ascent.begin(global_key, state, corpus_again))

    def is_done() -> bool:
        return has_levelled(history, least_gain, window) and is_settled(kernel, state, tol)

    with progress(stage, max_iter, shown=verbose and not ended) as report, watching(checkpoint):
        while not ended:
            state, stats, terms = _one_pass(store, pass_key, len(history), state, locals_)
            history.append(finite(np.sum(jax.device_get(terms), dtype=np.float64), stage, history))
            if kernel.ascent:
                state = place.shared(kernel.ascent.step(state, stats, corpus_again))
            if keeper:
                keeper.watch(state, history)
            ended = len(history) >= max_iter or is_done()
            if checkpoint and (ended or checkpoint.due(place)):
                kept = [] if ended else list(map(store.compact, locals_))
                trees = {"global": place.to_host((state, stats)), "local": kept}
                trees |= {"draws": keeper.arrays} if keeper else {}
                checkpoint.save(stage, trees, history, ended, place)
            report(len(history))
            if watch:
                watch(state)
    mean = jax.tree.map(lambda a: np.asarray(a / n_documents, np.float32), place.to_host(stats))
    return Fit(
        state,
        finite_params(kernel, state, stage),
        np.array(history),
        is_done(),
        float(np.mean(history[-window:])),
        Running(mean, np.float32(1), n_documents * len(history), memory_of(kernel, state, place)),
        keeper.latest(len(history)) if keeper else None,
    )


class _Recent(Keeper):
    """The draws of a sampler's last two windows, between which its objective has levelled off."""

    def __init__(self, kernel: Kernel, state: Any) -> None:
        assert kernel.sampler is not None
        self._draw, self._first = kernel.sampler.draw, 0
        super().__init__(as_sites(jax.eval_shape(self._draw, state)), 1, 2 * _SAMPLER_WINDOW)

    def resume(self, saved: Any, n_sweeps: int) -> None:
        """Take up a checkpoint's draws. One of format 2 has none."""
        self.arrays = jax.tree.map(np.array, saved) if saved else self.arrays
        self._first = 0 if saved else n_sweeps

    def watch(self, state: Any, history: list[float]) -> None:
        """Keep the latest sweep's draw."""
        self.add(0, len(history) - 1, as_sites(self._draw(state)), history[-1])

    def latest(self, n_sweeps: int) -> Kept | None:
        """The draws that are held, or None if a resumed run has not made a whole one."""
        kept = self.kept(max(n_sweeps // 2, self._first), n_sweeps)
        return kept if kept.log_likelihood.shape[1] <= n_sweeps - self._first else None


def first_state(
    kernel: Kernel,
    key: PRNGKeyArray,
    sizes: Sizes,
    start: Mapping[str, Any] | None,
    place: Placement,
    checkpoint: Checkpoint | None,
    stage: str,
) -> Any:
    """The kernel's first Global, with any parameters from `start`, on the devices."""
    state = init_global(traced(kernel.init_global), key, sizes)
    if start is not None:
        state = kernel.with_params(state, jax.device_put(place.to_host(dict(start))))
    return place.shared(checkpoint._carried_over(stage, state) if checkpoint else state)


def finite(objective: Any, stage: str, history: list[float]) -> float:
    """The objective as a float. Raise FloatingPointError if it is NaN or infinite."""
    if not np.isfinite(objective):
        raise FloatingPointError(f"{stage}: pass {len(history) + 1} has no finite objective")
    return float(objective)


def finite_params(kernel: Kernel, state: Any, stage: str) -> Any:
    """The model's Params. Raise FloatingPointError if the last step has spoiled any."""
    params = call(traced(kernel.params), state)
    for name, own in by_name(params).items():
        if not np.isfinite(own).all():
            raise FloatingPointError(f"{stage}: the parameter {name!r} is not finite")
    return params


def memory_of(kernel: Kernel, state: Any, place: Placement) -> Any:
    """What the kernel's `Ascent` remembers, on the host. None if it has no `Ascent`."""
    return place.to_host(state.optimiser) if kernel.ascent else None


def has_levelled(history: list[float], least_gain: float, window: int) -> bool:
    """Whether the last window of passes gained little, and no more than the one before.

    The second condition waits out the slow start, while nearly equal topics drift apart.
    """
    if least_gain == 0 or len(history) < 3 * window + 2:
        return False
    before, latest = np.diff(np.reshape(history[-3 * window :], (3, window)).mean(1)) / window
    if window > 1:
        return bool(latest < least_gain)
    return bool(abs(latest) < least_gain and latest <= before)


def is_settled(kernel: Kernel, state: Any, tol: float) -> bool:
    """Whether the kernel's gradient steps, if it takes any, gain little.

    A response is one number beside thousands of tokens, so the objective would hide its progress.
    """
    gain = kernel.pending_gain
    return gain is None or float(call(traced(gain), state)) < _TOKENS_FOR_A_DOCUMENT * tol


def first_locals(
    store: ChunkStore, kernel: Kernel, key: PRNGKeyArray, state: Any, indices: Sequence[int]
) -> list[Any]:
    """What the kernel's `init_local` gives for each of these chunks."""
    init = traced(store.on_devices(kernel).init_local)

    def one(index: int) -> Any:
        return store.keep(_init_local(init, key, index, state, store.batch(index)))

    return list(store.threads.map(one, indices))


def _one_pass(
    store: ChunkStore, key: PRNGKeyArray, number: int, state: Any, locals_: Any
) -> tuple[Any, Any, list[Array]]:
    """Renews `locals_` in place. Unless the run is streamed, nothing here waits for a device."""
    step, objectives = traced(store.kernel.local_step), {}

    def visit(index: int) -> Any:
        given = state, store.fetch(locals_[index], store.local_type(index)), store.batch(index)
        local, stats, objectives[index] = _visit(step, key, number, index, *given)
        locals_[index] = store.keep(local)
        return stats

    stats = reduce(add, store.threads.map(visit, range(len(store))))
    state, prior = _finish(_final_steps(store.kernel), key, number, state, stats)
    # The host adds these in float64.
    return state, stats, [prior, *(objectives[index] for index in range(len(store)))]


def _final_steps(kernel: Kernel) -> tuple[Callable[..., Any], ...]:
    return traced(kernel.global_step), traced(kernel.prior_term), traced(kernel.stats_term)


def chunk_key(key: PRNGKeyArray, number: Any, index: Any) -> PRNGKeyArray:
    """The random key for chunk `index` in pass `number`. The global step uses index −1."""
    return jax.random.fold_in(jax.random.fold_in(key, number), index + 1)


@jax.jit
def _init_local(
    init_local: Callable[..., Any], key: PRNGKeyArray, index: Any, state: Any, batch: Batch
) -> Any:
    return init_local(jax.random.fold_in(key, index), state, batch)


# The new Local takes the old one's memory.
@partial(jax.jit, donate_argnames="local")
def _visit(
    local_step: Callable[..., Any],
    key: PRNGKeyArray,
    number: Any,
    index: Any,
    state: Any,
    local: Any,
    batch: Batch,
) -> tuple[Any, Any, Float[Array, ""]]:
    local, stats, info = local_step(chunk_key(key, number, index), state, local, batch)
    return local, stats, info.objective.sum()


@jax.jit
def _finish(
    steps: Sequence[Callable[..., Any]], key: PRNGKeyArray, number: Any, state: Any, stats: Any
) -> tuple[Any, Float[Array, ""]]:
    global_step, prior_term, stats_term = steps
    term = prior_term(state) + stats_term(state, stats)
    return global_step(chunk_key(key, number, -1), state, stats), term

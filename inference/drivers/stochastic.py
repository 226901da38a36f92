"""The stochastic driver (Hoffman et al. 2013): an M-step on blended Stats after each minibatch.

It keeps nothing for a document, so the bound need not rise at every pass.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics._utils.progress import progress
from mmtopics.corpus.sharded import Documents
from mmtopics.errors import InputError
from mmtopics.inference.drivers import training
from mmtopics.inference.drivers.checkpoint import Checkpoint, watching
from mmtopics.inference.drivers.chunk_store import ChunkStore, call
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.rereading import sample_of
from mmtopics.inference.drivers.training import Fit, Running
from mmtopics.inference.numerics.arrays import add
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models.batch import Batch, Sizes

Schedule = Callable[[Any], Any]

# In documents. The noise of a shorter window leaves the topics in poorer optima.
_FIRST_WINDOW, _WINDOW_DOUBLES_AFTER = 8192, 160_000
# The first parameters are held for so many steps. From one minibatch alone, rare words would stick
# to the topics of their first few documents.
_HELD_STEPS = 16
# Gradient steps must keep up with the topics, so they remember only this share of what was read.
_SHARE_REMEMBERED = 1 / 8
_STEPS_BETWEEN_SAVES = 8


class _Carry(NamedTuple):
    state: Any
    # As in `Running`.
    stats: Any
    weight: Any
    # Of this pass so far.
    objective: Any


class _Step(NamedTuple):
    rate: Any
    n_documents: Any
    total_documents: Any
    # Whether the parameters stay as they are.
    hold: Any


def usual_batch_size(n_documents: int) -> int:
    """A power of two near a quarter of the corpus, from 256 to 4,096."""
    return int(np.clip(2 ** np.floor(np.log2(max(n_documents / 4, 1))), 256, 4096))


def usual_schedule(batch_size: int, n_documents: int) -> Schedule:
    """The default rates: they average over a window that grows to the whole corpus."""
    import optax

    first, last = min(batch_size / _FIRST_WINDOW, 1), batch_size / n_documents
    schedule: Schedule = optax.exponential_decay(
        first, -(-_WINDOW_DOUBLES_AFTER // batch_size), 0.5, end_value=last
    )
    return schedule


def fit_stochastic(
    kernel: Kernel,
    corpus: Documents,
    sizes: Sizes,
    key: PRNGKeyArray,
    *,
    batch_size: int | None = None,
    schedule: Schedule | None = None,
    total_documents: int | None = None,
    running: Running | None = None,
    max_iter: int = 100,
    tol: float = 1e-4,
    start: Mapping[str, Any] | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: Checkpoint | None = None,
    stage: str = "training",
    watch: Callable[[Any], None] | None = None,
    verbose: bool = False,
) -> Fit:
    """Train a variational kernel on minibatches (Hoffman et al. 2013).

    Each step blends a minibatch's Stats into a running mean, s ← (1 − ρ) s + ρ Stats / n, and runs
    the M-step on that mean scaled to the whole corpus. Nothing is kept for a document, so the bound
    need not rise at every pass.

    Args:
        kernel: The inference algorithm.
        corpus: The documents, in memory or in shards on disk.
        sizes: The numbers of topics and of words.
        key: A JAX random key.
        batch_size: The documents in a step. None chooses about a quarter of the corpus, from 256 to
            4,096.
        schedule: From a step's number to its rate ρ, between 0 and 1, such as an Optax schedule.
            None averages over a window of documents that grows to the whole corpus.
        total_documents: If the corpus is part of a stream, the length of the whole stream.
        running: `Fit.running` from the previous part of the stream, to go on from.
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
    """
    if kernel.samples:
        raise InputError("the stochastic driver needs a variational kernel, not a sampler")
    plain, kernel = kernel, kernel._replace(init_local=kernel.settled_local or kernel.init_local)
    total = total_documents or len(corpus)
    batch_size = batch_size or usual_batch_size(len(corpus))
    global_key, pass_key = jax.random.split(key)
    seed = int(jax.random.key_data(pass_key)[0])
    place, coarse = Placement(devices), total_documents is not None

    def lower(kernel: Kernel, state: Any, local: Any, batch: Batch) -> Any:
        functions = traced(kernel.init_local), traced(kernel.local_step)
        return _visit.lower(*functions, key, 0, 0, state, batch, bool(kernel.ascent))

    store = ChunkStore(
        kernel, corpus, sizes, place, lower, batch_size=batch_size, coarse=coarse, seed=seed
    )
    batch_size, n_documents = min(batch_size, total), sum(store.lengths)
    chosen = schedule or usual_schedule(batch_size, total)
    least_gain = tol * store.plan.n_tokens

    state = training.first_state(kernel, global_key, sizes, start, place, checkpoint, stage)
    held = min(_HELD_STEPS * batch_size, n_documents) if running is None else 0
    nothing = jax.tree.map(lambda t: np.zeros(t.shape, t.dtype), store.stats_type)
    *blend, before, optimiser = running or Running(nothing, 0, 0)
    if optimiser is not None:
        state = state._replace(optimiser=place.shared(optimiser))
    real = jnp.result_type(float)
    carry = _Carry(state, *place.shared(jax.tree.map(lambda a: np.asarray(a, real), (*blend, 0))))
    history, ended, done = list[float](), False, 0
    if checkpoint:
        saved, history, ended = checkpoint.resume(stage, "steps", (carry, np.int64(0)), place)
        carry, done = (place.shared(saved[0]), int(saved[1])) if saved else (carry, 0)
        checkpoint.require_shared(done, place)
    if not ended:
        store.pad_all()

    def minibatches() -> list[list[int]]:
        order = np.random.default_rng([seed, len(history)]).permutation(len(store))
        return list(_minibatches(order, store.lengths, batch_size))

    if kernel.ascent and optimiser is None and not (history or done):
        first = minibatches()[0]
        locals_ = training.first_locals(store, plain, global_key, carry.state, first)
        sample = sample_of(store, dict(zip(first, locals_, strict=True)), first, total)
        carry = carry._replace(state=place.shared(kernel.ascent.begin(global_key, state, sample)))

    def save(done: int) -> None:
        if checkpoint and (ended or checkpoint.due(place)):
            trees = {"steps": (place.to_host(carry), np.int64(done))}
            checkpoint.save(stage, trees, history, ended, place)

    def is_done() -> bool:
        levelled = training.has_levelled(history, least_gain, 1)
        return levelled and training.is_settled(kernel, carry.state, tol)

    with progress(stage, max_iter, shown=verbose and not ended) as report, watching(checkpoint):
        while not ended:
            steps = minibatches()
            lengths = np.array([sum(store.lengths[index] for index in step) for step in steps])
            reached = before + n_documents * len(history) + np.cumsum(lengths)
            rates = _rates(chosen, (reached - lengths) // batch_size) * lengths / batch_size
            if schedule is None:  # The window cannot be longer than what has been read.
                rates = np.maximum(rates, lengths / reached)
            rates = np.where(reached <= held, lengths / reached, np.minimum(rates, 1))
            ascent_rates = np.clip(lengths / (_SHARE_REMEMBERED * reached), rates, 1)
            for at, indices in enumerate(steps[done:], done):
                hold = bool(reached[at] < held)
                step = _Step(float(rates[at]), int(lengths[at]), float(total), hold)
                carry, stats, kept = _one_step(store, pass_key, len(history), indices, carry, step)
                if kernel.ascent and not hold:
                    sample = sample_of(store, kept, indices, total, float(ascent_rates[at]))
                    moved = kernel.ascent.step(carry.state, stats, sample)
                    carry = carry._replace(state=place.shared(moved))
                if (at + 1) % _STEPS_BETWEEN_SAVES == 0:
                    save(at + 1)
            objective = float(carry.objective) + float(call(traced(kernel.prior_term), carry.state))
            history.append(training.finite(objective, stage, history))
            ended = len(history) >= max_iter or is_done()
            carry, done = carry._replace(objective=place.shared(np.zeros((), real))), 0
            save(0)
            report(len(history))
            if watch:
                watch(carry.state)
    params = training.finite_params(kernel, carry.state, stage)
    stats, weight = place.to_host((carry.stats, carry.weight))
    memory = training.memory_of(kernel, carry.state, place)
    running = Running(stats, weight, before + n_documents * len(history), memory)
    return Fit(carry.state, params, np.array(history), is_done(), history[-1], running)


def _minibatches(order: np.ndarray, lengths: Sequence[int], size: int) -> Iterator[list[int]]:
    step, filled = [], 0
    for index in order.tolist():
        step.append(index)
        if (filled := filled + lengths[index]) >= size:
            yield step
            step, filled = [], 0
    if step:
        yield step


def _rates(schedule: Schedule, steps: np.ndarray) -> Float[np.ndarray, " steps"]:
    rates = np.array([float(schedule(step)) for step in steps.tolist()])
    if (wrong := ~((rates >= 0) & (rates <= 1))).any():
        raise InputError(
            f"the learning rate must be from 0 to 1, "
            f"and at step {steps[wrong][0]} it is {rates[wrong][0]:g}"
        )
    return np.asarray(np.maximum(rates, 1e-9))


def _one_step(
    store: ChunkStore,
    key: PRNGKeyArray,
    number: int,
    indices: list[int],
    carry: _Carry,
    step: _Step,
) -> tuple[_Carry, Any, dict[int, Any]]:
    """The next carry, the Stats behind it and, for a kernel's `Ascent`, each chunk's Local."""
    kernel, locals_ = store.kernel, {}
    functions = traced(kernel.init_local), traced(kernel.local_step)

    def visit(index: int) -> Any:
        given = key, number, index, carry.state, store.batch(index), bool(kernel.ascent)
        locals_[index], *totals = _visit(*functions, *given)
        return totals

    totals = reduce(add, store.threads.map(visit, indices))
    carry, stats = _blend(traced(kernel.global_step), key, number, indices[0], carry, *totals, step)
    return carry, stats, locals_


@partial(jax.jit, static_argnames="keeps_local")
def _visit(
    init_local: Callable[..., Any],
    local_step: Callable[..., Any],
    key: PRNGKeyArray,
    number: Any,
    index: Any,
    state: Any,
    batch: Batch,
    keeps_local: bool,
) -> tuple[Any, Any, Float[Array, ""]]:
    key = training.chunk_key(key, number, index)
    local, stats, info = local_step(key, state, init_local(key, state, batch), batch)
    return local if keeps_local else None, stats, info.objective.sum()


@jax.jit
def _blend(
    global_step: Callable[..., Any],
    key: PRNGKeyArray,
    number: Any,
    index: Any,
    carry: _Carry,
    stats: Any,
    objective: Float[Array, ""],
    step: _Step,
) -> tuple[_Carry, Any]:
    """s ← (1 − ρ) s + ρ Stats / n. The weight makes up for the zeros that s began with."""
    (state, mean, weight, so_far), (rate, n_documents, total, hold) = carry, step
    mean = jax.tree.map(lambda old, new: old + rate * (new / n_documents - old), mean, stats)
    weight += rate * (1 - weight)
    scaled = jax.tree.map(lambda a: a * (total / weight), mean)
    key = jax.random.fold_in(training.chunk_key(key, number, index), 0)
    moved = global_step(key, state, scaled)
    state = jax.tree.map(lambda old, new: jnp.where(hold, old, new), state, moved)
    return _Carry(state, mean, weight, so_far + objective), scaled

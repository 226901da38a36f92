"""The batch driver: variational EM or blocked Gibbs, adding Stats over chunks."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray

from mmtopics._progress import progress
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.counts import MAX_COUNT
from mmtopics.errors import InputError
from mmtopics.inference.checkpoint import Checkpoint
from mmtopics.inference.chunks import training_groups
from mmtopics.inference.kernel import Kernel, traced
from mmtopics.models.batch import Batch, Sizes

# A sampler's objective is noisy, so it is compared between means over this many sweeps.
_SAMPLER_WINDOW = 50


class Fit(NamedTuple):
    state: Any
    params: Any
    # The objective at each pass.
    history: Float[np.ndarray, " passes"]
    converged: bool
    # Where the objective ended: for a sampler, its mean over the last sweeps.
    objective: float


def fit(
    kernel: Kernel,
    corpus: Corpus,
    sizes: Sizes,
    key: PRNGKeyArray,
    *,
    max_iter: int = 100,
    tol: float = 1e-4,
    start: Mapping[str, Any] | None = None,
    checkpoint: Checkpoint | None = None,
    stage: str = "training",
    verbose: bool = False,
) -> Fit:
    """Pass over the corpus until a pass gains less than `tol` nats a token, or `max_iter` times.

    `start` gives parameters to begin from, by name. `stage` names the run in the progress and in
    the checkpoint.
    """
    n_tokens = _count_tokens(corpus)
    if kernel.samples and n_tokens > MAX_COUNT:
        raise InputError(f"a sampler counts at most {MAX_COUNT:,} tokens, not {n_tokens:,}")
    global_key, local_key, pass_key = jax.random.split(key, 3)
    state = _init_global(traced(kernel.init_global), global_key, sizes)
    if start is not None:
        state = kernel.with_params(state, jax.device_put(dict(start)))
    steps = traced(kernel.local_step), traced(kernel.global_step), traced(kernel.prior_term)

    window = _SAMPLER_WINDOW if kernel.samples else 1

    def converged(history: list[float]) -> bool:
        return _has_levelled(history, tol * n_tokens, window)

    history, ended = checkpoint.progress(stage) if checkpoint else ([], False)
    depth = max(sizes.n_topics, 0 if isinstance(corpus.regions, Counts) else sizes.n_visual_words)
    groups = () if ended else training_groups(corpus, not kernel.samples, depth)
    locals_ = () if ended else _init_locals(traced(kernel.init_local), local_key, state, groups)
    if checkpoint and history:
        # Another backend cuts other chunks. The parameters still carry over.
        state, locals_ = checkpoint.restore(stage, (state, locals_)) or (
            *checkpoint.restore(stage, (state,)),
            locals_,
        )

    with progress(stage, max_iter, shown=verbose and not ended) as report:
        while not ended:
            state, locals_, terms = _one_pass(
                *steps, pass_key, len(history), state, locals_, groups
            )
            history.append(float(np.sum(np.asarray(terms), dtype=np.float64)))
            if not np.isfinite(history[-1]):
                raise FloatingPointError(f"{stage}: pass {len(history)} has no finite objective")
            ended = len(history) >= max_iter or converged(history)
            if checkpoint and (ended or checkpoint.due):
                checkpoint.save(stage, (state, () if ended else locals_), history, ended)
            report(len(history))
    params, end = _call(traced(kernel.params), state), float(np.mean(history[-window:]))
    return Fit(state, params, np.array(history), converged(history), end)


def _count_tokens(corpus: Corpus) -> int:
    text = sum(int(counts.matrix.sum()) for counts in (corpus.labels, *corpus.tags.values()))
    return int(corpus.region_sizes() @ corpus.repeats) + text


def _has_levelled(history: list[float], least_gain: float, window: int) -> bool:
    """Whether the last window of passes gained little, and no more than the one before.

    The second condition waits out the slow start, while nearly equal topics drift apart.
    """
    if least_gain == 0 or len(history) < 3 * window + 2:
        return False
    before, latest = np.diff(np.reshape(history[-3 * window :], (3, window)).mean(1)) / window
    return bool(
        latest < least_gain if window > 1 else abs(latest) < least_gain and latest <= before
    )


@partial(jax.jit, static_argnums=2)
def _init_global(init_global: Callable[..., Any], key: PRNGKeyArray, sizes: Sizes) -> Any:
    return init_global(key, sizes)


@jax.jit
def _call(function: Callable[..., Any], state: Any) -> Any:
    return function(state)


def _chunk_keys(key: PRNGKeyArray, index: int, group: Batch) -> Key[Array, " chunks"]:
    return jax.random.split(jax.random.fold_in(key, index), len(group.regions.weights))


@jax.jit
def _init_locals(
    init_local: Callable[..., Any], key: PRNGKeyArray, state: Any, groups: tuple[Batch, ...]
) -> tuple[Any, ...]:
    return tuple(
        jax.lax.map(lambda x: init_local(x[0], state, x[1]), (_chunk_keys(key, i, group), group))
        for i, group in enumerate(groups)
    )


@jax.jit
def _one_pass(
    local_step: Callable[..., Any],
    global_step: Callable[..., Any],
    prior_term: Callable[..., Any],
    key: PRNGKeyArray,
    number: Int[Array, ""],
    state: Any,
    locals_: tuple[Any, ...],
    groups: tuple[Batch, ...],
) -> tuple[Any, tuple[Any, ...], Float[Array, " terms"]]:
    """Returns the objective as one term a chunk, for the host to add in double precision."""
    local_key, global_key = jax.random.split(jax.random.fold_in(key, number))

    @jax.jit
    def visit(key: PRNGKeyArray, local: Any, batch: Batch) -> Any:
        return local_step(key, state, local, batch)

    def add_chunk(total: Any, chunk: Any) -> tuple[Any, Any]:
        local, stats, info = visit(*chunk)
        return jax.tree.map(jnp.add, total, stats), (local, info.objective.sum())

    first = jax.tree.map(lambda leaf: leaf[0], (locals_[0], groups[0]))
    total = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, local_key, *first)[1])
    updated, terms = [], [prior_term(state)[None]]
    for index, (local, group) in enumerate(zip(locals_, groups, strict=True)):
        keys = _chunk_keys(local_key, index, group)
        total, (local, objective) = jax.lax.scan(add_chunk, total, (keys, local, group))
        updated.append(local)
        terms.append(objective)
    return global_step(global_key, state, total), tuple(updated), jnp.concatenate(terms)

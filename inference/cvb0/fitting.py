"""The schedule: fit a few topics, split them until there are enough, then round and average."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import sparse

from mmtopics._utils.progress import progress
from mmtopics.inference.cvb0.counts import Counting, State, Table
from mmtopics.inference.cvb0.passes import BLOCK, KEPT, Prior
from mmtopics.inference.cvb0.tiles import Tiled
from mmtopics.inference.drivers.checkpoint import watching
from mmtopics.inference.drivers.compiling import before_compiling
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import finite, has_levelled

# An entry holds at most so many numbers. Vector instructions want a multiple of `_LANES`.
_WIDEST, _LANES = BLOCK * KEPT, 8
# The passes for topics that will be split, and for the last topics. With no split, it is their sum.
_COARSE_PASSES, _FINE_PASSES = 20, 25
# With this α, topics that will be split take whole documents, which gives better topics in the end.
_COARSE_ALPHA = 1e-5
# With no split, α and β fall to their values from at least these, over so many passes. Topics then
# settle on broad themes first.
_FIRST_ALPHA, _FIRST_BETA, _FALLING_PASSES = 1.0, 0.3, 35
# Passes that round are compared between means over so many. Split topics are less certain.
_WINDOW, _WINDOW_AFTER_SPLITS = 10, 16
# Every other one of the first so many moves the priors. They would creep on for hundreds of passes.
_LEARNING_PASSES = 32
# Every so many passes join the average, in which the counts before any rounding weigh as so many.
_THINNING, _FIRST_WEIGHT = 4, 3


class Result(NamedTuple):
    """What the passes found.

    Attributes:
        counts: For each modality, how often each topic has each word.
        alpha, betas: The priors as training ended.
        history: For each pass that rounded: the log-probability of each token, given the others.
        converged: Whether that had levelled off.
        objective: Its last value, or that of the last pass if none rounded.
    """

    counts: list[Table]
    alpha: Float[np.ndarray, " topics"]
    betas: Float[np.ndarray, " modalities"]
    history: Float[np.ndarray, " passes"]
    converged: bool
    objective: float


def layouts(n_topics: int) -> list[np.ndarray]:
    """For each level in turn, which places of its blocks hold a topic."""
    if n_topics <= _WIDEST:
        return [np.arange(n_topics + -n_topics % _LANES)[None] < n_topics]
    sizes = [max(-(-n_topics // BLOCK), min(n_topics // 3, _WIDEST)), n_topics]
    while sizes[0] > _WIDEST:
        sizes.insert(0, -(-sizes[0] // BLOCK))
    # Each topic of one level is a block of the next, and all blocks are about equally full.
    later = (
        n > np.arange(n_blocks * BLOCK).reshape(BLOCK, n_blocks).T
        for n_blocks, n in pairwise(sizes)
    )
    return [*layouts(sizes[0]), *later]


def bytes_needed(n_entries: int, n_documents: int, n_words: int, n_topics: int) -> int:
    """About the most memory that a fit holds at once."""
    places = layouts(n_topics)[-1].size
    # An entry's shares are held twice while they are split. A word has five rows by the end.
    for_entries = n_entries * (2 * min(places, _WIDEST) + KEPT + 16)
    return jnp.zeros(0).itemsize * (for_entries + places * (n_documents + 5 * n_words))


def fit(
    run: Run,
    tables: Sequence[sparse.csr_array],
    n_topics: int,
    alpha: float,
    betas: Sequence[float],
    *,
    learns: bool = False,
    stage: str,
) -> Result:
    """Fit mmLDA to some tables of documents × words, one for each modality, on one device.

    `run.max_iter` limits only the last passes, which round. Those are also where it `learns` the
    priors, since that needs whole counts.
    """
    before_compiling()
    tiled = Tiled(tables, np.random.default_rng([run.seed, run.restart]))
    counting, levels = Counting(tiled, run.key), layouts(n_topics)
    begins, number = {}, 0
    for layout in levels:
        own = alpha if layout is levels[-1] else _COARSE_ALPHA
        fields = layout * own, betas, tiled.vocabularies
        begins[number] = Prior(*(np.asarray(one, jnp.result_type(float)) for one in fields))
        number += _COARSE_PASSES
    n_plain = _FINE_PASSES + _COARSE_PASSES * max(len(levels) - 1, 1)
    window = _WINDOW if len(levels) == 1 else _WINDOW_AFTER_SPLITS
    stage, place, checkpoint = run.named(stage), Placement(run.devices), run.checkpoint

    def before(number: int, state: State | None) -> State:
        state = counting.begun(begins[number], state) if number in begins else state
        assert state is not None
        if len(levels) == 1 and number <= _FALLING_PASSES:
            state = state._replace(prior=_raised(begins[0], 1 - number / _FALLING_PASSES))
        return counting.averaged(state, 1.0) if number == n_plain else state

    def after(n_rounded: int, state: State) -> State:
        if n_rounded % _THINNING == 0:
            state = counting.averaged(state, 1 / (_FIRST_WEIGHT + n_rounded // _THINNING))
        is_due = learns and n_rounded % 2 == 0 and n_rounded <= _LEARNING_PASSES
        return counting.with_learned_prior(state, n_rounded // 2) if is_due else state

    def is_done() -> bool:
        return has_levelled(history[n_plain:], float(run.tol * tiled.lengths.sum()), window)

    state, history, ended = None, list[float](), False
    if checkpoint:
        for number in range(checkpoint.passes(stage)):
            state = before(number, state)  # Only for its shapes.
        state, history, ended = _resumed(run, stage, state, place)
    total = n_plain + min(run.max_iter, 3 * window + 2) if run.tol else n_plain + run.max_iter
    with progress(stage, total, shown=run.verbose and not ended) as report, watching(checkpoint):
        while not ended:
            number = len(history)
            state, objective = counting.passed(before(number, state), number, number >= n_plain)
            # Hosts must stop together, although a GPU's sums vary in their last digits.
            history.append(finite(place.of_each_host(objective)[0], stage, history))
            state = after(number + 1 - n_plain, state) if number >= n_plain else state
            ended = len(history) >= n_plain + run.max_iter or is_done()
            if checkpoint and (ended or checkpoint.due(place)):
                trees = {"global": state[2:], "local": () if ended else state[:2]}
                checkpoint.save(stage, trees, history, ended, place)
            report(min(len(history), total))
    assert state is not None
    learned = np.asarray(state.prior.alpha)[levels[-1]], state.prior.beta
    found = counting.word_counts(state._replace(shares=[], documents=[])), *learned
    counts, alphas, new_betas = jax.tree.map(lambda own: place.of_each_host(own)[0], found)
    return Result(counts, alphas, new_betas, np.array(history[n_plain:]), is_done(), history[-1])


def _raised(prior: Prior, share: float) -> Prior:
    """The prior, this share of the way up to the first α and β, on a log scale."""
    alpha = prior.alpha * max(_FIRST_ALPHA / float(prior.alpha.max()), 1) ** share
    return prior._replace(
        alpha=alpha, beta=prior.beta * np.maximum(_FIRST_BETA / prior.beta, 1) ** share
    )


def _resumed(
    run: Run, stage: str, like: State | None, place: Placement
) -> tuple[State | None, list[float], bool]:
    """The saved state, its objectives, and whether it had ended; or else nothing."""
    assert run.checkpoint is not None
    if like is None:
        run.checkpoint.require_shared(0, place)
        return None, [], False
    shared, history, ended = run.checkpoint.resume(stage, "global", like[2:], place)
    local: Any = ([], []) if ended else run.checkpoint.restore(stage, "local", like[:2])
    if shared is None or local is None:
        return None, [], False
    state = State(*local, *shared)
    return jax.tree.map(jnp.array, state)._replace(prior=state.prior), history, ended

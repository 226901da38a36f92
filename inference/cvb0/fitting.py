"""A whole fit: its passes, when they stop, and its checkpoints."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import sparse

from mmtopics._utils.progress import progress
from mmtopics.inference.cvb0.counts import Counting, State, Table
from mmtopics.inference.cvb0.passes import KEPT
from mmtopics.inference.cvb0.schedule import WIDEST, Schedule, levels
from mmtopics.inference.cvb0.tiles import Tiled
from mmtopics.inference.drivers.checkpoint import watching
from mmtopics.inference.drivers.compiling import before_compiling
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import finite, has_levelled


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


def bytes_needed(n_entries: int, n_documents: int, n_words: int, n_topics: int) -> int:
    """About the most memory that a fit holds at once."""
    places = math.prod(levels(n_topics)[-1].shape)
    # An entry's shares are held twice while they are split. A word has five rows by the end.
    for_entries = n_entries * (2 * min(places, WIDEST) + KEPT + 16)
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
    counting = Counting(tiled, run.key)
    schedule = Schedule(counting, n_topics, alpha, betas, learns)
    n_plain, window = schedule.n_plain, schedule.window
    stage, place, checkpoint = run.named(stage), Placement(run.devices), run.checkpoint

    def is_done() -> bool:
        return has_levelled(history[n_plain:], float(run.tol * tiled.lengths.sum()), window)

    state, history, ended = _resumed(run, stage, schedule, place)
    total = n_plain + min(run.max_iter, 3 * window + 2) if run.tol else n_plain + run.max_iter
    with progress(stage, total, shown=run.verbose and not ended) as report, watching(checkpoint):
        while not ended:
            number = len(history)
            state = schedule.before(number, state)
            state, objective = counting.passed(state, number, rounds=number >= n_plain)
            # Hosts must stop together, although a GPU's sums vary in their last digits.
            history.append(finite(place.of_each_host(objective)[0], stage, history))
            state = schedule.after(number, state)
            ended = len(history) >= n_plain + run.max_iter or is_done()
            if checkpoint and (ended or checkpoint.due(place)):
                trees = {"global": state[2:], "local": () if ended else state[:2]}
                checkpoint.save(stage, trees, history, ended, place)
            report(min(len(history), total))
    assert state is not None
    alphas = np.asarray(state.prior.alpha)[np.asarray(state.prior.is_topic)]
    found = counting.word_counts(state), alphas, state.prior.beta
    counts, alphas, new_betas = jax.tree.map(lambda own: place.of_each_host(own)[0], found)
    return Result(counts, alphas, new_betas, np.array(history[n_plain:]), is_done(), history[-1])


def _resumed(
    run: Run, stage: str, schedule: Schedule, place: Placement
) -> tuple[State | None, list[float], bool]:
    """The saved state, its objectives, and whether it had ended; or else nothing."""
    if not run.checkpoint:
        return None, [], False
    like = None
    for number in range(run.checkpoint.passes(stage)):
        like = schedule.before(number, like)  # Only for its shapes.
    if like is None:
        run.checkpoint.require_shared(0, place)
        return None, [], False
    shared, history, ended = run.checkpoint.resume(stage, "global", like[2:], place)
    local: Any = ([], []) if ended else run.checkpoint.restore(stage, "local", like[:2])
    if shared is None or local is None:
        return None, [], False
    state = State(*local, *shared)
    return jax.tree.map(jnp.array, state)._replace(prior=state.prior), history, ended

"""Plain mmLDA by the collapsed heuristic: as a whole fit, or as a start for other methods."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import digamma

from mmtopics._utils.machine import require_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, shards
from mmtopics.errors import InputError
from mmtopics.inference import mmlda_cavi
from mmtopics.inference.blocks.smoothing import Gains
from mmtopics.inference.cvb0 import fitting
from mmtopics.inference.cvb0.counts import Table
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import Fit, Running
from mmtopics.models import Sizes, mmlda

# With so many words or more, most are rare, and collapsed passes find better topics than EM does.
MANY_WORDS = 1000
# A corpus in shards is meant to need little memory, so it is loaded only if it needs this little.
_MOST_BYTES_FOR_SHARDS = 1.5e9
# Starts are cheap while they visit no more entries × topics than this between them.
_CHEAP_WORK, _MOST_CHEAP_STARTS = 2**22, 8
_SPARSE = mmlda.Priors(0.1, 0.1, 0.1)


def is_chosen(method: str | None, run: Run, encoded: Documents, sizes: Sizes) -> bool:
    """Whether the heuristic is the whole fit. Raise InputError if it must be, and cannot."""
    if method is None:
        # Version 0.2 trained by EM, and its checkpoints go on in that way.
        has_begun = run.checkpoint and run.checkpoint.passes("training")
        return suits(run, encoded, sizes) and not has_begun
    if method == "cvb0" and not _has_single_words(encoded):
        raise InputError('method="cvb0" needs regions that are one word each; use "cavi"')
    if method == "cvb0":
        needed, memory = _bytes_needed(encoded, sizes), _memory(run)
        require_memory(needed, 'method="cvb0"', 'use "cavi" or "svi"', memory)
    return method == "cvb0"


def suits(run: Run, encoded: Documents, sizes: Sizes) -> bool:
    """Whether the corpus has many words, and the heuristic can take it."""
    return sizes.n_visual_words >= MANY_WORDS and _fits(run, encoded, sizes)


def _fits(run: Run, encoded: Documents, sizes: Sizes) -> bool:
    most = _memory(run) / 2
    most = most if isinstance(encoded, Corpus) else min(_MOST_BYTES_FOR_SHARDS, most / 6)
    return _has_single_words(encoded) and _bytes_needed(encoded, sizes) <= most


def _memory(run: Run) -> float:
    place = Placement(run.devices)
    return min(place.memory(), place.host_memory())


def _has_single_words(encoded: Documents) -> bool:
    """A region of several words gives them all one topic, which the passes cannot do."""

    def of_shard(regions: Any) -> bool:
        return isinstance(regions, Counts) and bool(np.isin(regions.row_totals(), (0, 1)).all())

    return all(of_shard(shard.regions) for shard in shards(encoded))


def _n_entries(encoded: Documents) -> int:
    return sum(own.visual_counts().nnz + own.labels.matrix.nnz for own in shards(encoded))


def _bytes_needed(encoded: Documents, sizes: Sizes) -> int:
    n_words = sizes.n_visual_words + sizes.n_labels
    return fitting.bytes_needed(_n_entries(encoded), len(encoded), n_words, sizes.n_topics)


def whole_fit(
    run: Run,
    encoded: Documents,
    sizes: Sizes,
    priors: mmlda.Priors,
    *,
    learns: bool = False,
    with_labels: bool = True,
    stage: str = "collapsed passes",
) -> Fit:
    """The heuristic's result in the terms of `mmlda_cavi`, so that `partial_fit` can go on."""
    visual = sparse.vstack([own.visual_counts() for own in shards(encoded)], format="csr")
    labels = sparse.csr_array((len(encoded), sizes.n_labels))
    if with_labels and first_shard(encoded).labels.n_words:
        labels = sparse.vstack([own.labels.matrix for own in shards(encoded)], format="csr")
    alpha, *betas = map(float, priors)  # type: ignore[arg-type]
    tables = visual, labels
    found = fitting.fit(run, tables, sizes.n_topics, alpha, betas, learns=learns, stage=stage)
    params = mmlda.Params._make([found.alpha, *map(_topics, found.counts, found.betas)])
    state = mmlda_cavi.Global(params, mmlda.Priors(alpha, *found.betas))
    stats: Any = mmlda_cavi.Stats._make(
        np.asarray(own / len(encoded), np.float32) for own in found.counts
    )
    if learns:  # Such that Minka's update gives the same α again.
        lengths, strength = visual.sum(1) + labels.sum(1), found.alpha.sum()
        total = np.float32(np.mean(digamma(lengths + strength) - digamma(strength)))
        stats = stats, Gains(np.float32(found.alpha * total), total)  # type: ignore[arg-type]
    running = Running(stats, np.float32(1), len(encoded) * len(found.history))
    return Fit(state, params, found.history, found.converged, found.objective, running)


def _topics(counts: Table, beta: float) -> Any:
    smoothed = np.add(counts, beta, order="C")
    smoothed /= smoothed.sum(1, keepdims=True)
    return smoothed


def start(run: Run, encoded: Documents, sizes: Sizes, priors: mmlda.Priors) -> Fit:
    """Only the first passes, which do not round. They are made whatever `max_iter` is."""
    return whole_fit(replace(run, max_iter=0), encoded, sizes, priors, stage="first passes")


def distinct_topics(
    run: Run, encoded: Documents, sizes: Sizes, n_starts: int = 1, *, more_if_cheap: bool = False
) -> Table | None:
    """Topics over the regions' words, found by fitting too many and merging the most alike.

    A fit with just enough topics often gives one of them two themes, and splits another theme.
    No later pass or sweep undoes that. The best of `n_starts` fits is taken. A small corpus has
    many poor optima, so with `more_if_cheap` it gets up to eight.
    """
    more = sizes._replace(n_topics=sizes.n_topics + sizes.n_topics // 4 + 1)
    if not _fits(run, encoded, more):
        return None
    if more_if_cheap:
        n_cheap = _CHEAP_WORK // max(_n_entries(encoded) * more.n_topics, 1)
        n_starts = max(n_starts, min(n_cheap, _MOST_CHEAP_STARTS))
    fit = run.best_of(n_starts, lambda own: start(own, encoded, more, _SPARSE))
    counts = np.asarray(fit.running.stats.visual, float) * len(encoded)
    return merged(counts + _SPARSE.visual, sizes.n_topics)


def merged(counts: Table, n_topics: int) -> Table:
    """So many topics, from the word counts of more, by Ward's rule on the Hellinger distance."""
    counts, totals = counts.copy(), counts.sum(1)
    roots = np.sqrt(counts / totals[:, None])
    likeness, is_kept = roots @ roots.T, np.ones(len(counts), bool)
    while is_kept.sum() > n_topics:
        costs = (1 - likeness) * np.outer(totals, totals) / np.add.outer(totals, totals)
        costs[~np.triu(np.outer(is_kept, is_kept), 1)] = np.inf
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        counts[first] += counts[second]
        totals[first], is_kept[second] = counts[first].sum(), False
        roots[first] = np.sqrt(counts[first] / totals[first])
        likeness[first] = likeness[:, first] = roots @ roots[first]
    return np.asarray((counts / totals[:, None])[is_kept])

"""Starting topics from collapsed passes of plain mmLDA, which find better ones than EM does."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mmtopics._utils.machine import usable_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.inference import mmlda_cvb0
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import Fit
from mmtopics.models import Sizes, mmlda
from mmtopics.models.batch import widths

# The passes are made whatever `max_iter` and `tol` are.
_PASSES, _MOST_BYTES = 45, 1.5e9
_SPARSE = mmlda.Priors(0.1, 0.1, 0.1)

Table = Float[np.ndarray, "topics words"]


def collapsed_fit(run: Run, encoded: Documents, sizes: Sizes, priors: mmlda.Priors) -> Fit | None:
    """The result of the passes, or None if they cannot take these regions, or would not fit."""
    return _passes(run, encoded, sizes, priors) if _fits(encoded, sizes) else None


def _passes(run: Run, encoded: Documents, sizes: Sizes, priors: mmlda.Priors) -> Fit:
    own = replace(run, max_iter=_PASSES, tol=0)
    return own(mmlda_cvb0.kernel(priors), encoded, sizes, stage="collapsed start")


def _fits(encoded: Documents, sizes: Sizes) -> bool:
    n_bytes = 4 * sizes.n_topics * sum(map(_entries, shards(encoded)))
    return n_bytes <= min(_MOST_BYTES, usable_memory() / 12)


def _entries(corpus: Corpus) -> float:
    """The entries that collapsed passes would keep. They take only regions of one word."""
    if not isinstance(corpus.regions, Counts) or (sizes := widths(corpus, True))[:, 1].any():
        return math.inf
    return float(sizes[:, :3].sum())


def distinct_topics(run: Run, encoded: Documents, sizes: Sizes, n_starts: int = 1) -> Table | None:
    """Topics over the regions' words, found by fitting too many and merging the most alike.

    A fit with just enough topics often gives one of them two themes, and splits another theme.
    No later pass or sweep undoes that.
    """
    more = sizes._replace(n_topics=sizes.n_topics + sizes.n_topics // 4 + 1)
    if not _fits(encoded, more):
        return None
    fit = run.best_of(n_starts, lambda own: _passes(own, encoded, more, _SPARSE))
    return merged(np.asarray(fit.state.counts[0], float).T + _SPARSE.visual, sizes.n_topics)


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

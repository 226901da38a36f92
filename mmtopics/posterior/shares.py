"""Draws of each topic's expected share, in documents whose covariates are given."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float

from mmtopics.corpus import Corpus
from mmtopics.errors import DataWarning, InputError
from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS
from mmtopics.inference.derived.kernel import Sampled
from mmtopics.inference.derived.sampling.prior_shares import PriorShares
from mmtopics.models import pad
from mmtopics.models.simulation import as_sites
from mmtopics.posterior import relabelling
from mmtopics.specs.fitted import Fitted

_ROWS_IN_A_CALL = 4096
# Where documents' own sites must be drawn, the draws for each document of training. Their noise can
# only widen an interval: that of a share by about an eighth at most, and of a contrast by far less.
_REPEATS = 4


def expected_shares(
    sampled: Sampled,
    fitted: Fitted,
    draws: Mapping[str, np.ndarray],
    whole: Mapping[str, np.ndarray],
    corpora: Iterable[Corpus],
) -> Float[np.ndarray, "chains draws corpora topics"]:
    """The mean over each corpus's documents. Their words are not read.

    Args:
        sampled: The model's sampler.
        fitted: Its encoding, and parameters.
        draws: The shared sites. Some may have fewer draws than others.
        whole: Only the draws that have every site.
        corpora: The same documents, with different extras.
    """
    shares, fixed = sampled.prior_shares, as_sites(fitted.params)
    names = [name for name in fixed if name in shares.reads and name in draws]
    if not (names and any(name.startswith(EXTRA) for name in shares.reads)):
        raise InputError("in this model, no covariate sets the topics' shares")
    is_thinned = len({draws[name].shape[1] for name in names}) > 1
    drawn = whole if is_thinned else draws
    shape = drawn[names[0]].shape[:2]
    varying = {n: drawn[n].reshape(-1, *fixed[n].shape).astype(fixed[n].dtype) for n in names}
    values, found = jax.device_put((fixed, varying)), []
    with warnings.catch_warnings():
        for corpus in corpora:
            blank, weights = _made_up(fitted, corpus, shares)
            sampled.indices.require_in_range(blank)
            n_repeats = max(-(-_REPEATS * fitted.n_documents // len(corpus)), _REPEATS)
            n_repeats, parts = 1 if shares.is_exact else n_repeats, []
            for start in range(0, len(blank), _ROWS_IN_A_CALL):
                rows = slice(start, start + _ROWS_IN_A_CALL)
                # Every corpus gets the same random numbers, which then cancel in a difference.
                given = jax.random.key(start), values, pad(blank[rows]), weights[rows]
                parts.append(np.asarray(shares.summed(*given, n_repeats), float))
            found.append(np.sum(parts, 0).reshape(*shape, -1))
            warnings.simplefilter("ignore", DataWarning)  # The first has warned.
    return _renumbered(np.stack(found, 2), fixed.get("visual_topics"), whole.get("visual_topics"))


def _renumbered(
    shares: np.ndarray, topics: np.ndarray | None, drawn: np.ndarray | None
) -> np.ndarray:
    """The shares with each chain's topics numbered as the fitted ones are.

    The effects themselves cannot always be renumbered, since their axes need not be the topics.
    """
    if topics is None or drawn is None or np.shape(topics)[:-1] != shares.shape[-1:]:
        return shares
    orders = (relabelling.order_of(np.asarray(topics), own) for own in drawn.mean(1))
    return np.stack([own[..., order] for own, order in zip(shares, orders, strict=True)])


def _made_up(fitted: Fitted, corpus: Corpus, shares: PriorShares) -> tuple[Corpus, np.ndarray]:
    """Documents with what the shares read of these, and their weights, since equals are merged."""
    keeps_labels = LABELS in shares.reads
    extras, rows = fitted.encoding.extras_of(corpus), np.arange(len(corpus))
    counts: np.ndarray = np.ones(len(corpus), int)
    if shares.is_exact and not keeps_labels:
        read = [own for name, own in extras.items() if EXTRA + name in shares.reads]
        table = np.hstack([own.reshape(len(corpus), -1) for own in read or [0 * rows]])
        _, rows, counts = np.unique(table, True, return_counts=True, axis=0)
    blank = fitted.encoding.example()[np.zeros(len(rows), int)]
    ids, extras = tuple(corpus.ids[row] for row in rows), {n: t[rows] for n, t in extras.items()}
    blank = replace(blank, ids=ids, extras=extras)
    if keeps_labels:
        blank = replace(blank, labels=fitted.encoding.labels.align(corpus.labels, "label"))
    return blank, counts / len(corpus)

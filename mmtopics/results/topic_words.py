"""Scores of a topic's words: how much they are its own, and how often they occur together."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.stats import rankdata

from mmtopics import metrics
from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError

Table = Float[np.ndarray, "topics words"]
ByTopic = Float[np.ndarray, " topics"]

# It keeps the logarithm finite for words that never meet. gensim adds the same.
_EPSILON = 1e-12
# The weight of exclusivity in FREX, as R's stm has it for listing words and for scoring a topic.
_IN_LISTS, _IN_SCORES = 0.5, 0.7


def frex(table: Table, weight: float = _IN_LISTS) -> Table:
    """The harmonic mean of a word's ranks within its topic: by exclusivity, and by probability."""
    table = np.asarray(table, float)
    exclusive = table / np.maximum(table.sum(0), np.finfo(float).tiny)
    by_share, by_chance = (rankdata(own, axis=1) / table.shape[1] for own in (exclusive, table))
    return np.asarray(1 / (weight / by_share + (1 - weight) / by_chance))


def exclusivity(table: Table, top: int) -> ByTopic:
    """The sum of the FREX of each topic's likeliest words."""
    best = metrics.best_labels(table, top)
    return np.asarray(np.take_along_axis(frex(table, _IN_SCORES), best, 1).sum(1))


def counts_by_modality(encoded: Corpus) -> dict[str, sparse.csr_array]:
    """Documents × words, for each modality that has words."""
    found = {"regions": encoded.visual_counts()} if isinstance(encoded.regions, Counts) else {}
    others = {"labels": encoded.labels, **encoded.tags}
    return found | {name: own.matrix for name, own in others.items() if own.n_words}


def coherence(table: Table, parts: Iterable[sparse.csr_array], measure: str, top: int) -> ByTopic:
    """As `analysis.coherence`, from the documents × words of each part of a corpus."""
    if (best := metrics.best_labels(table, top)).shape[1] < 2:
        raise InputError("coherence compares pairs, so it needs at least two words of each topic")
    together, n_documents = np.zeros((*best.shape, best.shape[1])), 0
    for counts in parts:
        present = (counts > 0).astype(float).tocsc()
        together += [(present[:, own].T @ present[:, own]).toarray() for own in best]
        n_documents += counts.shape[0]
    both = together / max(n_documents, 1)
    alone, (first, second) = np.einsum("kii->ki", both), np.triu_indices(best.shape[1], 1)
    joint, counted = both[:, first, second] + _EPSILON, alone[:, first] * alone[:, second] > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(joint / alone[:, first])
        if measure == "npmi":
            # Two words that every document has would give 0 / 0.
            logs = np.where(joint < 1, (logs - np.log(alone[:, second])) / -np.log(joint), 1)
        return np.asarray(np.where(counted, logs, 0).sum(1) / counted.sum(1))

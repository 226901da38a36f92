"""Whether topics' likeliest words belong together, and whether topics repeat each other."""

from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from mmtopics import metrics
from mmtopics.analysis.counting import counts_by_modality, encoded_shards
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, fitted_of
from mmtopics.estimators.display import topic_table

# It keeps the logarithm finite for words that never meet. gensim adds the same.
_EPSILON = 1e-12


def coherence(
    model: Estimator,
    corpus: Any,
    measure: Literal["npmi", "umass"] = "npmi",
    *,
    top: int = 10,
    modality: str | None = None,
) -> Float[np.ndarray, " topics"]:
    """Measure how often each topic's likeliest words occur in the same documents.

    With p the share of the documents that have a word, or both words of a pair, it is the mean over
    the pairs of:

        NPMI (Bouma 2009)            log(p(a, b) / p(a) p(b)) / −log p(a, b)
        UMass (Mimno et al. 2011)    log(p(a, b) / p(a)), where a is the likelier word

    A corpus keeps no word order, so these equal gensim's "u_mass", and its "c_npmi" with a window
    that holds a whole document.

    Args:
        model: A fitted model.
        corpus: The documents to count in. A pair with a word that none has is left out.
        measure: "npmi", from −1 to 1, or "umass", at most 0. Higher is better in both.
        top: How many words of each topic to compare.
        modality: Whose words, as for the model's `topics`.

    Returns:
        One value for each topic, or NaN for a topic with no pair to count.

    Examples:
        >>> from mmtopics import LDA, analysis
        >>> texts = [["goal", "match"], ["vote", "law"]] * 10
        >>> analysis.coherence(LDA(2).fit(texts), texts, top=2).round(3).tolist()
        [1.0, 1.0]
    """
    if measure not in ("npmi", "umass"):
        raise InputError(f"measure must be 'npmi' or 'umass', not {measure!r}")
    name, table, _ = topic_table(fitted_of(model), modality)
    if (best := metrics.best_labels(table, top)).shape[1] < 2:
        raise InputError("coherence compares pairs, so it needs at least two words of each topic")
    together, n_documents = np.zeros((*best.shape, best.shape[1])), 0
    for shard in encoded_shards(model, corpus):
        present = (counts_by_modality(shard)[name] > 0).astype(float).tocsc()
        together += [(present[:, own].T @ present[:, own]).toarray() for own in best]
        n_documents += len(shard)
    both = together / max(n_documents, 1)
    alone, (first, second) = np.einsum("kii->ki", both), np.triu_indices(best.shape[1], 1)
    joint, counted = both[:, first, second] + _EPSILON, alone[:, first] * alone[:, second] > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(joint / alone[:, first])
        if measure == "npmi":
            # Two words that every document has would give 0 / 0.
            logs = np.where(joint < 1, (logs - np.log(alone[:, second])) / -np.log(joint), 1)
        return np.asarray(np.where(counted, logs, 0).sum(1) / counted.sum(1))


def diversity(model: Estimator, *, top: int = 25, modality: str | None = None) -> float:
    """Measure how little the topics repeat each other (Dieng, Ruiz and Blei 2020).

    Args:
        model: A fitted model.
        top: How many words of each topic to compare.
        modality: Whose words, as for the model's `topics`.

    Returns:
        The share of all the topics' likeliest words that are distinct. 1 means no repeats.
    """
    best = metrics.best_labels(topic_table(fitted_of(model), modality).table, top)
    return len(np.unique(best)) / best.size

"""Whether topics' likeliest words belong together, and whether topics repeat each other."""

from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from mmtopics import metrics
from mmtopics.corpus.sharded import shards
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, as_documents, fitted_of
from mmtopics.estimators.display import topic_table
from mmtopics.results import topic_words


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
    encoded = map(model.encode, shards(as_documents(model, corpus)))
    parts = (topic_words.counts_by_modality(own)[name] for own in encoded)
    return topic_words.coherence(table, parts, measure, top)


def exclusivity(
    model: Estimator, *, top: int = 10, modality: str | None = None
) -> Float[np.ndarray, " topics"]:
    """Measure how far each topic has its likeliest words to itself (Roberts et al. 2014).

    It is the sum of those words' FREX, with a weight of 0.7 on exclusivity, as in R's stm. It tends
    to rise with the number of topics, and `coherence` to fall, so read the two together.

    Args:
        model: A fitted model.
        top: How many words of each topic to score.
        modality: Whose words, as for the model's `topics`.

    Returns:
        One value for each topic, from 0 to `top`. Higher is better.
    """
    return topic_words.exclusivity(topic_table(fitted_of(model), modality).table, top)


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

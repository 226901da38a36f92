"""Pairing the topics of two runs, which number them differently."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone

from mmtopics.corpus.names import name_key
from mmtopics.errors import DataWarning, InputError
from mmtopics.estimators.base import Estimator, fitted_of
from mmtopics.estimators.display import topic_table
from mmtopics.settings.rules import whole_number


class Match(NamedTuple):
    """A topic of one model, and its counterpart in another.

    Attributes:
        first: The topic's number in the first model.
        second: Its number in the second.
        similarity: Σ √(p q) over their words: 1 if they are the same, and 0 if they share none.
    """

    first: int
    second: int
    similarity: float


def match_topics(
    first: Estimator, second: Estimator, *, modality: str | None = None
) -> list[Match]:
    """Pair two models' topics one to one, so that their similarities have the largest sum.

    Args:
        first: A fitted model.
        second: Another. Its number of topics and its vocabulary may differ.
        modality: Whose words to compare, as for the first model's `topics`.

    Returns:
        As many pairs as the smaller model has topics, in the order of the first model's.

    Examples:
        >>> from mmtopics import LDA, analysis
        >>> texts = [["goal", "match"], ["vote", "law"]] * 10
        >>> runs = LDA(2, random_state=0).fit(texts), LDA(2, random_state=1).fit(texts)
        >>> [round(pair.similarity, 2) for pair in analysis.match_topics(*runs)]
        [1.0, 1.0]
    """
    ours = topic_table(fitted_of(first), modality)
    theirs = topic_table(fitted_of(second), ours.modality)
    codebooks = {fitted_of(model).encoding.codebook for model in (first, second)}
    if ours.modality == "regions" and len(codebooks) > 1:
        raise InputError(
            "each model made its own visual words, so they cannot be compared; compare the labels, "
            "or train both on what one model's encode() gives"
        )
    one, two = ([name_key(word) for word in own.words] for own in (ours, theirs))
    _, columns, others = np.intersect1d(one, two, return_indices=True)
    likeness = np.sqrt(ours.table[:, columns]) @ np.sqrt(theirs.table[:, others]).T
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    return [Match(int(i), int(j), min(float(likeness[i, j]), 1)) for i, j in pairs]


def stability(
    model: Estimator, corpus: Any, *, n_runs: int = 4, modality: str | None = None
) -> Float[np.ndarray, " topics"]:
    """Train again from other seeds, and see which of a model's topics come back.

    Args:
        model: A fitted model. It is not changed.
        corpus: The documents that it was trained on.
        n_runs: How many further models to train.
        modality: Whose words to compare, as for the model's `topics`.

    Returns:
        For each topic, the mean `similarity` of its matches in the other runs.
    """
    whole_number()(n_runs, "n_runs")
    # Every run gets this model's visual words, which another seed would otherwise change.
    corpus = model.encode(corpus) if fitted_of(model).encoding.centres is not None else corpus
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # The first fit has reported them.
        for run in range(1, n_runs + 1):
            other = clone(model).set_params(random_state=(fitted_of(model).seed + run) % 2**32)
            pairs = match_topics(model, other.fit(corpus), modality=modality)
            found.append([pair.similarity for pair in pairs])
    return np.asarray(np.mean(found, axis=0))

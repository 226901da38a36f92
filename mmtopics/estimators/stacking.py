"""Calibrating M3LDAPlus on clues that were found with each training document held out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmtopics.classifiers.calibration import STARTS, Clues
from mmtopics.corpus import Corpus
from mmtopics.estimators import ranking
from mmtopics.estimators.encoding import Vocabulary
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Table


def calibrate(
    folds: Sequence[tuple[np.ndarray, Any]], corpus: Corpus, labels: Vocabulary, ridge: Table
) -> tuple[dict[str, np.ndarray], Outcome | None]:
    """The weights of each stage, and the held-out predictions if there are folds.

    A fold is its rows and the model that the other rows trained. Its predictions use their label
    frequencies and their weights too, or a small collection would flatter itself.
    """
    if not folds:
        return dict(STARTS), None
    truth, every = corpus.labels.presence(), np.arange(len(corpus))
    totals, regions, context = (
        np.empty(truth.shape),
        np.empty(truth.shape),
        np.empty((2, *truth.shape)),
    )
    for rows, part in folds:
        totals[rows], regions[rows] = part._totals(), part._region_clue(corpus[rows])
    weights = {}

    def stage(name: str, clues: Clues) -> Table:
        weights[name], chances = clues.fit(truth, every), np.empty(truth.shape)
        for rows, _ in folds:
            chances[rows] = clues.chances(clues.fit(truth, np.setdiff1d(every, rows)), rows)
        return chances

    first = stage("first", Clues(ridge, totals, regions))
    for rows, part in folds:
        context[:, rows] = part._context(first[rows])
    scores = stage("final", Clues(ridge, totals, regions, context))
    prior = stage("alone", Clues(ridge, totals))
    shares = ranking.as_shares(scores)
    return weights, Outcome(corpus, labels, shares, scores, prior=prior, frequencies=totals)

"""Holding each of M3LDAPlus's training documents out once, and calibrating on what that shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mmtopics.corpus import Corpus
from mmtopics.corpus.twins import twin_groups
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.metrics import LabelTable
from mmtopics.photos.plus import calibration
from mmtopics.photos.plus.calibration import STARTS, Evidence
from mmtopics.photos.plus.knowledge import Knowledge
from mmtopics.photos.plus.region_model import RegionModel
from mmtopics.results import ranking
from mmtopics.results.outcome import Outcome

_N_FOLDS, FEWEST_DOCUMENTS = 3, 6


class Fold(NamedTuple):
    """Some held-out rows, the model trained on the other rows, and its evidence for these."""

    rows: Int[np.ndarray, " rows"]
    model: RegionModel
    # What that model's `log_odds` gives for the rows.
    log_odds: LabelTable


def split(corpus: Corpus, labels: Vocabulary, seed: int) -> list[Int[np.ndarray, " _"]]:
    """Split the rows into folds, stratified by each row's rarest label so that all get examples.

    Twins, which are copies of one picture, share a fold. Too few documents give no folds.
    """
    groups = twin_groups(corpus)
    firsts = np.unique(groups, return_index=True)[1]
    if len(firsts) < FEWEST_DOCUMENTS:
        return []
    rng = np.random.default_rng(seed)
    rarest = corpus.labels.presence()[:, np.argsort(labels.totals, kind="stable")].argmax(1)
    order = np.lexsort((rng.random(len(firsts)), rarest[firsts]))
    turn = np.argsort(order)[groups]
    rows = np.argsort(turn, kind="stable")
    return [rng.permutation(rows[turn[rows] % _N_FOLDS == fold]) for fold in range(_N_FOLDS)]


def without(corpus: Corpus, rows: Int[np.ndarray, " rows"]) -> Corpus:
    """The corpus with these rows left out."""
    return corpus[np.setdiff1d(np.arange(len(corpus)), rows)]


def calibrate(
    folds: Sequence[Fold], corpus: Corpus, labels: Vocabulary, ridge: LabelTable
) -> tuple[dict[str, np.ndarray], Outcome | None]:
    """Fit the calibration weights of each stage, and predict the held-out rows, if any.

    A fold is predicted with label frequencies and weights from the other rows only. Otherwise the
    held-out figures of a small collection would be too good.
    """
    if not folds:
        return dict(STARTS), None
    knowledge, every = Knowledge.of(corpus), np.arange(len(corpus))
    truth, fair = knowledge.present, None if knowledge.is_one_sided else knowledge.fair()
    (totals, regions), context = np.empty((2, *truth.shape)), np.empty((2, *truth.shape))
    for fold in folds:
        totals[fold.rows], regions[fold.rows] = fold.model.totals, fold.log_odds
    weights = {}

    def stage(name: str, evidence: Evidence) -> LabelTable:
        weights[name], chances = evidence.fit(truth, every, fair), np.empty(truth.shape)
        for rows, *_ in folds:
            from_others = evidence.fit(truth, np.setdiff1d(every, rows), fair)
            chances[rows] = evidence.chances(from_others, rows)
        return chances

    first = stage("first", Evidence(ridge, totals, regions))
    prior = stage("alone", Evidence(ridge, totals))
    if knowledge.is_one_sided:
        # The context would learn that labels exclude each other, since a picture is given so few.
        weights["final"] = np.pad(weights["first"], (0, len(context)))
        weights["incompleteness"] = np.array(times := calibration.incompleteness(first))
        scores, prior = (calibration.as_applying(own, times) for own in (first, prior))
    else:
        for fold in folds:
            context[:, fold.rows] = fold.model.context(first[fold.rows])
        scores = stage("final", Evidence(ridge, totals, regions, context))
    shares = ranking.as_shares(scores)
    return weights, Outcome(corpus, labels, shares, scores, prior=prior, frequencies=totals)

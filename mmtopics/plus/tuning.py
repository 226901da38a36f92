"""Choosing the settings by which M3LDAPlus labels regions and tags. No mask is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.ranking import Table
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.plus.folds import Fold, without
from mmtopics.plus.settings_search import coordinate_search

_MOST_DOCUMENTS = 300

Candidates = dict[str, tuple[Any, ...]]


def candidates(given: Mapping[str, Any], fitted: Fitted) -> Candidates:
    """The values to try for each setting, the usual one first. A `given` value is fixed."""
    n_items, words = max(fitted.items_per_document, 10), fitted.encoding.visual is not None
    usual: Candidates = {
        "levelling": (None,) if words else (0.5, 0.0, 1.0),
        "concentration": (None,) if words else (30.0, 15.0, 60.0),
        "classifier_strength": tuple(round(n_items * times, 1) for times in (4, 1, 16)),
        "topic_strength": tuple(round(n_items * times, 1) for times in (0.1, 0, 1)),
        "tag_weight": (None, 0.1, 0.3, 0.6) if fitted.encoding.tags else (None,),
    }
    return {name: own if given.get(name) is None else (given[name],) for name, own in usual.items()}


def best(among: Candidates, run: Run, corpus: Corpus, fold: Fold, scores: Table) -> dict[str, Any]:
    """The settings that best label the items of a fold's rows, given their held-out `scores`."""
    rest, rows = without(corpus, fold.rows), fold.rows[:_MOST_DOCUMENTS]
    models = {power: fold.model.with_scorer(run, rest, power) for power in among["levelling"]}
    held_out = corpus[rows]

    def quality(tried: dict[str, Any]) -> float:
        settings = {name: value for name, value in tried.items() if name != "levelling"}
        items = models[tried["levelling"]].label_items(held_out, scores[rows], **settings)
        return agreement(held_out, items)

    return coordinate_search(among, quality, least_gain=3e-3)


def agreement(corpus: Corpus, items: list[TopLabels]) -> float:
    """Score the labels of regions and tags against their documents' labels, as an F1.

    Precision is the share of items whose label their document has. Recall is the share of
    documents' labels that over 1% of their items get.
    """
    truth, given = corpus.labels.presence(), np.zeros(corpus.labels.matrix.shape)
    for lengths, best in zip(corpus._item_counts(), items, strict=True):
        np.add.at(given, (np.repeat(np.arange(len(corpus)), lengths), best.labels[:, 0]), 1)
    share = given / np.maximum(given.sum(1, keepdims=True), 1)
    kept_to, covered = share[truth].sum() / len(corpus), np.mean(share[truth] > 0.01)
    return float(2 * kept_to * covered / ((kept_to + covered) or 1))

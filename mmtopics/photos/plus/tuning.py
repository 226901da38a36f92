"""Choosing the settings by which M3LDAPlus labels regions and tags. No mask is read."""

from typing import Any

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.inference.drivers.run import Run
from mmtopics.metrics import LabelTable
from mmtopics.photos.plus import mixture
from mmtopics.photos.plus.bags import are_bags
from mmtopics.photos.plus.folds import Fold, without
from mmtopics.photos.plus.settings import CHOSEN, PlusSettings
from mmtopics.photos.plus.settings_search import coordinate_search
from mmtopics.specs.fitted import Fitted

_MOST_DOCUMENTS = 300

Candidates = dict[str, tuple[Any, ...]]


def candidates(given: PlusSettings, fitted: Fitted, corpus: Corpus) -> Candidates:
    """The values to try for each setting, the usual one first. A `given` value is fixed."""
    n_items, words = max(fitted.items_per_document, 10), fitted.encoding.visual is not None
    has_scorer = not (words or are_bags(corpus) or given.n_background)
    usual: Candidates = {
        "levelling": (0.5, 0.0, 1.0) if has_scorer else (None,),
        "concentration": (None,) if words else (30.0, 15.0, 60.0),
        "classifier_strength": tuple(round(n_items * times, 1) for times in (4, 1, 16)),
        "topic_strength": tuple(round(n_items * times, 1) for times in (0.1, 0, 1)),
        "tag_weight": (None, 0.1, 0.3, 0.6) if fitted.encoding.tags else (None,),
        **(mixture.CANDIDATES if are_bags(corpus) else {}),
    }
    return usual | {name: (own,) for name in CHOSEN if (own := getattr(given, name)) is not None}


def usual(among: Candidates) -> dict[str, Any]:
    """The settings for when nothing can be held out."""
    return {name: values[0] for name, values in among.items()}


def best(
    among: Candidates, run: Run, corpus: Corpus, fold: Fold, scores: LabelTable
) -> dict[str, Any]:
    """The settings that best label the items of a fold's rows, given their held-out `scores`."""
    rows = fold.rows[corpus.labels.row_totals()[fold.rows] > 0][:_MOST_DOCUMENTS]
    rest, held_out, params = without(corpus, fold.rows), corpus[rows], fold.model.fitted.params
    can_be_judged = len(rows) and rest.labels.matrix.nnz
    if can_be_judged and are_bags(corpus):
        chosen = mixture.best_settings(params, rest, held_out, run.seed)
        among = among | {name: (value,) for name, value in chosen.items()}
    # The labels cannot tell whether a region was rightly given to the background.
    if not can_be_judged or fold.model.spec.settings.n_background:
        return usual(among)
    models = {
        power: fold.model.with_scorer(run, rest, usual(among) | {"levelling": power})
        for power in among["levelling"]
    }

    def quality(tried: dict[str, Any]) -> float:
        settings = {name: tried[name] for name in tried.keys() - {"levelling", *mixture.CANDIDATES}}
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

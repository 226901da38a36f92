"""Choosing the settings by which M3LDAPlus labels regions and tags. No mask is read."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mmtopics._search import coordinate_search
from mmtopics.corpus import Corpus
from mmtopics.estimators.storage import Fitted
from mmtopics.inference.prediction import Best

MOST_DOCUMENTS = 300

Candidates = dict[str, tuple[Any, ...]]


def candidates(given: Mapping[str, Any], fitted: Fitted) -> Candidates:
    """The usual value first. A setting that the user has `given` has no other."""
    n_items, words = max(fitted.items_per_document, 10), fitted.encoding.visual is not None
    usual: Candidates = {
        "levelling": (None,) if words else (0.5, 0.0, 1.0),
        "concentration": (None,) if words else (30.0, 15.0, 60.0),
        "classifier_strength": tuple(round(n_items * times, 1) for times in (4, 1, 16)),
        "topic_strength": tuple(round(n_items * times, 1) for times in (0.1, 0, 1)),
        "tag_weight": (None, 0.1, 0.3, 0.6) if fitted.encoding.tags else (None,),
    }
    return {name: own if given.get(name) is None else (given[name],) for name, own in usual.items()}


def best(among: Candidates, corpus: Corpus, label: Callable[..., list[Best]]) -> dict[str, Any]:
    """`label` takes the settings by name, and labels the items of the held-out corpus."""
    return coordinate_search(among, lambda own: agreement(corpus, label(**own)), least_gain=3e-3)


def agreement(corpus: Corpus, items: list[Best]) -> float:
    """F1 of the items' labels against their documents': do they keep to them, and cover them?"""
    truth, given = corpus.labels.presence(), np.zeros(corpus.labels.matrix.shape)
    for lengths, best in zip(corpus._item_counts(), items, strict=True):
        np.add.at(given, (np.repeat(np.arange(len(corpus)), lengths), best.labels[:, 0]), 1)
    share = given / np.maximum(given.sum(1, keepdims=True), 1)
    kept_to, covered = share[truth].sum() / len(corpus), np.mean(share[truth] > 0.01)
    return float(2 * kept_to * covered / ((kept_to + covered) or 1))

"""A kernel's prediction for an encoded corpus, some of whose regions may hold no known word."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmtopics import metrics
from mmtopics.corpus import Corpus, Counts
from mmtopics.estimators.ranking import Table
from mmtopics.estimators.screening import warn_of
from mmtopics.inference import prediction
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.prediction import Best

Inferred = tuple[Table, list[Best]]


def infer(
    kernel: Kernel, params: Any, encoded: Corpus, items: bool, given: bool, **options: Any
) -> Inferred:
    """The shares and, with `items`, the labels of the regions and tags.

    A region of only unseen words takes its document's labels.
    """
    known = encoded._region_sizes() > 0
    corpus = encoded._keep_regions(known)
    warn_of(corpus, corpus._item_totals() == 0, "with no known words, given the prior")
    if not items:
        return prediction.predict(kernel, params, corpus, **options), []
    shares, (seen, *tags) = prediction.predict_items(
        kernel, params, corpus, given_labels=given, **options
    )
    top = metrics.best_labels(shares, seen.labels.shape[1])
    by_document = top, np.take_along_axis(shares, top, 1)
    regions = Best(*(np.repeat(each, encoded.region_totals(), 0) for each in by_document))
    places = np.repeat(known, encoded.repeats)
    regions.labels[places], regions.chances[places] = seen
    return shares, [regions, *tags]


def relabel_among(
    labels: Counts, encoded: Corpus, found: Sequence[Best], explain: Callable[[Corpus], Inferred]
) -> None:
    """In place, give each item one of its document's own `labels`, where that has any."""
    labelled = labels.row_totals() > 0
    warn_of(encoded, ~labelled, "without known labels to give")
    _, explained = explain(replace(encoded, labels=labels)[labelled])
    for best, own, lengths in zip(found, explained, encoded._item_counts(), strict=True):
        places = np.repeat(labelled, lengths)
        best.labels[places], best.chances[places] = own

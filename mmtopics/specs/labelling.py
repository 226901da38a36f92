"""A kernel's prediction for an encoded corpus, some of whose regions may hold no known word."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jax.tree_util import Partial

from mmtopics import metrics
from mmtopics.corpus import Corpus, Counts
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.inference.predictors.given_labels import explain_by
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.metrics import LabelTable
from mmtopics.results.empty import ids_of, one_warning_of_empty, warn_of, warn_of_empty
from mmtopics.specs.fitted import Fitted

Inferred = tuple[LabelTable, list[TopLabels]]


@one_warning_of_empty()
def infer(
    kernel: Kernel,
    fitted: Fitted,
    encoded: Corpus,
    items: bool,
    given: Counts | None,
    verbose: bool,
) -> Inferred:
    """The shares and, with `items`, the labels of the regions and tags.

    Where a document has `given` labels, its items take theirs from among those.
    """
    run = partial(_predict, params=fitted.params, seed=fitted.seed, verbose=verbose)
    shares, found = run(kernel, encoded, items, False)
    if given is not None:
        labelled = given.row_totals() > 0
        warn_of(ids_of(encoded, ~labelled), "without known labels to give")
        explain = kernel.explain or Partial(explain_by, traced(kernel.predict))
        known = replace(encoded, labels=given)[labelled]
        _, explained = run(kernel._replace(explain=explain), known, True, True)
        for best, own, lengths in zip(found, explained, encoded._item_counts(), strict=False):
            places = np.repeat(labelled, lengths)
            best.labels[places], best.chances[places] = own
    return shares, found


def _predict(
    kernel: Kernel, encoded: Corpus, items: bool, given: bool, params: Any, **options: Any
) -> Inferred:
    """Run the kernel. A region with only unseen words takes its document's best labels."""
    known = encoded._region_sizes() > 0
    corpus = encoded._keep_regions(known)
    warn_of_empty(corpus, corpus._item_totals() == 0)
    if not items:
        return prediction.predict(kernel, params, corpus, **options), []
    shares, (seen, *tags) = prediction.predict_items(
        kernel, params, corpus, given_labels=given, **options
    )
    top = metrics.best_labels(shares, seen.labels.shape[1])
    by_document = top, np.take_along_axis(shares, top, 1)
    regions = TopLabels(*(np.repeat(each, encoded.region_totals(), 0) for each in by_document))
    places = np.repeat(known, encoded.repeats)
    regions.labels[places], regions.chances[places] = seen
    return shares, [regions, *tags]

"""Scoring region labels against masks."""

from pathlib import Path

import numpy as np

from mmtopics import metrics
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators.outcome import Outcome
from mmtopics.io.masks import read_masks


def pixel_accuracies(outcome: Outcome, folder: Path, classes: list[str]) -> dict[str, float]:
    """Of the model's regions, and of each rival's top label given to every region."""
    corpus, words = outcome.corpus, outcome.labels.words
    number = {name_key(name): line for line, name in enumerate(classes, 1)}
    as_class = np.array([number.get(name_key(word), 0) for word in words])
    if not as_class.any():
        raise InputError(f"no class of the masks is a label of the model: {listing(classes)}")
    if unknown := [name for line, name in enumerate(classes, 1) if line not in as_class]:
        warn(f"the model has no label for {listing(unknown)}, so those pixels count as wrong")

    labels = {"model": outcome.items[0].labels}
    if outcome.prior is not None:
        labels["prior"] = np.repeat(outcome.prior.argmax(1), corpus.region_totals())
    labels["baseline"] = np.full_like(labels["model"], outcome.labels.totals.argmax())
    assert corpus.boxes is not None
    cuts = corpus.offsets[1:-1]
    boxes = np.split(corpus.boxes, cuts)
    return {
        name: metrics.pixel_accuracy(
            read_masks(folder, corpus.ids, boxes, len(classes)),
            boxes,
            np.split(as_class[own], cuts),
        )
        for name, own in labels.items()
    }

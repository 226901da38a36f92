"""From a document's label shares to scores and rankings."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mmtopics.errors import InputError
from mmtopics.metrics import LabelTable


class Annotation(NamedTuple):
    """A label that a model gives to a document.

    Attributes:
        label: The label's name.
        score: The probability that the label applies.
        share: The probability that it is the next word of the caption.
    """

    label: str
    score: float
    share: float


class RegionLabel(NamedTuple):
    """The likeliest label of one region of a picture.

    Attributes:
        box: The region's x, y, width and height, or None if the corpus has no boxes.
        label: The label's name, or "" for background, which no label names.
        score: The probability that the region has this label.
    """

    box: tuple[int, int, int, int] | None
    label: str
    score: float


class TagLabel(NamedTuple):
    """The label that one of a document's tags most likely stands for.

    Attributes:
        modality: The name of the group of tags that this one belongs to.
        tag: The tag itself.
        label: The label's name, or "" for background, which no label names.
        score: The probability that the tag stands for this label.
    """

    modality: str
    tag: str
    label: str
    score: float


def label_scores(shares: LabelTable, labels_per_document: float) -> LabelTable:
    """1 − (1 − p)^M: the chance that a label turns up among the M words of an average caption."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(labels_per_document * np.log1p(-shares)))


def as_shares(scores: LabelTable) -> LabelTable:
    """Turn scores into shares, by scaling each document's row to sum to 1."""
    floored = np.maximum(scores, 1e-12)
    return np.asarray(floored / floored.sum(1, keepdims=True))


def balanced(
    shares: LabelTable, label_totals: Int[np.ndarray, " labels"], balance: float
) -> LabelTable:
    """Rank by share / frequency^balance, to favour rare labels. Unseen labels come last."""
    if not 0 <= balance <= 10:
        raise InputError(f"balance must be from 0 to 10, not {balance}")
    return np.where(label_totals > 0, shares / np.maximum(label_totals, 1) ** balance, 0)

"""From a document's label shares to scores and rankings."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmtopics.errors import InputError

Table = Float[np.ndarray, "documents labels"]


class Annotation(NamedTuple):
    label: str
    # The probability that the label applies.
    score: float
    # The probability that it is the next word of the caption.
    share: float


class RegionLabel(NamedTuple):
    # x, y, width and height, where the corpus has boxes.
    box: tuple[int, int, int, int] | None
    label: str
    score: float


class TagLabel(NamedTuple):
    modality: str
    tag: str
    label: str
    score: float


def label_scores(shares: Table, labels_per_document: float) -> Table:
    """1 − (1 − p)^M: the chance that a label turns up among the M words of an average caption."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(labels_per_document * np.log1p(-shares)))


def as_shares(scores: Table) -> Table:
    """A label's share of the labels that its document is expected to have."""
    floored = np.maximum(scores, 1e-12)
    return np.asarray(floored / floored.sum(1, keepdims=True))


def balanced(shares: Table, label_totals: Int[np.ndarray, " labels"], balance: float) -> Table:
    """share / frequency^balance, which gives rare labels a turn. Unseen labels come last."""
    if not 0 <= balance <= 10:
        raise InputError(f"balance must be from 0 to 10, not {balance}")
    return np.where(label_totals > 0, shares / np.maximum(label_totals, 1) ** balance, 0)

"""What held-out documents say of each label."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import binomtest

from mmtopics import metrics
from mmtopics.photos.plus.knowledge import Knowledge
from mmtopics.results.outcome import Outcome

Trust = Literal["high", "medium", "low", "unknown"]

_SUGGESTED = 0.5
# The rule for trust, which the review page quotes.
FEWEST_EXAMPLES, CONFIDENCE, HIGH, MEDIUM = 3, 0.9, 0.7, 0.45


class Reliability(NamedTuple):
    """How well `M3LDAPlus` found one label in training pictures that were held out.

    Attributes:
        label: The label's name.
        trust: "high" if a one-sided 90% lower bound on `right / suggested` is at least 0.7,
            "medium" if it is at least 0.45, and otherwise "low". "unknown" if the label has fewer
            than three examples, or if nothing could be held out.
        examples: How many training pictures have the label.
        suggested: How many pictures scored 0.5 or more for it, among those where it is known to be
            present or absent.
        right: How many of those have the label.
        average_precision: The average precision of ranking the pictures by their scores for it.
    """

    label: str
    trust: Trust
    examples: int
    suggested: int
    right: int
    average_precision: float


def measure(
    names: tuple[str, ...], knowledge: Knowledge, held_out: Outcome | None
) -> list[Reliability]:
    """Each label's reliability, from the held-out predictions where its truth is known."""
    totals, fair, found = knowledge.present.sum(0).tolist(), knowledge.fair(), []
    for column, (name, examples) in enumerate(zip(names, totals, strict=True)):
        rows = slice(None) if fair is None else fair[:, column]
        own = knowledge.present[rows, column]
        if held_out is None or not own.any():
            found.append(Reliability(name, "unknown", examples, 0, 0, 0.0))
            continue
        chances = held_out.scores[rows, column]
        suggested, right = int(np.sum(chances >= _SUGGESTED)), int(own[chances >= _SUGGESTED].sum())
        trust = _trust(int(own.sum()), suggested, right)
        average = metrics.mean_average_precision(own[:, None], chances[:, None])
        found.append(Reliability(name, trust, examples, suggested, right, average))
    return found


def least_precision(suggested: int, right: int) -> float:
    """Wilson's one-sided lower bound on the share of a label's suggestions that are right."""
    if not suggested:
        return 0.0
    return float(binomtest(right, suggested).proportion_ci(2 * CONFIDENCE - 1, "wilson").low)


def _trust(examples: int, suggested: int, right: int) -> Trust:
    if examples < FEWEST_EXAMPLES:
        return "unknown"
    least = least_precision(suggested, right)
    return "high" if least >= HIGH else "medium" if least >= MEDIUM else "low"

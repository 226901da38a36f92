"""What held-out documents say of each label."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import binomtest

from mmtopics import metrics
from mmtopics.estimators.outcome import Outcome

Trust = Literal["high", "medium", "low", "unknown"]

_SUGGESTED, _FEWEST_EXAMPLES = 0.5, 3
_HIGH, _MEDIUM = 0.7, 0.45


class Reliability(NamedTuple):
    """How well `M3LDAPlus` found one label in training pictures that were held out.

    Attributes:
        label: The label's name.
        trust: "high" if a one-sided 90% lower bound on `right / suggested` is at least 0.7,
            "medium" if it is at least 0.45, and otherwise "low". "unknown" if the label has fewer
            than three examples, or if nothing could be held out.
        examples: How many training pictures have the label.
        suggested: How many pictures scored 0.5 or more for it.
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
    names: tuple[str, ...], truth: np.ndarray, held_out: Outcome | None
) -> list[Reliability]:
    """Each label's reliability, from the held-out predictions if there are any."""
    if held_out is None:
        totals = zip(names, truth.sum(0).tolist(), strict=True)
        return [Reliability(name, "unknown", examples, 0, 0, 0.0) for name, examples in totals]
    found = []
    for name, own, chances in zip(names, truth.T, held_out.scores.T, strict=True):
        examples, chosen = int(own.sum()), chances >= _SUGGESTED
        suggested, right = int(chosen.sum()), int(own[chosen].sum())
        average = metrics.precision_recall(own, chances).average_precision if examples else 0.0
        trust = _trust(examples, suggested, right)
        found.append(Reliability(name, trust, examples, suggested, right, average))
    return found


def _trust(examples: int, suggested: int, right: int) -> Trust:
    if examples < _FEWEST_EXAMPLES:
        return "unknown"
    # The lower end of a two-sided 80% interval is a one-sided bound at 90%.
    least = binomtest(right, suggested).proportion_ci(0.8, "wilson").low if suggested else 0
    return "high" if least >= _HIGH else "medium" if least >= _MEDIUM else "low"

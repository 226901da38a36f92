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
    label: str
    # By a lower bound on the precision: "high" is 0.7 or more, and "medium" 0.45.
    trust: Trust
    examples: int
    # The pictures that scored 0.5 or more, and how many of them have the label.
    suggested: int
    right: int
    average_precision: float


def measure(
    names: tuple[str, ...], truth: np.ndarray, held_out: Outcome | None
) -> list[Reliability]:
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
    # One-sided, at 90%.
    least = binomtest(right, suggested).proportion_ci(0.8, "wilson").low if suggested else 0
    return "high" if least >= _HIGH else "medium" if least >= _MEDIUM else "low"

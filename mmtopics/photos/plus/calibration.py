"""From a classifier's scores and the topic model's evidence to the chance that a label applies.

This is a logistic regression. All labels share its few weights, so even a rare label is calibrated.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Num
from scipy.special import expit

from mmtopics.classifiers.logistic import fit_logistic
from mmtopics.metrics import LabelTable

_MOST_CASES, _TOPIC_STEPS = 1_200_000, 20
# The prior mean of the weights, on which a very small collection falls back. With these, a ridge
# score of ½ is about an even chance.
_START = np.array([-4.0, 4.0, 1.0, 0, 0, 0, 0, 0.3, 0, 0, 0])
STARTS = {"alone": _START[:7], "first": _START[:9], "final": _START}
_PRECISION = np.array([0.1, *[1.0] * 10])


class Evidence(NamedTuple):
    """What is known of each label in each document. `regions` and `context` are optional."""

    ridge: LabelTable
    # How often training saw each label. There is one row for all the documents, or a row for each
    # where different models predicted them.
    totals: Num[np.ndarray, "#documents labels"]
    # The log-odds that the regions give, beyond the label's frequency.
    regions: LabelTable | None = None
    # Two tables from a first estimate of all the labels: the log of the document's number of
    # labels, and the log of what its label topics expect of each label, relative to that label's
    # frequency.
    context: Float[np.ndarray, "2 documents labels"] | None = None

    def columns(self, rows: np.ndarray | slice) -> list[LabelTable]:
        """The regression's features for these rows: one table of documents × labels each."""
        ridge, totals = self.ridge[rows], np.broadcast_to(self.totals, self.ridge.shape)[rows]
        logs = np.log(np.maximum(totals, _rarest_learnable(totals)) + 0.5)
        commonness = logs - (logs * totals).sum(1, keepdims=True) / totals.sum(1, keepdims=True)
        # A ridge's scores crowd near 0, where small differences are large odds.
        spread = np.arcsinh(ridge / 0.05)
        columns = [np.ones_like(ridge), ridge, spread, commonness, commonness**2]
        columns += [ridge * commonness, spread * commonness]
        if self.regions is not None:
            columns += [self.regions[rows], self.regions[rows] * commonness]
        return columns if self.context is None else [*columns, *self.context[:, rows]]

    def chances(
        self, weights: Float[np.ndarray, " weights"], rows: np.ndarray | slice = slice(None)
    ) -> LabelTable:
        """The probability that each label applies in these rows, under these weights."""
        logits = sum(w * column for w, column in zip(weights, self.columns(rows), strict=True))
        totals = np.broadcast_to(self.totals, self.ridge.shape)[rows]
        # The weights were not fitted to the very rarest labels, so the odds of those are scaled
        # down in proportion to their counts.
        logits += np.log(np.minimum((totals + 0.5) / (_rarest_learnable(totals) + 0.5), 1))
        # Beyond this a double would round to exactly 1, and ties would spoil the ranking.
        return np.where(totals > 0, expit(np.clip(logits, -27, 30)), 1e-12)

    def fit(
        self, truth: np.ndarray, rows: np.ndarray, fair: np.ndarray | None = None
    ) -> Float[np.ndarray, " weights"]:
        """Fit the weights to these rows, whose evidence must come from holding each out.

        If there are very many rows, an evenly spaced sample is used. Only the labels that are
        `fair` count.
        """
        rows = rows[:: len(rows) * truth.shape[1] // _MOST_CASES + 1]
        # A label that had one example or none to learn from says nothing of the weights.
        learnable = np.broadcast_to(self.totals, truth.shape)[rows] > 1
        learnable &= True if fair is None else fair[rows]
        features = np.column_stack([column[learnable] for column in self.columns(rows)])
        n_weights = features.shape[1]
        start, precision = _START[:n_weights], _PRECISION[:n_weights]
        return fit_logistic(features, truth[rows][learnable], start, precision)


def _rarest_learnable(totals: Num[np.ndarray, "rows labels"]) -> Num[np.ndarray, "rows 1"]:
    learnable = np.where(totals > 1, totals, totals.max(1, keepdims=True))
    return np.asarray(learnable.min(1, keepdims=True))


def incompleteness(chances: LabelTable) -> float:
    """How many times as often a label applies as it is given, where few are known to be absent.

    The labels cannot tell, so a typical picture's best label is taken to apply nine times in ten.
    """
    return max(float(np.log(0.1) / np.log1p(-min(np.median(chances.max(1)), 0.9))), 1.0)


def as_applying(chances: LabelTable, times: float) -> LabelTable:
    """From the chance that a label is given to the chance that it applies."""
    if times == 1:
        return chances
    return np.asarray(-np.expm1(times * np.log1p(-chances))).clip(max=1 - 1e-15)


def context(
    first: LabelTable,
    alpha: Float[np.ndarray, " topics"],
    label_topics: Float[np.ndarray, "topics labels"],
    totals: Int[np.ndarray, " labels"],
) -> Float[np.ndarray, "2 documents labels"]:
    """Compute `Evidence.context`, treating the `first` chances as an LDA document's counts."""
    topics, theta = label_topics.astype(np.float64), np.ones((len(first), len(alpha)))
    for _ in range(_TOPIC_STEPS):
        theta = alpha + theta * ((first / (theta @ topics)) @ topics.T)
    # Label y added first_y θ_k φ_ky / (θφ)_y to topic k. That is subtracted, so that each label is
    # predicted from the others alone.
    mixed = theta @ topics
    others = np.maximum(mixed - first * (theta @ topics**2) / mixed, alpha @ topics)
    expected = others / np.maximum(theta.sum(1, keepdims=True) - first, alpha.sum())
    count = np.broadcast_to(np.log(first.sum(1, keepdims=True) + 0.1), first.shape)
    return np.stack([count, np.log(expected * totals.sum() / (totals + 0.1))])

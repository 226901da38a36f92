"""Logistic regression on a few features, for turning scores into probabilities."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

_MOST_STEPS, _SETTLED = 50, 1e-7


def fit_logistic(
    features: Float[np.ndarray, "cases features"],
    truth: Float[np.ndarray, " cases"],
    start: Float[np.ndarray, " features"],
    precision: Float[np.ndarray, " features"],
) -> Float[np.ndarray, " features"]:
    """Find the weights' posterior mode under a Normal prior centred on `start`.

    It uses Newton's method. scikit-learn always centres the prior on 0, which is a poor fallback
    when there are few pictures.
    """

    def loss(point: np.ndarray) -> float:
        logits = features @ point
        misfit = np.sum(np.logaddexp(0, logits) - truth * logits)
        return float(misfit + precision @ (point - start) ** 2 / 2)

    point, level = start.astype(np.float64), loss(start)
    for _ in range(_MOST_STEPS):
        chances = expit(features @ point)
        slope = features.T @ (chances - truth) + precision * (point - start)
        curvature = (features.T * (chances * (1 - chances))) @ features
        step = np.linalg.solve(curvature + np.diag(precision), slope)
        while (lower := loss(point - step)) > level and np.abs(step).max() > _SETTLED:
            step /= 2
        point, gain, level = point - step, level - lower, lower
        if gain < _SETTLED * level:
            break
    return point

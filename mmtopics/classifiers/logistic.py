"""Logistic regression on a few features, for turning scores into probabilities."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import expit

_SEARCH = {"gtol": 1e-6, "initial_trust_radius": 10}


def fit_logistic(
    features: Float[np.ndarray, "cases features"],
    truth: Float[np.ndarray, " cases"],
    start: Float[np.ndarray, " features"],
    precision: Float[np.ndarray, " features"],
) -> Float[np.ndarray, " features"]:
    """Find the weights' posterior mode under a Normal prior centred on `start`.

    scikit-learn always centres the prior on 0, which is a poor fallback for few pictures.
    """

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        logits, pull = features @ point, precision * (point - start)
        misfit = np.sum(np.logaddexp(0, logits) - truth * logits)
        return misfit + pull @ (point - start) / 2, features.T @ (expit(logits) - truth) + pull

    def curvature(point: np.ndarray) -> np.ndarray:
        chances = expit(features @ point)
        return np.asarray((features.T * (chances * (1 - chances))) @ features + np.diag(precision))

    found = minimize(loss, start, method="trust-exact", jac=True, hess=curvature, options=_SEARCH)
    return np.asarray(found.x)

"""Newton's method for the few numbers whose whole Hessian is affordable.

Its steps are the same in any units, and from any origin. So a raw year beside an intercept, or a
price in thousands, is fitted as its standardised form would be.
"""

import numpy as np
from jaxtyping import Float

Vector = Float[np.ndarray, " numbers"]

# The Hessian is summed in float32, so a smaller eigenvalue than this is mostly rounding.
_LEAST_EIGENVALUE = 1e-6
# What such an eigenvalue is taken for, when the question is whether any gain is left.
_HIDDEN_EIGENVALUE = 1e-9
_CLEARLY_NEGATIVE = -0.5


class Quadratic:
    """A concave approximation of the objective, from minus its Hessian.

    Where the objective curves upwards, the sign of that curvature is turned, so that a step still
    goes uphill (Dauphin et al. 2014).
    """

    def __init__(self, curvature: Float[np.ndarray, "numbers numbers"]) -> None:
        diagonal = np.abs(np.diag(curvature))
        self._units = np.where(diagonal > 0, diagonal, 1) ** -0.5
        eigenvalues, self._axes = np.linalg.eigh(curvature * np.outer(self._units, self._units))
        self._eigenvalues = np.abs(eigenvalues)
        # As where a positive number has sunk to nearly 0, and would gain by rising again.
        self.curves_upwards = bool((eigenvalues < _CLEARLY_NEGATIVE).any())

    def step(self, gradient: Vector) -> Vector:
        """The move to the approximation's peak."""
        along = (gradient * self._units) @ self._axes
        along /= np.maximum(self._eigenvalues, _LEAST_EIGENVALUE)
        return np.asarray(self._axes @ along * self._units)

    def gain(self, gradient: Vector) -> float:
        """How far the peak may lie above the present place, in nats."""
        along = (gradient * self._units) @ self._axes
        is_known = self._eigenvalues > _LEAST_EIGENVALUE
        return float(
            (along**2 / np.where(is_known, self._eigenvalues, _HIDDEN_EIGENVALUE)).sum() / 2
        )

    def cost(self, move: Vector) -> float:
        """What this move away from the peak would lose, in nats: a distance that has no units."""
        return float(self._eigenvalues @ ((move / self._units) @ self._axes) ** 2 / 2)

"""Newton's method for the few numbers whose whole Hessian is affordable.

Its steps are the same in any units, and from any origin. So a raw year beside an intercept, or a
price in thousands, is fitted as its standardised form would be.
"""

import numpy as np
from jaxtyping import Float

Vector = Float[np.ndarray, " numbers"]

# A smaller eigenvalue than so many times the Hessian's rounding error is mostly rounding.
_LEAST_IN_ROUNDINGS = 8
# When the question is whether any gain is left, such an eigenvalue is taken for this much smaller.
_HIDDEN = 1e-3
_CLEARLY_NEGATIVE = -0.5


class Quadratic:
    """A concave approximation of the objective, from minus its Hessian.

    Where the objective curves upwards, the sign of that curvature is turned, so that a step still
    goes uphill (Dauphin et al. 2014).

    Attributes:
        curves_upwards: Whether it clearly does, as where a positive number has sunk to nearly 0
            and would gain by rising again.
        is_blurred: Whether rounding, in the Hessian's own type, may hide some of its curvature.
    """

    def __init__(self, curvature: Float[np.ndarray, "numbers numbers"]) -> None:
        self._least = _LEAST_IN_ROUNDINGS * float(np.finfo(curvature.dtype).eps)
        diagonal = np.abs(np.diag(curvature), dtype=float)
        self._units = np.where(diagonal > 0, diagonal, 1) ** -0.5
        eigenvalues, self._axes = np.linalg.eigh(curvature * np.outer(self._units, self._units))
        self._eigenvalues = np.abs(eigenvalues)
        n_idle = (~curvature.any(axis=0)).sum()
        self.is_blurred = bool((self._eigenvalues < self._least).sum() > n_idle)
        self.curves_upwards = bool((eigenvalues < _CLEARLY_NEGATIVE).any())

    def step(self, gradient: Vector) -> Vector:
        """The move to the approximation's peak."""
        along = (gradient * self._units) @ self._axes
        along /= np.maximum(self._eigenvalues, self._least)
        return np.asarray(self._axes @ along * self._units)

    def gain(self, gradient: Vector) -> float:
        """How far the peak may lie above the present place, in nats."""
        along = (gradient * self._units) @ self._axes
        is_known = self._eigenvalues > self._least
        curvatures = np.where(is_known, self._eigenvalues, _HIDDEN * self._least)
        return float((along**2 / curvatures).sum() / 2)

    def cost(self, move: Vector) -> float:
        """What this move away from the peak would lose, in nats: a distance that has no units."""
        return float(self._eigenvalues @ ((move / self._units) @ self._axes) ** 2 / 2)

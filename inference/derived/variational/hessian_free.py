"""Newton's step for sites of any size, from products with the Hessian (Martens 2010).

Rprop moves each number alone, so it stalls in a narrow valley, such as that between an intercept
and the weight of a raw year. This costs dozens of passes, and is tried only once Rprop has stopped.
"""

from collections.abc import Callable

import numpy as np

from mmtopics.inference.derived.variational.newton import Vector

_SCALINGS, _PROBES, _MOST_ITERATIONS = 6, 4, 100
# It ends once the latter half of its iterations have added less than this share of the least gain.
_LEAST_ITERATIONS, _SHARE_WORTH_SEEKING = 30, 0.2


def step(
    times: Callable[[Vector], Vector], gradient: Vector, units: Vector, least_gain: float
) -> tuple[Vector, float]:
    """A move towards the peak by conjugate gradients, and what it is expected to gain.

    Args:
        times: Multiplies a vector by minus the Hessian.
        gradient: The objective's gradient.
        units: A rough scale for each number.
        least_gain: A gain that is hardly worth finding.
    """
    units = _equilibrated(times, units)
    residual = direction = units * gradient
    move, gains = np.zeros_like(gradient), [0.0]
    for count in range(1, _MOST_ITERATIONS + 1):
        bent, size = units * times(units * direction), residual @ residual
        if not (curvature := direction @ bent) > 0:
            break
        length = size / curvature
        move, residual = move + length * direction, residual - length * bent
        direction = residual + direction * (residual @ residual) / size
        gains.append(gains[-1] + length * size / 2)
        has_slowed = gains[-1] - gains[count // 2] < _SHARE_WORTH_SEEKING * least_gain
        if count >= _LEAST_ITERATIONS and has_slowed:
            break
    return units * move, float(gains[-1])


def _equilibrated(times: Callable[[Vector], Vector], units: Vector) -> Vector:
    """Units in which each row of the Hessian has a length near 1 (Bradley and Murray 2011)."""
    rng = np.random.default_rng(0)
    for _ in range(_SCALINGS):
        probes = rng.normal(size=(_PROBES, len(units)))
        squares = np.mean([(units * times(units * own)) ** 2 for own in probes], axis=0)
        units = units / np.where(squares > 0, squares, 1) ** 0.25
    return units

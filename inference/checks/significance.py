"""Statistical comparisons, each given as a |z|, at one false-alarm rate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from mmtopics.inference.checks.report import Result, worst_of

# The chance that one statistical check fails a correct kernel.
FALSE_ALARM_RATE = 1e-4
# Cells that expect fewer draws are pooled, or the chi-square tail would not hold.
_LEAST_EXPECTED = 25


def z_limit(n_comparisons: int, degrees_of_freedom: float = np.inf) -> float:
    """The |z| that the largest of this many comparisons exceeds only at the false-alarm rate."""
    return float(stats.t.isf(FALSE_ALARM_RATE / (2 * n_comparisons), degrees_of_freedom))


def largest_z(check: str, scores: Mapping[str, Any]) -> Result:
    """One result for many comparisons: their largest |z|, against the limit for that many."""
    largest = {name: np.max(score) for name, score in scores.items()}
    limit = z_limit(sum(np.size(score) for score in scores.values()))
    return worst_of(check, largest, limit, "|z|, largest in")


def paired_z(before: np.ndarray, after: np.ndarray) -> Float[np.ndarray, " comparisons"]:
    """Whether each entry kept its location and its spread, over independent chains on axis 0.

    The measure is bounded, so that no tail spoils the normal approximation, and smooth, so that
    starts drawn on a quadrature grid do not bias it.
    """
    both = np.concatenate([before, after], dtype=float).reshape(2 * len(before), -1)
    squashed = np.tanh((both - both.mean(0)) / (both.std(0) + 1e-6))
    first, second = np.split(np.hstack([squashed, squashed**2]), 2)
    change = second - first
    return np.asarray(np.abs(change.sum(0)) / np.maximum(np.linalg.norm(change, axis=0), 1e-12))


def chi_square_z(seen: Int[np.ndarray, " draws"], cells: np.ndarray, chances: np.ndarray) -> float:
    """How far the `seen` cells are from their `chances`, as the |z| of equal p-value."""
    size = max(cells.max(), seen.max()) + 1
    expected, counts = np.bincount(cells, chances, size) * len(seen), np.bincount(seen, None, size)
    if counts[expected == 0].any():
        return np.inf
    order = np.argsort(expected)
    too_few = (expected[order] < _LEAST_EXPECTED) | (np.cumsum(expected[order]) < _LEAST_EXPECTED)
    starts = np.append(0, np.arange(too_few.sum() + 1, size))
    expected, counts = (np.add.reduceat(table[order], starts) for table in (expected, counts))
    if len(starts) == 1:
        return 0.0
    chance = stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), len(starts) - 1)
    return float(stats.norm.isf(max(chance, 1e-300) / 2))

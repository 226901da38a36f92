"""log Γ and ψ of positive numbers, at the cost of only two logarithms.

JAX's versions also handle negative numbers, and `python -m benchmarks.speed numerics` shows them to
be slower, on a CPU and on a GPU. They serve a TPU, where that has not been measured, and double
precision: the series here are accurate only to float32 rounding.
"""

import math
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array

from mmtopics.inference.numerics import loops

# Larger arguments need no shift, and their product of four could overflow.
_LARGE = 8


def _shifted(x: Array) -> tuple[Array, Array, Array]:
    """x + 4 where x is small, whether it is, and x capped so that unused branches stay finite."""
    small = x < _LARGE
    return jnp.where(small, x + 4, x), small, jnp.minimum(x, _LARGE)


def _takes_series(x: Array) -> bool:
    return x.dtype == jnp.float32 and jax.default_backend() != "tpu"


def _apart(values: Array) -> Array:
    """Keep a long series out of a softmax. XLA can take minutes to fuse the two for a GPU."""
    return values if loops.on_cpu() else cast(Array, jax.lax.optimization_barrier(values))


def log_gamma(x: Any) -> Array:
    """Stirling's series at x + 4, less log x(x + 1)(x + 2)(x + 3)."""
    if not _takes_series(x := jnp.asarray(x, jnp.result_type(x, float))):
        return _apart(special.gammaln(x))
    y, small, x = _shifted(x)
    r, pairs = 1 / y, x * (x + 3)
    series = r * (1 / 12 + r * r * (-1 / 360 + r * r / 1260)) + math.log(2 * math.pi) / 2
    shifts = jnp.where(small, pairs * (pairs + 2), 1)
    return (y - 0.5) * jnp.log(y) - y + series - jnp.log(shifts)


def digamma(x: Array) -> Array:
    """The asymptotic series at x + 4, less Σ_(i<4) 1/(x + i)."""
    if not _takes_series(x):
        return _apart(special.digamma(x))
    y, small, x = _shifted(x)
    r, pairs = 1 / y, x * (x + 3)
    series = r * (1 / 2 + r * (1 / 12 + r * r * (-1 / 120 + r * r / 252)))
    reciprocals = (2 * x + 3) / pairs * (2 * pairs + 2) / (pairs + 2)
    return _apart(jnp.log(y) - series - jnp.where(small, reciprocals, 0))


def log_rising(x: Array, count: Array) -> Array:
    """log Γ(x + count) − log Γ(x), without cancellation at large x. The count has no gradient."""
    count = jax.lax.stop_gradient(count)
    return log_rising_excess(x, count) + count * (jnp.log(jnp.maximum(count, 1)) - 1)


@jax.custom_jvp
def log_rising_excess(x: Array, count: Array) -> Array:
    """`log_rising` less a term of the count alone, beside which float32 would lose x's effect."""

    def series(y: Array) -> Array:
        r = 1 / y
        return r * (1 / 12 + r * r * (-1 / 360 + r * r / 1260))

    y, unit = x + 4, jnp.maximum(count, 1)
    stirling = (y - 0.5) * jnp.log1p(count / y) + count * jnp.log1p((y + (count - unit)) / unit)
    shifts = math.prod(1 + count / (x + shift) for shift in range(4))
    return stirling + series(y + count) - series(y) - jnp.log(shifts)


@log_rising_excess.defjvp
def _slope(given: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    x, count = given
    return log_rising_excess(x, count), (digamma(x + count) - digamma(x)) * tangents[0]

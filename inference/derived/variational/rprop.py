"""Rprop (Riedmiller and Braun 1993), for sites that are too large for Newton's method.

Each number has a step of its own, which grows while its gradient keeps its sign. So it needs no
learning rate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Numbers = Float[Array, "*site"]

_GROWTH, _SHRINKING = 1.2, 0.5
# A step stays between these multiples of its site's unit, unless its `room` is larger.
_FIRST, _LEAST, _MOST = 0.2, 1e-5, 5.0
# In stochastic steps, the gradient is divided by its root mean square over about so many of them.
_STEPS_REMEMBERED = 10


class Rprop(NamedTuple):
    """What is remembered of each number of one site."""

    # A change that the objective hardly notices.
    unit: Numbers
    size: Numbers
    # The last gradient, divided by `magnitude`.
    direction: Numbers
    magnitude: Numbers
    # 1 until the gradient first turns. Till then the step doubles, in case the unit is too small.
    is_hurried: Numbers

    @classmethod
    def first(cls, unit: Numbers, is_hurried: bool = True) -> "Rprop":
        """The state before any step."""
        zeros = jnp.zeros_like(unit)
        return cls(unit, _FIRST * unit, zeros, zeros, zeros + is_hurried)


@jax.jit
def step(
    old: Rprop, gradient: Numbers, room: Numbers, rate: float | Array, is_noisy: bool | Array
) -> tuple[Rprop, Numbers]:
    """The next state, and the move to make.

    The sign of a minibatch's gradient is biased: it is negative for a rare word in most of them.
    So a noisy gradient keeps its size relative to the recent ones, and its agreement with the last
    changes the step by as much either way (Almeida et al. 1998).
    """
    share = jnp.where(is_noisy & (old.magnitude > 0), 1 / _STEPS_REMEMBERED, 1)
    magnitude = jnp.hypot(jnp.sqrt(1 - share) * old.magnitude, jnp.sqrt(share) * gradient)
    direction = gradient / jnp.where(magnitude > 0, magnitude, 1)
    agreement = jnp.clip(direction * old.direction, -1, 1)
    is_hurried = jnp.where(agreement < 0, 0, old.is_hurried)
    factor = jnp.where(is_noisy | (agreement > 0), _GROWTH, 1 / _SHRINKING)
    size = old.size * jnp.where(is_hurried > 0, 2, factor) ** agreement
    size = jnp.clip(size, _LEAST * old.unit, jnp.maximum(_MOST * old.unit, room))
    return Rprop(old.unit, size, direction, magnitude, is_hurried), rate * size * direction

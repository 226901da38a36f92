"""Uniform and Normal draws from JAX's own Threefry stream, in a form that a CPU vectorises.

On a CPU, JAX runs the cipher as a loop over whole arrays, which is about four times slower.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int32, PRNGKeyArray, UInt32

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def bits(key: PRNGKeyArray, shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    """`jax.random.bits`: Threefry-2x32 (Salmon et al. 2011) of each cell's number."""
    first, second = jnp.unstack(jax.random.key_data(key)[:2])
    keys = first, second, first ^ second ^ _PARITY
    a, b = first, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + second
    for block in range(5):
        for turn in _ROTATIONS[block % 2]:
            a = a + b
            b = a ^ ((b << turn) | (b >> (32 - turn)))
        a, b = a + keys[(block + 1) % 3], b + keys[(block + 2) % 3] + np.uint32(block + 1)
    return a ^ b


def computed_once(values: Int32[Array, "*cells"]) -> Int32[Array, "*cells"]:
    """The same values. XLA repeats a chain of cheap steps in all its readers, but no remainder."""
    return jax.lax.rem(values, np.int32(2**31 - 1))


def _whole(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """From 0 to 2²⁴ − 1, which float32 holds exactly."""
    return computed_once((_bits(key, shape) >> 8).astype(jnp.int32)).astype(float)


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """On (0, 1]."""
    return (_whole(key, shape) + 1) * 2.0**-24


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    odd = 2 * _whole(key, shape) - (2**24 - 1)
    return math.sqrt(2) * jax.lax.erf_inv(odd * 2.0**-24)


# Traced once for each shape.
_bits = jax.jit(bits, static_argnums=1)

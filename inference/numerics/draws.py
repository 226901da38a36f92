"""The random draws that the samplers need, in forms that compile and run quickly.

Uniform and Normal draws come first. They use JAX's own Threefry stream, written so that a CPU
vectorises it: JAX runs the cipher as a loop over whole arrays, which is about four times slower
there. Gamma, Dirichlet and categorical draws and elliptical slice sampling follow.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int32, PRNGKeyArray, UInt32

from mmtopics.inference.numerics.arrays import dot

# The constants of the Threefry cipher.
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
# `categorical` splits a long row into groups of this many choices.
_GROUP = 16
# The most choices that are written out one by one in the compiled code.
MOST_UNROLLED = 32
# The floor on a drawn probability, so that a word always has some topic that can explain it.
_LEAST = 1e-30
# After this many shrinks a slice is about as narrow as rounding error, so x stays where it is.
_MOST_SHRINKS = 32


def bits(key: PRNGKeyArray, shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    """The same as `jax.random.bits`: Threefry-2x32 (Salmon et al. 2011) of each cell's index."""
    first, second = jnp.unstack(jax.random.key_data(key)[:2])
    keys = first, second, first ^ second ^ _PARITY
    a, b = first, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + second
    for block in range(5):
        for turn in _ROTATIONS[block % 2]:
            a = a + b
            b = a ^ ((b << turn) | (b >> (32 - turn)))
        a, b = a + keys[(block + 1) % 3], b + keys[(block + 2) % 3] + np.uint32(block + 1)
    return a ^ b


# Traced once for each shape.
_bits = jax.jit(bits, static_argnums=1)


def computed_once(values: Int32[Array, "*cells"]) -> Int32[Array, "*cells"]:
    """Return the same values, but make XLA compute them only once.

    XLA copies a chain of cheap operations into everything that reads its result. It does not copy a
    remainder, so this ends the chain with one that changes nothing.
    """
    return jax.lax.rem(values, np.int32(2**31 - 1))


def _random_integers(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw integers from 0 to 2²⁴ − 1, which float32 holds exactly."""
    return computed_once((_bits(key, shape) >> 8).astype(jnp.int32)).astype(float)


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw uniform numbers on (0, 1]."""
    return (_random_integers(key, shape) + 1) * 2.0**-24


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw standard Normal numbers, by inverting their distribution function."""
    odd = 2 * _random_integers(key, shape) - (2**24 - 1)
    return math.sqrt(2) * jax.lax.erf_inv(odd * 2.0**-24)


def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
    """log of Gamma(a) draws, by Marsaglia and Tsang's rejection for a + 1 and the boost U^(1/a)."""
    # A CPU vectorises the loop only over a long and even last axis.
    given, shape = shape, jnp.pad(shape.ravel(), (0, -shape.size % 64), constant_values=1)
    d = shape + 2 / 3
    c = jax.lax.rsqrt(9 * d)

    def attempt(carry: tuple[PRNGKeyArray, Array]) -> tuple[PRNGKeyArray, Array]:
        key, drawn = carry
        key, normal_key, uniform_key = jax.random.split(key, 3)
        t = c * normal(normal_key, shape.shape)
        log_v = 3 * jnp.log1p(jnp.maximum(t, -1))
        # x²/2 + d(1 − v + log v). Its leading terms cancel, so small t takes the series.
        series = t**4 * (-3 / 4 + t * (3 / 5 + t * (-1 / 2 + t * 3 / 7)))
        excess = jnp.where(jnp.abs(t) < 0.03, series, log_v - t * (3 + t * (t - 1.5)))
        accept = jnp.log(uniform(uniform_key, shape.shape)) < d * excess
        return key, jnp.where(jnp.isinf(drawn) & accept, log_v, drawn)

    key, boost_key = jax.random.split(key)
    # A NaN shape is never accepted, so it counts as finished from the start.
    pending = jnp.where(jnp.isfinite(d), jnp.inf, d * 0)
    _, log_v = jax.lax.while_loop(lambda carry: jnp.isinf(carry[1]).any(), attempt, (key, pending))
    logs = jnp.log(d) + log_v + jnp.log(uniform(boost_key, shape.shape)) / shape
    return logs[: given.size].reshape(given.shape)


def dirichlet(
    key: PRNGKeyArray, concentration: Float[Array, "*rows choices"]
) -> Float[Array, "*rows choices"]:
    """Draw from a Dirichlet for each row. A choice of concentration 0 gets probability 0."""
    used = concentration > 0
    return jnp.where(used, _normalised(log_gamma(key, jnp.where(used, concentration, 1)), used), 0)


def dirichlets(key: PRNGKeyArray, tables: Sequence[Array]) -> list[Array]:
    """A draw for each row of several tables. One rejection loop for all compiles much faster."""
    logs = log_gamma(key, jnp.concatenate([table.ravel() for table in tables]))
    parts = jnp.split(logs, list(accumulate(table.size for table in tables))[:-1])
    return [_normalised(part.reshape(t.shape)) for part, t in zip(parts, tables, strict=True)]


def _normalised(logs: Array, used: Array | None = None) -> Array:
    return jnp.maximum(jax.nn.softmax(logs, where=used), _LEAST)


def among(
    u: Float[Array, "*rows"], weights: Sequence[Float[Array, "*rows"]]
) -> Int[Array, "*rows"]:
    """Like `categorical`, for a few choices whose weights are separate arrays.

    It compiles to one loop over the rows.
    """
    *before, total = accumulate(weights)
    passed = (below < u * total for below in before)
    return computed_once(sum(passed, start=jnp.zeros(u.shape, jnp.int32)))


def categorical(
    u: Float[Array, "*rows"], weights: Float[Array, "*rows choices"]
) -> Int[Array, "*rows"]:
    """Draw a choice for each row, by inverting its cumulative weights at u in (0, 1].

    A long row first picks a group of choices, and then a choice within that group.
    """
    n_choices = weights.shape[-1]
    if n_choices <= MOST_UNROLLED:
        return _invert(u, weights)[0]
    padded = jnp.pad(weights, [(0, 0)] * u.ndim + [(0, -n_choices % _GROUP)])
    groups = padded.reshape(*u.shape, -1, _GROUP)
    group, left = _invert(u, groups.sum(-1))
    within = jnp.take_along_axis(groups, group[..., None, None], axis=-2)[..., 0, :]
    return group * _GROUP + _invert(left, within)[0]


def _invert(u: Array, weights: Array) -> tuple[Array, Array]:
    """The choice, and where in that choice's interval u fell, which is uniform again."""
    n_choices = weights.shape[-1]
    # A triangular product is several times faster than cumsum on a CPU.
    cumulative = dot(weights, jnp.triu(jnp.ones((n_choices, n_choices), weights.dtype)))
    target = u[..., None] * cumulative[..., -1:]
    # Taking the last positive weight that starts below the target never picks a zero.
    index = jnp.arange(n_choices, dtype=jnp.int32).reshape((1,) * u.ndim + (-1,))
    before = jnp.concatenate([jnp.zeros_like(target), cumulative[..., :-1]], axis=-1)
    choice = jnp.where((before < target) & (weights > 0), index, 0).max(-1)
    left = jnp.take_along_axis((target - before) / weights, choice[..., None], axis=-1)[..., 0]
    return choice, jnp.clip(left, 1e-7, 1)


def elliptical_slice(
    key: PRNGKeyArray,
    x: Float[Array, "rows dimensions"],
    mean: Float[Array, "rows dimensions"],
    scale: Float[Array, "#rows dimensions"],
    log_likelihood: Callable[[Array], Array],
) -> Float[Array, "rows dimensions"]:
    """One step of Murray, Adams and MacKay (2010) in each row, under a Normal prior."""
    noise_key, uniform_key = jax.random.split(key)
    noise = scale * normal(noise_key, x.shape)
    u = uniform(uniform_key, (_MOST_SHRINKS + 2, len(x)))
    level = log_likelihood(x) + jnp.log(u[-1])

    def attempt(carry: Any) -> Any:
        tries, angle, low, high, found, done = carry
        proposal = mean + (x - mean) * jnp.cos(angle)[:, None] + noise * jnp.sin(angle)[:, None]
        accept = ~done & (log_likelihood(proposal) >= level)
        low, high = jnp.where(angle < 0, angle, low), jnp.where(angle < 0, high, angle)
        found = jnp.where(accept[:, None], proposal, found)
        return tries + 1, low + (high - low) * u[tries], low, high, found, done | accept

    angle = 2 * jnp.pi * u[-2]
    start = jnp.zeros((), int), angle, angle - 2 * jnp.pi, angle, x, jnp.zeros(len(x), bool)
    *_, found, _ = jax.lax.while_loop(
        lambda carry: (carry[0] < _MOST_SHRINKS) & ~carry[-1].all(), attempt, start
    )
    return jnp.asarray(found)

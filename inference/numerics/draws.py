"""The random draws that the samplers need, in forms that compile and run quickly.

On a CPU, the Threefry cipher and Gamma draws are written out so that they vectorise, which `python
-m benchmarks.speed numerics` shows to be faster than JAX's. Other backends use JAX's cipher, whose
stream is the same. They keep these Gamma draws, since JAX's loop for as long as the data asks, and
at each turn an accelerator would wait for the host.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int32, PRNGKeyArray, UInt32

from mmtopics.inference.numerics import loops
from mmtopics.inference.numerics.arrays import dot, softmax, take

# The constants of the Threefry cipher.
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
# `categorical` splits a long row into groups of this many choices.
_GROUP = 16
# The most choices that are written out one by one in the compiled code.
MOST_UNROLLED = 32
# The floor on a drawn probability, so that a word always has some topic that can explain it.
_LEAST = 1e-30
# An attempt at a Gamma draw succeeds 19 times in 20 or more, so these suffice for a whole column
# in all but one case in 10¹⁰.
_MOST_ATTEMPTS, _FOLDED_ROWS, _FEWEST_FOLDED = 16, 16, 2048
# After this many tries on one ellipse, x stays where it is. That keeps the step reversible.
_TRIES = 5


def cipher(
    key: PRNGKeyArray, shape: tuple[int, ...]
) -> tuple[UInt32[Array, "..."], UInt32[Array, "..."]]:
    """The two words of Threefry-2x32 (Salmon et al. 2011) for each cell's index.

    `jax.random.bits` gives their exclusive or.
    """
    first, second = jnp.unstack(jax.random.key_data(key)[:2])
    keys = first, second, first ^ second ^ _PARITY
    a, b = first, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + second
    for block in range(5):
        for turn in _ROTATIONS[block % 2]:
            a = a + b
            b = a ^ ((b << turn) | (b >> (32 - turn)))
        a, b = a + keys[(block + 1) % 3], b + keys[(block + 2) % 3] + np.uint32(block + 1)
    return a, b


# Traced once for each shape.
_cipher = jax.jit(cipher, static_argnums=1)


def computed_once(values: Int32[Array, "*cells"]) -> Int32[Array, "*cells"]:
    """Return the same values, but make XLA compute them only once.

    XLA copies a chain of cheap operations into everything that reads its result. It does not copy a
    remainder, so this ends the chain with one that changes nothing.
    """
    return jax.lax.rem(values, np.int32(2**31 - 1))


def _random_integers(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw integers from 0 to 2²⁴ − 1, which float32 holds exactly."""
    if loops.on_cpu():
        bits = jnp.bitwise_xor(*_cipher(key, shape))
    else:
        bits = jax.random.bits(key, shape, jnp.uint32)
    return computed_once((bits >> 8).astype(jnp.int32)).astype(float)


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw uniform numbers on (0, 1]."""
    return (_random_integers(key, shape) + 1) * 2.0**-24


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draw standard Normal numbers, by inverting their distribution function."""
    return _as_normal(_random_integers(key, shape))


def _as_normal(integers: Array) -> Array:
    return math.sqrt(2) * jax.lax.erf_inv((2 * integers - (2**24 - 1)) * 2.0**-24)


def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
    """log of Gamma(a) draws, by Marsaglia and Tsang's rejection for a + 1 and the boost U^(1/a).

    Few first attempts fail. So a large table is folded, and later attempts serve one cell of each
    column at a time.
    """
    n_rows = _FOLDED_ROWS if shape.size >= _FEWEST_FOLDED else 1
    # A CPU vectorises a loop only over a long and even last axis.
    padded = jnp.pad(shape.ravel(), (0, -shape.size % (64 * n_rows)), constant_values=1)
    d = padded.reshape(n_rows, -1) + 2 / 3
    key, first_key, boost_key = jax.random.split(key, 3)
    columns = jnp.arange(d.shape[1])

    # A column's `waiting` has a bit for each of its rows that has no draw yet.
    def attempt(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        log_v, waiting = carry
        row = jnp.maximum(31 - jax.lax.clz(waiting), 0)
        cells = row * len(columns) + columns
        new = _attempt(jax.random.fold_in(key, number), take(d.ravel(), cells))
        new = jnp.where(waiting > 0, new, jnp.inf)
        log_v = log_v.at[cells].min(new, mode="promise_in_bounds", unique_indices=True)
        return log_v, waiting - jnp.where(new < jnp.inf, 1 << row, 0)

    first = _attempt(first_key, d) if n_rows > 1 else jnp.full(d.shape, jnp.inf, d.dtype)
    waiting = sum(jnp.isinf(own).astype(jnp.int32) << row for row, own in enumerate(first))
    start = first.ravel(), jnp.asarray(waiting)
    log_v, _ = loops.until(lambda carry: ~carry[1].any(), attempt, start, _MOST_ATTEMPTS)
    logs = jnp.log(d).ravel() + jnp.where(jnp.isinf(log_v), 0, log_v)
    logs += jnp.log(uniform(boost_key, padded.shape)) / padded
    return logs[: shape.size].reshape(shape.shape)


def _attempt(key: PRNGKeyArray, d: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
    """log v, where d v is a draw from Gamma(d + ⅓), or infinity if the attempt is rejected."""
    first, second = ((word >> 8).astype(jnp.int32).astype(float) for word in _cipher(key, d.shape))
    t = _as_normal(first) * jax.lax.rsqrt(9 * d)
    log_v = 3 * jnp.log1p(jnp.maximum(t, -1))
    # x²/2 + d(1 − v + log v). Its leading terms cancel, so small t takes the series.
    series = t**4 * (-3 / 4 + t * (3 / 5 + t * (-1 / 2 + t * 3 / 7)))
    excess = jnp.where(jnp.abs(t) < 0.03, series, log_v - t * (3 + t * (t - 1.5)))
    return jnp.where(jnp.log((second + 1) * 2.0**-24) < d * excess, log_v, jnp.inf)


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
    return jnp.maximum(softmax(logs if used is None else jnp.where(used, logs, -1e30)), _LEAST)


def among(
    u: Float[Array, "*rows"], weights: Sequence[Float[Array, "*rows"]]
) -> Int[Array, "*rows"]:
    """Like `categorical`, for a few choices whose weights are separate arrays.

    It compiles to one loop over the rows.
    """
    *before, total = accumulate(weights)
    passed = (below < u * total for below in before)
    return computed_once(sum(passed, start=jnp.zeros(u.shape, jnp.int32)))


def grid(n_choices: int) -> tuple[int, int]:
    """How many groups an accelerator cuts so many choices into, and how many are in each.

    The members are written out, and the groups fill whole vector instructions.
    """
    n_members = min(math.isqrt(n_choices - 1) + 1, MOST_UNROLLED)
    return 8 * -(-n_choices // (8 * n_members)), n_members


def down_columns(
    u: Float[Array, "2 *columns"], weights: Float[Array, "choices *columns"]
) -> tuple[Int[Array, "*columns"], Float[Array, "*columns"]]:
    """Draw a choice for each column, and give the column's total weight too.

    The choices are dealt into about √n groups. One number of `u` picks a group, and the other picks
    a choice within it.
    """
    n_choices, shape = len(weights), weights.shape[1:]
    if n_choices > MOST_UNROLLED**2:
        return categorical(u[0], jnp.moveaxis(weights, 0, -1)), weights.sum(0)
    n_groups = n_choices if n_choices <= _GROUP // 2 else math.isqrt(n_choices - 1) + 1
    padded = jnp.pad(weights, [(0, -n_choices % n_groups)] + [(0, 0)] * len(shape))
    starts = range(0, n_choices, n_groups)
    sums = jnp.unstack(reduce(jnp.add, (padded[at : at + n_groups] for at in starts)))
    group, total = among(u[0], sums), reduce(jnp.add, sums)
    if n_groups == n_choices:
        return group, total
    cells = group * group.size + jnp.arange(group.size, dtype=group.dtype).reshape(shape)
    within = [take(padded.ravel(), cells + at * group.size) for at in starts]
    return group + n_groups * among(u[1], within), total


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
    x: Float[Array, "dimensions columns"],
    mean: Float[Array, "dimensions columns"],
    scale: Float[Array, "dimensions #columns"],
    log_likelihood: Callable[[Array], Array],
) -> Float[Array, "dimensions columns"]:
    """One step of Murray, Adams and MacKay (2010) in each column, under a Normal prior."""
    noise_key, uniform_key = jax.random.split(key)
    noise, u = scale * normal(noise_key, x.shape), uniform(uniform_key, (_TRIES + 2, x.shape[1]))
    level = log_likelihood(x) + jnp.log(u[-1])

    def at(cosine: Array, sine: Array) -> Array:
        return x + (x - mean) * (cosine - 1)[None] + noise * sine[None]

    # The cosine and sine are carried, or XLA would compute them again for each dimension.
    def attempt(number: Array, carry: Any) -> Any:
        angle, turn, low, high, done = carry
        done |= log_likelihood(at(*turn)) >= level
        low, high = jnp.where(angle < 0, angle, low), jnp.where(angle < 0, high, angle)
        shrunk = jnp.where(number < _TRIES - 1, low + (high - low) * u[number], 0)
        angle = jnp.where(done, angle, shrunk)
        return angle, (jnp.cos(angle), jnp.sin(angle)), low, high, done

    angle = 2 * jnp.pi * u[-2]
    turn, undone = (jnp.cos(angle), jnp.sin(angle)), jnp.zeros(len(angle), bool)
    end = jax.lax.fori_loop(0, _TRIES, attempt, (angle, turn, angle - 2 * jnp.pi, angle, undone))
    return at(*end[1])

"""Hamiltonian Monte Carlo in many rows at once, each accepted by itself (Neal 2011).

A row is one document's sites, or a block of shared sites. NumPyro's own HMC does not serve here. It
learns each number's spread over the whole chain, where a step within a sweep needs its spread given
the other sites. It also subtracts two totals, which float32 cannot do on a large corpus.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped
from numpyro.infer.hmc_util import dual_averaging

from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.plan import Names
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import dot

Rows = Float[Array, "rows numbers"]

_ACCEPTANCE, _FIRST_SIZE = 0.75, 0.4
# How far a trajectory goes, in standard deviations, and the most steps in which it does so.
_LENGTH, MOST_STEPS, UNTUNED_STEPS = 1.8, 10, 8
# That of a logarithm or a logit, which the data may hardly constrain.
_LEAST_PRECISION = 0.05
_begin_averaging, _average = dual_averaging(gamma=0.25)


class Tuning(NamedTuple):
    """What a step learns in the warm-up."""

    # A square root of the covariance of the first few numbers.
    root: Float[Array, "dense dense"]
    # The precision of each of the others, which is the mean square of its gradient.
    precision: Float[Array, "rows others"]
    # The state of NumPyro's dual averaging, on the logarithm of each row's step size.
    averaging: Any

    @classmethod
    def first(cls, least: Rows, n_dense: int = 0) -> "Tuning":
        """Steps that suit the prior, given `least_precision`."""
        size = jnp.full(len(least), np.log(_FIRST_SIZE), float)
        _, _, errors, age, _ = _begin_averaging(size)
        averaging = size, size, errors + 0 * size, age.astype(float), size
        precision = jnp.maximum(4 * least, jnp.where(least == _LEAST_PRECISION, 1, 0))
        return cls(jnp.diag(precision[0, :n_dense] ** -0.5), precision[:, n_dense:], averaging)


class Target(NamedTuple):
    """A log density, for each row."""

    slope: Callable[[Rows], Rows]
    # `(new, old) ->` its rise. The terms are subtracted one by one, and only then added.
    rise: Callable[[Rows, Rows], Float[Array, " rows"]]
    least_precision: Rows


def as_rows(places: Arrays, names: Names, n_rows: int) -> Shaped[Array, "rows numbers"]:
    """Some sites' places, side by side."""
    return jnp.concatenate([places[name].reshape(n_rows, -1) for name in names], 1)


def from_rows(rows: Rows, names: Names, like: Arrays) -> dict[str, Array]:
    """Undo `as_rows`."""
    ends = np.cumsum([prod(like[name].shape) // len(rows) for name in names])
    pieces = jnp.split(rows, ends[:-1].tolist(), 1)
    return {name: own.reshape(like[name].shape) for name, own in zip(names, pieces, strict=True)}


def least_precision(at: At, names: Names, n_rows: int) -> Rows:
    """A precision that each number is unlikely to be under, from its prior."""
    found = {}
    for site in at.traced.latent(names):
        own = 0.25 / at.part(site.name, "width") ** 2 if "width" in site.parts else _LEAST_PRECISION
        found[site.name] = jnp.broadcast_to(own, at.places[site.name].shape).astype(float)
    return as_rows(found, names, n_rows)


def root_of(curvature: np.ndarray, least: np.ndarray) -> np.ndarray:
    """`Tuning.root`, from minus a Hessian that may not be positive."""
    curvature = np.nan_to_num((curvature + curvature.T).astype(float) / 2, posinf=0, neginf=0)
    scale = (np.abs(np.diag(curvature)) + least) ** -0.5
    values, vectors = np.linalg.eigh(curvature * np.outer(scale, scale))
    positive = (vectors * np.abs(values)) @ vectors.T + np.diag(least * scale**2 + 1e-7)
    return np.asarray(scale[:, None] * np.linalg.inv(np.linalg.cholesky(positive)).T)


def untuned(key: PRNGKeyArray, shape: tuple[int, ...], n_dense: int) -> Tuning:
    """Steps of a random size, which are valid from any state and need no warm-up."""
    size = jax.random.uniform(key, shape[:1], minval=np.log(0.03), maxval=np.log(3))
    # It is not symmetric, so that the checks would see it transposed.
    root = jnp.eye(n_dense) + jnp.eye(n_dense, k=1) / 3
    return Tuning(root, jnp.ones((shape[0], shape[1] - n_dense)), (size, size, size, 0.0, size))


def step(
    key: PRNGKeyArray,
    start: Rows,
    target: Target,
    tuning: Tuning,
    is_tuning: Bool[Array, ""],
    n_steps: int | None = None,
    is_free: Any = True,
    most_steps: int = MOST_STEPS,
) -> tuple[Rows, Tuning]:
    """One trajectory in each row, among the numbers that are free.

    Without `n_steps`, the one row takes as many as cover its spread, up to `most_steps`.
    """
    root, n_dense, scale = tuning.root, len(tuning.root), jax.lax.rsqrt(tuning.precision)

    def times(matrix: Array, rows: Rows) -> Rows:
        return jnp.concatenate([dot(rows[:, :n_dense], matrix), rows[:, n_dense:] * scale], 1)

    momentum_key, other_key = jax.random.split(key)
    momentum, u = draws.normal(momentum_key, start.shape), draws.uniform(other_key, (2, len(start)))
    size = jnp.exp(jnp.where(is_tuning, tuning.averaging[0], tuning.averaging[1])) * (
        0.6 + 0.6 * u[0]
    )
    # Without the correlations, some directions are far wider than they seem.
    length = _LENGTH * (1 if n_dense == start.shape[1] else 2)
    n = n_steps or jnp.clip(jnp.ceil(length / size[0]), 1, most_steps).astype(int)

    def leap(number: Array, state: Any) -> Any:
        place, momentum, first = state
        gradient = jnp.where(is_free, target.slope(place), 0)
        kick = jnp.where((number == 0) | (number == n), 0.5, 1) * size[:, None]
        momentum = jnp.where(number <= n, momentum + kick * times(root, gradient), momentum)
        moved = place + size[:, None] * times(root.T, momentum)
        place = jnp.where((number < n) & is_free, moved, place)
        return place, momentum, jnp.where(number == 0, gradient[:, n_dense:], first)

    most = (n_steps or most_steps) + 1
    end, last, gradient = loops.up_to(n + 1, leap, (start, momentum, 0 * scale), most)
    gain = target.rise(end, start) + ((momentum**2 - last**2) / 2).sum(1)
    gain = jnp.where(jnp.isfinite(gain), gain, -jnp.inf)

    averaging = _average(_ACCEPTANCE - jnp.exp(jnp.minimum(gain, 0)), tuning.averaging)
    squares = jnp.clip(jnp.nan_to_num(gradient**2), max=1e30) + target.least_precision[:, n_dense:]
    # Recent sweeps count most, so that the first ones fade.
    precision = tuning.precision + (squares - tuning.precision) * 4 / (averaging[3] + 8)
    tuned = Tuning(
        root,
        jnp.where(jnp.broadcast_to(is_free, start.shape)[:, n_dense:], precision, tuning.precision),
        averaging,
    )
    learns = is_tuning & jnp.any(is_free)
    tuning = jax.tree.map(lambda new, old: jnp.where(learns, new, old), tuned, tuning)
    return jnp.where((jnp.log(u[1]) <= gain)[:, None], end, start), tuning

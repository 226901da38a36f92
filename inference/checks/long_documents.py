"""Checks of a variational kernel on documents too long to enumerate, which repeat their words."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PRNGKeyArray

from mmtopics.inference.checks import bounds, precision
from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.significance import largest_z
from mmtopics.inference.checks.subject import Subject, cast, rows
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch

# The regions, labels and tags of each document.
_LENGTHS = np.array([[48, 5, 9], [31, 3, 4], [17, 4, 1], [9, 1, 6]])
_GROUPS, _PARTICLES = 32, 128
# A value that q seldom takes may never be drawn, and so adds nothing to the measured error.
_LEAST_ERROR = 0.02


def long_batch(subject: Subject) -> Batch:
    """Long documents, each of which repeats a few of the example's items."""
    rng, batch = np.random.default_rng(subject.seed), subject.example[1]

    def longer(items: Any, lengths: np.ndarray) -> Any:
        places = np.argwhere(items.weights > 0)
        pools = rng.choice(len(places), (len(lengths), 6))
        draws = rng.integers(6, size=(len(pools), max(lengths)))
        picks = places[np.take_along_axis(pools, draws, 1)]
        taken = jax.tree.map(lambda own: own[picks[..., 0], picks[..., 1]], items)
        return taken._replace(weights=taken.weights * (np.arange(max(lengths)) < lengths[:, None]))

    first: Batch = rows(batch, slice(len(_LENGTHS)))
    return first._replace(
        regions=longer(batch.regions, _LENGTHS[:, 0]),
        labels=longer(batch.labels, _LENGTHS[:, 1]),
        tags=tuple(longer(own, _LENGTHS[:, 2]) for own in batch.tags),
    )


def _estimates(subject: Subject, state: Any, local: Any, batch: Batch) -> Any:
    """Independent estimates of the model's gradients, and of its bound less the kernel's."""
    around = bounds.Neighbourhood(subject.plain, local, subject.kernel.params(state))

    def objective(shifts: Any, key: PRNGKeyArray) -> tuple[Array, Array]:
        q, params = around.at(shifts)
        parameters = bounds.parameter_sites(subject, params)
        particle = partial(bounds.particle, subject, parameters, q, batch)
        log_p, log_q = jax.vmap(particle)(jax.random.split(key, _PARTICLES))
        ratio = stop_gradient(log_p - log_q)
        score = (ratio - ratio.mean(0)) * log_q * _PARTICLES / (_PARTICLES - 1)
        total = (log_p + score).mean(0).sum() + bounds.log_prior(subject, parameters)
        return total, ratio.mean(0) - subject.plain.bound(state, local, batch)

    keys = jax.random.split(subject.key(22), _GROUPS)
    return jax.lax.map(lambda key: jax.grad(objective, has_aux=True)(around.origin(), key), keys)


def _z(estimates: np.ndarray) -> np.ndarray:
    error = estimates.std(0, ddof=1) / np.sqrt(len(estimates))
    return np.asarray(np.abs(estimates.mean(0)) / (error + _LEAST_ERROR))


def check_long(subject: Subject) -> list[Result]:
    """Check the plain form against draws from its guide, and the tuned form against the plain."""
    batch = long_batch(subject)
    with jax.enable_x64():
        stages = compiled(lambda batch: bounds.stages(subject, batch))(cast(batch))
        measure = compiled(lambda *arguments: _estimates(subject, *arguments))
        measured = jax.device_get([measure(*stage, cast(batch)) for stage in stages])
    scores = {"the bound": np.max([_z(gaps) for _, gaps in measured], axis=0)}
    for field, leaves in bounds.own_gradients(subject.plain, [own for own, _ in measured]):
        if leaves:
            scores[f"the gradient in {field}"] = np.hstack([_z(leaf).ravel() for leaf in leaves])
    merged = precision.check_precision(subject, batch)[0]
    return [
        largest_z("long documents", scores),
        merged._replace(check="repeated words", note="merged in float32, and apart in float64"),
    ]

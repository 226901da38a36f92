"""The M-step of the shared sites that have no exact update.

Small sites take one step of Newton's method, shortened until the objective rises. Large ones take
a step of Rprop. No length here is fixed: each is measured on the documents, so that a fit does not
depend on their units. This code runs on the host, and calls compiled code for all that is large.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.variational import hessian_free, rprop
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.newton import Quadratic, Vector
from mmtopics.inference.derived.variational.parameters import (
    STEPS_BEFORE_HYPERPARAMETERS,
    Global,
    Stats,
)
from mmtopics.inference.derived.variational.slopes import Objective
from mmtopics.inference.protocol import Sample

Names = tuple[str, ...]

# A step that loses fewer nats than this has only met rounding.
_ROUNDING = 0.01
_MOST_TRIES, _SHORTENING, _MOST_WARM_UP = 24, 4, 100
# In nats for each document: a change that is hardly noticed, and a gain that ends the warm-up.
_SMALL_CHANGE, _SMALL_GAIN = 0.2, 0.01
# Likewise, the gain that is worth a Hessian-free step.
_GAIN_OF_A_VALLEY = 0.05
# The largest unit, as a share of the prior's spread.
_LARGEST_UNIT = 0.1
# Topics need a whole unit of noise to drift apart. Any other site need only leave a saddle point.
_FAINT_NOISE = 0.01
# Whether the sites have settled is judged over about this share of the steps so far.
_SHARE_WATCHED = 0.25
# EM slows down gradually, so the sites are taken to have this many times as far still to go.
_STILL_TO_GO = 5


class Climber:
    """The functions of a derived kernel's `Ascent`."""

    def __init__(self, derivation: Derivation) -> None:
        self._treatments, self._objective = derivation.treatments, Objective(derivation)
        self._spreads = jax.jit(lambda state: derivation.parameters.spreads(state))
        self._within_reach = jax.jit(lambda free: derivation.parameters.within_reach(free))
        self._unbounded = jax.jit(lambda state: derivation.parameters.unbounded(state))
        self._leaps = jax.jit(lambda state: derivation.parameters.leaps(state))
        self._rooms = jax.jit(lambda state: derivation.parameters.rooms(state))

    def begin(self, key: PRNGKeyArray, state: Global, sample: Sample) -> Global:
        """Fit the sites to the documents' first q, then add the noise that tells topics apart.

        Otherwise a response that lies far from its prior would drag every document to one topic.
        """
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        if state.optimiser.age:  # A start that the user gave stays as it is.
            state = self._with_units(rng, state, sample, is_warm=True, shaken=())
            return _remembering(state, recent=_joined(state.free, self._treatments.watched))
        # Even faint noise in a prior would decide which topics form, so those sites get it later.
        shaken = state.free.keys() - self._treatments.hyperparameters
        # Two sites that multiply each other start on a saddle point, and need noise to leave it.
        gradients = self._slopes(state, None, sample).gradients
        stuck = [name for name in shaken if not np.any(gradients[name])]
        if large := tuple(state.optimiser.large):
            # What a large site's documents notice depends on the small ones, such as their noise.
            state = self._warmed(state, sample, (*large, *self._treatments.hyperparameters))
        state = self._with_units(rng, state, sample, is_warm=False, shaken=stuck)
        state = self._warmed(state, sample, self._treatments.hyperparameters)
        state = self._with_units(rng, state, sample, is_warm=True, shaken=shaken)
        return _remembering(state, recent=_joined(state.free, self._treatments.watched))

    def _warmed(self, state: Global, sample: Sample, waiting: Names) -> Global:
        """Climb on one sample until a step gains little, and less than the one before.

        Every value of a choice counts alike, or the first topic to come near the data would take
        them all.
        """
        state = _remembering(state, is_warming=1)
        whole, before = sample._replace(rate=1, is_noisy=False), 0.0
        for _ in range(_MOST_WARM_UP if state.free.keys() - waiting else 0):
            state, gain, _ = self._climb(state, None, whole, waiting)
            if gain < _SMALL_GAIN * sample.n_documents and gain <= before:
                break
            before = gain
        return _remembering(state, is_warming=0)

    def step(self, state: Global, stats: Stats, sample: Sample) -> Global:
        """Take one step, and note how far the sites are from having settled."""
        waiting = self._waiting(state, sample)
        state, gain, quadratic = self._climb(state, stats.counts, sample, waiting)
        age, recent = float(state.optimiser.age) + 1, np.asarray(state.optimiser.recent)
        # EM's steps can be tiny while it has far to go, so the distance is taken over many.
        moved = _joined(state.free, watched := self._treatments.watched) - recent
        if watched == self._treatments.newtonian:
            drift = quadratic.cost(moved)
        else:
            drift = abs(moved @ self._times(state, stats.counts, sample, watched, moved)) / 2
        if sample.is_noisy:  # Minibatches alone keep each number about this far from its optimum.
            gain, drift = 0, drift - len(moved) * sample.rate / sample.share
        is_far = quadratic.curves_upwards or waiting
        pending = np.inf if is_far else gain + _STILL_TO_GO**2 * drift
        has_stopped = pending / sample.n_documents < _SMALL_GAIN <= state.optimiser.pending_gain
        if has_stopped and state.optimiser.large and not sample.is_noisy:
            state, hidden = self._along_valleys(state, stats.counts, sample)
            pending += hidden
        state = _remembering(
            state,
            age=age,
            recent=recent + moved / max(_SHARE_WATCHED * age, 2),
            pending_gain=pending / sample.n_documents,
        )
        if waiting and not self._waiting(state, sample):
            rng = np.random.default_rng(0)
            state = self._with_units(rng, state, sample, True, shaken=waiting, only=waiting)
        return state

    def _waiting(self, state: Global, sample: Sample) -> Names:
        is_early = float(state.optimiser.age) < (
            2 if sample.is_noisy else STEPS_BEFORE_HYPERPARAMETERS
        )
        return self._treatments.hyperparameters if is_early else ()

    def _climb(
        self, state: Global, counts: Arrays | None, sample: Sample, waiting: Names
    ) -> tuple[Global, float, Quadratic]:
        """One step, with what it was expected to gain and the approximation behind it."""
        memory = state.optimiser
        moves = self._vector(
            {n: np.full(own.shape, n not in waiting) for n, own in state.free.items()}
        )
        slopes, old = self._slopes(state, counts, sample), np.asarray(memory.curvature)
        curvature = old + sample.rate * (slopes.curvature - old) if old.any() else slopes.curvature
        quadratic = Quadratic(np.where(np.outer(moves, moves), curvature, 0))
        if quadratic.is_blurred and jax.default_backend() != "tpu":
            # As with a raw year and its square, which are nearly collinear.
            with jax.enable_x64():
                slopes = self._slopes(state, counts, sample)
            quadratic = Quadratic(np.where(np.outer(moves, moves), slopes.curvature, 0))
        gradient = self._vector(slopes.gradients) * moves
        step = sample.rate * quadratic.step(gradient)
        free = self._uphill(state, self._treatments.newtonian, step, counts, sample)
        gain, large = quadratic.gain(gradient), dict(memory.large)
        for name in large.keys() - waiting:
            slope = slopes.gradients[name].astype(free[name].dtype)
            given = slope, self._rooms(state)[name], sample.rate, sample.is_noisy
            large[name], move = rprop.step(large[name], *given)
            free[name] = free[name] + move
            gain += float((move * slope).sum())
        state = Global(state.exact, self._within_reach(free), memory._replace(large=large))
        return _remembering(state, curvature=curvature), gain, quadratic

    def _slopes(self, state: Global, counts: Arrays | None, sample: Sample) -> Any:
        """The whole objective's `Slopes`, on the host."""
        of_documents = sample.total(self._objective.slopes, state)
        parts = jax.device_get((of_documents, self._objective.prior_slopes(state, counts)))
        slopes = jax.tree.map(np.add, *parts)
        if not all(np.isfinite(own).all() for own in jax.tree.leaves(slopes)):
            raise FloatingPointError("the objective has no finite gradient")
        return slopes

    def _times(
        self, state: Global, counts: Arrays, sample: Sample, names: Names, vector: Vector
    ) -> Vector:
        """Minus the whole objective's Hessian among these sites, times a vector."""
        direction = _moved(jax.tree.map(jnp.zeros_like, state.free), names, vector)
        of_documents = sample.total(self._objective.times, (state, direction))
        of_prior = self._objective.prior_times(state, direction, counts)
        return _joined(jax.tree.map(np.add, of_documents, of_prior), names)

    def _along_valleys(self, state: Global, counts: Arrays, sample: Sample) -> tuple[Global, float]:
        """One Hessian-free step in all the sites, if it gains much, with that gain or else 0."""
        names, least = tuple(state.free), _GAIN_OF_A_VALLEY * sample.n_documents
        times = partial(self._times, state, counts, sample, names)
        gradient = _joined(self._slopes(state, counts, sample).gradients, names)
        units = self._spreads(state) | {n: own.unit for n, own in state.optimiser.large.items()}
        step, gain = hessian_free.step(times, gradient, _joined(units, names), least)
        if not gain > least:
            return state, 0.0
        free = self._within_reach(self._uphill(state, names, step, counts, sample))
        return state._replace(free=free), gain

    def _uphill(
        self, state: Global, names: Names, step: Vector, counts: Arrays | None, sample: Sample
    ) -> dict[str, Any]:
        """The coordinates after as much of a step in these sites as keeps the objective up."""
        step = step / np.max(np.abs(step) / _joined(self._leaps(state), names), initial=1)
        for _ in range(_MOST_TRIES if step.any() else 0):
            free = _moved(state.free, names, step)
            gain = sample.total(self._objective.change, (state, free)).total
            if float(gain) + float(self._objective.prior_change(state, free, counts)) > -_ROUNDING:
                return free
            step = step / _SHORTENING
        return dict(state.free)

    def _with_units(
        self,
        rng: np.random.Generator,
        state: Global,
        sample: Sample,
        is_warm: bool,
        shaken: Collection[str],
        only: Collection[str] = (),
    ) -> Global:
        """Find how far each site, or `only` some, can move before the documents notice.

        Those that are `shaken` then get noise in that unit.
        """
        free, large = dict(state.free), dict(state.optimiser.large)
        spreads, unbounded = jax.device_get((self._spreads(state), self._unbounded(state)))
        for name in only or spreads:
            place, in_tokens = np.asarray(state.free[name]), name in self._treatments.in_tokens
            noise = rng.normal(size=place.shape).astype(place.dtype)
            unit = _LARGEST_UNIT * spreads[name]
            is_noticed = partial(self._is_noticed, state, sample, name)
            # With no prior to go by, a site's own scale may be far above 1.
            larger = (np.where(unbounded[name], unit * 100**n, unit) for n in range(6))
            unit = next((own for own in larger if is_noticed(own * noise)), unit)
            for _ in range(_MOST_TRIES):
                if not is_noticed(unit * noise):
                    break
                unit = unit / _SHORTENING
            strength = (name in shaken) * (1 if in_tokens else _FAINT_NOISE)
            free[name] = jnp.asarray(place + strength * unit * noise)
            if name not in self._treatments.newtonian:
                large[name] = rprop.Rprop.first(jnp.asarray(unit), not (is_warm and in_tokens))
        return state._replace(free=free, optimiser=state.optimiser._replace(large=large))

    def _is_noticed(self, state: Global, sample: Sample, name: str, move: Any) -> bool:
        """Whether this move of one site changes the documents' bounds by more than a little."""
        tried = _moved(state.free, (name,), np.ravel(move).astype(float))
        change = sample.total(self._objective.change, (state, tried))
        size = change.size_by_tokens if name in self._treatments.in_tokens else change.size
        return not float(size) < _SMALL_CHANGE * sample.n_documents

    def _vector(self, arrays: Any) -> Vector:
        """The entries of the sites that take Newton's steps, end to end."""
        return _joined(arrays, self._treatments.newtonian)


def _joined(arrays: Any, names: Names) -> Vector:
    """The entries of these sites, end to end."""
    return np.concatenate([np.zeros(0), *(np.asarray(arrays[n], float).ravel() for n in names)])


def _moved(free: Arrays, names: Names, step: Vector) -> dict[str, Any]:
    """The coordinates after a step, whose entries are as `_joined` orders them."""
    moved, start = dict[str, Any](free), 0
    for name in names:
        place = np.asarray(free[name])
        own, start = step[start : start + place.size], start + place.size
        with np.errstate(over="ignore"):  # Such a step is tried, and then shortened.
            moved[name] = np.asarray(place + own.reshape(place.shape), place.dtype)
    return moved


def _remembering(state: Global, **fields: Any) -> Global:
    """The state with these fields of its optimiser set, in the types that they had."""
    old = state.optimiser
    typed: Any = {name: np.asarray(own, getattr(old, name).dtype) for name, own in fields.items()}
    return state._replace(optimiser=old._replace(**typed))

"""The E-step: improving each document's q while the parameters stay as they are."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from mmtopics.inference.blocks import lda
from mmtopics.inference.derived.families.family import Arrays, ByDocument, Q, like_rows
from mmtopics.inference.derived.variational.likelihood import Likelihood, Local
from mmtopics.inference.derived.variational.terms import Weights

N_DRAWS = 16
# Natural-gradient steps in a pass: for each of two starts, for a single one, and from nothing.
_STEPS_OF_TWO, _STEPS_OF_ONE, _SETTLING_STEPS = 3, 6, 30


def at_prior(likelihood: Likelihood, seed: Int[Array, " documents"]) -> Local:
    """Each site's q like its prior, given the centres of the sites before it."""
    q, centres = {}, dict[str, Array]()
    for site in likelihood.locals:
        family, run = likelihood.families[site.name], likelihood.run.given(centres)
        q[site.name] = family.first_q(run, site)
        centres[site.name] = family.centre(run, site, q[site.name])
    return Local(q, jnp.ones(len(seed)), seed)


def noise_of(likelihood: Likelihood, local: Local, n_draws: int = N_DRAWS) -> Arrays:
    """The documents' own random numbers, for the sites that are drawn."""
    return likelihood.noise(local, likelihood.drawn, n_draws)


def _no_shifts(local: Local, names: Iterable[str]) -> Arrays:
    return {name: jnp.zeros_like(local.q[name]) for name in names}


def _with_q(local: Local, q: Mapping[str, Q]) -> Local:
    return local._replace(q={**local.q, **q})


def _counted(
    likelihood: Likelihood, local: Local, noise: Arrays, weights: Weights, names: Iterable[str]
) -> Local:
    """Give these sites their prior plus their expected statistics at these weights."""

    def bound(shifts: Arrays) -> Array:
        return likelihood.summed(likelihood.by_choice(local, noise, weights, shifts)).sum()

    return _with_q(local, jax.grad(bound)(_no_shifts(local, names)))


def coordinate_step(likelihood: Likelihood, local: Local, noise: Arrays) -> Local:
    """The best q over the choices, then the best q of each conjugate site."""
    # Two sites that multiply each other in a linear term would overshoot if they moved at once.
    later = [name for name in likelihood.conjugate if likelihood.natural[name].has_linear_terms][1:]
    for names in ([n for n in likelihood.conjugate if n not in later], *([n] for n in later)):
        local = _counted(likelihood, local, noise, likelihood.mean_field_weights(local.q), names)
    return local


def _first_step(likelihood: Likelihood, local: Local, noise: Arrays) -> Local:
    """A step that forgets q. From the prior itself, a small α would leave no weight to start."""
    weights = likelihood.mean_weights(at_prior(likelihood, local.seed).q)
    return _counted(likelihood, local, noise, weights, likelihood.conjugate)


def _afresh(likelihood: Likelihood, local: Local, noise: Arrays, n_steps: int) -> Local:
    """Forget q, and take coordinate steps. All but the first and last go twice as far in log q."""
    prior = at_prior(likelihood, local.seed).q

    def advance(number: Array, local: Local) -> Local:
        moved, q = coordinate_step(likelihood, local, noise).q, {}
        for name in likelihood.conjugate:
            least = jnp.minimum(prior[name], moved[name])
            doubled = jnp.maximum(moved[name] ** 2 / local.q[name], least)
            q[name] = jnp.where(number < n_steps - 1, doubled, moved[name])
        return _with_q(local, q)

    found: Local = jax.lax.fori_loop(1, n_steps, advance, _first_step(likelihood, local, noise))
    return found


def first(likelihood: Likelihood, seed: Int[Array, " documents"]) -> Local:
    """The q that training starts from."""
    local = at_prior(likelihood, seed)
    if not likelihood.conjugate:
        return local
    return _first_step(likelihood, local, noise_of(likelihood, local))


def settled(
    likelihood: Likelihood,
    seed: Int[Array, " documents"],
    n_steps: int = _SETTLING_STEPS,
    n_draws: int = N_DRAWS,
) -> Local:
    """A q near its optimum, from nothing."""
    local = at_prior(likelihood, seed)
    noise = noise_of(likelihood, local, n_draws)
    if likelihood.conjugate:
        local = _afresh(likelihood, local, noise, lda.SETTLING_STEPS)
    return ascend(likelihood, local, noise, n_steps)[0] if noise else local


def improved(likelihood: Likelihood, local: Local, noise: Arrays) -> tuple[Local, ByDocument]:
    """The better of a fresh start and of going on, with its bound.

    A fresh start finds far better optima; the other keeps the bound from ever falling.
    """

    def finish(local: Local) -> tuple[Local, ByDocument]:
        if not noise:
            return local, likelihood.bound(local, noise)
        n_steps = _STEPS_OF_TWO if likelihood.conjugate else _STEPS_OF_ONE
        return ascend(likelihood, local, noise, n_steps)

    if not likelihood.conjugate:
        return finish(local)
    onward = local if noise else coordinate_step(likelihood, local, noise)
    starts = jax.tree.map(
        lambda *own: jnp.stack(own), _afresh(likelihood, local, noise, lda.FRESH_STEPS), onward
    )
    both = jax.lax.map(finish, starts)
    fresh, going_on = (jax.tree.map(itemgetter(index), both) for index in (0, 1))
    better: tuple[Local, ByDocument] = _chosen(fresh[1] > going_on[1], fresh, going_on)
    return better


def _chosen(takes_first: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(like_rows(takes_first, a), a, b), first, second)


class _Point(NamedTuple):
    local: Local
    bound: ByDocument
    # The whole natural-gradient step from here, by site.
    direction: Mapping[str, Q]


def _point(likelihood: Likelihood, local: Local, noise: Arrays) -> _Point:
    def bound(shifts: Arrays, drawn: Mapping[str, Q]) -> tuple[Array, ByDocument]:
        bounds = likelihood.bound(_with_q(local, drawn), noise, shifts)
        return bounds.sum(), bounds

    (counted, gradients), bounds = jax.grad(bound, (0, 1), has_aux=True)(
        _no_shifts(local, likelihood.natural), {name: local.q[name] for name in noise}
    )
    direction = {
        name: family.direction(local.q[name], gradients.get(name), counted.get(name))
        for name, family in likelihood.families.items()
    }
    return _Point(local, bounds, direction)


def ascend(
    likelihood: Likelihood, local: Local, noise: Arrays, n_steps: int
) -> tuple[Local, ByDocument]:
    """Natural-gradient steps (Khan and Lin 2017) on all of q, and the bounds that they reach.

    A document keeps a step only if its bound rises, and otherwise tries a shorter one.
    """

    families = likelihood.families
    at_rest = {name: family.at_rest(local.q[name]) for name, family in families.items()}

    def attempt(_: Array, carry: tuple[_Point, Any, Array]) -> tuple[_Point, Any, Array]:
        point, velocity, step = carry
        steps = jax.tree.map(lambda whole: like_rows(step, whole) * whole, point.direction)
        q, velocity = dict(point.local.q), dict(velocity)
        for name, family in families.items():
            q[name], velocity[name] = family.moved(q[name], steps[name], velocity[name])
        tried = _point(likelihood, _with_q(point.local, q), noise)
        rose = tried.bound >= point.bound
        step = jnp.where(rose, jnp.minimum(1.3 * step, 1), 0.4 * step)
        return _chosen(rose, tried, point), _chosen(rose, velocity, at_rest), step

    # The first attempt does not move. It only finds the bound and the direction.
    still = jax.tree.map(jnp.zeros_like, local.q)
    start = _Point(local, jnp.full(len(local.step), -jnp.inf, local.step.dtype), still)
    first_step = jnp.maximum(local.step, 0.05)
    end, _, step = jax.lax.fori_loop(0, n_steps + 1, attempt, (start, at_rest, first_step))
    return end.local._replace(step=step), end.bound

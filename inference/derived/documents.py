"""The E-step: improving each document's q while the parameters stay as they are."""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from mmtopics.inference.blocks import lda
from mmtopics.inference.derived import families
from mmtopics.inference.derived.families import Arrays, ByDocument, Local, like_rows
from mmtopics.inference.derived.likelihood import Likelihood
from mmtopics.inference.derived.terms import Weights

N_DRAWS = 16
# Natural-gradient steps in a pass: for each of two starts, for a single one, and from nothing.
_STEPS_OF_TWO, _STEPS_OF_ONE, _SETTLING_STEPS = 3, 6, 30
_MOMENTUM = 0.7
# What a very precise response may add to γ. Beyond it, float32 cannot compute the bound.
_MOST_PULLED = 1e5


def at_prior(likelihood: Likelihood, seed: Int[Array, " documents"]) -> Local:
    """Each Dirichlet q at its prior, and each Normal q about its prior's mean."""
    gamma, mean, log_sd, centres = {}, {}, {}, dict[str, Array]()
    for site in likelihood.locals:
        name = site.name
        if site.is_dirichlet:
            choices, alpha = likelihood.concentration(site, centres)
            shape = site.shape + (2,) * (site.family == "Beta")
            gamma[name] = jnp.broadcast_to(alpha.mean(tuple(range(len(choices)))), shape)
            centres[name] = families.mean_weight(gamma[name]).value
            continue
        transform = likelihood.transform(site)
        mean[name] = jnp.zeros(transform.inverse_shape(site.shape))
        if "mean" in site.parts:
            choices, centre = likelihood.run.given(centres).table(site, "mean")
            free = transform.inv(centre.mean(tuple(range(len(choices)))))
            mean[name] = jnp.where(jnp.isfinite(free), free, 0)
        log_sd[name] = jnp.full(mean[name].shape, -1.0, mean[name].dtype)
        if "width" in site.parts:
            choices, width = likelihood.run.given(centres).table(site, "width")
            log_sd[name] += jnp.log(width.mean(tuple(range(len(choices)))))
        centres[name] = transform(mean[name])
    return Local(gamma, mean, log_sd, jnp.ones(len(seed)), seed)


def noise_of(likelihood: Likelihood, local: Local, n_draws: int = N_DRAWS) -> Arrays:
    """The documents' own random numbers, for the sites that are drawn."""
    return families.noise_for(local, likelihood.drawn, n_draws)


def _no_shifts(local: Local, names: Any) -> Arrays:
    return {name: jnp.zeros_like(local.gamma[name]) for name in names}


def _counted(likelihood: Likelihood, local: Local, noise: Arrays, weights: Weights) -> Arrays:
    """α + the expected counts at these weights, for the sites that are conjugate somewhere."""

    def bound(shifts: Arrays) -> Array:
        return likelihood.summed(likelihood.by_choice(local, noise, weights, shifts)).sum()

    counted: Arrays = jax.grad(bound)(_no_shifts(local, likelihood.conjugate))
    return counted


def _with_gamma(local: Local, gamma: Arrays) -> Local:
    return local._replace(gamma={**local.gamma, **gamma})


def coordinate_step(likelihood: Likelihood, local: Local, noise: Arrays) -> Local:
    """The best q over the choices, then γ = α + the expected counts."""
    weights = likelihood.mean_field_weights(local.gamma)
    return _with_gamma(local, _counted(likelihood, local, noise, weights))


def _first_step(likelihood: Likelihood, local: Local, noise: Arrays) -> Local:
    """A step that forgets γ. From γ = α itself, a small α would leave no weight to start from."""
    prior = at_prior(likelihood, local.seed).gamma
    weights = {name: families.mean_weight(prior[name]) for name in likelihood.conjugate}
    return _with_gamma(local, _counted(likelihood, local, noise, weights))


def _afresh(likelihood: Likelihood, local: Local, noise: Arrays, n_steps: int) -> Local:
    """Forget γ, and take coordinate steps. All but the first and last go twice as far in log γ."""
    prior = at_prior(likelihood, local.seed).gamma

    def advance(number: Array, local: Local) -> Local:
        moved, gamma = coordinate_step(likelihood, local, noise).gamma, {}
        for name in likelihood.conjugate:
            least = jnp.minimum(prior[name], moved[name])
            doubled = jnp.maximum(moved[name] ** 2 / local.gamma[name], least)
            gamma[name] = jnp.where(number < n_steps - 1, doubled, moved[name])
        return _with_gamma(local, gamma)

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
    # The whole natural-gradient step from here, in the fields of a Local.
    gamma: Arrays
    mean: Arrays
    log_sd: Arrays


def _point(likelihood: Likelihood, local: Local, noise: Arrays) -> _Point:
    def bound(shifts: Arrays, moving: tuple[Arrays, ...]) -> tuple[Array, ByDocument]:
        bounds = likelihood.bound(Local._make((*moving, local.step, local.seed)), noise, shifts)
        return bounds.sum(), bounds

    (counted, (by_gamma, by_mean, by_log_sd)), bounds = jax.grad(bound, (0, 1), has_aux=True)(
        _no_shifts(local, local.gamma), local[:3]
    )
    gamma, mean, log_sd = {}, {}, {}
    for name, own in local.gamma.items():
        pull = families.natural_gradient(own, by_gamma[name]) if name in noise else 0
        target = counted[name] + pull
        most = _MOST_PULLED + counted[name].sum(-1, keepdims=True)
        gamma[name] = target / jnp.maximum(jnp.abs(target).sum(-1, keepdims=True) / most, 1) - own
    for name, own in local.log_sd.items():
        # 1 − the gradient is the curvature over q's precision, so this matches the two.
        log_sd[name] = -jnp.log(jnp.clip(1 - by_log_sd[name], 0.25, 100)) / 2
        reach = 3 * jnp.exp(own)
        mean[name] = jnp.clip(jnp.exp(2 * (own + log_sd[name])) * by_mean[name], -reach, reach)
    return _Point(local, bounds, gamma, mean, log_sd)


def ascend(
    likelihood: Likelihood, local: Local, noise: Arrays, n_steps: int
) -> tuple[Local, ByDocument]:
    """Natural-gradient steps (Khan and Lin 2017) on all of q, and the bounds that they reach.

    A document keeps a step only if its bound rises, and otherwise tries a shorter one.
    """

    def attempt(_: Array, carry: tuple[_Point, Arrays, Array]) -> tuple[_Point, Arrays, Array]:
        point, velocity, step = carry
        old = point.local

        def part_of(whole: Array) -> Array:
            return like_rows(step, whole) * whole

        # A diagonal q zigzags where the posterior is correlated, which momentum smooths out.
        velocity = {n: _MOMENTUM * own + part_of(point.mean[n]) for n, own in velocity.items()}
        moved = old._replace(
            gamma={
                n: jnp.maximum(g + part_of(point.gamma[n]), g / 5) for n, g in old.gamma.items()
            },
            mean={n: own + velocity[n] for n, own in old.mean.items()},
            log_sd={n: own + part_of(point.log_sd[n]) for n, own in old.log_sd.items()},
        )
        tried = _point(likelihood, moved, noise)
        rose = tried.bound >= point.bound
        step = jnp.where(rose, jnp.minimum(1.3 * step, 1), 0.4 * step)
        return _chosen(rose, tried, point), _chosen(rose, velocity, still[1]), step

    # The first attempt does not move. It only finds the bound and the direction.
    still = jax.tree.map(jnp.zeros_like, local[:3])
    start = _Point(local, jnp.full(len(local.step), -jnp.inf, local.step.dtype), *still)
    first_step = jnp.maximum(local.step, 0.05)
    end, _, step = jax.lax.fori_loop(0, n_steps + 1, attempt, (start, still[1], first_step))
    return end.local._replace(step=step), end.bound

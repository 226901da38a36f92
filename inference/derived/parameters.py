"""The M-step: point estimates of the sites that all documents share.

Each is a mode in NumPyro's unconstrained coordinates, as in the hand-derived kernels.
"""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import biject_to
from numpyro.distributions.transforms import IdentityTransform, IndependentTransform

from mmtopics.inference.derived.families import LEAST_CONCENTRATION, Arrays
from mmtopics.inference.derived.sites import Site
from mmtopics.inference.derived.tracing import Run, Traced
from mmtopics.inference.derived.treatments import Treatments, is_field_name
from mmtopics.inference.numerics.arrays import row_sums
from mmtopics.inference.numerics.special import log_gamma
from mmtopics.models.simulation import as_sites

Number = Float[Array, ""]

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 0.02, 1e-6, 0.5
# Until topics drift apart, all documents look alike, and a prior fitted to that would keep them so.
_PASSES_BEFORE_HYPERPARAMETERS = 12


class Optimiser(NamedTuple):
    """The sites that take gradient steps, and the state of Rprop (Riedmiller and Braun 1993).

    Rprop gives each number a step of its own, which grows while its gradient keeps its sign. So it
    needs no learning rate, whatever the scale of a covariate or a response.
    """

    # Their unconstrained coordinates.
    free: Arrays
    # The logarithm of each step over the first.
    log_growth: Arrays
    # The sign of the last gradient.
    direction: Arrays
    # The number of steps so far.
    age: Number


class Global(NamedTuple):
    """The present estimates."""

    # The sites that have exact updates, by name. A Beta's value is the pair (s, 1 − s).
    exact: Arrays
    optimiser: Optimiser
    # What the last gradient step was expected to gain, in nats for each document.
    pending_gain: Number


class Stats(NamedTuple):
    """What the M-step needs of the documents."""

    # For a Dirichlet site, its expected counts. For mean vectors, the number of items emitted.
    counts: Arrays
    # For mean vectors, the sums of those items.
    sums: Arrays
    gradients: Arrays
    # The optimiser, times the documents. A stochastic run blends Stats from many steps, so it then
    # steps from the mean of the places where its gradients were taken, and does not overshoot.
    optimiser: Optimiser
    n_documents: Number


@cache
def params_type(fields: tuple[str, ...]) -> Any:
    """A named tuple with these fields, which can be pickled although no module defines it."""

    def reduce(params: Any) -> tuple[Any, ...]:
        return _params, (fields, tuple(params))

    return type("Params", (namedtuple("Params", fields),), {"__reduce__": reduce, "__slots__": ()})


def _params(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return params_type(fields)._make(values)


def _inside(site: Site, value: Array) -> Array:
    return jnp.stack([value, 1 - value], -1) if site.family == "Beta" else value


def _outside(site: Site, value: Array) -> Array:
    return value[..., 0] if site.family == "Beta" else value


class Parameters:
    """The shared sites of a traced model, each with its treatment."""

    def __init__(self, traced: Traced, treatments: Treatments) -> None:
        self._traced, self._treatments = traced, treatments
        self._sites = {site.name: site for site in traced.with_role("parameter")}
        self._shown = [
            site
            for site in traced.with_role("parameter", "deterministic")
            if site.name in self._sites or self._is_derived_parameter(site)
        ]
        self.type = params_type(tuple(site.name for site in self._shown))

    def _is_derived_parameter(self, site: Site) -> bool:
        """Whether a deterministic site follows from the parameters alone, and can be a field."""
        is_shared = self._traced.form(site, "value").reads <= self._sites.keys()
        is_array = len(site.parts["value"].nodes) == 1
        return is_shared and is_array and is_field_name(site.name)

    def _transform(self, name: str) -> Any:
        return biject_to(self._traced.start({}).part(self._sites[name], "support"))

    def values(self, exact: Arrays, free: Arrays) -> dict[str, Array]:
        """Every parameter's value, as a traced model takes it."""
        moved = {name: self._transform(name)(own) for name, own in free.items()}
        return {**exact, **{name: _inside(self._sites[name], own) for name, own in moved.items()}}

    def params(self, state: Global) -> Any:
        """The parameters as a named tuple, with the deterministic sites that follow from them."""
        values = self.values(state.exact, state.optimiser.free)
        run = self._traced.start(values)
        return self.type._make(
            _outside(site, values[site.name]) if site.name in values else run.part(site, "value")
            for site in self._shown
        )

    def from_params(self, params: Any) -> dict[str, Array]:
        """Undo `params`."""
        given = as_sites(params)
        return {n: _inside(site, jnp.asarray(given[n], float)) for n, site in self._sites.items()}

    def with_params(self, state: Global, given: Mapping[str, Any]) -> Global:
        """Start from some parameters. Deterministic sites among them are ignored."""
        own = {name: jnp.asarray(given[name], float) for name in self._sites if name in given}
        exact = {n: _inside(self._sites[n], v) for n, v in own.items() if n in state.exact}
        free = {n: self._transform(n).inv(v) for n, v in own.items() if n not in exact}
        optimiser = state.optimiser._replace(
            free={**state.optimiser.free, **free},
            age=jnp.full_like(state.optimiser.age, _PASSES_BEFORE_HYPERPARAMETERS),
        )
        return state._replace(exact={**state.exact, **exact}, optimiser=optimiser)

    def start(self, key: PRNGKeyArray, spread: float = 0.1) -> Global:
        """Each site near the mean of its prior, with just enough noise to tell topics apart."""
        exact, free = dict[str, Array](), dict[str, Array]()
        keys = jax.random.split(key, len(self._sites))
        for own_key, (name, site) in zip(keys, self._sites.items(), strict=True):
            run = self._traced.start(self.values(exact, free))
            if name in self._treatments.counted:
                alpha = _concentration(run, site)
                noise = spread * jax.random.normal(own_key, alpha.shape)
                exact[name] = jax.nn.softmax(jnp.log(alpha) + noise)
                continue
            centre = jnp.zeros(self._transform(name).inverse_shape(site.shape))
            if "mean" in site.parts:
                mean = self._transform(name).inv(run.part(site, "mean"))
                centre = jnp.where(jnp.isfinite(mean), mean, 0)
            noise = spread * jax.random.normal(own_key, centre.shape)
            if name in self._treatments.averaged:
                exact[name] = centre + noise
            else:  # A covariate may be large, so its coefficient starts with little noise.
                free[name] = centre + noise * (1 if name in self._treatments.in_tokens else 0.1)
        zeros = jax.tree.map(jnp.zeros_like, free)
        return Global(exact, Optimiser(free, zeros, zeros, jnp.zeros(())), jnp.zeros(()))

    def log_prior(self, exact: Arrays, free: Arrays, counts: Arrays | None = None) -> Number:
        """The parameters' log density in unconstrained coordinates.

        With `counts`, a Dirichlet site is integrated out, and they take its place.
        """
        values = self.values(exact, free)
        run, total = self._traced.start(values), jnp.zeros(())
        for name, site in self._sites.items():
            if name in self._treatments.counted:
                alpha = _concentration(run, site)
                total += (
                    _log_polya(alpha, counts[name]) if counts else _log_mode(alpha, exact[name])
                )
            elif site.family != "param":
                total += run.part(site, "log_prob").sum()
                if name in free:
                    value = _outside(site, values[name])
                    total += self._transform(name).log_abs_det_jacobian(free[name], value).sum()
        for site in self._traced.with_role("observed"):
            if not site.in_documents:
                handled = {p: run.part(site, p) for p in ("mask", "scale") if p in site.parts}
                logs = run.part(site, "log_prob") * handled.get("scale", 1)
                total += jnp.where(handled.get("mask", True), logs, 0).sum()
        return total

    def statistics(self, state: Global, gradients: Any, n_documents: Number) -> Stats:
        """The Stats, from the bound's gradients in the exact sites, the others, and the probes."""
        by_exact, by_free, by_probe = gradients
        counts = {name: state.exact[name] * by_exact[name] for name in self._treatments.counted}
        sums = {name: by_exact[name] + own * state.exact[name] for name, own in by_probe.items()}
        optimiser = jax.tree.map(lambda own: own * n_documents, state.optimiser)
        return Stats(counts | by_probe, sums, by_free, optimiser, n_documents)

    def update(self, state: Global, stats: Stats) -> Global:
        """Take a gradient step, then set the other sites to their optimum."""
        if state.optimiser.free:
            state = self._gradient_step(state, stats)
        exact = dict(state.exact)
        for name, site in self._sites.items():
            run = self._traced.start(self.values(exact, state.optimiser.free))
            if name in self._treatments.counted:
                smoothed = stats.counts[name] + _concentration(run, site)
                exact[name] = smoothed / smoothed.sum(-1, keepdims=True)
            elif name in self._treatments.averaged:
                precision = run.part(site, "sd") ** -2
                pulled = stats.sums[name] + precision * run.part(site, "loc")
                exact[name] = pulled / (stats.counts[name] + precision)
        return state._replace(exact=exact)

    def _gradient_step(self, state: Global, stats: Stats) -> Global:
        """One Rprop step. Each coordinate's step grows while its gradient keeps its sign."""
        old: Optimiser = jax.tree.map(lambda own: own / stats.n_documents, stats.optimiser)
        of_prior = jax.grad(self.log_prior, 1)(state.exact, old.free, stats.counts)
        is_early = old.age < _PASSES_BEFORE_HYPERPARAMETERS - 0.5
        free, log_growth, direction, gain = {}, {}, {}, jnp.zeros(())
        for name, place in old.free.items():
            gradient = stats.gradients[name] + of_prior[name]
            if name in self._treatments.hyperparameters:
                gradient = jnp.where(is_early, 0, gradient)
                gain += jnp.where(is_early, jnp.inf, 0)
            direction[name] = jnp.sign(gradient)
            # A number on a plain scale may be of any size, so its step may grow with it.
            most = _MOST_STEP * jnp.maximum(jnp.abs(place) * _is_plain(self._transform(name)), 1)
            rprop = optax.scale_by_rprop(_FIRST_STEP, min_step_size=_LEAST_STEP, max_step_size=most)
            before = optax.ScaleByRpropState(
                _FIRST_STEP * jnp.exp(old.log_growth[name]), old.direction[name]
            )
            # Optax's own updates lag a step behind its gradients, so only its sizes are used.
            size = rprop.update(direction[name], before)[1].step_sizes
            free[name] = optax.apply_updates(place, size * direction[name])
            log_growth[name] = jnp.log(size / _FIRST_STEP)
            gain += (size * jnp.abs(gradient)).sum()
        optimiser = Optimiser(free, log_growth, direction, old.age + 1)
        return Global(state.exact, optimiser, gain / stats.n_documents)


def _is_plain(transform: Any) -> bool:
    while isinstance(transform, IndependentTransform):
        transform = transform.base_transform
    return isinstance(transform, IdentityTransform)


def _concentration(run: Run, site: Site) -> Array:
    alpha = jnp.maximum(run.part(site, "concentration"), LEAST_CONCENTRATION)
    return jnp.broadcast_to(alpha, site.shape + (2,) * (site.family == "Beta"))


def _log_mode(alpha: Array, value: Array) -> Number:
    """The Dirichlet density in log-ratio coordinates, where its exponent is α and not α − 1."""
    by_entry = alpha * jnp.log(value) - log_gamma(alpha)
    return (
        row_sums(by_entry.reshape(-1, alpha.shape[-1])) + log_gamma(alpha.sum(-1)).ravel()
    ).sum()


def _log_polya(alpha: Array, counts: Array) -> Number:
    """log p(counts | α), with a fractional count interpolated as in `blocks.smoothing`."""
    whole, total = jnp.floor(jnp.maximum(counts, 0)), alpha.sum(-1)
    by_entry = gammaln(whole + alpha) - gammaln(alpha) + (counts - whole) * jnp.log(whole + alpha)
    return by_entry.sum() - (gammaln(counts.sum(-1) + total) - gammaln(total)).sum()

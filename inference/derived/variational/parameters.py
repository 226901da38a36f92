"""The M-step: point estimates of the sites that all documents share.

Each is a mode in NumPyro's unconstrained coordinates, as in the hand-derived kernels.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import biject_to, constraints

from mmtopics.inference.derived.analysis import fields
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families.family import Arrays, Number
from mmtopics.inference.derived.families.normal import transform_of, unconstrained_mean
from mmtopics.inference.derived.reading.sites import from_pair, to_pair
from mmtopics.inference.derived.variational.rprop import Rprop
from mmtopics.inference.derived.variational.treatments import Treatments
from mmtopics.inference.numerics.distributions import core_of

# Until topics drift apart, all documents look alike, and a prior fitted to that would keep them so.
STEPS_BEFORE_HYPERPARAMETERS = 12
# For a logarithm or a logit: how far out it may lie, and how far one step may take it.
_FARTHEST, _LEAP = 40.0, 3.0


class Optimiser(NamedTuple):
    """What the gradient steps remember. `ascent` takes them."""

    # Minus the Hessian, among the sites that take Newton's steps.
    curvature: Float[Array, "numbers numbers"]
    # The mean recent place of the sites that are watched.
    recent: Float[Array, " watched"]
    # The sites that take Rprop's steps, by name.
    large: Mapping[str, Rprop]
    # The number of steps so far.
    age: Number
    # What further steps may still gain, in nats for each document.
    pending_gain: Number
    # 1 in the warm-up, and 0 after it.
    is_warming: Number


class Global(NamedTuple):
    """The present estimates."""

    # The sites that have exact updates, by name. A Beta's value is the pair (s, 1 − s).
    exact: Arrays
    # The unconstrained coordinates of the others.
    free: Arrays
    optimiser: Optimiser


class Stats(NamedTuple):
    """What the exact updates need of the documents, by site. See `Exact`."""

    counts: Arrays
    sums: Arrays


class Parameters:
    """The shared sites of a traced model, each with its treatment."""

    def __init__(self, traced: Analysed, treatments: Treatments) -> None:
        self._traced, self._treatments = traced, treatments
        self._sites = {site.name: site for site in traced.with_role("parameter")}

    def _transform(self, name: str) -> Any:
        return transform_of(self._traced.start({}), self._sites[name])

    def values(self, exact: Arrays, free: Arrays) -> dict[str, Array]:
        """Every parameter's value, as a traced model takes it."""
        moved = {name: self._transform(name)(own) for name, own in free.items()}
        return {**exact, **{name: to_pair(self._sites[name], own) for name, own in moved.items()}}

    def params(self, state: Global) -> Any:
        """The parameters as a named tuple, with the deterministic sites that follow from them."""
        return fields.as_params(self._traced, self.values(state.exact, state.free))

    def with_params(self, state: Global, given: Mapping[str, Any]) -> Global:
        """Start from some parameters. Deterministic sites among them are ignored."""
        own = {name: jnp.asarray(given[name], float) for name in self._sites if name in given}
        exact = {n: to_pair(self._sites[n], v) for n, v in own.items() if n in state.exact}
        free = {n: self._coordinates(n, v) for n, v in own.items() if n not in exact}
        optimiser = state.optimiser
        if free.keys() == state.free.keys():
            age = jnp.full_like(optimiser.age, STEPS_BEFORE_HYPERPARAMETERS)
            optimiser = optimiser._replace(age=age)
        return Global({**state.exact, **exact}, {**state.free, **free}, optimiser)

    def _coordinates(self, name: str, value: Array) -> Array:
        support = self._traced.start({}).part(self._sites[name], "support")
        # New words may have joined a simplex.
        if isinstance(core_of(support), type(constraints.simplex)):
            value = value / value.sum(-1, keepdims=True)
        return jnp.asarray(biject_to(support).inv(value))

    def start(self, key: PRNGKeyArray, spread: float = 0.1, free_spread: Any = 0.0) -> Global:
        """Each site at the mean of its prior, the exact ones with noise that tells topics apart.

        How much noise the others can bear depends on the documents, so `ascent` adds it.
        """
        exact, free = dict[str, Array](), dict[str, Array]()
        keys = jax.random.split(key, len(self._sites))
        for own_key, (name, site) in zip(keys, self._sites.items(), strict=True):
            run = self._traced.start(self.values(exact, free))
            if family := self._treatments.exact.get(name):
                exact[name] = family.start(run, site, own_key, spread)
            else:
                centre = unconstrained_mean(run, site)
                free[name] = centre + free_spread * jax.random.normal(own_key, centre.shape)
        n_numbers = sum(free[name].size for name in self._treatments.newtonian)
        large = {
            n: Rprop.first(jnp.ones_like(free[n])) for n in free.keys() - self._treatments.newtonian
        }
        curvature = jnp.zeros((n_numbers, n_numbers))
        recent = jnp.zeros(sum(free[name].size for name in self._treatments.watched))
        return Global(exact, free, Optimiser(curvature, recent, large, *jnp.zeros(3)))

    def spreads(self, state: Global) -> dict[str, Array]:
        """How widely each unconstrained coordinate may range: by its prior, or else about 1."""
        run = self._traced.start(self.values(state.exact, state.free))
        found = {}
        for name, place in state.free.items():
            site = self._sites[name]
            own = run.part(site, "width") if "width" in site.parts else 1.0
            found[name] = jnp.broadcast_to(own, place.shape).astype(place.dtype)
        return found

    def unbounded(self, state: Global) -> dict[str, Array]:
        """The coordinates that may be of any size, since their prior gives no width."""
        return {
            name: self._is_plain(name, place) & ("width" not in self._sites[name].parts)
            for name, place in state.free.items()
        }

    def rooms(self, state: Global) -> dict[str, Array]:
        """The longest of Rprop's steps for each unconstrained coordinate."""
        # A number on a plain scale may be of any size. A logarithm or a logit may not.
        return {
            name: jnp.maximum(jnp.abs(place) * self._is_plain(name, place), 1) / 2
            for name, place in state.free.items()
        }

    def leaps(self, state: Global) -> dict[str, Array]:
        """The longest of Newton's steps for each unconstrained coordinate."""
        free = state.free.items()
        return {name: jnp.where(self._is_plain(name, own), jnp.inf, _LEAP) for name, own in free}

    def within_reach(self, free: Arrays) -> dict[str, Array]:
        """The coordinates, with none so far out that its value would round to 0 or overflow."""
        return {
            name: jnp.where(self._is_plain(name, own), own, jnp.clip(own, -_FARTHEST, _FARTHEST))
            for name, own in free.items()
        }

    def _is_plain(self, name: str, place: Array) -> Array:
        """For each coordinate, whether the value is linear in it when it is far out on its side.

        That holds for a real number, the first of an ordered vector, and below a Cholesky factor's
        diagonal.
        """
        transform = self._transform(name)

        def log_jacobian(free: Array) -> Number:
            return jnp.sum(transform.log_abs_det_jacobian(free, transform(free)), dtype=free.dtype)

        far = jnp.where(place < 0, -10, 10).astype(place.dtype)
        return jnp.abs(jax.grad(log_jacobian)(far)) < 1e-3

    def log_prior(self, exact: Arrays, free: Arrays, counts: Arrays | None = None) -> Number:
        """The parameters' log density in unconstrained coordinates.

        With `counts`, a site is integrated out if its family can, and they take its place.
        """
        values = self.values(exact, free)
        run, total = self._traced.start(values), jnp.zeros(())
        for name, site in self._sites.items():
            if family := self._treatments.exact.get(name):
                total += family.log_prior(run, site, exact[name], counts[name] if counts else None)
            elif site.kind != "param":
                value = from_pair(site, values[name])
                total += run.part(site, "log_prob").sum()
                total += self._transform(name).log_abs_det_jacobian(free[name], value).sum()
        for site in self._traced.with_role("observed"):
            if not site.in_documents:
                handled = {p: run.part(site, p) for p in site.parts if p in ("mask", "scale")}
                logs = run.part(site, "log_prob") * handled.get("scale", 1)
                total += jnp.where(handled.get("mask", True), logs, 0).sum()
        return total

    def statistics(self, state: Global, by_exact: Arrays, by_copy: Arrays) -> Stats:
        """The Stats, from the bound's gradients in the exact sites and in their copies."""
        found = {
            name: family.statistics(state.exact[name], by_exact[name], by_copy.get(name))
            for name, family in self._treatments.exact.items()
        }
        sums = {name: own for name, (_, own) in found.items() if own is not None}
        return Stats({name: counts for name, (counts, _) in found.items()}, sums)

    def update(self, state: Global, stats: Stats) -> Global:
        """Set each site that has an exact update to its optimum."""
        exact = dict(state.exact)
        for name, family in self._treatments.exact.items():
            run, site = self._traced.start(self.values(exact, state.free)), self._sites[name]
            exact[name] = family.update(run, site, stats.counts[name], stats.sums.get(name))
        return state._replace(exact=exact)

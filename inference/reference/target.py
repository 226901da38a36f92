"""A model's posterior as a function of unconstrained coordinates, for NUTS and SVI to work on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro.distributions import constraints

from mmtopics.errors import InputError, listing
from mmtopics.inference.reference import coordinates, dependence, sites, summing
from mmtopics.inference.reference.sites import Site, Sites, is_choice, refuse
from mmtopics.models.probing import Model

# The coordinates of all the latent sites, and those of all the params.
Latent = Float[Array, " latent"]
Params = Float[Array, " params"]

# Chains start near the centre, where topics are still alike, unless it has no finite density.
_RADII = np.repeat([0.5, 2.0, 8.0], 30)


@contextmanager
def precisely() -> Iterator[None]:
    """The settings under which to make and use a `Target`: float64, which only a TPU lacks."""
    with (
        jax.enable_x64(jax.default_backend() != "tpu"),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        numpyro.validation_enabled(False),
    ):
        yield


def widened(tree: Any) -> Any:
    """The same tree, with its arrays of floats in the precision that is now set."""

    def of_leaf(leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)):
            return leaf
        return (jnp if isinstance(leaf, Array) else np).asarray(leaf, jnp.result_type(float))

    return jax.tree.map(of_leaf, tree)


class Target:
    """The density of a model's continuous sites. Its names are kept apart from NumPyro's own.

    With `little_data`, no Normal is centred, since a learned spread would then make a funnel.

    Attributes:
        params: The names of the model's params.
        shared: Those of the latent sites outside the plate of documents.
        roots: Those among them that are Cholesky factors.
        recorded: The shape of each site that `values` gives.
        fixed: Those among them that nothing can change.
    """

    def __init__(
        self, model: Model, arguments: tuple[Any, ...], *, little_data: bool = False
    ) -> None:
        self._model, self._arguments, self._little_data = model, widened(arguments), little_data
        self._require_indices_in_range()
        self._sum = summing.Sum(model, self._arguments).checked()
        self._idle: dict[str, Bool[np.ndarray, "..."]] = {}
        self.params: list[str] = []
        self.shared: list[str] = []
        self.roots: list[str] = []
        self._starts = jax.jit(self._random_start)
        latent, params, masked = self._starts(jax.random.key(0), 2.0)
        self._unravel = ravel_pytree(latent)[1], ravel_pytree(params)[1]
        if not sum(own.size for own in latent.values()) and not params:
            raise InputError("the model has no continuous latent site to draw; give one a prior")
        self.recorded = jax.eval_shape(self.values, *self._start(jax.random.key(0), 2.0))
        self.fixed = frozenset(name for name in self.recorded if not self._sum.reads[name])
        masked = {name: np.asarray(own) for name, own in masked.items() if np.any(own)}
        self._idle = self._unread(masked) if masked else {}

    def _require_indices_in_range(self) -> None:
        def run() -> None:
            sites.run(self._model, self._arguments, summing.marked_value)

        if names := sorted(dependence.indexed_out_of_range(run)):
            raise InputError(
                f"an index points outside an array that holds {listing(names)}; number a "
                "covariate's values from 0, and give the array a row for each"
            )

    def _random_start(self, key: PRNGKeyArray, radius: Any) -> tuple[dict[str, Array], ...]:
        """The coordinates of the latent sites and of the params, and which draws are masked."""
        free: dict[str, Array] = {}

        def start(site: Site) -> Array:
            free[site["name"]] = coordinates.start(site, jax.random.fold_in(key, len(free)), radius)
            return free[site["name"]]

        found = self._run(start)[0]
        self.params = [name for name in free if found[name]["type"] == "param"]
        latent = {name: found[name] for name in free if name not in self.params}
        self.shared = [name for name, site in latent.items() if not sites.in_documents(site)]
        roots = constraints.corr_cholesky, constraints.lower_cholesky
        self.roots = [name for name in self.shared if sites.base_of(latent[name]).support in roots]
        return (
            {name: free[name] for name in latent},
            {name: free[name] for name in self.params},
            {n: coordinates.by_draw(s, sites.is_counted(s)) == 0 for n, s in latent.items()},
        )

    def _start(self, key: PRNGKeyArray, radius: float) -> tuple[Latent, Params]:
        latent, params, _ = self._starts(key, radius)
        return ravel_pytree(latent)[0], ravel_pytree(params)[0].astype(float)

    def _run(self, free: Callable[[Site], Array]) -> tuple[Sites, dict[str, coordinates.Point]]:
        points = {}

        def value_of(site: Site) -> Any:
            if is_choice(site):
                return summing.some_value(site)
            name, own = site["name"], free(site)
            points[name] = point = coordinates.point(site, own, little_data=self._little_data)
            if name in self._idle:
                normal = coordinates.by_draw(site, -(own**2) / 2)
                added = jnp.where(self._idle[name], normal, point.log_jacobian)
                points[name] = point._replace(log_jacobian=added)
            return point.value

        return sites.run(self._model, self._arguments, value_of), points

    def _at(self, latent: Latent, params: Params) -> tuple[Sites, dict[str, coordinates.Point]]:
        free = self._unravel[0](latent) | self._unravel[1](params)
        return self._run(lambda site: free[site["name"]])

    def _terms(self, points: dict[str, coordinates.Point], **options: Any) -> dict[str, Array]:
        values = {name: point.value for name, point in points.items()}
        return self._sum.terms(values, {n: point.logs for n, point in points.items()}, **options)

    def _unread(self, masked: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The masked draws that nothing reads, as `obs_mask` makes wherever a value is observed.

        They have no density, and would wander for ever, so their coordinates get a standard Normal.
        A masked draw that something does read keeps its flat prior.
        """

        @jax.jit
        def probe(here: Any, there: Any) -> Any:
            (found, points), others = self._at(*here), self._at(*there)[1]

            def total(values: dict[str, Array]) -> Any:
                moved = {name: points[name]._replace(value=own) for name, own in values.items()}
                return sum(term.sum() for term in self._terms(points | moved).values())

            values, unread = {name: points[name].value for name in masked}, {}
            before, slopes = jax.value_and_grad(total)(values)
            for name, value in values.items():
                flat = masked[name] & (coordinates.by_draw(found[name], slopes[name] != 0) == 0)
                # A comparison reads a value too, though it has no slope.
                whole = jnp.expand_dims(flat, tuple(range(flat.ndim, value.ndim)))
                after = total({name: jnp.where(whole, others[name].value, value)})
                unread[name] = flat & jnp.isclose(after, before, 100 * np.finfo(value.dtype).eps)
            return unread

        starts = [self.start(key) for key in jax.random.split(jax.random.key(0), 8)]
        trials = [probe(here, self._start(jax.random.key(n), 8.0)) for n, here in enumerate(starts)]
        return {name: np.all([trial[name] for trial in trials], axis=0) for name in masked}

    def log_density(self, latent: Latent, params: Params) -> Float[Array, ""]:
        """The joint log density at these coordinates, with the choices summed out."""
        points = self._at(latent, params)[1]
        jacobians = [point.log_jacobian for point in points.values()]
        return jnp.asarray(sum(term.sum() for term in [*self._terms(points).values(), *jacobians]))

    def values(self, latent: Latent, params: Params) -> dict[str, Array]:
        """Every site that is not observed, and does not need the value of a choice."""
        return {
            name: jnp.asarray(site["value"])
            for name, site in self._at(latent, params)[0].items()
            if not site.get("is_observed")
            and name not in self._sum.discrete
            and (site["type"] == "sample" or not self._sum.reads[name] & self._sum.discrete)
            and jax.tree_util.all_leaves([site["value"]])
        }

    def log_likelihoods(
        self, latent: Latent, params: Params
    ) -> tuple[Float[Array, ""], Float[Array, " documents"]]:
        """The log density of what is observed: in all, and for each document."""
        terms = self._terms(self._at(latent, params)[1], keep=lambda site: site["is_observed"])
        total = sum((term.sum() for term in terms.values()), jnp.zeros(()))
        return total, summing.of_documents(terms, len(self._arguments[0].regions.weights))

    def start(self, key: PRNGKeyArray) -> tuple[Latent, Params]:
        """Random coordinates with a finite density. Raise InputError if there seem to be none."""
        for attempt, radius in enumerate(_RADII.tolist()):
            start = self._start(jax.random.fold_in(key, attempt), radius)
            totals = self._totals(*start)
            unfit = [name for name, own in totals.items() if not summing.IMPOSSIBLE < own < np.inf]
            if not unfit:
                return start
        refuse(
            unfit[0],
            "has no finite density at any start, or leaves none to the sites that read it",
            "look for a value outside its distribution's support, and standardise covariates",
        )

    @cached_property
    def _totals(self) -> Any:
        return jax.jit(lambda *at: jax.tree.map(jnp.sum, self._terms(self._at(*at)[1])))

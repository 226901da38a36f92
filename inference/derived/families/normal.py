"""Any continuous site, with a diagonal Normal q, and the mean vectors of Gaussian topics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, PRNGKeyArray

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families.family import (
    ByDocument,
    Entry,
    Exact,
    Family,
    Number,
    Slope,
    by_document,
)
from mmtopics.inference.derived.reading.sites import Argument, Site
from mmtopics.inference.derived.reading.tracing import ByChoices, Run
from mmtopics.inference.numerics import draws

_MOMENTUM = 0.7


class Normal(NamedTuple):
    """A diagonal Normal in NumPyro's unconstrained coordinates."""

    mean: Array
    log_sd: Array


def transform_of(run: Run, site: Site) -> Any:
    """The map from a site's unconstrained coordinates to its values."""
    return dist.biject_to(run.part(site, "support"))


def unconstrained_mean(run: Run, site: Site) -> Array:
    """The coordinates of the prior's mean, or 0 where it has none."""
    transform = transform_of(run, site)
    if "mean" not in site.parts:
        return jnp.zeros(transform.inverse_shape(site.shape))
    free = transform.inv(run.table(site, "mean").mean())
    return jnp.where(jnp.isfinite(free), free, 0)


class Continuous(Family):
    """A site with no exact update. The methods are explained in `family.py`."""

    q_name = "Normal"

    def takes(self, traced: Analysed, site: Site) -> bool:
        return True

    def value_at(self, run: Run, site: Site, place: Array) -> Array:
        return jnp.asarray(transform_of(run, site)(place))

    def place_of(self, run: Run, site: Site, value: Array) -> Array:
        return jnp.asarray(transform_of(run, site).inv(value))

    def first_place(self, run: Run, site: Site) -> Array:
        return unconstrained_mean(run, site)

    def log_density(self, run: Run, site: Site, place: Array) -> Array:
        transform, logs = transform_of(run, site), run.part(site, "log_prob")
        jacobian = transform.log_abs_det_jacobian(place, transform(place))
        return jnp.asarray(logs + jacobian.sum(range(logs.ndim, jacobian.ndim)))

    def first_q(self, run: Run, site: Site) -> Normal:
        mean = unconstrained_mean(run, site)
        log_sd = jnp.full(mean.shape, -1.0, mean.dtype)
        if "width" in site.parts:
            log_sd += jnp.log(run.table(site, "width").mean())
        return Normal(mean, log_sd)

    def centre(self, run: Run, site: Site, q: Normal) -> Array:
        return jnp.asarray(transform_of(run, site)(q.mean))

    def noise_shape(self, q: Normal) -> tuple[int, ...]:
        return 1, *q.mean.shape[1:]

    def draw(self, run: Run, site: Site, q: Normal, noise: Array) -> tuple[Array, ByDocument]:
        free, transform = q.mean + jnp.exp(q.log_sd) * noise[0], transform_of(run, site)
        value = transform(free)
        return value, by_document(transform.log_abs_det_jacobian(free, value))

    def guide(self, run: Run, site: Site, q: Normal) -> Any:
        free = dist.Normal(q.mean, jnp.exp(q.log_sd))
        return dist.TransformedDistribution(free, transform_of(run, site))

    def prior_term(self, run: Run, site: Site, q: Normal, shift: Array | None) -> ByChoices:
        entropy = by_document(q.log_sd + jnp.log(2 * jnp.pi * jnp.e) / 2)
        return run.table(site, "log_prob").map(lambda logs: by_document(logs) + entropy)

    def probe(self, run: Run, site: Site) -> ByChoices:
        return run.table(site, "log_prob").map(by_document)

    def direction(self, q: Normal, gradient: Normal, counted: Array | None) -> Normal:
        # 1 − the gradient is the curvature over q's precision, so this matches the two.
        log_sd = -jnp.log(jnp.clip(1 - gradient.log_sd, 0.25, 100)) / 2
        step, reach = jnp.exp(2 * (q.log_sd + log_sd)) * gradient.mean, 3 * jnp.exp(q.log_sd)
        return Normal(jnp.clip(step, -reach, reach), log_sd)

    def moved(self, q: Normal, step: Normal, velocity: Array) -> tuple[Normal, Array]:
        """A diagonal q zigzags where the posterior is correlated, which momentum smooths out."""
        velocity = _MOMENTUM * velocity + step.mean
        return Normal(q.mean + velocity, q.log_sd + step.log_sd), velocity

    def at_rest(self, q: Normal) -> Array:
        return jnp.zeros_like(q.mean)


class GaussianMeans(Continuous, Exact):
    """Topics' mean vectors. The gradient in their copy counts the items that each emits."""

    update_name, needs_copy = "exact update of a Gaussian mean", True

    distributions = (dist.Normal,)

    def takes(self, traced: Analysed, site: Site) -> bool:
        readers = structure.readers_of(traced, site.name)
        is_exact = all(self.entry(traced, reader, site.name) for reader in readers)
        return (site.role, site.distribution) == ("parameter", dist.Normal) and is_exact

    def entry(self, traced: Analysed, reader: Site, name: str) -> Entry | None:
        is_copied = name in structure.density_form(traced, [reader]).copies
        return "product" if structure.emits_vectors(reader) and is_copied else None

    def start(self, run: Run, site: Site, key: PRNGKeyArray, spread: float) -> Array:
        return unconstrained_mean(run, site) + spread * jax.random.normal(key, site.shape)

    def log_prior(self, run: Run, site: Site, value: Array, counts: Array | None) -> Number:
        return jnp.sum(run.part(site, "log_prob"))

    def statistics(self, value: Array, by_value: Array, by_copy: Any) -> tuple[Array, Array | None]:
        return by_copy, by_value + by_copy * value

    def gradient(self, value: Array, counts: Array, sums: Array) -> Array:
        return sums - counts * value

    def update(self, run: Run, site: Site, counts: Array, sums: Array) -> Array:
        precision = run.part(site, Argument("scale")) ** -2
        pulled: Array = sums + precision * run.part(site, Argument("loc"))
        return pulled / jnp.asarray(counts + precision)

    def posterior_draw(self, key: PRNGKeyArray, run: Run, site: Site, slope: Slope) -> Array:
        """The gradient at μ is sums − counts × μ."""
        sums = slope("product", jnp.zeros(site.shape))
        counts = jnp.maximum(sums - slope("product", jnp.ones(site.shape)), 0)
        precision = counts + run.part(site, Argument("scale")) ** -2
        noise = draws.normal(key, site.shape) / jnp.sqrt(precision)
        return self.update(run, site, counts, sums) + noise

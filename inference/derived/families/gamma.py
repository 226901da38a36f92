"""The Gamma, which is conjugate to a Poisson count (Canny 2004; Gopalan, Hofman and Blei 2015).

A count's log density is y log r − r, less a constant. Let the rate r be a sum of products, each
with a Gamma site x at most once. The first term then needs only exp E[log x], as a mixture does,
and the second only E[x]. The gradients in those two are x's expected counts and its exposure. They
add to the prior's shape and to its rate.
"""

from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, PRNGKeyArray

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families.dirichlet import Dirichlet
from mmtopics.inference.derived.families.family import (
    BOOSTS,
    ByDocument,
    Conjugate,
    Entry,
    Number,
    Slope,
    Weight,
    by_document,
    paired,
    smooth_log_gamma,
)
from mmtopics.inference.derived.reading.sites import Argument, Part, Site
from mmtopics.inference.derived.reading.tracing import ByChoices, Run
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.special import digamma, log_gamma

# In float32, a tiny shape would round a weight to 0 and leave a count with nowhere to go.
_LEAST_LOG_WEIGHT, _TINY = -46.0, 1e-30
_NEWTON_STEPS = 25


def _is_linear(reader: Site) -> bool:
    return reader.distribution is dist.Poisson or reader.kind == "factor"


class _InRates(Conjugate):
    """What holds for any site that a Poisson's rate reads. A factor may be linear in it too."""

    has_linear_terms = needs_copy = True
    integrates_out = False
    update_name = "exact update from expected counts and exposures"

    def takes(self, traced: Analysed, site: Site) -> bool:
        """Shared sites in one rate would overshoot together, so only the largest is taken."""
        if not self._suits(traced, site):
            return False
        if site.role == "local":
            return True
        linear = filter(_is_linear, structure.readers_of(traced, site.name))
        reads = structure.density_form(traced, list(linear)).reads
        rivals = [
            other
            for other in traced.with_role("parameter")
            if other.name in reads and any(own._suits(traced, other) for own in FAMILIES)
        ]
        return max(rivals, key=lambda other: prod(other.shape), default=site).name == site.name

    def _suits(self, traced: Analysed, site: Site) -> bool:
        readers = structure.readers_of(traced, site.name)
        return (
            site.distribution in self.distributions
            and any(map(_is_linear, readers))
            and all(self.is_conjugate(traced, reader, site.name) for reader in readers)
        )

    def is_conjugate(self, traced: Analysed, reader: Site, name: str) -> bool:
        if reader.kind == "factor":
            form = traced.form(reader, "log_prob")
        else:
            form = traced.form(
                reader, "mean" if _is_linear(reader) else structure.main_part(reader)
            )
            if name in form.mixed:  # Counts cannot be shared out among terms of both signs.
                return False
        if not _is_linear(reader):
            return structure.enters_as_probability(traced, reader, name)
        is_linear = name in form.powers and form.powers[name] <= {0, 1}
        return is_linear and reader.in_documents and structure.enters_only(traced, reader, name)

    def expected_log(self, reader: Site, at_values: Run, at_means: Run) -> ByChoices | None:
        if not _is_linear(reader):
            return None
        if reader.kind == "factor":
            return at_means.table(reader, "log_prob")

        def total(by_entry: Array) -> Array:
            return by_entry.reshape(*reader.shape, -1).sum(-1)

        def of_counts(rates: Array, counts: Array) -> Array:
            # A mask may hide placeholders that are no counts.
            counts = jnp.broadcast_to(jnp.where(counts >= 0, counts, 0).astype(float), rates.shape)
            return total(counts * jnp.log(rates + _TINY) - log_gamma(counts + 1))

        choices, logs = at_values.table(reader, "mean", "value", combine=of_counts)
        return ByChoices(choices, logs - at_means.table(reader, "mean", combine=total).array)

    def statistics(self, value: Array, by_value: Array, by_copy: Any) -> tuple[Array, Array | None]:
        return value * by_value, -by_copy

    def gradient(self, value: Array, counts: Array, sums: Array) -> Array:
        return counts / value - sums


class Gamma(_InRates):
    """q has the shape and the rate on its last axis. The methods are explained in `family.py`."""

    q_name, distributions = "Gamma", (dist.Gamma, dist.Exponential)

    def prior_parts(self, site: Site) -> tuple[Part, ...]:
        both = Argument("concentration"), Argument("rate")
        return tuple(part for part in both if part in site.parts)

    def natural(self, run: Run, site: Site) -> ByChoices:
        def both(*given: Array) -> Array:
            return paired(*(jnp.ones(()), *given)[-2:])  # An Exponential has the shape 1.

        return run.table(site, *self.prior_parts(site), combine=both)

    def q_shape(self, site: Site) -> tuple[int, ...]:
        return *site.shape, 2

    def divergence(self, q: Array, prior: Array) -> ByDocument:
        (shape, rate), (a, b) = jnp.unstack(q, axis=-1), jnp.unstack(prior, axis=-1)
        of_shapes = (shape - a) * digamma(shape) - log_gamma(shape) + log_gamma(a)
        return by_document(of_shapes + a * jnp.log(rate / b) + shape * (b / rate - 1))

    def mean_weight(self, q: Array) -> Weight:
        mean = q[..., 0] / q[..., 1]
        return Weight(mean, jnp.zeros(len(q)), mean)

    def mean_field_weight(self, q: Array, *, rescale: bool) -> Weight:
        logs = jnp.maximum(digamma(q[..., 0]), _LEAST_LOG_WEIGHT)
        return self.mean_weight(q)._replace(value=jnp.exp(logs) / q[..., 1])

    def shifted(self, weight: Weight, shift: Array) -> Weight:
        value, log_scale, mean = weight
        assert mean is not None
        return Weight(value * (1 + shift[..., 0]), log_scale, mean - shift[..., 1])

    def noise_shape(self, q: Array) -> tuple[int, ...]:
        return 1 + BOOSTS, *q.shape[1:-1]

    def draw(self, run: Run, site: Site, q: Array, noise: Array) -> tuple[Array, ByDocument]:
        return jnp.exp(smooth_log_gamma(q[..., 0], noise)) / q[..., 1] + _TINY, jnp.zeros(len(q))

    def guide(self, run: Run, site: Site, q: Array) -> Any:
        return dist.Gamma(*jnp.unstack(q, axis=-1))

    def start(self, run: Run, site: Site, key: PRNGKeyArray, spread: float) -> Array:
        a, b = jnp.unstack(self.shared_prior(run, site), axis=-1)
        return a / b * jnp.exp(spread * jax.random.normal(key, site.shape))

    def log_prior(self, run: Run, site: Site, value: Array, counts: Array | None) -> Number:
        """On a log scale, the exponent is a and not a − 1."""
        a, b = jnp.unstack(self.shared_prior(run, site), axis=-1)
        return jnp.sum(a * jnp.log(b * value) - b * value - log_gamma(a))

    def update(self, run: Run, site: Site, counts: Array, sums: Array) -> Array:
        a, b = jnp.unstack(self.shared_prior(run, site), axis=-1)
        return (a + counts) / (b + sums)

    def log_density(self, run: Run, site: Site, place: Array) -> Array:
        a, b = jnp.unstack(self.prior(run, site).array, axis=-1)
        return a * (jnp.log(b) + place) - b * jnp.exp(place) - log_gamma(a)

    def entry(self, traced: Analysed, reader: Site, name: str) -> Entry | None:
        if reader.kind == "factor":
            return "linear" if self.is_conjugate(traced, reader, name) else None
        return "product" if structure.enters_as_product(traced, reader, name) else None

    def posterior_draw(self, key: PRNGKeyArray, run: Run, site: Site, slope: Slope) -> Array:
        (a, b), ones = jnp.unstack(self.shared_prior(run, site), axis=-1), jnp.ones(site.shape)
        shape, rate = a + slope("product", ones), b - slope("linear", ones)
        return draws.log_gamma(key, shape) - jnp.log(rate)


class DirichletInRates(_InRates, Dirichlet):
    """Shared topics that sum to 1, within a Poisson's rate."""

    distributions = (dist.Dirichlet,)

    def _suits(self, traced: Analysed, site: Site) -> bool:
        return site.role == "parameter" and super()._suits(traced, site)

    def log_prior(self, run: Run, site: Site, value: Array, counts: Array | None) -> Number:
        return super().log_prior(run, site, value, None)

    def update(self, run: Run, site: Site, counts: Array, sums: Array) -> Array:
        """The mode is (counts + α) / (exposure + λ), for the λ at which it sums to 1."""
        smoothed = counts + self.shared_prior(run, site)
        excess = sums - sums.min(-1, keepdims=True)

        def improved(_: Array, least: Array) -> Array:
            """Newton's step on 1 / sum, which is concave, and so is never overshot from below."""
            mode = smoothed / (excess + least)
            total, slope = (own.sum(-1, keepdims=True) for own in (mode, mode / (excess + least)))
            return least + (total - 1) * total / slope

        below = (smoothed - excess).max(-1, keepdims=True)
        mode: Array = smoothed / (excess + jax.lax.fori_loop(0, _NEWTON_STEPS, improved, below))
        return mode / mode.sum(-1, keepdims=True)


FAMILIES = Gamma(), DirichletInRates()

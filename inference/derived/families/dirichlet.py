"""The Dirichlet, and the Beta as a Dirichlet of two. It is conjugate within probabilities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import log_softmax, softmax
from jax.scipy.special import gammaln
from jaxtyping import Array, PRNGKeyArray

from mmtopics.inference.blocks import dirichlet
from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families.family import (
    BOOSTS,
    LEAST_VALUE,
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
from mmtopics.inference.numerics import arrays, draws
from mmtopics.inference.numerics.arrays import row_sums
from mmtopics.inference.numerics.special import digamma, log_gamma, log_rising, log_rising_excess

# What a very precise response may add to γ. Beyond it, float32 cannot compute the bound.
_MOST_PULLED = 1e5


class Dirichlet(Conjugate):
    """q is its concentration γ. The methods are explained in `family.py`."""

    q_name, update_name = "Dirichlet", "exact update from expected counts"
    integrates_out = True
    distributions: tuple[type, ...] = (dist.Dirichlet, dist.Beta)

    def takes(self, traced: Analysed, site: Site) -> bool:
        """A document's site keeps this q even where it is not conjugate, and is drawn there."""
        readers = structure.readers_of(traced, site.name) if site.role == "parameter" else ()
        is_exact = all(self.is_conjugate(traced, reader, site.name) for reader in readers)
        return site.distribution in self.distributions and is_exact

    def is_conjugate(self, traced: Analysed, reader: Site, name: str) -> bool:
        return structure.enters_as_probability(traced, reader, name)

    def prior_parts(self, site: Site) -> tuple[Part, ...]:
        names = ["concentration1", "concentration0"] if site.is_paired else ["concentration"]
        return tuple(map(Argument, names))

    def natural(self, run: Run, site: Site) -> ByChoices:
        parts = self.prior_parts(site)
        return (
            run.table(site, *parts, combine=paired) if site.is_paired else run.table(site, *parts)
        )

    def q_shape(self, site: Site) -> tuple[int, ...]:
        return site.shape + (2,) * site.is_paired

    def divergence(self, q: Array, prior: Array) -> ByDocument:
        total = q.sum(-1, keepdims=True)
        by_entry = log_gamma(prior) - log_gamma(q)
        by_entry += (q - prior) * (digamma(q) - digamma(total))
        normalisers = log_gamma(total[..., 0]) - log_gamma(prior.sum(-1))
        return by_document(by_entry) + by_document(normalisers)

    def mean_weight(self, q: Array) -> Weight:
        return Weight(q / q.sum(-1, keepdims=True), jnp.zeros(len(q)))

    def mean_field_weight(self, q: Array, *, rescale: bool) -> Weight:
        rows = q.reshape(-1, q.shape[-1])
        log_factor = -1 / rows.max(-1) - digamma(rows.sum(-1))
        if q.dtype == jnp.float32:
            values = dirichlet.weights(rows).linear
        else:
            values = jnp.exp(dirichlet.expected_log(rows) - log_factor[:, None])
        log_factor = log_factor.reshape(len(q), -1)
        log_scale = log_factor.max(1) if rescale else jnp.zeros(len(q))
        if not rescale or log_factor.shape[1] > 1:
            values *= jnp.exp(log_factor - log_scale[:, None]).reshape(-1, 1)
        return Weight(values.reshape(q.shape), log_scale)

    def shifted(self, weight: Weight, shift: Array) -> Weight:
        """w (1 + shift), whose gradient is w times that in w: the expected counts."""
        return weight._replace(value=weight.value * (1 + shift))

    def noise_shape(self, q: Array) -> tuple[int, ...]:
        return 1 + BOOSTS, *q.shape[1:]

    def draw(self, run: Run, site: Site, q: Array, noise: Array) -> tuple[Array, ByDocument]:
        # The floor keeps log θ finite.
        return softmax(smooth_log_gamma(q, noise)) + 1e-30, jnp.zeros(len(q))

    def guide(self, run: Run, site: Site, q: Array) -> Any:
        return dist.Beta(*jnp.unstack(q, axis=-1)) if site.is_paired else dist.Dirichlet(q)

    def direction(self, q: Array, gradient: Array | None, counted: Any) -> Array:
        target: Array = counted if gradient is None else counted + _natural_gradient(q, gradient)
        most = _MOST_PULLED + counted.sum(-1, keepdims=True)
        return target / jnp.maximum(jnp.abs(target).sum(-1, keepdims=True) / most, 1) - q

    def start(self, run: Run, site: Site, key: PRNGKeyArray, spread: float) -> Array:
        alpha = self.shared_prior(run, site)
        return softmax(jnp.log(alpha) + spread * jax.random.normal(key, alpha.shape))

    def log_prior(self, run: Run, site: Site, value: Array, counts: Array | None) -> Number:
        alpha = self.shared_prior(run, site)
        return _log_mode(alpha, value) if counts is None else _log_polya(alpha, counts)

    def statistics(self, value: Array, by_value: Array, by_copy: Any) -> tuple[Array, Array | None]:
        return value * by_value, None

    def gradient(self, value: Array, counts: Array, sums: Any) -> Array:
        return counts / value

    def update(self, run: Run, site: Site, counts: Array, sums: Any) -> Array:
        smoothed = counts + self.shared_prior(run, site)
        return smoothed / smoothed.sum(-1, keepdims=True)

    def value_at(self, run: Run, site: Site, place: Array) -> Array:
        """A place is the logarithms, plus any constant."""
        return jnp.maximum(arrays.softmax(place), LEAST_VALUE)

    def log_density(self, run: Run, site: Site, place: Array) -> Array:
        alpha = self.prior(run, site).array
        alpha = jnp.broadcast_to(alpha, (*alpha.shape[:-1], place.shape[-1]))
        normaliser = log_gamma(alpha.sum(-1)) - log_gamma(alpha).sum(-1)
        return (alpha * log_softmax(place)).sum(-1) + normaliser

    def entry(self, traced: Analysed, reader: Site, name: str) -> Entry | None:
        return "product" if structure.enters_as_product(traced, reader, name) else None

    def posterior_draw(self, key: PRNGKeyArray, run: Run, site: Site, slope: Slope) -> Array:
        counts = slope("product", jnp.ones(self.q_shape(site)))
        return draws.log_gamma(key, self.shared_prior(run, site) + counts)

    def log_marginal(self, run: Run, site: Site, counts: Array) -> Array:
        alpha = self.shared_prior(run, site)
        if not site.in_documents:
            # Summed over a vocabulary, these would be too large for float32 to show a change in α.
            totals = (own.sum(-1, keepdims=True) for own in (alpha, counts))
            terms = arrays.stored(log_rising_excess(alpha, counts)), -log_rising_excess(*totals)
            return jnp.concatenate(terms, -1)
        by_row = row_sums(arrays.stored(log_rising(alpha, counts)))
        return by_row - log_rising(row_sums(alpha), row_sums(counts))


def _natural_gradient(gamma: Array, gradient: Array) -> Array:
    """Divide a gradient in γ by the Fisher information, diag ψ′(γ) − ψ′(Σγ), in linear time."""

    def inverse_trigamma(x: Array) -> Array:
        return 1 / jnp.asarray(jax.jvp(digamma, (x,), (jnp.ones_like(x),))[1])

    inverse = inverse_trigamma(gamma)
    gap = inverse_trigamma(gamma.sum(-1, keepdims=True)) - inverse.sum(-1, keepdims=True)
    shared = (gradient * inverse).sum(-1, keepdims=True) / jnp.maximum(gap, 1e-6)
    return (gradient + shared) * inverse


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

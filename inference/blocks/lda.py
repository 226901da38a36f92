"""The variational E-step of plain LDA, which three of the models reduce to without a caption."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mmtopics.inference.blocks import dirichlet, emission
from mmtopics.inference.blocks.emission import Evidence, PerTopic, Topics
from mmtopics.inference.numerics import loops
from mmtopics.inference.numerics.arrays import dot, row_sums, softmax, stored
from mmtopics.inference.numerics.special import log_gamma
from mmtopics.models.batch import Batch, Items, Words

Gamma = Float[Array, "documents topics"]
Alpha = Float[Array, " topics"]


FRESH_STEPS, SETTLING_STEPS = 7, 19
# A new document is settled once no topic's share of it moves by more than this in a step.
SETTLED = 1e-4
MAX_STEPS = 300
# Updating all tokens at once can oscillate, so each takes only this fraction of its step.
DAMPING = 0.7
# The relative error of a document's bound in float32.
_ROUNDING = 1e-5


def even_start(alpha: Alpha, lengths: Float[Array, " documents"]) -> Gamma:
    """The γ that spreads each document's tokens evenly over the topics."""
    return alpha[None] + lengths[:, None] / alpha.size


def step(alpha: Alpha, modalities: Sequence[Evidence], gamma: Gamma) -> Gamma:
    """φ_nk ∝ β(k, w_n) exp E[log θ_k], then γ = α + Σ_n φ_n, without storing φ."""
    weights = dirichlet.weights(gamma)
    return alpha[None] + sum(modality.topic_counts(weights) for modality in modalities)


def from_even_start(alpha: Alpha, modalities: Sequence[Evidence], n_tokens: Array) -> Gamma:
    """γ without regard to any earlier value, which frees a document from topics it is stuck in."""
    return _approach(alpha, modalities, n_tokens, FRESH_STEPS, first_doubled=1)


def settled(alpha: Alpha, modalities: Sequence[Evidence], n_tokens: Array) -> Gamma:
    """γ near its optimum. If γ always stopped short, the M-step would sharpen the topics."""
    # Doubling the very first step leads stochastic updates to better topics on short documents.
    return _approach(alpha, modalities, n_tokens, SETTLING_STEPS, first_doubled=0)


def _approach(
    alpha: Alpha, modalities: Sequence[Evidence], n_tokens: Array, n_steps: int, first_doubled: int
) -> Gamma:
    """From an even start. Steps from `first_doubled` on, but the last, go twice as far in log γ."""

    def advance(number: Array, gamma: Gamma) -> Gamma:
        moved = step(alpha, modalities, gamma)
        is_doubled = (number >= first_doubled) & (number < n_steps - 1)
        return jnp.where(is_doubled, jnp.maximum(moved**2 / gamma, alpha[None]), moved)

    gamma: Gamma = jax.lax.fori_loop(0, n_steps, advance, even_start(alpha, n_tokens))
    return gamma


def _bound_after_step(
    alpha: Alpha, modalities: Sequence[Evidence], gamma: Gamma
) -> Float[Array, " documents"]:
    """Σ_n log Σ_k β(k, w_n) exp E[log θ_k] − KL(q(θ) ‖ p(θ)), which is the bound at the best φ.

    After a step, Σ_k (γ_k − α_k) is the number of tokens. So the weights can stand for exp E[log θ]
    in both terms, since their factor cancels.
    """
    weights = dirichlet.weights(gamma)
    tokens = sum(modality.log_evidence(weights) for modality in modalities)
    by_topic = log_gamma(gamma) - log_gamma(alpha)[None] - (gamma - alpha[None]) * weights.log
    return tokens + row_sums(stored(by_topic)) + log_gamma(alpha.sum()) - log_gamma(row_sums(gamma))


def best_of_two(
    alpha: Alpha, modalities: Sequence[Evidence], gamma: Gamma, n_tokens: Array
) -> tuple[Gamma, Float[Array, " documents"]]:
    """γ and its bound, from a fresh start or from one more step, whichever is higher.

    A fresh start finds far better optima; the other keeps the bound from ever falling.
    """
    both = jnp.stack([from_even_start(alpha, modalities, n_tokens), step(alpha, modalities, gamma)])
    bounds = jax.lax.map(lambda g: _bound_after_step(alpha, modalities, g), both)
    # The fresh start has not converged, so it must not win by rounding alone.
    is_fresh = bounds[0] > bounds[1] + _ROUNDING * jnp.abs(bounds[1])
    gamma = jnp.where(is_fresh[:, None], both[0], both[1])
    return gamma, jnp.where(is_fresh, bounds[0], bounds[1])


def responsibilities(topics: Topics, items: Items, gamma: Gamma) -> PerTopic:
    """φ_nk ∝ p(item n | k) exp E[log θ_k]."""
    return softmax(emission.log_likelihood(topics, items) + dirichlet.expected_log(gamma)[:, None])


def totals(phi: PerTopic, items: Items) -> Gamma:
    """Σ_n φ_n."""
    return dot(items.weights[:, None], phi)[:, 0]


def expected_topic_counts(state: Any, local: Any, batch: Batch) -> Gamma:
    """γ − α, without the rounding that it leaves in a document of no tokens."""
    counts = local.gamma - state.params.alpha[None]
    return jnp.where(counts > 1e-6 * local.gamma, counts, 0)


def lengths(items: Items) -> Float[Array, " documents"]:
    """The number of tokens in each document."""
    return jnp.sum(items.weights, 1)


def caption(batch: Batch) -> Words:
    """The labels, less those of documents without regions to explain them."""
    pictured = lengths(batch.regions) > 0
    return batch.labels._replace(weights=batch.labels.weights * pictured[:, None])


def token_bound(
    phi: PerTopic, log_likelihood: PerTopic, log_prior: Gamma, items: Items
) -> Float[Array, " documents"]:
    """Σ_n Σ_k φ_nk (log p(item n | k) + E[log p(k)] − log φ_nk)."""
    terms = phi * (log_likelihood + log_prior[:, None] - safe_log(phi))
    return row_sums(row_sums(stored(terms)) * items.weights)


def safe_log(probabilities: Array) -> Array:
    """A logarithm that is finite at 0, so that 0 log 0 comes out as 0."""
    return jnp.log(jnp.maximum(probabilities, np.finfo(probabilities.dtype).tiny))


def fold_in(alpha: Alpha, topics: Topics, regions: Items) -> PerTopic:
    """p(z_n | regions) for new documents: φ_n ∝ p(r_n | k) (α + Σ_(m≠n) φ_m).

    This integrates θ out (CVB0; Asuncion et al. 2009). Mean field is overconfident on short
    documents. Each document stops on its own, so its neighbours cannot change its result.

    Args:
        alpha: The Dirichlet prior on a document's topic proportions.
        topics: Topics × words, or topics × dimensions for vectors.
        regions: A batch's regions, or any other items that those topics emit.

    Returns:
        φ, as documents × positions × topics.
    """
    likelihood, _ = emission.likelihood(topics, regions)
    return collapsed(alpha, regions, lambda _: likelihood, likelihood.shape)


def collapsed(
    alpha: Alpha, regions: Items, likelihood: Callable[[PerTopic], PerTopic], shape: tuple[int, ...]
) -> PerTopic:
    """`fold_in`, for tokens whose `likelihood` may depend on the counts of the other tokens."""
    # An entry of less than one token takes only itself out of the counts.
    own = jnp.where(regions.weights > 0, jnp.minimum(regions.weights, 1), 1)[..., None]

    def target(others: PerTopic) -> PerTopic:
        odds = likelihood(others) * (alpha[None, None] + others)
        return odds / odds.sum(-1, keepdims=True)

    def advance(_: Array, carry: tuple[PerTopic, Array]) -> tuple[PerTopic, Array]:
        phi, moving = carry
        move = target(jnp.maximum(totals(phi, regions)[:, None] - own * phi, 0)) - phi
        change = totals(jnp.abs(move), regions).max(-1)
        phi = jnp.where(moving[:, None, None], phi + DAMPING * move, phi)
        return phi, moving & (change > SETTLED * lengths(regions))

    start = target(jnp.zeros(shape, alpha.dtype)), jnp.ones(shape[0], bool)
    return loops.until(lambda carry: ~carry[1].any(), advance, start, MAX_STEPS)[0]


def topic_frequencies(alpha: Alpha, phi: PerTopic, regions: Items) -> Gamma:
    """E[z̄], or the prior's mean for a document without regions."""
    n_regions = lengths(regions)[:, None]
    mean = totals(phi, regions) / jnp.maximum(n_regions, 1)
    return jnp.where(n_regions > 0, mean, (alpha / alpha.sum())[None])


def frequency_covariance(phi: PerTopic, regions: Items) -> Float[Array, "documents topics topics"]:
    """The covariance of z̄, were the tokens independent."""
    weighted = phi * regions.weights[..., None]
    scatter = jax.vmap(jnp.diag)(weighted.sum(1)) - dot(weighted.mT, phi)
    return scatter / jnp.maximum(lengths(regions), 1)[:, None, None] ** 2

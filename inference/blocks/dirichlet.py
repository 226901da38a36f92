"""Expectations and divergences under Dirichlet distributions."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from mmtopics.inference.numerics.special import digamma, log_gamma


class TopicWeights(NamedTuple):
    """exp E[log θ] up to a factor for each document, beside its logarithm."""

    linear: Float[Array, "documents topics"]
    log: Float[Array, "documents topics"]


def expected_log(gamma: Float[Array, "documents topics"]) -> Float[Array, "documents topics"]:
    """E[log θ_k] = ψ(γ_k) − ψ(Σγ), where θ ~ Dirichlet(γ).

    Args:
        gamma: Each document's concentrations.

    Returns:
        The expectations, in the same shape.
    """
    return digamma(gamma) - digamma(gamma.sum(-1, keepdims=True))


def weights(gamma: Float[Array, "documents topics"]) -> TopicWeights:
    """exp ψ(γ) with only one exponential, scaled so that a row cannot underflow.

    ψ(x) = ψ(x + 4) − Σ_(i<4) 1/(x + i), and exp ψ(u + ½) has a quickly converging series in 1/u.
    The relative error is below 1e-7.
    """
    u = gamma + 3.5
    v = 1 / (u * u)
    series = u * (1 + v * (1 / 24 + v * (-37 / 5760 + v * (10313 / 2903040 - v * 0.0039547))))
    pairs = gamma * (gamma + 3)
    reciprocals = (2 * gamma + 3) / pairs * (2 * pairs + 2) / (pairs + 2)
    exponent = 1 / gamma.max(-1, keepdims=True) - reciprocals
    return TopicWeights(series * jnp.exp(exponent), jnp.log(series) + exponent)


def dirichlet_divergence(
    gamma: Float[Array, "documents topics"], alpha: Float[Array, " topics"]
) -> Float[Array, " documents"]:
    """KL(Dirichlet(γ) ‖ Dirichlet(α)), which a document's bound loses for its q(θ).

    Args:
        gamma: Each document's variational parameters.
        alpha: The prior's concentrations, which all the documents share.

    Returns:
        One divergence for each document, in nats.
    """
    by_topic = log_gamma(alpha)[None] - log_gamma(gamma)
    by_topic += (gamma - alpha[None]) * expected_log(gamma)
    return log_gamma(gamma.sum(-1)) - log_gamma(alpha.sum()) + by_topic.sum(-1)

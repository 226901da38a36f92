"""A table of topics under its conjugate prior: Dirichlet for words, Normal for vectors.

A prior is a number, the β of a symmetric Dirichlet, or else a `Gaussian`. A table with one axis,
such as a mixture's weights, is a single topic.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference.blocks.emission import Sums, TopicStats
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.special import log_gamma
from mmtopics.inference.protocol import Support
from mmtopics.models.parts import Gaussian, TopicPrior

TopicWords = Float[Array, "*topics words"]


def support(prior: TopicPrior) -> Support:
    """Where a topic's values lie."""
    return "real" if isinstance(prior, Gaussian) else "simplex"


def zero_counts(prior: TopicPrior, n_topics: int, n_columns: int) -> TopicStats:
    """The statistics of topics that have emitted nothing."""
    zeros = jnp.zeros((n_topics, n_columns))
    return Sums(zeros, jnp.zeros((n_topics, 1))) if isinstance(prior, Gaussian) else zeros


def initial_topics(key: PRNGKeyArray, prior: TopicPrior, *shape: int) -> TopicWords:
    """Topics to start from, which differ just enough to break the symmetry between them.

    Args:
        key: A JAX random key.
        prior: β for distributions over words, or a `Gaussian` for mean vectors.
        *shape: The number of topics, then of words or dimensions.

    Returns:
        Nearly uniform distributions, or means near 0.
    """
    noise = 0.1 * draws.normal(key, shape)
    return noise if isinstance(prior, Gaussian) else jax.nn.softmax(noise)


def estimate_topics(counts: Any, prior: TopicPrior) -> TopicWords:
    """The M-step: (counts + β) / Σ for words, and Σ_n φ_nk x_n / (Σ_n φ_nk + β) for vectors.

    This is the posterior mean, and also the mode under the density that `log_prior` gives.

    Args:
        counts: What `expected_counts` or `assigned_counts` gave, added over all the documents.
        prior: β, or a `Gaussian`.

    Returns:
        The topics.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mmtopics.inference.blocks import estimate_topics
        >>> estimate_topics(jnp.array([[2.0, 0.0]]), 1.0).tolist()
        [[0.75, 0.25]]
    """
    if isinstance(prior, Gaussian):
        return jnp.asarray(counts.vectors / (counts.regions + prior.strength))
    smoothed = jnp.asarray(counts + prior)
    return smoothed / smoothed.sum(-1, keepdims=True)


def sample_topics(key: PRNGKeyArray, counts: Any, prior: TopicPrior) -> TopicWords:
    """A Gibbs step: draw the topics from their posterior given the assignments.

    Args:
        key: A JAX random key.
        counts: What `assigned_counts` gave, added over all the documents.
        prior: β, or a `Gaussian`.

    Returns:
        One draw: from Dirichlet(counts + β), or for vectors from a Normal about `estimate_topics`.
    """
    return draw(key, [(counts, prior)])[0]


def draw(key: PRNGKeyArray, tables: Sequence[tuple[Any, TopicPrior]]) -> list[Array]:
    """`sample_topics` for several pairs of counts and prior, which compiles faster than in turn."""
    counted = [counts + prior for counts, prior in tables if not isinstance(prior, Gaussian)]
    simplices, drawn = iter(draws.dirichlets(key, counted) if counted else ()), []
    for index, (counts, prior) in enumerate(tables):
        if isinstance(prior, Gaussian):
            noise = jax.random.normal(jax.random.fold_in(key, 2 + index), counts.vectors.shape)
            mean = estimate_topics(counts, prior)
            drawn.append(mean + noise / jnp.sqrt(counts.regions + prior.strength))
        else:
            drawn.append(next(simplices))
    return drawn


def log_prior(topics: TopicWords, prior: TopicPrior) -> Float[Array, ""]:
    """The topics' log density under their prior, for a kernel's `prior_term`.

    It is the density in NumPyro's unconstrained coordinates, as `verify` expects. So a Dirichlet
    has the exponent β, and not β − 1.

    Args:
        topics: Topics × words, or topics × dimensions.
        prior: β, or a `Gaussian`.

    Returns:
        One number, summed over the topics.
    """
    if isinstance(prior, Gaussian):
        return (jnp.log(prior.strength / (2 * jnp.pi)) - prior.strength * topics**2).sum() / 2
    if not topics.size:  # A corpus may have no labels.
        return jnp.zeros(())
    n_topics, n_words = topics.size // topics.shape[-1], topics.shape[-1]
    normaliser = log_gamma(n_words * prior) - n_words * log_gamma(prior)
    return n_topics * normaliser + prior * jnp.log(topics).sum()

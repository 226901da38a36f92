"""A table of topics under its conjugate prior: Dirichlet for words, Normal for vectors."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference import dirichlet, draws
from mmtopics.inference.emission import Sums, Tally, Topics
from mmtopics.inference.exposure import Support
from mmtopics.models.parts import Gaussian, TopicPrior


def support(prior: TopicPrior) -> Support:
    return "real" if isinstance(prior, Gaussian) else "simplex"


def nothing_seen(prior: TopicPrior, n_topics: int, n_columns: int) -> Tally:
    zeros = jnp.zeros((n_topics, n_columns))
    return Sums(zeros, jnp.zeros((n_topics, 1))) if isinstance(prior, Gaussian) else zeros


def nearly_equal(key: PRNGKeyArray, prior: TopicPrior, n_topics: int, n_columns: int) -> Topics:
    """Topics that differ just enough to break the symmetry between them."""
    noise = 0.1 * jax.random.normal(key, (n_topics, n_columns))
    return noise if isinstance(prior, Gaussian) else jax.nn.softmax(noise)


def estimate(tally: Any, prior: TopicPrior) -> Topics:
    """The posterior mean: for vectors, μ_k = Σ_n φ_nk x_n / (Σ_n φ_nk + β)."""
    if isinstance(prior, Gaussian):
        return jnp.asarray(tally.vectors / (tally.regions + prior.strength))
    return dirichlet.estimate(tally, prior)


def draw(key: PRNGKeyArray, tables: Sequence[tuple[Any, TopicPrior]]) -> list[Topics]:
    """From the posterior of each tally and prior. A mean has precision Σ_n φ_nk + β."""
    counted = [tally + prior for tally, prior in tables if not isinstance(prior, Gaussian)]
    simplices, drawn = iter(draws.dirichlets(key, counted)), []
    for index, (tally, prior) in enumerate(tables):
        if isinstance(prior, Gaussian):
            noise = jax.random.normal(jax.random.fold_in(key, 2 + index), tally.vectors.shape)
            drawn.append(estimate(tally, prior) + noise / jnp.sqrt(tally.regions + prior.strength))
        else:
            drawn.append(next(simplices))
    return drawn


def log_prior(topics: Topics, prior: TopicPrior) -> Float[Array, ""]:
    if isinstance(prior, Gaussian):
        return (jnp.log(prior.strength / (2 * jnp.pi)) - prior.strength * topics**2).sum() / 2
    return dirichlet.log_prior(topics, prior)

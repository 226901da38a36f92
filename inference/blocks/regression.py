"""tr-mmLDA's regression from topic frequencies z̄ to x: M-step, draws, prior and predictions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import softmax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtri

from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Words
from mmtopics.models.trmmlda import Params, Priors

_CLIMBING_STEPS = 200
_NOISE_DRAWS = 512


class Moments(NamedTuple):
    """Sums over the documents that have both regions and a caption."""

    documents: Float[Array, ""]
    zz: Float[Array, "topics topics"]  # Σ E[z̄ z̄ᵀ]
    xz: Float[Array, "text_topics topics"]  # Σ E[x] E[z̄]ᵀ
    xx: Float[Array, " text_topics"]  # Σ E[x²]


def mean(
    params: Params, z_mean: Float[Array, "documents topics"]
) -> Float[Array, "documents text_topics"]:
    """A z̄ + μ."""
    return dot(z_mean, params.regression.T) + params.intercept[None]


def coupling(params: Params) -> Float[Array, "topics topics"]:
    """G = Aᵀ Λ A."""
    return dot(params.regression.T, params.precision[:, None] * params.regression)


def update_coefficients(params: Params, priors: Priors, moments: Moments) -> Params:
    """Eq. 16 and 17 solved together, with the ridge ρ/λ_l on row l.

    Given μ_l, a_l = (S + ρ/λ_l)⁻¹ (Σ x̄_l E[z̄] − μ_l S 1) with S = Σ E[z̄ z̄ᵀ]. Because z̄ sums
    to 1, the equation for μ_l reduces to μ_l = Σ_k a_lk. One eigendecomposition serves all rows.
    """
    values, vectors = jnp.linalg.eigh(moments.zz)
    # An unused topic leaves only rounding in its direction, which a small ridge would magnify.
    informed = values > 10 * np.finfo(values.dtype).eps * values.max()
    ridges = (priors.ridge / params.precision)[:, None]
    shrink = informed[None] / (jnp.maximum(values, 0)[None] + ridges)

    def solve(right: Float[Array, "#text_topics topics"]) -> Float[Array, "text_topics topics"]:
        return dot(dot(right, vectors) * shrink, vectors.T)

    free, per_intercept = solve(moments.xz), solve(moments.zz.sum(0, keepdims=True))
    intercept = free.sum(1) / (1 + per_intercept.sum(1))
    regression = free - intercept[:, None] * per_intercept
    return params._replace(regression=regression, intercept=intercept)


def squared_residuals(params: Params, moments: Moments) -> Float[Array, " text_topics"]:
    """Σ_d E[(x_l − a_l z̄ − μ_l)²]. The printed eq. 18 drops terms that a ridge makes non-zero."""
    both = params.regression + params.intercept[:, None]
    return jnp.maximum(moments.xx + (both * (dot(both, moments.zz) - 2 * moments.xz)).sum(1), 0)


def _precision_posterior(params: Params, priors: Priors, moments: Moments) -> tuple[Array, Array]:
    """λ_l | the rest ~ Gamma(a + D/2, b + squared residuals / 2)."""
    rate = priors.precision_rate + squared_residuals(params, moments) / 2
    return jnp.full_like(rate, priors.precision_shape + moments.documents / 2), rate


def update_precision(params: Params, priors: Priors, moments: Moments) -> Params:
    """Eq. 18 under the Gamma prior."""
    shape, rate = _precision_posterior(params, priors, moments)
    return params._replace(precision=shape / rate)


def draw_precision(key: PRNGKeyArray, params: Params, priors: Priors, moments: Moments) -> Params:
    """Draw each λ_l from its Gamma posterior."""
    shape, rate = _precision_posterior(params, priors, moments)
    return params._replace(precision=jnp.exp(draws.log_gamma(key, shape)) / rate)


def draw_coefficients(
    key: PRNGKeyArray, params: Params, priors: Priors, moments: Moments
) -> Params:
    """(a_l, μ_l) is Normal about its M-step value, with precision ρ + λ_l Σ (z̄, 1)(z̄, 1)ᵀ."""
    n_text_topics, n_topics = params.regression.shape
    with_one = jnp.vstack([jnp.eye(n_topics), jnp.ones((1, n_topics))])
    values, vectors = jnp.linalg.eigh(dot(dot(with_one, moments.zz), with_one.T))
    precision = priors.ridge + params.precision[:, None] * jnp.maximum(values, 0)[None]
    noise = jax.random.normal(key, (n_text_topics, n_topics + 1))
    noise = dot(noise / jnp.sqrt(precision), vectors.T)
    best = update_coefficients(params, priors, moments)
    return params._replace(
        regression=best.regression + noise[:, :-1], intercept=best.intercept + noise[:, -1]
    )


def log_prior(params: Params, priors: Priors) -> Float[Array, ""]:
    """The density of A, μ and log λ."""
    coefficients = jnp.append(params.regression, params.intercept)
    normal = (jnp.log(priors.ridge / (2 * jnp.pi)) - priors.ridge * coefficients**2) / 2
    scaled = priors.precision_rate * params.precision
    gamma = priors.precision_shape * jnp.log(scaled) - scaled - gammaln(priors.precision_shape)
    return normal.sum() + gamma.sum()


def noise_draws(n_text_topics: int) -> Float[Array, "draws text_topics"]:
    """A Latin hypercube of standard normals. All documents share it, so they compare fairly."""
    quantiles = ndtri((np.arange(_NOISE_DRAWS) + 0.5) / _NOISE_DRAWS)
    columns = np.tile(quantiles[:, None], n_text_topics)
    return jnp.asarray(np.random.default_rng(0).permuted(columns, axis=0))


def _x_factor(
    params: Params, z_covariance: Float[Array, "documents topics topics"]
) -> Float[Array, "documents text_topics text_topics"]:
    """The Cholesky factor of the covariance of x, given the regions."""
    covariance = dot(dot(params.regression, z_covariance), params.regression.T)
    # The small share of the trace keeps rounding from breaking the factorisation.
    floor = 1 / params.precision[None] + 1e-5 * jnp.einsum("dll->d", covariance)[:, None]
    return jnp.asarray(jnp.linalg.cholesky(covariance + jax.vmap(jnp.diag)(floor)))


def given_caption(
    params: Params,
    z_mean: Float[Array, "documents topics"],
    z_covariance: Float[Array, "documents topics topics"],
    caption: Words,
) -> tuple[Float[Array, "documents text_topics"], Float[Array, "documents topics"]]:
    """E[softmax(x)] given the caption too, and how far the caption moves E[z̄].

    x and z̄ are taken as jointly Normal given the regions. The draws of x are centred on its mode
    given the caption, and weighted, so that a rare word does not leave all the weight on one.
    """
    factor, centre = _x_factor(params, z_covariance), mean(params, z_mean)
    by_word = params.label_topics.T[caption.ids]

    def log_density(white: Float[Array, "documents draws text_topics"]) -> tuple[Array, Array]:
        text_topics = softmax(centre[:, None] + dot(white, factor.mT))
        words = jnp.log(dot(text_topics, by_word.mT)) * caption.weights[:, None]
        return words.sum(-1) - (white**2).sum(-1) / 2, text_topics

    # The caption's curvature in x is at most half its length, so no step overshoots.
    reach = jnp.abs(dot(factor, factor.mT)).sum(-1).max(-1) * caption.weights.sum(1) / 2

    def climb(_: Array, white: Array) -> Array:
        slope = jax.grad(lambda own: log_density(own)[0].sum())(white)
        return jnp.asarray(white + slope / (1 + reach)[:, None, None])

    mode = jax.lax.fori_loop(0, _CLIMBING_STEPS, climb, jnp.zeros_like(centre[:, None]))
    noise = noise_draws(params.precision.size)[None]
    logs, text_topics = log_density(mode + noise)
    weights = softmax(logs + (noise**2).sum(-1) / 2)[:, None]
    moved = dot(weights, mode + noise).mT
    pull = jax.scipy.linalg.solve_triangular(factor, moved, trans=1, lower=True)
    z_shift = dot(z_covariance, dot(params.regression.T[None], pull))
    return dot(weights, text_topics)[:, 0], z_shift[..., 0]


def caption_words(
    params: Params,
    z_mean: Float[Array, "documents topics"],
    z_covariance: Float[Array, "documents topics topics"] | None = None,
) -> Float[Array, "documents labels"]:
    """E[softmax(x)] β, averaged over the noise in x and a Gaussian spread of z̄."""
    noise = noise_draws(params.precision.size)
    if z_covariance is None:
        spread = (noise / jnp.sqrt(params.precision)[None])[None]
    else:
        spread = dot(noise, _x_factor(params, z_covariance).mT)
    return dot(softmax(mean(params, z_mean)[:, None] + spread).mean(1), params.label_topics)

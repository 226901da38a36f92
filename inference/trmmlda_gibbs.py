"""Gibbs sampling for tr-mmLDA, with an exact elliptical slice step for x."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import softmax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference import mmlda_cavi, mmlda_gibbs, trmmlda_cavi
from mmtopics.inference.blocks import at_once, emission, gibbs, lda, regression, sweeps, topics
from mmtopics.inference.blocks.gibbs import Global
from mmtopics.inference.blocks.sweeps import Sweep
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import column_sums, dot
from mmtopics.inference.numerics.draws import uniform
from mmtopics.inference.predictors import topic_regression
from mmtopics.inference.protocol import Conditional, Info, Kernel, Sampler
from mmtopics.inference.trmmlda_cavi import PerTextTopic, Stats, per_region
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.trmmlda import Priors

# x has many dimensions and a slice step moves along one ellipse, so a sweep takes several.
_SLICE_STEPS = 2
# An accelerator draws the regions in at most so many blocks. More would mix faster.
_N_BLOCKS = 8


class Local(NamedTuple):
    """Each region's topic (z), the logits of the text topics (x), and each word's topic (s)."""

    z: Int[Array, "documents width"]
    x: PerTextTopic
    s: Int[Array, "documents caption"]


def regions(state: Global, local: Local, batch: Batch) -> Sweep:
    """p(z_n = k | ·) ∝ (N_k + α_k) p(r_n | k) Normal(x; A (N + e_k)/n + μ, Λ⁻¹).

    N counts the other regions, and n all of them.
    """
    params, share = state.params, per_region(batch)[None]
    visual = sweeps.logs_by_position(params.visual_topics, batch.regions)
    alpha = gibbs.sweep_alpha(params.alpha, local.z)
    coupling = regression.coupling(params)
    pull = dot((local.x - params.intercept[None]) * params.precision[None], params.regression).T
    fixed = share * pull - share**2 * jnp.diag(coupling)[:, None] / 2

    def odds_at(n: Array, others: Array) -> Array:
        from_x = fixed - share**2 * dot(coupling, others)
        return sweeps.odds_from(others + alpha[:, None], visual[n] + from_x)

    return Sweep(local.z, batch.regions.weights, params.alpha.size, odds_at)


def regions_in_blocks(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> Int[Array, "documents width"]:
    """Draw θ, and then the regions' topics, a block of m regions at a time.

    What x owes to a block is split at random into parts u_i ~ Normal(A e(z_i)/n, Λ⁻¹/m), one for
    each region. Given those parts, the regions are independent.
    """
    params, share = state.params, per_region(batch)[:, None, None]
    (n_rows, width), n_topics = local.z.shape, params.alpha.size
    n_blocks, keys = min(_N_BLOCKS, -(-width // 2)), jax.random.split(key)
    counts = gibbs.count_assignments(local.z, batch.regions.weights, n_topics)
    logs = emission.log_likelihood(params.visual_topics, batch.regions)
    logs += at_once.log_theta(keys[0], counts, params.alpha)[:, None]
    # In these units, x has a precision of 1.
    root = jnp.sqrt(params.precision)[None]
    effects, x = params.regression.T * root, (local.x - params.intercept[None]) * root

    def in_blocks(array: Any) -> Array:
        more = [(0, 0), (0, -width % n_blocks)] + [(0, 0)] * (array.ndim - 2)
        return jnp.moveaxis(
            jnp.pad(array, more).reshape(n_rows, -1, n_blocks, *array.shape[2:]), 2, 0
        )

    def visit(residual: Array, block: Any) -> tuple[Array, Array]:
        key, old, present, logs = block
        noise_key, token_key = jax.random.split(key)
        m = jnp.maximum(present.sum(1), 1)[:, None, None]

        def means(z: Array) -> Array:
            is_counted = present * (z != sweeps.UNASSIGNED)
            return jnp.asarray(share * effects[z] * is_counted[..., None])

        noise = draws.normal(noise_key, (*old.shape, x.shape[1])) * present[..., None] / jnp.sqrt(m)
        parts = means(old) + noise + (residual - noise.sum(1))[:, None] / m
        # Written the other way round, XLA fails to compile this for a GPU at some shapes.
        pull = dot(effects[None], parts.mT).mT
        from_x = share * pull - share**2 * (effects**2).sum(1)[None, None] / 2
        new = at_once.choices(token_key, logs + m * from_x)
        return residual + (means(old) - means(new)).sum(1), new

    blocks = map(in_blocks, (local.z, batch.regions.weights, logs))
    residual = x - share[:, 0] * dot(counts, effects)
    _, drawn = jax.lax.scan(visit, residual, (jax.random.split(keys[1], n_blocks), *blocks))
    return jnp.moveaxis(drawn, 0, 2).reshape(n_rows, -1)[:, :width]


def draw_x(
    key: PRNGKeyArray, state: Global, x: PerTextTopic, z_mean: Array, batch: Batch
) -> PerTextTopic:
    """x | z, w with s summed out: Normal(A z̄ + μ, Λ⁻¹) × Π_m Σ_l softmax(x)_l β(l, w_m)."""
    params, words = state.params, lda.caption(batch)
    by_word = emission.likelihood(params.label_topics, words)[0].transpose(1, 2, 0)
    mean, scale = regression.mean(params, z_mean).T, params.precision[:, None] ** -0.5

    def log_likelihood(x: Float[Array, "text_topics documents"]) -> Array:
        odds = sweeps.odds_from(jnp.ones((1, 1)), x)
        if at_once.is_wanted():
            totals = (by_word * odds[None]).sum(1)
        else:
            totals = jax.lax.map(lambda own: column_sums(own * odds), by_word)
        chances = totals / column_sums(odds)[None]
        return column_sums(lda.safe_log(chances) * words.weights.T)

    def step(x: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        return draws.elliptical_slice(key, x, mean, scale, log_likelihood), None

    moved, _ = jax.lax.scan(step, x.T, jax.random.split(key, _SLICE_STEPS))
    return jnp.where(per_region(batch)[:, None] > 0, moved.T, x)


def text_topics(
    state: Global, local: Local, batch: Batch
) -> Float[Array, "documents caption text_topics"]:
    """p(s_m = l | x) ∝ exp(x_l) β(l, w_m)."""
    words = emission.log_likelihood(state.params.label_topics, batch.labels)
    return softmax(words + local.x[:, None])


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start from the variational kernel's first parameters, with no sweeps averaged yet."""
    start, priors = trmmlda_cavi.init_global(priors, key, sizes)
    zz = jnp.zeros((sizes.n_topics, sizes.n_topics))
    moments = regression.Moments(jnp.zeros(()), zz, start.regression, start.intercept)
    visual = topics.zero_counts(priors.visual, *start.visual_topics.shape)
    nothing = jax.tree.map(jnp.zeros_like, Stats(visual, start.label_topics, moments))
    return Global(start, nothing, jnp.zeros((), int), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """x starts as a draw from its prior; at its mean, the first λ would be enormous."""
    params = state.params
    noise = jax.random.normal(key, (len(batch.labels.weights), params.precision.size))
    x = params.intercept[None] + noise / jnp.sqrt(params.precision)[None]
    return Local(gibbs.unassigned(batch.regions), x, gibbs.unassigned(batch.labels))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Redraw z, then x, then s, and collect the counts and the regression's moments."""
    region_key, x_key, text_key = jax.random.split(key, 3)
    if at_once.is_wanted():
        z = regions_in_blocks(region_key, state, local, batch)
    else:
        z = regions(state, local, batch).redraw(region_key)
    counts = gibbs.count_assignments(z, batch.regions.weights, state.params.alpha.size)
    z_mean = counts * per_region(batch)[:, None]
    local = local._replace(z=z, x=draw_x(x_key, state, local.x, z_mean, batch))
    s = draws.categorical(uniform(text_key, local.s.shape), text_topics(state, local, batch))

    words, captioned = lda.caption(batch), per_region(batch) > 0
    (visual, label), info = mmlda_gibbs.summarise(state.params, z, batch.regions, s, words, counts)
    squares = jnp.where(captioned[:, None], local.x**2, 0).sum(0)
    moments = regression.Moments(
        captioned.sum(dtype=z_mean.dtype), dot(z_mean.T, z_mean), dot(local.x.T, z_mean), squares
    )
    # The objective includes how well the regression's mean predicts the caption's topics, so that
    # it keeps rising while A is still being learned.
    expected = jax.nn.log_softmax(regression.mean(state.params, z_mean))
    fit = info.objective + (words.weights * jnp.take_along_axis(expected, s, axis=1)).sum(1)
    return local._replace(s=s), Stats(visual, label, moments), Info(fit)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Draw the topics, then A and μ, then Λ, and update the running average of the Stats."""
    topic_key, coefficient_key, precision_key = jax.random.split(key, 3)
    draw = mmlda_gibbs.draw_topics(topic_key, state, stats)
    draw = regression.draw_coefficients(coefficient_key, draw, state.priors, stats.moments)
    draw = regression.draw_precision(precision_key, draw, state.priors, stats.moments)
    return state.after(draw, stats)


def params(state: Global) -> Any:
    """Conditional means under the statistics averaged over sweeps."""
    latest = mmlda_cavi.Global(state.params, state.priors)
    return trmmlda_cavi.maximise(latest, state.average).params


def to_sites(local: Local, batch: Batch) -> dict[str, Array]:
    """Give the Local's fields as values of the NumPyro model's sites."""
    return {"z": local.z, "x": local.x[:, None], "s": local.s}


def from_sites(sites: Mapping[str, Array], batch: Batch) -> Local:
    """Build a Local from the values of the NumPyro model's sites."""
    return Local(sites["z"], sites["x"][:, 0], sites["s"])


def kernel(priors: Priors) -> Kernel:
    """Gibbs sampling for tr-mmLDA (Putthividhya, Attias and Nagarajan 2010).

    θ is integrated out. With N counting the topics of the other regions, out of n, a sweep draws:

        p(z_i = k | the rest) ∝ (N_k + α_k) p(r_i | k) Normal(x; A (N + e_k)/n + μ, Λ⁻¹)
        p(x | z, w) ∝ Normal(x; A z̄ + μ, Λ⁻¹) Π_m Σ_l softmax(x)_l β(l, w_m)
        p(s_m = l | x) ∝ exp(x_l) β(l, w_m)

    x moves by elliptical slice sampling (Murray, Adams and MacKay 2010). The topics, A, μ and Λ are
    then drawn from their conjugate posteriors. On an accelerator, a sweep draws θ, and then the
    regions in eight blocks.

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    conditionals = (
        Conditional("z", lambda *given: regions(*given).conditionals(), ("theta",)),
        Conditional("s", text_topics, ("theta",)),
    )
    return Kernel(
        *(Partial(init_global, priors), init_local, local_step, global_step, params),
        topic_regression.predict,
        stats_term=mmlda_gibbs.stats_term,
        explain=topic_regression.explain,
        topic_counts=mmlda_gibbs.region_topic_counts,
        samples=True,
        sampler=Sampler(to_sites, from_sites, conditionals),
    )

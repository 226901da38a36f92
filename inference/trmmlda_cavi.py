"""Variational EM for tr-mmLDA. Equation numbers are those of Putthividhya et al. 2010."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference import mmlda_cavi
from mmtopics.inference.blocks import dirichlet, emission, lda, regression, topics
from mmtopics.inference.blocks.dirichlet import dirichlet_divergence
from mmtopics.inference.blocks.emission import PerTopic, TopicStats
from mmtopics.inference.blocks.lda import caption
from mmtopics.inference.mmlda_cavi import Global
from mmtopics.inference.numerics.arrays import dot, row_sums, softmax, stored
from mmtopics.inference.numerics.loops import in_turn
from mmtopics.inference.predictors.topic_regression import explain, predict
from mmtopics.inference.protocol import Info, Kernel, Update, Variational, as_arrays
from mmtopics.inference.reference import guides
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.trmmlda import Params, Priors

PerTextTopic = Float[Array, "documents text_topics"]

# An M-step after each step is as good as two steps for each M-step.
_REGION_STEPS, _SETTLING_STEPS = 1, 5
_CAPTION_STEPS = 3
_NEWTON_STEPS = 6
# Each word moves x from its prior mean by about 1/λ, so a low first precision lets A grow quickly.
_START_PRECISION = 0.2


class Local(NamedTuple):
    """The variational parameters of q(θ), q(z), q(s) and q(x), and the log of eq. 4's ξ."""

    gamma: lda.Gamma  # α̃ in the paper
    phi: PerTopic
    eta: Float[Array, "documents caption text_topics"]
    x_mean: PerTextTopic
    x_variance: PerTextTopic  # 1/γ in the paper
    log_xi: Float[Array, " documents"]


class Stats(NamedTuple):
    """The topics' word counts, and the moments that the regression needs."""

    visual: TopicStats
    label: TopicStats
    moments: regression.Moments


def per_region(batch: Batch) -> Float[Array, " documents"]:
    """1/N, or 0 without a caption: x then integrates out, and the document is plain LDA."""
    return (lda.lengths(caption(batch)) > 0) / jnp.maximum(lda.lengths(batch.regions), 1)


def _z_mean(local: Local, batch: Batch) -> Float[Array, "documents topics"]:
    return lda.totals(local.phi, batch.regions) * per_region(batch)[:, None]


def _times(phi: PerTopic, matrix: Float[Array, "topics topics"]) -> PerTopic:
    return stored(dot(phi.reshape(-1, len(matrix)), matrix)).reshape(phi.shape)


def phi_logits(state: Global, local: Local, batch: Batch) -> PerTopic:
    """Eq. 8. Σ_(m≠n) φ_m leaves out one token, not every copy of its word."""
    params, share = state.params, per_region(batch)[:, None]
    coupling = regression.coupling(params)
    residual = local.x_mean - regression.mean(params, _z_mean(local, batch))
    shared = (
        dirichlet.expected_log(local.gamma)
        + share * dot(residual * params.precision[None], params.regression)
        - share**2 * jnp.diag(coupling)[None] / 2
    )
    own = share[..., None] ** 2 * _times(local.phi, coupling)
    return emission.log_likelihood(params.visual_topics, batch.regions) + shared[:, None] + own


def update_phi_in_turn(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 8 as the paper has it, one token after another: the plain form of `update_phi`."""

    def visit(n: Array, local: Local) -> Local:
        best = softmax(phi_logits(state, local, batch)[:, n])
        return local._replace(phi=local.phi.at[:, n].set(best))

    local = jax.lax.fori_loop(0, local.phi.shape[1], visit, local)
    return local


def update_phi(state: Global, local: Local, batch: Batch) -> Local:
    """Move every φ_n towards eq. 8 at once, by a step t that cannot lower the bound.

    Along that line the bound gains at least tΔ − t²Q/2, where Δ ≤ Σ_n KL(φ_n ‖ target_n) and
    Q = δᵀGδ for the change δ in E[z̄]. t = 2Δ/(2Δ + Q) keeps it positive, and is the best step
    to second order.
    """
    target = softmax(phi_logits(state, local, batch))
    move = target - local.phi
    # KL(p ‖ q) ≥ Σ (p − q)² / 2 max(p, q), which float32 evaluates without cancellation.
    gaps = row_sums(move**2 / jnp.maximum(jnp.maximum(target, local.phi), 1e-30))
    gain = row_sums(gaps * batch.regions.weights)
    shift = dot(lda.totals(move, batch.regions), state.params.regression.T)
    curvature = per_region(batch) ** 2 * dot(shift**2, state.params.precision)
    step = 1 - curvature / jnp.maximum(gain + curvature, 1e-30)
    return local._replace(phi=local.phi + step[:, None, None] * move)


def update_gamma(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 11: α̃ = α + Σ_n φ_n."""
    return local._replace(gamma=state.params.alpha[None] + lda.totals(local.phi, batch.regions))


def update_eta(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 9: log η_ml = log β(l, w_m) + x̄_l."""
    words = emission.log_likelihood(state.params.label_topics, batch.labels)
    return local._replace(eta=softmax(words + local.x_mean[:, None]))


def update_xi(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 10: ξ = Σ_l exp(x̄_l + v_l/2)."""
    return local._replace(log_xi=logsumexp(local.x_mean + local.x_variance / 2, axis=-1))


def _log_rate(local: Local, batch: Batch) -> Float[Array, "documents 1"]:
    """log(M/ξ). Without a caption it is a placeholder, and q(x) is never read."""
    return (jnp.log(jnp.maximum(lda.lengths(caption(batch)), 1)) - local.log_xi)[:, None]


def update_x_mean(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 12–14: t e^t = u. u overflows, so Newton's method solves e^s + s = log u, s = log t."""
    precision = state.params.precision[None]
    offset = _log_rate(local, batch) - jnp.log(precision) + local.x_variance / 2
    prior_mean = regression.mean(state.params, _z_mean(local, batch))
    log_u: Array = offset + prior_mean + lda.totals(local.eta, caption(batch)) / precision
    # This start lies above the root of a convex function, so the steps descend to it.
    s = jnp.where(log_u < 1, log_u, jnp.log(jnp.maximum(log_u, 1)))

    def newton(_: Array, s: Array) -> Array:
        return s - (jnp.exp(s) + s - log_u) / (jnp.exp(s) + 1)

    return local._replace(x_mean=jax.lax.fori_loop(0, _NEWTON_STEPS, newton, s) - offset)


def update_x_variance(state: Global, local: Local, batch: Batch) -> Local:
    """Eq. 15: 1/v = λ + (M/ξ) exp(x̄ + v/2), by Newton's method in log v.

    The paper prints the exponent as γ/2; eq. 6 and 12 show that it is 1/(2γ) = v/2.
    """
    log_precision = jnp.log(state.params.precision)[None]
    log_b = _log_rate(local, batch) + local.x_mean
    # Both terms bound the root from above.
    log_v = jnp.minimum(-jnp.logaddexp(log_precision, log_b), jnp.log(jnp.maximum(-2 * log_b, 1)))

    def newton(_: Array, log_v: Array) -> Array:
        half = jnp.exp(log_v) / 2
        # The start keeps this exponent small, unless b itself is vast.
        ratio = jnp.exp(jnp.minimum(log_b + half - log_precision, 80))
        log_total = jnp.maximum(log_precision + jnp.log(1 + ratio), log_b + half)
        return log_v - (log_v + log_total) / (1 + half * ratio / (1 + ratio))

    return local._replace(x_variance=jnp.exp(jax.lax.fori_loop(0, _NEWTON_STEPS, newton, log_v)))


def bound(state: Global, local: Local, batch: Batch) -> Float[Array, " documents"]:
    """Eq. 2, from eq. 5, 6 and the corrected eq. 7."""
    params, words, share = state.params, caption(batch), per_region(batch)
    visual = emission.log_likelihood(params.visual_topics, batch.regions)
    regions = lda.token_bound(local.phi, visual, dirichlet.expected_log(local.gamma), batch.regions)

    text = emission.log_likelihood(params.label_topics, words)
    centred = local.x_mean - local.log_xi[:, None]
    slack = 1 - jnp.exp(centred + local.x_variance / 2).sum(-1)
    text_terms = lda.token_bound(local.eta, text, centred, words) + lda.lengths(words) * slack

    # E[log p(x | z̄)] + H(q(x)), with tr(G Cov z̄) for the spread of z̄.
    coupling = regression.coupling(params)
    per_token = local.phi * (jnp.diag(coupling)[None, None] - _times(local.phi, coupling))
    spread = share**2 * row_sums(row_sums(per_token) * batch.regions.weights)
    residual = local.x_mean - regression.mean(params, _z_mean(local, batch))
    ratio = params.precision[None] * local.x_variance
    x_terms = (1 + jnp.log(ratio) - ratio - params.precision[None] * residual**2).sum(-1) - spread

    plain_lda = regions - dirichlet_divergence(local.gamma, params.alpha)
    return plain_lda + jnp.where(share > 0, text_terms + x_terms / 2, 0)


def slack(sites: Mapping[str, Array], local: Local, batch: Batch) -> Float[Array, " documents"]:
    """How much the bound loses by eq. 4 at x: M (log ξ − 1 + Σ exp(x)/ξ − log Σ exp(x))."""
    log_ratio = logsumexp(sites["x"][:, 0], axis=-1) - local.log_xi
    return lda.lengths(caption(batch)) * (jnp.expm1(log_ratio) - log_ratio)


def statistics(state: Global, local: Local, batch: Batch) -> Stats:
    """The expected word counts and moments that eq. 16–20 need."""
    share, z_mean = per_region(batch), _z_mean(local, batch)
    captioned = (share > 0)[:, None]
    scaled = local.phi * (batch.regions.weights * share[:, None] ** 2)[..., None]
    own = jnp.einsum("dnj,dnk->jk", scaled, local.phi, precision="highest")
    moments = regression.Moments(
        documents=captioned.sum(dtype=z_mean.dtype),
        zz=dot(z_mean.T, z_mean) + jnp.diag(dot(share, z_mean)) - own,
        xz=dot(local.x_mean.T, z_mean),
        xx=jnp.where(captioned, local.x_mean**2 + local.x_variance, 0).sum(0),
    )
    return Stats(
        emission.expected_counts(local.phi, batch.regions, state.params.visual_topics.shape[1]),
        emission.expected_counts(local.eta, caption(batch), state.params.label_topics.shape[1]),
        moments,
    )


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start from nearly uniform topics, with a little noise to tell them apart."""
    visual_key, label_key = jax.random.split(key)
    priors = as_arrays(priors)
    n_text_topics = sizes.n_text_topics or sizes.n_topics
    start = Params(
        jnp.full(sizes.n_topics, priors.alpha),
        topics.initial_topics(visual_key, priors.visual, sizes.n_topics, sizes.n_visual_words),
        topics.initial_topics(label_key, priors.label, n_text_topics, sizes.n_labels),
        regression=jnp.zeros((n_text_topics, sizes.n_topics)),
        intercept=jnp.zeros(n_text_topics),
        precision=jnp.full(n_text_topics, as_arrays(_START_PRECISION)),
    )
    return Global(start, priors)


def init_local(
    key: PRNGKeyArray,
    state: Global,
    batch: Batch,
    find: Callable[..., lda.Gamma] = lda.from_even_start,
) -> Local:
    """Start from plain LDA on the regions, with x at the mean that the regression gives."""
    params = state.params
    visual = emission.evidence(params.visual_topics, batch.regions)
    gamma = find(params.alpha, [visual], lda.lengths(batch.regions))
    phi = lda.responsibilities(params.visual_topics, batch.regions, gamma)
    x_mean = regression.mean(params, lda.topic_frequencies(params.alpha, phi, batch.regions))
    eta = jnp.zeros((*batch.labels.weights.shape, params.precision.size))
    variance = jnp.broadcast_to(1 / (1 + params.precision), x_mean.shape)
    local = Local(gamma, phi, eta, x_mean, variance, jnp.zeros(len(gamma)))
    return update_xi(state, update_eta(state, local, batch), batch)


def _update_caption(state: Global, local: Local, batch: Batch) -> Local:
    updates = update_eta, update_x_mean, update_x_variance, update_xi
    return in_turn(updates, _CAPTION_STEPS, state, local, batch)


def _e_step(state: Global, local: Local, batch: Batch, n_steps: int) -> Local:
    return in_turn((_update_caption, update_phi, update_gamma), n_steps, state, local, batch)


def settled_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """A Local near its optimum, for a driver that keeps none between passes."""
    return _e_step(state, init_local(key, state, batch, lda.settled), batch, _SETTLING_STEPS)


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Run the E-step on a batch, and return its expected counts and bounds."""
    local = _e_step(state, local, batch, _REGION_STEPS)
    return local, statistics(state, local, batch), Info(bound(state, local, batch))


def update_coefficients(state: Global, stats: Stats) -> Global:
    """Eq. 16 and 17: A and μ."""
    return state._replace(params=regression.update_coefficients(*state, stats.moments))


def update_precision(state: Global, stats: Stats) -> Global:
    """Eq. 18: Λ."""
    return state._replace(params=regression.update_precision(*state, stats.moments))


def maximise(state: Global, stats: Stats) -> Global:
    """Eq. 16–20, each with its prior."""
    state = mmlda_cavi.update_topics(state, stats)
    return update_precision(update_coefficients(state, stats), stats)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Run the M-step. It is deterministic, so the key is unused."""
    return maximise(state, stats)


def prior_term(state: Global) -> Float[Array, ""]:
    """The log density of the parameters under their priors."""
    return mmlda_cavi.prior_term(state) + regression.log_prior(*state)


def kernel(priors: Priors) -> Kernel:
    """Variational EM for tr-mmLDA (Putthividhya, Attias and Nagarajan 2010).

    q(x) is Normal with mean x̄ and variance v. For a caption of M words, the E-step repeats:

        η_ml ∝ β(l, w_m) exp x̄_l                                         (eq. 9)
        λ_l (x̄ − A E[z̄] − μ)_l = Σ_m η_ml − (M/ξ) exp(x̄_l + v_l/2)       (eq. 12–14)
        1/v_l = λ_l + (M/ξ) exp(x̄_l + v_l/2)                             (eq. 15)
        ξ = Σ_l exp(x̄_l + v_l/2)                                         (eq. 10)
        φ_nk ∝ p(r_n | k) exp(E[log θ_k] + the regression's terms)       (eq. 8)
        γ = α + Σ_n φ_n                                                  (eq. 11)

    The M-step is a ridge regression of x on z̄ for A, μ and Λ (eq. 16–18), and mmLDA's update for
    the topics (eq. 19 and 20). docs/derivations.md lists the corrections to the printed equations.

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    updates = (
        Update(update_eta, {"eta": "simplex"}),
        Update(update_x_mean, {"x_mean": "real"}),
        Update(update_x_variance, {"x_variance": "positive"}),
        Update(update_xi, {"log_xi": "real"}),
        Update(update_phi_in_turn, {"phi": "simplex"}, repeats=200),
        Update(update_gamma, {"gamma": "positive"}),
    )
    m_step = (
        mmlda_cavi.topics_update(priors),
        Update(update_coefficients, {"regression": "real", "intercept": "real"}),
        Update(update_precision, {"precision": "positive"}),
    )
    plain = Variational(init_local, updates, m_step, bound, statistics, guides.trmmlda, slack)
    return Kernel(
        *(Partial(init_global, priors), init_local, local_step, global_step),
        mmlda_cavi.params,
        predict,
        prior_term,
        explain=explain,
        settled_local=settled_local,
        topic_counts=lda.expected_topic_counts,
        variational=plain,
    )

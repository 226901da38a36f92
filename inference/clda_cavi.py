"""Variational EM for cLDA (Blei and Jordan 2003, section 3.4). Its M-step is mmLDA's."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax.nn import softmax
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference import mmlda_cavi
from mmtopics.inference.blocks import dirichlet, emission, lda
from mmtopics.inference.blocks.dirichlet import dirichlet_divergence
from mmtopics.inference.blocks.emission import PerTopic
from mmtopics.inference.mmlda_cavi import Global, Stats
from mmtopics.inference.numerics.arrays import MOST_TERMS, dot, row_sums, scaled_exp, stored
from mmtopics.inference.numerics.loops import in_turn
from mmtopics.inference.predictors.given_labels import own_labels
from mmtopics.inference.protocol import Info, Kernel, Prediction, Update, Variational
from mmtopics.inference.reference import guides
from mmtopics.models.batch import Batch
from mmtopics.models.clda import Params, Priors

_SETTLING_STEPS, _EXPLAINING_STEPS = 5, 30


class Kept(NamedTuple):
    """The Local that training keeps between passes. φ follows from it."""

    gamma: lda.Gamma
    picks: Float[Array, "documents caption width"]


class Local(NamedTuple):
    """The variational parameters of q(θ), of q(z), and of q(y), the region that a word picks."""

    gamma: lda.Gamma
    phi: PerTopic
    # λ_mn: the probability that caption word m picked one given copy of region n.
    picks: Float[Array, "documents caption width"]


def update_picks(state: Global, local: Local, batch: Batch) -> Local:
    """λ_mn ∝ exp Σ_k φ_nk log β(k, w_m)."""
    caption = emission.log_likelihood(state.params.label_topics, batch.labels)
    present = batch.regions.weights[:, None]
    logits = jnp.where(present > 0, dot(caption, local.phi.mT), -1e30)
    odds = jnp.exp(logits - logits.max(-1, keepdims=True))
    # The sum is at least 1 unless the document has no regions.
    return local._replace(picks=odds / jnp.maximum((odds * present).sum(-1, keepdims=True), 1))


def update_phi(state: Global, local: Local, batch: Batch) -> Local:
    """log φ_nk = log p(r_n | k) + E[log θ_k] + Σ_m λ_mn log β(k, w_m)."""
    caption = emission.log_likelihood(state.params.label_topics, batch.labels)
    pull = dot(local.picks.mT, caption * batch.labels.weights[..., None])
    visual = emission.log_likelihood(state.params.visual_topics, batch.regions)
    return local._replace(phi=softmax(visual + dirichlet.expected_log(local.gamma)[:, None] + pull))


def update_gamma(state: Global, local: Local, batch: Batch) -> Local:
    """γ = α + Σ_n φ_n."""
    return local._replace(gamma=state.params.alpha[None] + lda.totals(local.phi, batch.regions))


def bound(state: Global, local: Local, batch: Batch) -> Float[Array, " documents"]:
    """LDA's bound, plus Σ_mn λ_mn (Σ_k φ_nk log β(k, w_m) − log N − log λ_mn)."""
    visual = emission.log_likelihood(state.params.visual_topics, batch.regions)
    regions = lda.token_bound(local.phi, visual, dirichlet.expected_log(local.gamma), batch.regions)
    caption = emission.log_likelihood(state.params.label_topics, batch.labels)
    n_regions = jnp.maximum(lda.lengths(batch.regions), 1)[:, None, None]
    terms = local.picks * (dot(caption, local.phi.mT) - lda.safe_log(n_regions * local.picks))
    words = (terms * batch.regions.weights[:, None] * batch.labels.weights[..., None]).sum((1, 2))
    return regions + words - dirichlet_divergence(local.gamma, state.params.alpha)


def statistics(state: Global, local: Local, batch: Batch) -> Stats:
    """Caption word m counts towards topic k by Σ_n λ_mn φ_nk."""
    word_topics = dot(local.picks * batch.regions.weights[:, None], local.phi)
    return Stats(
        emission.expected_counts(local.phi, batch.regions, state.params.visual_topics.shape[1]),
        emission.expected_counts(word_topics, batch.labels, state.params.label_topics.shape[1]),
    )


def init_local(
    key: PRNGKeyArray,
    state: Global,
    batch: Batch,
    find: Callable[..., lda.Gamma] = lda.from_even_start,
) -> Local:
    """Start from mmLDA's E-step, so that the topics of the caption are present in φ."""
    gamma, phi = mmlda_cavi.with_caption(state.params, batch, find)
    picks = jnp.zeros((*batch.labels.weights.shape, phi.shape[1]))
    return update_picks(state, Local(gamma, phi, picks), batch)


def _e_step(state: Global, local: Local, batch: Batch, n_steps: int) -> Local:
    return in_turn((update_phi, update_gamma, update_picks), n_steps, state, local, batch)


def init_kept(key: PRNGKeyArray, state: Global, batch: Batch) -> Kept:
    """`init_local`, without φ."""
    local = init_local(key, state, batch)
    return Kept(local.gamma, local.picks)


def settled_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Kept:
    """A Local near its optimum, for a driver that keeps none between passes."""
    local = _e_step(state, init_local(key, state, batch, lda.settled), batch, _SETTLING_STEPS)
    return Kept(local.gamma, local.picks)


def local_step(
    key: PRNGKeyArray, state: Global, kept: Kept, batch: Batch
) -> tuple[Kept, Stats, Info]:
    """Update φ, γ and λ once each, and return the batch's expected counts and bounds.

    These are the updates above, in a faster form. φ is left as `odds` × `scale`, and the bound
    takes no logarithm of it, since log φ is a sum of terms that are at hand.
    """
    params, (gamma, picks), copies = state.params, kept, jnp.asarray(batch.regions.weights)
    visual = emission.log_likelihood(params.visual_topics, batch.regions)
    caption = emission.log_likelihood(params.label_topics, batch.labels)
    words = jnp.asarray(lda.caption(batch).weights)
    log_theta, pulls = dirichlet.expected_log(gamma), picks * words[..., None]
    odds, peak = scaled_exp(visual + log_theta[:, None] + _pull(pulls, caption))
    scale = 1 / row_sums(odds)
    fits = stored(dot(caption, odds.mT)) * scale[:, None]
    picks, best = scaled_exp(jnp.where(copies[:, None] > 0, fits, -1e30))
    totals = jnp.maximum(row_sums(picks * copies[:, None]), 1)
    picks /= totals[..., None]
    # One product gives each word's topics, and in its last row the document's counts.
    shares = jnp.pad(picks, ((0, 0), (0, 1), (0, 0)), constant_values=1)
    sums = dot(stored(shares * (copies * scale)[:, None]), odds)
    gamma = params.alpha[None] + sums[:, -1]

    of_regions = row_sums(copies * (peak - jnp.log(scale) - stored(pulls * fits).sum(1)))
    of_regions += row_sums(sums[:, -1] * (dirichlet.expected_log(gamma) - log_theta))
    of_words = row_sums(words * (best + jnp.log(totals / jnp.maximum(copies.sum(1), 1)[:, None])))
    phi = odds * scale[..., None]
    stats = Stats(
        emission.expected_counts(phi, batch.regions, params.visual_topics.shape[1]),
        emission.expected_counts(sums[:, :-1], batch.labels, params.label_topics.shape[1]),
    )
    bounds = of_regions + of_words - dirichlet_divergence(gamma, params.alpha)
    return Kept(gamma, picks), stats, Info(bounds)


def _pull(pulls: Float[Array, "documents caption width"], caption: Array) -> PerTopic:
    """Σ_m λ_mn log β(k, w_m). For a short caption, a matrix product is slower than the sum."""
    if caption.shape[1] > MOST_TERMS:
        return stored(dot(pulls.mT, caption))
    terms = (pulls[:, m, :, None] * caption[:, m, None] for m in range(caption.shape[1]))
    return sum(terms, start=jnp.zeros((1, 1, 1)))


def predict(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """p(w | regions) = Σ_k E[z̄_k] β(k, w)."""
    phi = lda.fold_in(params.alpha, params.visual_topics, batch.regions)
    z_mean = lda.topic_frequencies(params.alpha, phi, batch.regions)
    return Prediction(dot(z_mean, params.label_topics), dot(phi, params.label_topics))


def explain(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """The E-step with the caption, then the words that would pick each region."""
    state = Global(params, Priors())  # No local update reads the priors.
    local = _e_step(state, init_local(keys[0], state, batch), batch, _EXPLAINING_STEPS)
    return own_labels(dot(local.phi, params.label_topics), batch)


def kernel(priors: Priors) -> Kernel:
    """Variational EM for cLDA (Blei and Jordan 2003, section 3.4).

    With n ranging over a document's regions and m over its caption words, the E-step repeats:

        φ_nk ∝ p(r_n | k) exp(E[log θ_k] + Σ_m λ_mn log β(k, w_m))
        γ_k = α_k + Σ_n φ_nk
        λ_mn ∝ exp Σ_k φ_nk log β(k, w_m)

    The M-step is mmLDA's, where word m counts towards topic k by Σ_n λ_mn φ_nk.

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    updates = (
        Update(update_phi, {"phi": "simplex"}),
        Update(update_gamma, {"gamma": "positive"}),
        Update(update_picks, {"picks": "simplex"}),
    )
    m_step = (mmlda_cavi.topics_update(priors),)
    return mmlda_cavi.kernel(priors)._replace(
        sums_by_products=False,
        init_local=init_kept,
        local_step=local_step,
        predict=predict,
        explain=explain,
        settled_local=settled_local,
        variational=Variational(init_local, updates, m_step, bound, statistics, guides.clda),
    )

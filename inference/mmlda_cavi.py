"""Variational EM for mmLDA: LDA over two vocabularies that share θ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference import dirichlet, emission, lda
from mmtopics.inference.emission import Evidence, Topics, dot
from mmtopics.inference.kernel import Info, Kernel, Prediction, as_arrays
from mmtopics.inference.lda import Gamma
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.mmlda import Params, Priors


class Global(NamedTuple):
    params: Params
    priors: Priors


class Local(NamedTuple):
    gamma: Gamma


class Stats(NamedTuple):
    visual: Topics
    label: Topics


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    visual_key, label_key = jax.random.split(key)
    priors = as_arrays(priors)
    start = Params(
        jnp.full(sizes.n_topics, priors.alpha),
        dirichlet.nearly_flat(visual_key, sizes.n_topics, sizes.n_visual_words),
        dirichlet.nearly_flat(label_key, sizes.n_topics, sizes.n_labels),
    )
    return Global(start, priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    n_tokens = lda.lengths(batch.regions) + lda.lengths(batch.labels)
    return Local(lda.even_start(state.params.alpha, n_tokens))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    alpha = state.params.alpha
    modalities = (
        emission.evidence(state.params.visual_topics, batch.regions),
        emission.evidence(state.params.label_topics, batch.labels),
    )
    n_tokens = lda.lengths(batch.regions) + lda.lengths(batch.labels)
    # A fresh start finds far better optima; keeping the better of the two keeps the bound rising.
    fresh = lda.from_even_start(alpha, modalities, n_tokens)
    kept = lda.step(alpha, modalities, local.gamma)
    fresh_bound, kept_bound = (
        _bound_at_best_phi(alpha, modalities, g, n_tokens) for g in (fresh, kept)
    )
    gamma = jnp.where((fresh_bound > kept_bound)[:, None], fresh, kept)
    bound = jnp.maximum(fresh_bound, kept_bound)
    weights = dirichlet.weights(gamma)
    stats = Stats(*(modality.word_counts(weights) for modality in modalities))
    return Local(gamma), stats, Info(bound)


def _bound_at_best_phi(
    alpha: lda.Alpha, modalities: tuple[Evidence, ...], gamma: Gamma, n_tokens: Array
) -> Float[Array, " documents"]:
    """Σ_n log Σ_k β(k, w_n) exp E[log θ_k] − KL(q(θ) ‖ p(θ))."""
    weights = dirichlet.weights(gamma)
    log_factor = dirichlet.expected_log(gamma).max(-1) - weights.log.max(-1)
    tokens = sum(modality.log_evidence(weights) for modality in modalities)
    return tokens + n_tokens * log_factor - dirichlet.divergence(gamma, alpha)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """β(k, ·) ∝ expected counts + prior."""
    updated = state.params._replace(
        visual_topics=dirichlet.estimate(stats.visual, state.priors.visual),
        label_topics=dirichlet.estimate(stats.label, state.priors.label),
    )
    return state._replace(params=updated)


def prior_term(state: Global) -> Float[Array, ""]:
    visual = dirichlet.log_prior(state.params.visual_topics, state.priors.visual)
    return visual + dirichlet.log_prior(state.params.label_topics, state.priors.label)


def params(state: Global) -> Params:
    return state.params


def predict(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """p(w | regions) = Σ_k E[θ_k] β(k, w)."""
    phi = lda.fold_in(params.alpha, params.visual_topics, batch.regions)
    gamma = params.alpha[None] + lda.totals(phi, batch.regions)
    theta = gamma / gamma.sum(-1, keepdims=True)
    return Prediction(dot(theta, params.label_topics), dot(phi, params.label_topics))


def kernel(priors: Priors) -> Kernel:
    start = Partial(init_global, priors)
    return Kernel(start, init_local, local_step, global_step, params, predict, prior_term)

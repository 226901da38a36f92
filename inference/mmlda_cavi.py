"""Variational EM for mmLDA: LDA over two vocabularies that share θ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference.blocks import dirichlet, emission, lda, topics
from mmtopics.inference.blocks.dirichlet import dirichlet_divergence
from mmtopics.inference.blocks.emission import Evidence, PerTopic, TopicStats
from mmtopics.inference.blocks.lda import Gamma
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.predictors.given_labels import own_labels
from mmtopics.inference.protocol import Info, Kernel, Prediction, Update, Variational, as_arrays
from mmtopics.inference.reference import guides
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.mmlda import Params, Priors


class Global(NamedTuple):
    """The current point estimates of the parameters, and their priors. Every model uses it."""

    params: Any
    priors: Any


class Local(NamedTuple):
    """γ, the Dirichlet parameter of each document's q(θ). φ follows from it, so is not stored."""

    gamma: Gamma


class Stats(NamedTuple):
    """How often each topic emitted each visual word and each label."""

    visual: TopicStats
    label: TopicStats


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start from nearly uniform topics, with a little noise to tell them apart."""
    visual_key, label_key = jax.random.split(key)
    priors = as_arrays(priors)
    start = Params(
        jnp.full(sizes.n_topics, priors.alpha),
        topics.initial_topics(visual_key, priors.visual, sizes.n_topics, sizes.n_visual_words),
        topics.initial_topics(label_key, priors.label, sizes.n_topics, sizes.n_labels),
    )
    return Global(start, priors)


def _n_tokens(batch: Batch) -> Array:
    return lda.lengths(batch.regions) + lda.lengths(batch.labels)


def _evidence(params: Params, batch: Batch) -> tuple[Evidence, Evidence]:
    visual = emission.evidence(params.visual_topics, batch.regions)
    return visual, emission.evidence(params.label_topics, batch.labels)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Start each document with its tokens spread evenly over the topics."""
    return Local(lda.even_start(state.params.alpha, _n_tokens(batch)))


def settled_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """A Local near its optimum, for a driver that keeps none between passes."""
    return Local(with_caption(state.params, batch, lda.settled)[0])


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Run the E-step on a batch, and return its expected counts and bounds."""
    modalities = _evidence(state.params, batch)
    gamma, bound = lda.best_of_two(state.params.alpha, modalities, local.gamma, _n_tokens(batch))
    weights = dirichlet.weights(gamma)
    stats = Stats(*(modality.word_counts(weights) for modality in modalities))
    return Local(gamma), stats, Info(bound)


def update_topics(state: Global, stats: Any) -> Global:
    """β(k, ·) ∝ expected counts + prior (eq. 19 and 20 of the tr-mmLDA paper)."""
    updated = state.params._replace(
        visual_topics=topics.estimate_topics(stats.visual, state.priors.visual),
        label_topics=topics.estimate_topics(stats.label, state.priors.label),
    )
    return state._replace(params=updated)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Run the M-step. It is deterministic, so the key is unused."""
    return update_topics(state, stats)


def prior_term(state: Global) -> Float[Array, ""]:
    """The log density of the parameters under their priors."""
    visual = topics.log_prior(state.params.visual_topics, state.priors.visual)
    return visual + topics.log_prior(state.params.label_topics, state.priors.label)


def params(state: Global) -> Any:
    """Read the point estimates out of the Global."""
    return state.params


def predict(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """p(w | regions) = Σ_k E[θ_k] β(k, w)."""
    phi = lda.fold_in(params.alpha, params.visual_topics, batch.regions)
    gamma = params.alpha[None] + lda.totals(phi, batch.regions)
    theta = gamma / gamma.sum(-1, keepdims=True)
    return Prediction(dot(theta, params.label_topics), dot(phi, params.label_topics))


def explain(keys: Key[Array, " documents"], params: Params, batch: Batch) -> Prediction:
    """The E-step with the caption, then each region's share in each of its words."""
    return own_labels(dot(with_caption(params, batch)[1], params.label_topics), batch)


def with_caption(
    params: Params, batch: Batch, find: Callable[..., Gamma] = lda.from_even_start
) -> tuple[Gamma, PerTopic]:
    """Infer γ and the regions' φ from both the regions and the caption, from an even start."""
    gamma = find(params.alpha, _evidence(params, batch), _n_tokens(batch))
    return gamma, lda.responsibilities(params.visual_topics, batch.regions, gamma)


# The plain form, which stores every token's φ.


class Plain(NamedTuple):
    """The Local of the plain form: γ, and φ for every region and every label."""

    gamma: Gamma
    phi: PerTopic
    label_phi: Float[Array, "documents caption topics"]


def update_phi(state: Global, local: Plain, batch: Batch) -> Plain:
    """φ_nk ∝ β(k, w_n) exp E[log θ_k], for regions and for labels."""
    return local._replace(
        phi=lda.responsibilities(state.params.visual_topics, batch.regions, local.gamma),
        label_phi=lda.responsibilities(state.params.label_topics, batch.labels, local.gamma),
    )


def update_gamma(state: Global, local: Plain, batch: Batch) -> Plain:
    """γ = α + Σ_n φ_n, over both kinds of token."""
    counts = lda.totals(local.phi, batch.regions) + lda.totals(local.label_phi, batch.labels)
    return local._replace(gamma=state.params.alpha[None] + counts)


def bound(state: Global, local: Plain, batch: Batch) -> Float[Array, " documents"]:
    """Each document's evidence lower bound: its tokens' terms, less KL(q(θ) ‖ p(θ))."""
    params, log_theta = state.params, dirichlet.expected_log(local.gamma)
    visual = emission.log_likelihood(params.visual_topics, batch.regions)
    text = emission.log_likelihood(params.label_topics, batch.labels)
    return (
        lda.token_bound(local.phi, visual, log_theta, batch.regions)
        + lda.token_bound(local.label_phi, text, log_theta, batch.labels)
        - dirichlet_divergence(local.gamma, params.alpha)
    )


def statistics(state: Global, local: Plain, batch: Batch) -> Stats:
    """Add up φ by word, for the regions and for the labels."""
    return Stats(
        emission.expected_counts(local.phi, batch.regions, state.params.visual_topics.shape[1]),
        emission.expected_counts(local.label_phi, batch.labels, state.params.label_topics.shape[1]),
    )


def _init_plain(key: PRNGKeyArray, state: Global, batch: Batch) -> Plain:
    gamma = init_local(key, state, batch).gamma
    return update_phi(state, Plain(gamma, gamma[:, None], gamma[:, None]), batch)


def topics_update(priors: Any) -> Update:
    """Describe `update_topics` for the checks."""
    visual = topics.support(priors.visual)
    return Update(update_topics, {"visual_topics": visual, "label_topics": "simplex"})


def kernel(priors: Priors) -> Kernel:
    """Variational EM for mmLDA (Blei and Jordan 2003).

    This is LDA over two vocabularies that share θ. With n ranging over a document's regions and
    labels, the E-step alternates the first two updates, and the M-step is the third:

        φ_nk ∝ β(k, w_n) exp E[log θ_k]
        γ_k = α_k + Σ_n φ_nk
        β(k, w) ∝ prior + the sum of φ_nk over all tokens of the word w

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    updates = (
        Update(update_phi, {"phi": "simplex", "label_phi": "simplex"}),
        Update(update_gamma, {"gamma": "positive"}),
    )
    m_step = (topics_update(priors),)
    return Kernel(
        *(Partial(init_global, priors), init_local, local_step, global_step, params, predict),
        prior_term,
        explain=explain,
        settled_local=settled_local,
        sums_by_products=True,
        topic_counts=lda.expected_topic_counts,
        variational=Variational(_init_plain, updates, m_step, bound, statistics, guides.mmlda),
    )

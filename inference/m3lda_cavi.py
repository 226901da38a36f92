"""Variational EM for M3LDA: LDA on the labels, and LDA over each document's label slots."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import softmax
from jax.scipy.special import gammaln
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference.blocks import dirichlet, emission, label_slots, lda, topics
from mmtopics.inference.blocks.dirichlet import dirichlet_divergence
from mmtopics.inference.blocks.label_slots import PerSlot, Stats, TagWeights, modalities
from mmtopics.inference.mmlda_cavi import Global, params
from mmtopics.inference.numerics.loops import in_turn
from mmtopics.inference.numerics.special import digamma
from mmtopics.inference.predictors import five_steps, five_steps_blocked
from mmtopics.inference.protocol import Info, Kernel, Update, Variational, as_arrays
from mmtopics.inference.reference import guides
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.m3lda import Params, Priors

_SLOT_STEPS, _SETTLING_STEPS = 2, 6


class Local(NamedTuple):
    """Each document's variational parameters. A slot is a position in its list of labels."""

    gamma: lda.Gamma  # q(θ)
    phi: Float[Array, "documents labels topics"]  # q(z)
    mix: PerSlot  # q(θ′), 0 on padding
    slots: tuple[Float[Array, "documents _ slots"], ...]  # q(v), then each q(g)


def _expected_log(mix: PerSlot) -> PerSlot:
    """E[log θ′], and 0 on padding."""
    total = jnp.maximum(mix.sum(-1, keepdims=True), 1e-9)
    return jnp.where(mix > 0, digamma(jnp.where(mix > 0, mix, 1)) - digamma(total), 0)


def _log_beta(concentration: PerSlot) -> Float[Array, " documents"]:
    total = concentration.sum(-1)
    by_slot = gammaln(jnp.where(concentration > 0, concentration, 1)).sum(-1)
    return jnp.where(total > 0, by_slot - gammaln(jnp.where(total > 0, total, 1)), 0)


def _slot_log_likelihoods(params: Params, batch: Batch) -> list[Array]:
    pairs = zip(label_slots.word_topics(params), modalities(batch), strict=True)
    slots = label_slots.slots_of(params, batch)
    return [emission.slot_log_likelihood(table, items, slots) for table, items in pairs]


def update_phi(state: Global, local: Local, batch: Batch) -> Local:
    """q(z_s = k) ∝ φ(y)(k, label s) exp E[log θ_k]."""
    phi = lda.responsibilities(state.params.label_topics, batch.labels, local.gamma)
    return local._replace(phi=phi)


def update_gamma(state: Global, local: Local, batch: Batch) -> Local:
    """γ = α + Σ_s q(z_s)."""
    return local._replace(gamma=state.params.alpha[None] + lda.totals(local.phi, batch.labels))


def update_slots(state: Global, local: Local, batch: Batch) -> Local:
    """q(v_i = s) ∝ exp E[log θ′_s] Π_c φ(label s, c)^x_ic, and the same for tags."""
    prior = jnp.where(local.mix > 0, _expected_log(local.mix), -1e30)[:, None]
    likelihoods = _slot_log_likelihoods(state.params, batch)
    return local._replace(slots=tuple(softmax(logs + prior) for logs in likelihoods))


def update_mix(state: Global, local: Local, batch: Batch) -> Local:
    """q(θ′) = Dirichlet(α′ + Σ_i q(v_i) + Σ_i q(g_i))."""
    mix = label_slots.prior_in(state, batch)
    for q, items in zip(local.slots, modalities(batch), strict=True):
        mix += lda.totals(q, items)
    return local._replace(mix=mix)


def _label_bound(state: Global, local: Local, batch: Batch) -> Float[Array, " documents"]:
    labels = emission.log_likelihood(state.params.label_topics, batch.labels)
    tokens = lda.token_bound(local.phi, labels, dirichlet.expected_log(local.gamma), batch.labels)
    return tokens - dirichlet_divergence(local.gamma, state.params.alpha)


def bound(state: Global, local: Local, batch: Batch) -> Float[Array, " documents"]:
    """Each document's evidence lower bound: LDA's on the labels, plus LDA's over the slots."""
    prior, log_mix = label_slots.prior_in(state, batch), _expected_log(local.mix)
    divergence = _log_beta(prior) - _log_beta(local.mix) + ((local.mix - prior) * log_mix).sum(-1)
    total = _label_bound(state, local, batch) - divergence
    likelihoods = _slot_log_likelihoods(state.params, batch)
    for q, logs, items in zip(local.slots, likelihoods, modalities(batch), strict=True):
        total += lda.token_bound(q, logs, log_mix, items)
    return total


def statistics(state: Global, local: Local, batch: Batch) -> Stats:
    """How often each topic or label is expected to have emitted each word."""
    parts = zip(local.slots, modalities(batch), label_slots.word_topics(state.params), strict=True)
    slots = label_slots.slots_of(state.params, batch)
    visual, *tags = (emission.slot_counts(q, items, slots, t.shape) for q, items, t in parts)
    n_labels = state.params.label_topics.shape[1]
    return Stats(emission.expected_counts(local.phi, batch.labels, n_labels), visual, tuple(tags))


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start with uniform word distributions, and slightly uneven label topics."""
    priors = as_arrays(priors)
    alpha = jnp.full(sizes.n_topics, priors.alpha)
    flat = label_slots.posterior_mean(alpha, priors, Stats.zeros(sizes, priors))
    uneven = topics.initial_topics(key, priors.label, sizes.n_topics, sizes.n_labels)
    if sizes.n_background:  # Equal components would stay equal for ever.
        shape = sizes.n_background, sizes.n_visual_words
        background = topics.initial_topics(jax.random.fold_in(key, 1), priors.visual, *shape)
        flat = flat._replace(visual_topics=flat.visual_topics.at[sizes.n_labels :].set(background))
    return Global(flat._replace(label_topics=uneven), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Start from even topic proportions, with q(θ′) at its prior."""
    gamma = lda.even_start(state.params.alpha, lda.lengths(batch.labels))
    phi = lda.responsibilities(state.params.label_topics, batch.labels, gamma)
    local = Local(gamma, phi, label_slots.prior_in(state, batch), ())
    return update_slots(state, local, batch)


def settled_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """A Local near its optimum, for a driver that keeps none between passes."""
    labels = [emission.evidence(state.params.label_topics, batch.labels)]
    gamma = lda.settled(state.params.alpha, labels, lda.lengths(batch.labels))
    local = init_local(key, state, batch)._replace(gamma=gamma)
    return in_turn((update_slots, update_mix), _SETTLING_STEPS, state, local, batch)


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Run the E-step on a batch, and return its expected counts and bounds."""
    # As in mmLDA, the label topics start afresh, unless going on gives the better bound.
    labels = [emission.evidence(state.params.label_topics, batch.labels)]
    gamma = lda.best_of_two(state.params.alpha, labels, local.gamma, lda.lengths(batch.labels))[0]
    local = update_phi(state, local._replace(gamma=gamma), batch)
    local = in_turn((update_slots, update_mix), _SLOT_STEPS, state, local, batch)
    return local, statistics(state, local, batch), Info(bound(state, local, batch))


def weighted_step(
    tag_weights: TagWeights, key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """`local_step`, with each modality's tokens weighted by λ.

    The weights apply to the counts in q(θ′) but not to the topics' counts, so the bound may fall.
    """
    token_weights = label_slots.token_weights(tag_weights, batch)
    pairs = zip((batch.regions, *batch.tags), token_weights, strict=True)
    weighted: list[Any] = [items._replace(weights=items.weights * w) for items, w in pairs]
    reweighted = batch._replace(regions=weighted[0], tags=tuple(weighted[1:]))
    local, _, info = local_step(key, state, local, reweighted)
    return local, statistics(state, local, batch), info


def update_topics(state: Global, stats: Stats) -> Global:
    """Each φ ∝ expected counts + β."""
    return Global(label_slots.posterior_mean(state.params.alpha, state.priors, stats), state.priors)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Run the M-step. It is deterministic, so the key is unused."""
    return update_topics(state, stats)


def prior_term(state: Global) -> Float[Array, ""]:
    """The log density of the parameters under their priors."""
    params, priors = state
    term = topics.log_prior(params.label_topics, priors.label)
    term += topics.log_prior(params.visual_topics, priors.visual)
    return term + sum(topics.log_prior(table, priors.tag) for table in params.tag_topics)


def kernel(priors: Priors, tag_weights: TagWeights = None) -> Kernel:
    """Variational EM for M3LDA (Nguyen, Zhan and Zhou 2013).

    The paper only samples, so docs/derivations.md derives these updates. With s ranging over a
    document's labels y_s and i over its regions, the E-step repeats:

        q(z_s = k) ∝ φ(y)(k, y_s) exp E[log θ_k]
        γ = α + Σ_s q(z_s)
        q(v_i = s) ∝ exp E[log θ′_s] Π_c φ(c)(y_s, c)^x_ic, and likewise q(g_i) for a tag
        q(θ′) = Dirichlet(α′ + Σ_i q(v_i) + Σ_i q(g_i))

    The M-step makes each φ proportional to its expected counts plus its β.

    The kernel predicts by the paper's five steps, but not with the settings of the `M3LDA`
    estimator. That sets η by the length of its training documents, which a kernel never sees, so
    here η is `priors.eta`. The kernel also runs 4 chains of 10 + 30 sweeps and not 16 of 10 + 25,
    because `verify` predicts thousands of times. To choose these settings, use the estimator.

    Args:
        priors: The model's priors.
        tag_weights: λ for each modality of tags. None counts every region and tag alike. With
            weights, the bound need not rise at every pass.

    Returns:
        The kernel.
    """
    updates = (
        Update(update_phi, {"phi": "simplex"}),
        Update(update_gamma, {"gamma": "positive"}),
        Update(update_slots, {"slots": "simplex"}),
        Update(update_mix, {"mix": "positive"}),
    )
    visual = topics.support(priors.visual)
    tables: Any = {"label_topics": "simplex", "visual_topics": visual, "tag_topics": "simplex"}
    m_step = Update(update_topics, tables)
    step = Partial(weighted_step, tag_weights)
    settings = five_steps.Settings(priors.eta, tag_weights=tag_weights)
    training = Kernel(
        *(Partial(init_global, priors), init_local, step, global_step, params),
        Partial(five_steps_blocked.predict, settings),
        prior_term,
        topic_counts=lda.expected_topic_counts,
        samples_to_predict=True,
        picks_labels=True,
        settled_local=settled_local,
        variational=Variational(
            init_local, updates, (m_step,), bound, statistics, guides.m3lda, merges_labels=False
        ),
    )
    return five_steps.with_prediction(training, priors.eta, settings, five_steps_blocked.predict)

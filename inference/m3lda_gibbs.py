"""Blocked Gibbs sampling for M3LDA. Equation numbers are those of Nguyen et al. 2013.

Eq. 2 and 3 integrate out θ′ and φ, which ties every token to the one before. Here both are drawn
from their conjugate posteriors instead. The stationary distribution is the same, and all regions
and tags of all documents can be drawn at once.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference import mmlda_gibbs
from mmtopics.inference.blocks import emission, gibbs, label_slots, topics
from mmtopics.inference.blocks.gibbs import Global
from mmtopics.inference.blocks.label_slots import PerSlot, Stats, TagWeights, modalities
from mmtopics.inference.blocks.lda_sweep import LdaTokens
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import take
from mmtopics.inference.numerics.draws import uniform
from mmtopics.inference.predictors import five_steps, five_steps_blocked
from mmtopics.inference.protocol import Conditional, Info, Kernel, Sampler, as_arrays
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.m3lda import Params, Priors


class Local(NamedTuple):
    """One draw of each label's topic (z), of θ′, and of the label of each region and tag."""

    z: Int[Array, "documents labels"]
    mix: PerSlot  # θ′
    # The label slot of each region (v), then of each tag (g).
    slots: tuple[Int[Array, "documents _"], ...]


def label_topics(state: Global, local: Local, batch: Batch) -> LdaTokens:
    """The label-topic part is LDA on the labels."""
    params = state.params
    return LdaTokens(params.label_topics, batch.labels, local.z, params.alpha)


def topic_counts(state: Global, local: Local, batch: Batch) -> Array:
    """How many of each document's labels have each topic."""
    return gibbs.count_assignments(local.z, batch.labels.weights, state.params.alpha.size)


def mix_posterior(tag_weights: TagWeights, state: Global, local: Local, batch: Batch) -> PerSlot:
    """θ′ | v, g ~ Dirichlet(N(CLn) + N(TLn) + α′): the first factor of eq. 2 and 3."""
    concentration = label_slots.prior_in(state, batch)
    token_weights = label_slots.token_weights(tag_weights, batch)
    for slots, items, weight in zip(local.slots, modalities(batch), token_weights, strict=True):
        counts = gibbs.count_assignments(slots, items.weights, concentration.shape[1])
        concentration += weight * counts
    return concentration


def slot_weights(
    modality: int, state: Global, local: Local, batch: Batch
) -> Float[Array, "documents width slots"]:
    """p(v_i = s | θ′, φ) ∝ θ′_s Π_c φ(label s, c)^x_ic."""
    table, items = label_slots.word_topics(state.params)[modality], modalities(batch)[modality]
    slots = label_slots.slots_of(state.params, batch)
    return local.mix[:, None] * emission.slot_likelihood(table, items, slots)[0]


def draw_slots(
    u: Float[Array, "documents width"], modality: int, state: Global, local: Local, batch: Batch
) -> Int[Array, "documents width"]:
    """Draw each item's slot from `slot_weights`. With few slots, the weights are not stored."""
    if local.mix.shape[1] > draws.MOST_UNROLLED:
        return draws.categorical(u, slot_weights(modality, state, local, batch))
    table, items = label_slots.word_topics(state.params)[modality], modalities(batch)[modality]
    columns = emission.slot_columns(table, items, label_slots.slots_of(state.params, batch))
    return draws.among(u, [local.mix[:, s, None] * column for s, column in enumerate(columns)])


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Flat topics, so that the first sweep assigns at random."""
    priors, nothing = as_arrays(priors), Stats.zeros(sizes, priors)
    flat = label_slots.posterior_mean(jnp.full(sizes.n_topics, priors.alpha), priors, nothing)
    return Global(flat, nothing, jnp.zeros((), int), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Start with every token unassigned."""
    slots = tuple(map(gibbs.unassigned, modalities(batch)))
    sources = label_slots.slots_of(state.params, batch)
    return Local(gibbs.unassigned(batch.labels), jnp.zeros(sources.weights.shape), slots)


def local_step(
    tag_weights: TagWeights, key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Draw the labels' topics, then θ′, then the slot of every region and tag."""
    topic_key, mix_key, *keys = jax.random.split(key, 2 + len(local.slots))
    z = label_topics(state, local, batch).redraw(topic_key, is_caption=True)
    mix = draws.dirichlet(mix_key, mix_posterior(tag_weights, state, local, batch))
    local = local._replace(z=z, mix=mix)
    slots = (
        draw_slots(uniform(keys[m], items.weights.shape), m, state, local, batch)
        for m, items in enumerate(modalities(batch))
    )
    local = local._replace(slots=tuple(slots))
    return local, statistics(state, local, batch), Info(jnp.zeros(len(z)))


def statistics(state: Global, local: Local, batch: Batch) -> Stats:
    """How often each topic or label emitted each word."""
    params, labels = state.params, jnp.asarray(label_slots.slots_of(state.params, batch).ids)
    starts = jnp.arange(0, labels.size, labels.shape[1])[:, None]
    each = zip(local.slots, modalities(batch), label_slots.word_topics(params), strict=True)
    visual, *tags = (
        emission.assigned_counts(take(labels.ravel(), starts + slots), items, *table.shape)
        for slots, items, table in each
    )
    label = emission.assigned_counts(local.z, batch.labels, *params.label_topics.shape)
    return Stats(label, visual, tuple(tags))


def stats_term(state: Global, stats: Stats) -> Array:
    """log p(labels, regions and tags | assignments)."""
    tags = map(emission.counts_log_likelihood, state.params.tag_topics, stats.tags)
    return sum(tags, start=mmlda_gibbs.stats_term(state, stats))


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """φ | assignments ~ Dirichlet(N + β): the second factor of eq. 2 and 3."""
    tables = topics.draw(key, label_slots.with_priors(state.priors, stats))
    return state.after(label_slots.as_params(state.params.alpha, tables), stats)


def params(state: Global) -> Params:
    """Posterior means under the counts averaged over sweeps."""
    return label_slots.posterior_mean(state.params.alpha, state.priors, state.average)


def to_sites(local: Local, batch: Batch) -> dict[str, Array]:
    """Give the Local as the model's sites, where θ′ is written as stick-breaking fractions.

    A fraction that θ′ does not depend on is set to ½.
    """
    left = jnp.cumsum(local.mix[:, ::-1], axis=1)[:, ::-1]
    needed = jnp.pad(left[:, 1:], ((0, 0), (0, 1))) > 0
    breaks = jnp.clip(jnp.where(needed, local.mix / left, 0.5), 1e-7, 1 - 1e-7)
    tags = {f"g_{index}": slots for index, slots in enumerate(local.slots[1:])}
    return {"z": local.z, "breaks": breaks[:, None], "v": local.slots[0], **tags}


def from_sites(sites: Mapping[str, Array], batch: Batch) -> Local:
    """Build a Local from the values of the NumPyro model's sites."""
    n_background = sites["breaks"].shape[-1] - batch.labels.weights.shape[1]
    prior = label_slots.slot_prior(Priors(), batch, n_background)
    needed = jnp.pad(prior[:, 1:], ((0, 0), (0, 1))) > 0
    share = jnp.where(needed, sites["breaks"][:, 0], 1)
    left = jnp.cumprod(jnp.pad(1 - share[:, :-1], ((0, 0), (1, 0)), constant_values=1), axis=1)
    tags = (sites[f"g_{index}"] for index in range(len(batch.tags)))
    return Local(sites["z"], share * left, (sites["v"], *tags))


def _slot_conditional(modality: int, state: Global, local: Local, batch: Batch) -> Array:
    weights = slot_weights(modality, state, local, batch)
    return weights / weights.sum(-1, keepdims=True)


def kernel(priors: Priors, tag_weights: TagWeights = None) -> Kernel:
    """Blocked Gibbs sampling for M3LDA (Nguyen, Zhan and Zhou 2013).

    It has the posterior of the paper's eq. 2 and 3, but draws θ′ and φ where they integrate them
    out, so that all regions and tags can be drawn at once. A sweep draws:

        p(z_s = k | the rest) ∝ (N_k + α_k) φ(y)(k, y_s), for each of a document's labels y_s
        θ′ ~ Dirichlet(α′ + the number of regions and tags that have each label)
        p(v_i = s | θ′, φ) ∝ θ′_s Π_c φ(c)(y_s, c)^x_ic, and likewise g_i for a tag
        each φ ~ Dirichlet(β + its counts)

    The kernel predicts by the paper's five steps, but not with the settings of the `M3LDA`
    estimator. That sets η by the length of its training documents, which a kernel never sees, so
    here η is `priors.eta`. The kernel also runs 4 chains of 10 + 30 sweeps and not 16 of 10 + 25,
    because `verify` predicts thousands of times. To choose these settings, use the estimator.

    Args:
        priors: The model's priors.
        tag_weights: λ for each modality of tags. None counts every region and tag alike. With
            weights, the chain has no known stationary distribution.

    Returns:
        The kernel.
    """
    step = Partial(local_step, tag_weights)
    conditionals = (
        Conditional("z", lambda *given: label_topics(*given).conditionals(), ("theta",)),
        Conditional("v", partial(_slot_conditional, 0)),
        Conditional("g_0", partial(_slot_conditional, 1)),
        Conditional("g_1", partial(_slot_conditional, 2)),
    )
    settings = five_steps.Settings(priors.eta, tag_weights=tag_weights)
    training = Kernel(
        *(Partial(init_global, priors), init_local, step, global_step, params),
        Partial(five_steps_blocked.predict, settings),
        stats_term=stats_term,
        topic_counts=topic_counts,
        samples=True,
        picks_labels=True,
        samples_to_predict=True,
        sampler=Sampler(to_sites, from_sites, conditionals),
    )
    return five_steps.with_prediction(training, priors.eta, settings, five_steps_blocked.predict)

"""Blocked Gibbs sampling for M3LDA. Equation numbers are those of Nguyen et al. 2013.

Eq. 2 and 3 integrate out θ′ and φ, which ties every token to the one before. Here both are drawn
from their conjugate posteriors instead. The stationary distribution is the same, and all regions
and tags of all documents can be drawn at once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, Num, PRNGKeyArray

from mmtopics.inference import draws, emission, gibbs, lda, m3lda_predict
from mmtopics.inference.kernel import Info, Kernel, as_arrays
from mmtopics.models.batch import Batch, Items, Sizes
from mmtopics.models.m3lda import Params, Priors

PerSlot = Float[Array, "documents slots"]


class Stats(NamedTuple):
    label: Num[Array, "topics labels"]
    # The regions, then each tag modality.
    words: tuple[Num[Array, "labels _"], ...]


class Global(NamedTuple):
    params: Params  # the latest draw
    average: Stats
    n_sweeps: Int[Array, ""]
    priors: Priors


class Local(NamedTuple):
    z: Int[Array, "documents slots"]
    # The label slot of each region (v), then of each tag (g).
    slots: tuple[Int[Array, "documents _"], ...]


def modalities(batch: Batch) -> tuple[Items, ...]:
    """The regions and each kind of tag, less those of documents without labels."""
    labelled = (lda.lengths(batch.labels) > 0)[:, None]
    return tuple(m._replace(weights=m.weights * labelled) for m in (batch.regions, *batch.tags))


def slot_prior(priors: Priors, batch: Batch) -> PerSlot:
    """α′ = η N_y / L_n, over the document's own labels."""
    n_labels = jnp.maximum(lda.lengths(batch.labels), 1)[:, None]
    return jnp.asarray(priors.eta * batch.labels.weights) / n_labels


def mix_posterior(state: Global, local: Local, batch: Batch) -> PerSlot:
    """θ′ | v, g ~ Dirichlet(N(CLn) + N(TLn) + α′): the first factor of eq. 2 and 3."""
    concentration = slot_prior(state.priors, batch)
    for slots, items in zip(local.slots, modalities(batch), strict=True):
        concentration += gibbs.tally(slots, items.weights, concentration.shape[1])
    return concentration


def slot_weights(
    topics: Array, mix: PerSlot, items: Items, batch: Batch
) -> tuple[Float[Array, "documents width slots"], Float[Array, "documents width"]]:
    """p(v_i = s | θ′, φ) ∝ θ′_s Π_c φ(label s, c)^x_ic, and the log of the factor taken out."""
    slots = jnp.asarray(batch.labels.ids)
    likelihood, log_factor = emission.slot_likelihood(topics, items, slots, mix > 0)
    return mix[:, None] * likelihood, log_factor


def draw_label_topics(
    key: PRNGKeyArray, params: Params, z: Int[Array, "documents slots"], batch: Batch
) -> tuple[Int[Array, "documents slots"], Float[Array, " documents"]]:
    """The label-topic part is LDA on the labels. Returns z and log p(labels | z)."""
    weights = jnp.asarray(batch.labels.weights)
    likelihood, _ = emission.likelihood(params.label_topics, batch.labels)
    chain, _, _ = gibbs.sweep(
        draws.uniform(key, z.shape),
        weights,
        gibbs.Chain(z, gibbs.tally(z, weights, params.alpha.size)),
        lambda n, others: gibbs.conditional(others + params.alpha[None], likelihood[:, n]),
    )
    chosen = params.label_topics[chain.assignments, batch.labels.ids]
    return chain.assignments, (weights * jnp.log(chosen)).sum(1)


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Flat topics, so that the first sweep assigns at random."""
    priors = as_arrays(priors)
    words = (sizes.n_visual_words, *sizes.n_tags)
    nothing = Stats(
        jnp.zeros((sizes.n_topics, sizes.n_labels)),
        tuple(jnp.zeros((sizes.n_labels, n_words)) for n_words in words),
    )
    alpha = jnp.full(sizes.n_topics, priors.alpha)
    return Global(_posterior_mean(alpha, priors, nothing), nothing, jnp.zeros((), int), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    def unassigned(items: Items) -> Array:
        return jnp.full(items.weights.shape, gibbs.UNASSIGNED, jnp.int32)

    return Local(unassigned(batch.labels), tuple(map(unassigned, modalities(batch))))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    draw, labels = state.params, jnp.asarray(batch.labels.ids)
    topic_key, mix_key, *keys = jax.random.split(key, 2 + len(local.slots))
    z, fit = draw_label_topics(topic_key, draw, local.z, batch)
    mix = draws.dirichlet(mix_key, mix_posterior(state, local, batch))
    slots, counts = [], []
    all_topics = draw.visual_topics, *draw.tag_topics
    for key, topics, items in zip(keys, all_topics, modalities(batch), strict=True):
        weights, log_factor = slot_weights(topics, mix, items, batch)
        slots.append(draws.categorical(draws.uniform(key, items.weights.shape), weights))
        label = jnp.take_along_axis(labels, slots[-1], axis=1)
        counts.append(emission.assigned_counts(label, items, *topics.shape))
        fit += (items.weights * (lda.safe_log(weights.sum(-1)) + log_factor)).sum(1)
    label_counts = emission.assigned_counts(z, batch.labels, *draw.label_topics.shape)
    return Local(z, tuple(slots)), Stats(label_counts, tuple(counts)), Info(fit)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """φ | assignments ~ Dirichlet(N + β): the second factor of eq. 2 and 3."""
    tables = _concentrations(state.priors, stats)
    keys = jax.random.split(key, len(tables))
    label, visual, *tags = map(draws.dirichlet, keys, tables)
    average = gibbs.running_average(state.average, stats, state.n_sweeps)
    draw = Params(state.params.alpha, label, visual, tuple(tags))
    return Global(draw, average, state.n_sweeps + 1, state.priors)


def params(state: Global) -> Params:
    """Posterior means under the counts averaged over sweeps."""
    return _posterior_mean(state.params.alpha, state.priors, state.average)


def _concentrations(priors: Priors, stats: Stats) -> list[Array]:
    visual, *tags = stats.words
    return [stats.label + priors.label, visual + priors.visual, *(t + priors.tag for t in tags)]


def _posterior_mean(alpha: Array, priors: Priors, stats: Stats) -> Params:
    label, visual, *tags = (t / t.sum(-1, keepdims=True) for t in _concentrations(priors, stats))
    return Params(alpha, label, visual, tuple(tags))


def kernel(priors: Priors, prediction: m3lda_predict.Settings | None = None) -> Kernel:
    predict = Partial(m3lda_predict.predict, prediction or m3lda_predict.Settings(priors.eta))
    start = Partial(init_global, priors)
    return Kernel(start, init_local, local_step, global_step, params, predict, samples=True)

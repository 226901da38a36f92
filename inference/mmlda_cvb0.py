"""Collapsed variational passes for mmLDA (CVB0; Asuncion et al. 2009), to start other kernels from.

This is a heuristic, which ascends no bound. Each token is left out of the counts that predict it,
so a rare word cannot hold itself in its first topic, as it does under variational EM. It takes only
words, and keeps K numbers for each distinct word of each document.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference import mmlda_cavi
from mmtopics.inference.blocks import topics
from mmtopics.inference.blocks.lda import Gamma
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import add_at, dot, row_sums, stored, take
from mmtopics.inference.protocol import Info, Kernel, as_arrays
from mmtopics.models.batch import Batch, Sizes
from mmtopics.models.mmlda import Params, Priors

# One table for the regions and one for the labels, with a row for each word.
ByWord = tuple[Float[Array, "_ topics"], ...]

# A pass reads counts that are carried on by this share of their last change. It halves the passes.
_MOMENTUM = 0.8


class Global(NamedTuple):
    """Each word's expected count in each topic, and the same carried on by its momentum."""

    counts: ByWord
    ahead: ByWord
    priors: Priors


class Local(NamedTuple):
    """Each entry's φ times its weight, and each document's topic counts, as in the Global."""

    mass: tuple[Float[Array, "documents _ topics"], ...]
    counts: Gamma
    ahead: Gamma


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start with nothing counted."""
    nothing = tuple(jnp.zeros((n, sizes.n_topics)) for n in (sizes.n_visual_words, sizes.n_labels))
    return Global(nothing, nothing, as_arrays(priors))


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Give each document random topic counts, which its tokens follow in the first pass."""
    shape = len(batch.regions.weights), state.counts[0].shape[1]
    mass = (jnp.zeros((*own.weights.shape, shape[1])) for own in (batch.regions, batch.labels))
    return Local(tuple(mass), jnp.zeros(shape), draws.uniform(key, shape) ** -0.3 - 1)


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, ByWord, Info]:
    """φ_nk ∝ (N_k − φ_nk + α) (N_kw − φ_nk + β) / Σ_w (N_kw + β)."""
    priors, masses, words = state.priors, [], []
    counts, objective = jnp.zeros_like(local.counts), jnp.zeros(len(local.counts))
    others = jnp.maximum(row_sums(local.ahead) - 1, 0) + priors.alpha * counts.shape[1]
    modalities: Any = (batch.regions, priors.visual), (batch.labels, priors.label)
    for (items, beta), mass, table in zip(modalities, local.mass, state.ahead, strict=True):
        weights = jnp.asarray(items.weights)
        own = mass * (1 / jnp.maximum(weights, 1))[..., None]
        in_document = jnp.maximum(local.ahead[:, None] - own, 0) + priors.alpha
        in_topic = jnp.maximum(take(table, jnp.asarray(items.ids)) - own, 0) + beta
        per_token = 1 / (dot(jnp.ones(len(table)), table) + len(table) * beta)
        odds = stored(in_document * in_topic * per_token[None, None])
        totals = row_sums(odds)
        masses.append(odds * (weights / totals)[..., None])
        words.append(add_at(jnp.zeros_like(table), jnp.asarray(items.ids), masses[-1]))
        counts += dot((weights / totals)[:, None], odds)[:, 0]
        objective += row_sums(weights * jnp.log(totals / others[:, None]))
    ahead = _carried_on(counts, local.counts)
    return Local(tuple(masses), counts, ahead), tuple(words), Info(objective)


def _carried_on(new: Array, old: Array) -> Array:
    return jnp.where(old > 0, jnp.maximum(new + _MOMENTUM * (new - old), 0), new)


def global_step(key: PRNGKeyArray, state: Global, counts: ByWord) -> Global:
    """Take this pass's counts."""
    return Global(counts, tuple(map(_carried_on, counts, state.counts)), state.priors)


def params(state: Global) -> Params:
    """β(k, ·) ∝ expected counts + prior."""
    (visual, label), priors = state.counts, state.priors
    return Params(
        jnp.full(visual.shape[1], priors.alpha),
        topics.estimate_topics(visual.T, priors.visual),
        topics.estimate_topics(label.T, priors.label),
    )


def kernel(priors: Priors) -> Kernel:
    """The kernel, whose objective is the log-probability of each token given all the others."""
    steps = Partial(init_global, priors), init_local, local_step, global_step
    return Kernel(*steps, params, mmlda_cavi.predict)

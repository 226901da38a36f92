"""Gibbs sampling for cLDA. Its global step is mmLDA's."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference import clda_cavi, mmlda_gibbs
from mmtopics.inference.blocks import at_once, emission, gibbs, lda, sweeps
from mmtopics.inference.blocks.gibbs import Global
from mmtopics.inference.blocks.sweeps import Sweep
from mmtopics.inference.mmlda_cavi import Stats
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import column_sums
from mmtopics.inference.numerics.draws import uniform
from mmtopics.inference.protocol import Conditional, Info, Kernel, Sampler
from mmtopics.models.batch import Batch
from mmtopics.models.clda import Priors

# So many words' factors are multiplied before a logarithm is taken. More could underflow.
_FACTORS = 4


class Local(NamedTuple):
    """The topic of each region (z), and the region that each caption word picked (y)."""

    z: Int[Array, "documents width"]
    y: Int[Array, "documents caption"]


def regions(state: Global, local: Local, batch: Batch) -> Sweep:
    """p(z_n = k | ·) ∝ (N_k + α_k) p(r_n | k) Π_m (Σ_j N_j β(j, w_m) + β(k, w_m)).

    N counts the other regions. y is summed out, or a picked region could never change its topic.
    """
    params, words = state.params, lda.caption(batch)
    visual = sweeps.logs_by_position(params.visual_topics, batch.regions)
    alpha = gibbs.sweep_alpha(params.alpha, local.z)
    # Padding is a word that every topic explains equally well.
    by_word = emission.likelihood(params.label_topics, words)[0]
    by_word = jnp.where(words.weights[..., None] > 0, by_word / by_word.max(-1, keepdims=True), 1)
    missing = (0, 0), (0, -by_word.shape[1] % _FACTORS), (0, 0)
    by_word = jnp.pad(by_word, missing, constant_values=1).transpose(1, 2, 0)
    factors = [by_word[start::_FACTORS] for start in range(_FACTORS)]

    def odds_at(n: Array, others: Array) -> Array:
        def with_words(logs: Array, some: list[Array]) -> tuple[Array, None]:
            product = math.prod(column_sums(own * others)[None] + own for own in some)
            return logs + lda.safe_log(jnp.asarray(product)), None

        logs, _ = jax.lax.scan(with_words, visual[n], factors)
        return sweeps.odds_from(others + alpha[:, None], logs)

    return Sweep(local.z, batch.regions.weights, params.alpha.size, odds_at)


def regions_at_once(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> Int[Array, "documents width"]:
    """Draw θ, then p(z_n = k | θ, y) ∝ θ_k p(r_n | k) Π β(k, w_m) over the words that pick n."""
    params, words = state.params, lda.caption(batch)
    counts = mmlda_gibbs.region_topic_counts(state, local, batch)
    has_picked = (words.weights > 0) & (local.y != sweeps.UNASSIGNED)
    by_word = jnp.where(
        has_picked[..., None], emission.log_likelihood(params.label_topics, words), 0
    )
    logs = emission.log_likelihood(params.visual_topics, batch.regions)
    logs = logs.at[jnp.arange(len(logs))[:, None], local.y].add(by_word)
    return at_once.redraw(key, counts, params.alpha, logs)


def picks(state: Global, local: Local, batch: Batch) -> Float[Array, "documents caption width"]:
    """p(y_m = n | z) ∝ β(z_n, w_m)."""
    words = jnp.asarray(batch.labels.ids)[..., None]
    odds = state.params.label_topics[local.z[:, None], words] * batch.regions.weights[:, None]
    return jnp.asarray(odds / jnp.maximum(odds.sum(-1, keepdims=True), 1e-35))


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Start with every token unassigned."""
    return Local(gibbs.unassigned(batch.regions), gibbs.unassigned(batch.labels))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Redraw the regions' topics, and then the region that each caption word picks."""
    region_key, pick_key = jax.random.split(key)
    if at_once.is_wanted():
        local = local._replace(z=regions_at_once(region_key, state, local, batch))
    else:
        local = local._replace(z=regions(state, local, batch).redraw(region_key))
    y = draws.categorical(uniform(pick_key, local.y.shape), picks(state, local, batch))
    s = jnp.take_along_axis(local.z, y, axis=1)
    counts = mmlda_gibbs.region_topic_counts(state, local, batch)
    words = lda.caption(batch)
    stats, info = mmlda_gibbs.summarise(state.params, local.z, batch.regions, s, words, counts)
    return local._replace(y=y), stats, info


def from_sites(sites: Mapping[str, Array], batch: Batch) -> Local:
    """Build a Local from the values of the NumPyro model's sites."""
    return Local(sites["z"], sites["y"])


def kernel(priors: Priors) -> Kernel:
    """Gibbs sampling for cLDA (Blei and Jordan 2003), with θ integrated out.

    A sweep redraws each region's topic with y summed out, and then each word's region:

        p(z_n = k | the rest) ∝ (N_k + α_k) p(r_n | k) Π_m (Σ_j N_j β(j, w_m) + β(k, w_m))
        p(y_m = n | z) ∝ β(z_n, w_m)

    N counts the document's other regions by topic. The topics are then drawn as in mmLDA. On an
    accelerator, a sweep draws θ, and then all the regions at once given y.

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    conditionals = (
        Conditional("z", lambda *given: regions(*given).conditionals(), ("theta", "y")),
        Conditional("y", picks, ("theta",)),
    )
    return mmlda_gibbs.kernel(priors)._replace(
        init_local=init_local,
        local_step=local_step,
        predict=clda_cavi.predict,
        explain=clda_cavi.explain,
        topic_counts=mmlda_gibbs.region_topic_counts,
        sums_by_products=False,
        sampler=Sampler(mmlda_gibbs.to_sites, from_sites, conditionals),
    )

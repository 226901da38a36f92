"""Gibbs sampling for mmLDA.

θ is integrated out. The topics are drawn, so that all documents can be sampled in parallel.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Int, PRNGKeyArray

from mmtopics.inference import mmlda_cavi
from mmtopics.inference.blocks import emission, gibbs, topics
from mmtopics.inference.blocks.gibbs import Global
from mmtopics.inference.blocks.lda_sweep import LdaTokens
from mmtopics.inference.mmlda_cavi import Stats
from mmtopics.inference.protocol import Conditional, Info, Kernel, Sampler
from mmtopics.models.batch import Batch, Items, Sizes
from mmtopics.models.mmlda import Priors


class Local(NamedTuple):
    """The topic of each region (z) and of each label (s)."""

    z: Int[Array, "documents width"]
    s: Int[Array, "documents caption"]


def regions(state: Global, local: Local, batch: Batch) -> LdaTokens:
    """The conditionals of the regions' topics, given those of the labels."""
    params = state.params
    caption = gibbs.count_assignments(local.s, batch.labels.weights, params.alpha.size)
    return LdaTokens(params.visual_topics, batch.regions, local.z, params.alpha, caption)


def labels(state: Global, local: Local, batch: Batch) -> LdaTokens:
    """The conditionals of the labels' topics, given those of the regions."""
    params, region_counts = state.params, region_topic_counts(state, local, batch)
    return LdaTokens(params.label_topics, batch.labels, local.s, params.alpha, region_counts)


def region_topic_counts(state: Global, local: Any, batch: Batch) -> Array:
    """How many of each document's regions have each topic."""
    return gibbs.count_assignments(local.z, batch.regions.weights, state.params.alpha.size)


def topic_counts(state: Global, local: Local, batch: Batch) -> Array:
    """How many of each document's regions and labels together have each topic."""
    caption = gibbs.count_assignments(local.s, batch.labels.weights, state.params.alpha.size)
    return region_topic_counts(state, local, batch) + caption


def summarise(
    params: Any, z: Array, regions: Items, s: Array, caption: Items, counts: Array
) -> tuple[Stats, Info]:
    """A sweep's word counts, and each document's log p(assignments) from its topic `counts`."""
    visual = emission.assigned_counts(z, regions, *params.visual_topics.shape)
    label = emission.assigned_counts(s, caption, *params.label_topics.shape)
    return Stats(visual, label), Info(gibbs.log_prior(counts, params.alpha))


def stats_term(state: Global, stats: Any) -> Array:
    """log p(words | assignments)."""
    visual = emission.counts_log_likelihood(state.params.visual_topics, stats.visual)
    return visual + emission.counts_log_likelihood(state.params.label_topics, stats.label)


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    """Start from the variational kernel's first parameters, with no sweeps averaged yet."""
    start, priors = mmlda_cavi.init_global(priors, key, sizes)
    visual = topics.zero_counts(priors.visual, *start.visual_topics.shape)
    nothing = Stats(visual, jnp.zeros_like(start.label_topics))
    return Global(start, nothing, jnp.zeros((), int), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    """Start with every token unassigned."""
    return Local(gibbs.unassigned(batch.regions), gibbs.unassigned(batch.labels))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Redraw the topic of every region, and then of every label."""
    region_key, label_key = jax.random.split(key)
    local = local._replace(z=regions(state, local, batch).redraw(region_key))
    local = local._replace(s=labels(state, local, batch).redraw(label_key, is_caption=True))
    counts = topic_counts(state, local, batch)
    return local, *summarise(state.params, local.z, batch.regions, local.s, batch.labels, counts)


def draw_topics(key: PRNGKeyArray, state: Global, stats: Any) -> Any:
    """β | assignments: for words, Dirichlet(counts + prior)."""
    tables = (stats.visual, state.priors.visual), (stats.label, state.priors.label)
    visual, label = topics.draw(key, tables)
    return state.params._replace(visual_topics=visual, label_topics=label)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Draw new topics, and add this sweep's counts to the running average."""
    return state.after(draw_topics(key, state, stats), stats)


def params(state: Global) -> Any:
    """Posterior means under the counts averaged over sweeps."""
    latest = mmlda_cavi.Global(state.params, state.priors)
    return mmlda_cavi.update_topics(latest, state.average).params


def to_sites(local: Any, batch: Batch) -> dict[str, Array]:
    """Give the Local's fields as values of the NumPyro model's sites."""
    return dict(local._asdict())


def from_sites(sites: Mapping[str, Array], batch: Batch) -> Local:
    """Build a Local from the values of the NumPyro model's sites."""
    return Local(sites["z"], sites["s"])


def kernel(priors: Priors) -> Kernel:
    """Gibbs sampling for mmLDA (Blei and Jordan 2003), with θ integrated out.

    A sweep redraws the topic of each region and label, and then the topics themselves:

        p(z_n = k | the rest) ∝ (N_k + α_k) β(k, w_n)
        β(k, ·) ~ Dirichlet(prior + the counts of the words assigned to k)

    N_k counts the document's other regions and labels that have topic k. The fitted parameters are
    posterior means under the counts averaged over sweeps. On an accelerator, a sweep draws θ, and
    then all the regions at once.

    Args:
        priors: The model's `Priors`.

    Returns:
        A kernel for `fit`, `predict` and `verify`.
    """
    conditionals = (
        Conditional("z", lambda *given: regions(*given).conditionals(), ("theta",)),
        Conditional("s", lambda *given: labels(*given).conditionals(), ("theta",)),
    )
    return Kernel(
        *(Partial(init_global, priors), init_local, local_step, global_step, params),
        mmlda_cavi.predict,
        stats_term=stats_term,
        explain=mmlda_cavi.explain,
        topic_counts=topic_counts,
        samples=True,
        sums_by_products=True,
        sampler=Sampler(to_sites, from_sites, conditionals),
    )

"""Gibbs sampling for mmLDA. θ is integrated out; the topics are drawn, so documents run apart."""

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
from mmtopics.models.mmlda import Params, Priors


class Local(NamedTuple):
    z: Int[Array, "documents width"]
    s: Int[Array, "documents caption"]


def regions(state: Global, local: Local, batch: Batch) -> LdaTokens:
    params = state.params
    caption = gibbs.tally(local.s, batch.labels.weights, params.alpha.size)
    return LdaTokens(params.visual_topics, batch.regions, local.z, params.alpha, caption)


def labels(state: Global, local: Local, batch: Batch) -> LdaTokens:
    params, pictured = state.params, region_topic_counts(state, local, batch)
    return LdaTokens(params.label_topics, batch.labels, local.s, params.alpha, pictured)


def region_topic_counts(state: Global, local: Any, batch: Batch) -> Array:
    return gibbs.tally(local.z, batch.regions.weights, state.params.alpha.size)


def topic_counts(state: Global, local: Local, batch: Batch) -> Array:
    caption = gibbs.tally(local.s, batch.labels.weights, state.params.alpha.size)
    return region_topic_counts(state, local, batch) + caption


def summarise(
    params: Any, z: Array, regions: Items, s: Array, caption: Items, counts: Array
) -> tuple[Stats, Info]:
    """The word counts, and log p(the topic `counts`)."""
    visual = emission.assigned_counts(z, regions, *params.visual_topics.shape)
    label = emission.assigned_counts(s, caption, *params.label_topics.shape)
    return Stats(visual, label), Info(gibbs.log_prior(counts, params.alpha))


def stats_term(state: Global, stats: Any) -> Array:
    """log p(words | assignments)."""
    visual = emission.tally_log_likelihood(state.params.visual_topics, stats.visual)
    return visual + emission.tally_log_likelihood(state.params.label_topics, stats.label)


def init_global(priors: Priors, key: PRNGKeyArray, sizes: Sizes) -> Global:
    start, priors = mmlda_cavi.init_global(priors, key, sizes)
    visual = topics.zero_counts(priors.visual, *start.visual_topics.shape)
    nothing = Stats(visual, jnp.zeros_like(start.label_topics))
    return Global(start, nothing, jnp.zeros((), int), priors)


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
    return Local(gibbs.unassigned(batch.regions), gibbs.unassigned(batch.labels))


def local_step(
    key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    region_key, label_key = jax.random.split(key)
    local = local._replace(z=regions(state, local, batch).redraw(region_key))
    local = local._replace(s=labels(state, local, batch).redraw(label_key))
    counts = topic_counts(state, local, batch)
    return local, *summarise(state.params, local.z, batch.regions, local.s, batch.labels, counts)


def draw_topics(key: PRNGKeyArray, state: Global, stats: Any) -> Any:
    """β | assignments: for words, Dirichlet(counts + prior)."""
    tables = (stats.visual, state.priors.visual), (stats.label, state.priors.label)
    visual, label = topics.draw(key, tables)
    return state.params._replace(visual_topics=visual, label_topics=label)


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    return state.after(draw_topics(key, state, stats), stats)


def params(state: Global) -> Any:
    """Posterior means under the counts averaged over sweeps."""
    latest = mmlda_cavi.Global(state.params, state.priors)
    means: Params = mmlda_cavi.update_topics(latest, state.average).params
    return means


def to_sites(local: Any, batch: Batch) -> dict[str, Array]:
    return dict(local._asdict())


def from_sites(sites: Mapping[str, Array], batch: Batch) -> Local:
    return Local(sites["z"], sites["s"])


def kernel(priors: Priors) -> Kernel:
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
        sampler=Sampler(to_sites, from_sites, conditionals),
    )

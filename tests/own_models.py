"""Models that a user might write, with no private import. The command loads this file too."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import entr

from mmtopics import MMLDA, TopicModel
from mmtopics.inference import Prediction, Update, blocks
from mmtopics.models import Gaussian, Vectors, parts


class Priors(NamedTuple):
    mixing: float = 1.5
    visual: float = 0.6
    label: float = 0.7


class Params(NamedTuple):
    mixing: jax.Array
    visual_topics: jax.Array
    label_topics: jax.Array


class RatedParams(NamedTuple):
    mixing: jax.Array
    visual_topics: jax.Array
    label_topics: jax.Array
    means: jax.Array


class Local(NamedTuple):
    q: jax.Array


def mixture(batch, sizes, priors):
    """All of a document's regions and labels come from one topic."""
    n_topics = sizes.n_topics
    mixing = numpyro.sample("mixing", dist.Dirichlet(jnp.full(n_topics, priors.mixing)))
    visual = parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, priors.visual)
    label = parts.draw_topics("label_topics", n_topics, sizes.n_labels, priors.label)
    with parts.documents(batch):
        z = parts.assign("z", mixing)
        with parts.each("region", batch.regions.weights):
            parts.emit("regions", visual, z, batch.regions)
        with parts.each("label", batch.labels.weights):
            parts.emit("labels", label, z, batch.labels)
    return z


def rated(batch, sizes, priors):
    """The topic also sets a response, "stars", about the covariate "usual"."""
    z = mixture(batch, sizes, priors)
    means = parts.draw_topics("means", sizes.n_topics, 1, Gaussian(0.5))
    with parts.documents(batch):
        stars = dist.Normal(batch.extras["usual"] + means[z, 0])
        numpyro.sample("rating", stars, obs=batch.extras["stars"])


def rated_lda(batch, sizes, priors):
    """It has no kernel, so one is derived."""
    visual = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, 0.3)
    label = parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, 0.05)
    weights = numpyro.sample("weights", dist.Normal(0, 3).expand([sizes.n_topics]).to_event(1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, 0.1)))
        parts.emit_from_mixture("regions", visual, theta, batch.regions)
        parts.emit_from_mixture("labels", label, theta, batch.labels)
        numpyro.sample("stars", dist.Normal(theta @ weights, 0.5), obs=batch.extras["stars"])


def guide(local, batch):
    with parts.documents(batch):
        parts.assign("z", local.q[:, None])


def make_kernel(priors, items_of, masked=True):
    """For a mixture whose topics emit what `items_of` gives: regions, labels and so on."""

    def log_joint(params, each):
        logs = (
            (items.weights[..., None] * blocks.log_likelihood(topics, items)).sum(1)
            for topics, items in zip(params[1:], each, strict=False)
        )
        return jnp.log(params.mixing)[None] + sum(logs)

    def update(params, local, batch):
        return Local(jax.nn.softmax(log_joint(params, items_of(batch))))

    def bound(params, local, batch):
        return (local.q * log_joint(params, items_of(batch)) + entr(local.q)).sum(-1)

    def statistics(params, local, batch):
        q = local.q * batch.mask[:, None] if masked else local.q
        pairs = zip(params[1:], items_of(batch), strict=True)
        return q.sum(0), *(blocks.expected_counts(q[:, None], i, t.shape[1]) for t, i in pairs)

    def predict(keys, params, batch):
        shares = jax.nn.softmax(log_joint(params, [batch.regions])) @ params.label_topics
        return Prediction(shares, shares[:, None])

    def shapes(sizes):
        k = sizes.n_topics
        return ((k,), (k, sizes.n_visual_words), (k, sizes.n_labels), (k, 1))[: len(priors)]

    def start(key, params, batch):
        return update(params, None, batch)

    updates = [Update(update, {"q": "simplex"})]
    return blocks.variational_em(priors, shapes, start, updates, bound, statistics, predict, guide)


def mixture_kernel(priors, masked=True):
    return make_kernel(Params(*priors), lambda batch: (batch.regions, batch.labels), masked)


def rated_kernel(priors):
    def items_of(batch):
        residual = (batch.extras["stars"] - batch.extras["usual"])[..., None]
        return batch.regions, batch.labels, Vectors(residual, batch.mask[:, None])

    return make_kernel(RatedParams(*priors, Gaussian(0.5)), items_of)


mine = TopicModel(mixture, 8, priors=Priors(), kernel=mixture_kernel, max_iter=10)
with_stars = TopicModel(rated, 8, priors=Priors(), kernel=rated_kernel, max_iter=10)


class Timid(MMLDA):
    def label_scores(self, corpus):
        return super().label_scores(corpus) / 2

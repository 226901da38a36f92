"""Models unlike the gallery's: some that a kernel is derived for, and some that are refused."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from mmtopics.models import Gaussian, m3lda, parts


def topics_of(sizes, beta=0.6, name="visual_topics"):
    return parts.draw_topics(name, sizes.n_topics, sizes.n_visual_words, beta)


def label_topics_of(sizes):
    return parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, 0.7)


def theta_of(sizes, alpha=0.8):
    return numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))


def one_topic(batch, sizes, priors):
    """Continuous regions, and a choice for the whole document."""
    mixing = numpyro.sample("mixing", dist.Dirichlet(jnp.full(sizes.n_topics, 2.0)))
    means, label = topics_of(sizes, Gaussian(2.0)), label_topics_of(sizes)
    with parts.documents(batch):
        z = parts.assign("z", mixing)
        with parts.each("region", batch.regions.weights):
            parts.emit("regions", means, z, batch.regions)
        with parts.each("label", batch.labels.weights):
            parts.emit("labels", label, z, batch.labels)


def plain_numpyro(batch, sizes, priors):
    """A Bernoulli switch for each token, written without `assign` or `emit`."""
    topics = topics_of(sizes)
    common = numpyro.sample("common", dist.Dirichlet(jnp.ones(sizes.n_visual_words)))
    with parts.documents(batch):
        theta, share = theta_of(sizes), numpyro.sample("share", dist.Beta(1.0, 2.0))
        with parts.each("region", batch.regions.weights):
            z = numpyro.sample("z", dist.Categorical(theta))
            switch = numpyro.sample("switch", dist.Bernoulli(share))
            chances = jnp.where(switch[..., None] == 1, common, topics[z])
            numpyro.sample("regions", dist.Categorical(chances), obs=batch.regions.ids)


def linked(batch, sizes, priors):
    """A stochastic matrix leads from the regions' topics to the labels'."""
    visual, label = topics_of(sizes), label_topics_of(sizes)
    link = parts.draw_topics("link", sizes.n_topics, sizes.n_topics, 0.7)
    with parts.documents(batch):
        theta = theta_of(sizes)
        parts.emit_from_mixture("regions", visual, theta, batch.regions)
        parts.emit_from_mixture("labels", label, theta @ link, batch.labels)


def learned_priors(batch, sizes, priors):
    alpha = numpyro.sample("alpha", dist.LogNormal(0, 0.2).expand([sizes.n_topics]).to_event(1))
    topics = topics_of(sizes, numpyro.sample("beta", dist.LogNormal(0, 0.2)))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, theta_of(sizes, alpha), batch.regions)


def logit_topics(batch, sizes, priors):
    """Topics that take gradient steps, and a count as a response."""
    shape = sizes.n_topics, sizes.n_visual_words
    logits = numpyro.sample("logits", dist.Normal(0, 1.5).expand(shape).to_event(2))
    rates = numpyro.sample("rates", dist.Normal().expand(shape[:1]).to_event(1))
    with parts.documents(batch):
        theta = theta_of(sizes)
        parts.emit_from_mixture("regions", jax.nn.softmax(logits), theta, batch.regions)
        numpyro.sample("likes", dist.Poisson(jnp.exp(theta @ rates)), obs=batch.extras["likes"])


def m3lda_with_a_dirichlet(batch, sizes, priors):
    """The stock model breaks a stick for its label mix, which has no exact update."""
    params, (ids, counts) = m3lda.draw_params(sizes, priors), batch.labels
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(params.alpha))
        parts.emit_from_mixture("labels", params.label_topics, theta, batch.labels)
        prior = priors.eta * counts / jnp.maximum(counts.sum(1, keepdims=True), 1)
        mix = numpyro.sample("mix", dist.Dirichlet(prior[:, None]))
        by_label = mix @ jax.nn.one_hot(ids, sizes.n_labels)
        parts.emit_from_mixture("regions", params.visual_topics, by_label, batch.regions)
        parts.emit_from_mixture("tags_0", params.tag_topics[0], by_label, batch.tags[0])


HANDLED = "one_topic", "plain_numpyro", "linked", "learned_priors", "logit_topics"


def on_mean_topic(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = theta_of(sizes)
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", topics, z, batch.regions)
        numpyro.sample("y", dist.Normal(z.mean(1, keepdims=True)), obs=batch.extras["x"])


def markov(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = theta_of(sizes)
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", topics, jnp.roll(z, 1, axis=1), batch.regions)


def batch_standardised(batch, sizes, priors):
    topics, x = topics_of(sizes), batch.extras["x"]
    with parts.documents(batch):
        theta = theta_of(sizes)
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.sample("y", dist.Normal(theta[..., 0]), obs=x - x.mean())


def thresholded(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = theta_of(sizes)
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.sample("y", dist.Normal(1.0 * (theta[..., 0] > 0.5)), obs=batch.extras["x"])


def shared_choice(batch, sizes, priors):
    topics, is_on = topics_of(sizes), numpyro.sample("is_on", dist.Bernoulli(0.5))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, theta_of(sizes, 1.0 + is_on), batch.regions)


def funnel(batch, sizes, priors):
    spread = numpyro.sample("spread", dist.HalfNormal())
    shape = sizes.n_topics, sizes.n_visual_words
    logits = numpyro.sample("logits", dist.Normal(0, spread).expand(shape).to_event(2))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", jax.nn.softmax(logits), theta_of(sizes), batch.regions)


REFUSED = {
    "on_mean_topic": "'y' depends on the tokens' 'z' together",
    "markov": "'regions' depends on the choices of other tokens",
    "batch_standardised": "'y' has a density that changes with the other documents",
    "thresholded": "'y' depends on 'theta' only through a step",
    "shared_choice": "'is_on' is a discrete variable that all documents share",
    "funnel": "'logits' has a prior whose spread 'spread' is learned too",
}

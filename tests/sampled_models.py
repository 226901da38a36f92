"""Models that each need another of the derived sampler's steps."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from mmtopics.models import parts

GROUPS = {"group": np.arange(6) % 3}


def topics_of(sizes, beta=0.6):
    return parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)


def proportions(sizes, alpha=0.8):
    return numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))


def explicit(batch, topics, theta):
    with parts.each("region", batch.regions.weights):
        z = parts.assign("z", theta)
        parts.emit("regions", topics, z, batch.regions)
    return z


def random_effects(batch, sizes, priors, centred=True, n_groups=3):
    topics, spread = topics_of(sizes), numpyro.sample("spread", dist.HalfNormal(1.0))
    prior = dist.Normal(0, spread if centred else 1).expand([n_groups, sizes.n_topics])
    effects = numpyro.sample("effects", prior.to_event(2)) * (1 if centred else spread)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.exp(effects[batch.extras["group"]])))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)


def non_centred(batch, sizes, priors, n_groups=3):
    random_effects(batch, sizes, priors, False, n_groups)


def logistic_normal(batch, sizes, priors):
    topics, mean = topics_of(sizes), numpyro.sample("mean", dist.Normal().expand([2]).to_event(1))
    sd = numpyro.sample("sd", dist.LogNormal(0, 0.5))
    with parts.documents(batch):
        eta = numpyro.sample("eta", dist.Normal(mean, sd).to_event(1))
        theta = jax.nn.softmax(jnp.concatenate([eta, 0 * eta[..., :1]], -1))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)


def learned_smoothing(batch, sizes, priors):
    alpha, beta = (numpyro.sample(name, dist.Gamma(4.0, 5.0)) for name in ("alpha", "beta"))
    topics = topics_of(sizes, beta)
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, proportions(sizes, alpha), batch.regions)


def clusters(batch, sizes, priors):
    topics, shares = topics_of(sizes), numpyro.sample("shares", dist.Dirichlet(jnp.ones(2)))
    alphas = jnp.array([[3.0, 0.5, 0.5], [0.5, 0.5, 2.0]])
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(alphas[parts.assign("cluster", shares)]))
        explicit(batch, topics, theta)


def by_product(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        words = dist.Categorical(proportions(sizes) @ topics)
        with parts.each("region", batch.regions.weights):
            numpyro.sample("regions", words, obs=batch.regions.ids)


def by_row(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = proportions(sizes)
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            numpyro.sample("regions", dist.Categorical(topics[z]), obs=batch.regions.ids)


def on_theta(batch, sizes, priors):
    topics = topics_of(sizes)
    weights = numpyro.sample("weights", dist.Normal(0, 2).expand([sizes.n_topics]).to_event(1))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, theta := proportions(sizes), batch.regions)
        numpyro.sample("stars", dist.Normal(theta @ weights, 0.5), obs=batch.extras["stars"])


def on_z(batch, sizes, priors, mean=parts.mean_choice):
    topics = topics_of(sizes)
    weights = numpyro.sample("weights", dist.Normal(0, 2).expand([sizes.n_topics]).to_event(1))
    with parts.documents(batch):
        z_mean = mean(
            explicit(batch, topics, proportions(sizes)), batch.regions.weights, sizes.n_topics
        )
        numpyro.sample("stars", dist.Normal(z_mean @ weights, 0.5), obs=batch.extras["stars"])


def on_z_by_product(batch, sizes, priors):
    def mean(z, weights, n_topics):
        return jnp.einsum("dn,dnk->dk", weights, jax.nn.one_hot(z, n_topics))[:, None] / 3

    on_z(batch, sizes, priors, mean)


def on_z_with_padding(batch, sizes, priors):
    on_z(batch, sizes, priors, lambda z, _, n: jax.nn.one_hot(z, n).mean(1, keepdims=True))


def echoing(batch, sizes, priors):
    """Each word comes from the topic of the token before it, or of the first."""
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = proportions(sizes)
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", topics, jnp.hstack([z[:, :1], z[:, :-1]]), batch.regions)


def gaussian(batch, sizes, priors):
    topics = topics_of(sizes, parts.Gaussian(2.0))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, proportions(sizes), batch.regions)


def counted(batch, sizes, priors):
    shape = sizes.n_topics, sizes.n_visual_words
    topics = numpyro.sample("visual_topics", dist.Gamma(1.5, 2.0).expand(shape).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Gamma(2.0, 3.0).expand(shape[:1]).to_event(1))
        parts.emit_counts("regions", theta @ topics, batch.regions)


def by_one_hot(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = proportions(sizes)
        with parts.each("region", batch.regions.weights):
            rows = jax.nn.one_hot(parts.assign("z", theta), sizes.n_topics) @ topics
            numpyro.sample("regions", dist.Categorical(rows), obs=batch.regions.ids)


def junk_or_not(batch, sizes, priors):
    """Both kinds of document have even words, so the posterior of `share` is its prior."""
    even = jnp.full((sizes.n_topics, sizes.n_visual_words), 1 / sizes.n_visual_words)
    share = numpyro.sample("share", dist.Beta(5.0, 5.0))
    with parts.documents(batch):
        is_real = numpyro.sample("is_real", dist.Bernoulli(share)) == 1
        theta = proportions(sizes)
        with numpyro.handlers.mask(mask=is_real):
            parts.emit_from_mixture("regions", even, theta, batch.regions)
        with numpyro.handlers.mask(mask=~is_real), parts.each("junk", batch.regions.weights):
            parts.emit("junk words", even, jnp.zeros((1, 1), int), batch.regions)


def stars_by_group(batch, sizes, priors):
    topics, spread = topics_of(sizes), numpyro.sample("spread", dist.HalfCauchy(2.5))
    effects = spread * numpyro.sample("raw", dist.Normal().expand([3]).to_event(1))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, proportions(sizes), batch.regions)
        numpyro.sample(
            "stars", dist.Normal(effects[batch.extras["group"]], 0.5), obs=batch.extras["stars"]
        )


def exposed(batch, sizes, priors):
    topics = topics_of(sizes)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Gamma(2.0, 0.1).expand([sizes.n_topics]).to_event(1))
        parts.emit_counts(
            "regions", (theta * batch.extras["days"][..., None]) @ topics, batch.regions
        )


def sharp_labels(batch, sizes, priors):
    """Its labels are far from linear in θ, and it has no variational kernel."""
    topics = topics_of(sizes)
    with parts.documents(batch):
        z = explicit(batch, topics, theta := proportions(sizes))
        z_mean = parts.mean_choice(z, batch.regions.weights, sizes.n_topics)
        with parts.each("label", batch.labels.weights):
            logits = 8 * (theta + 0 * z_mean) @ jnp.eye(sizes.n_topics, sizes.n_labels)
            numpyro.sample("labels", dist.Categorical(logits=logits), obs=batch.labels.ids)

"""Twelve topic models, for `TopicModel` to derive training code from. Copy one and change it.

mmtopics train DATA --model gallery.py:correlated --out my.model
"""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from mmtopics.models import parts


def labeled(batch, sizes, priors, alpha=0.1, beta=0.1):
    """Labeled LDA (Ramage et al. 2009): each word comes from one of its document's labels."""
    topics = parts.draw_topics("visual_topics", sizes.n_labels, sizes.n_visual_words, beta)
    ids, counts = batch.labels
    ids = jnp.where(counts > 0, ids, ids[:, :1])  # So that padding offers no other label's topic.
    has_labels = counts.sum(1, keepdims=True) > 0
    with parts.documents(batch):
        # θ has an entry for each place in the list of labels. Padding gets next to nothing.
        theta = numpyro.sample("theta", dist.Dirichlet(alpha * counts[:, None] + 1e-8))
        with parts.each("region", batch.regions.weights * has_labels):
            place = parts.assign("place", theta)
            parts.emit("regions", topics, jnp.take_along_axis(ids, place, 1), batch.regions)


def supervised(batch, sizes, priors, alpha=0.1, beta=0.1):
    """Supervised LDA (Blei and McAuliffe 2007), with a real response on θ."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    weights = numpyro.sample("weights", dist.Normal(0, 3).expand([sizes.n_topics]).to_event(1))
    noise = numpyro.sample("noise", dist.LogNormal(0, 1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.sample("stars", dist.Normal(theta @ weights, noise), obs=batch.extras["stars"])


def classifying(batch, sizes, priors, alpha=0.1, beta=0.1, n_classes=8, spread=10.0):
    """Supervised LDA with a class as its response on θ (Wang, Blei and Fei-Fei 2009)."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    shape = sizes.n_topics, n_classes
    weights = numpyro.sample("weights", dist.Normal(0, spread).expand(shape).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.sample("kind", dist.Categorical(logits=theta @ weights), obs=batch.extras["kind"])


def regression(batch, sizes, priors, alpha=0.1, beta=0.1):
    """Dirichlet-multinomial regression (Mimno and McCallum 2008): covariates set θ's prior."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    features = batch.extras["features"]  # documents × 1 × features
    shape = features.shape[-1], sizes.n_topics
    effects = numpyro.sample("effects", dist.Normal().expand(shape).to_event(2))
    base = numpyro.sample("base", dist.Normal(jnp.log(alpha)).expand(shape[1:]).to_event(1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.exp(base + features @ effects)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)


def correlated(batch, sizes, priors, beta=0.1):
    """The correlated topic model (Blei and Lafferty 2007): θ is logistic-normal."""
    n_topics = sizes.n_topics
    topics = parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, beta)
    mean = numpyro.sample("mean", dist.Normal().expand([n_topics]).to_event(1))
    scale = numpyro.sample("scale", dist.LogNormal(0.5, 0.5).expand([n_topics]).to_event(1))
    root = numpyro.sample("root", dist.LKJCholesky(n_topics, 2.0))
    numpyro.deterministic("correlation", root @ root.T)
    with parts.documents(batch):
        eta = numpyro.sample("eta", dist.MultivariateNormal(mean, scale_tril=scale[:, None] * root))
        parts.emit_from_mixture("regions", topics, jax.nn.softmax(eta), batch.regions)


def pachinko(batch, sizes, priors, alpha=0.1, beta=0.1, n_groups=3):
    """Pachinko allocation (Li and McCallum 2006): a word picks a group, and then a topic."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    # Each group favours topics of its own, or the groups would all be alike.
    is_own = jnp.arange(sizes.n_topics) % n_groups == jnp.arange(n_groups)[:, None]
    within = dist.Dirichlet(jnp.where(is_own, 2 * alpha, alpha / 2)).to_event(1)
    with parts.documents(batch):
        groups = numpyro.sample("groups", dist.Dirichlet(jnp.ones(n_groups)))
        theta = numpyro.sample("theta", within)  # documents × 1 × groups × topics
        with parts.each("region", batch.regions.weights):
            group = parts.assign("group", groups)
            z = parts.assign("z", jnp.take_along_axis(theta[:, 0], group[..., None], 1))
            parts.emit("regions", topics, z, batch.regions)


def background(batch, sizes, priors, alpha=0.1, beta=0.3, label_beta=0.05):
    """mmLDA with a switch, by which a region may come from a background that no label names."""
    n_topics = sizes.n_topics
    visual = parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, beta)
    common = parts.draw_topics("background", 1, sizes.n_visual_words, beta)
    label = parts.draw_topics("label_topics", n_topics, sizes.n_labels, label_beta)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(n_topics, alpha)))
        share = numpyro.sample("share", dist.Beta(1.0, 4.0))[..., None]
        either = jnp.concatenate([(1 - share) * theta, share], -1)
        parts.emit_from_mixture("regions", jnp.concatenate([visual, common]), either, batch.regions)
        parts.emit_from_mixture("labels", label, theta, batch.labels)


def gamma_poisson(batch, sizes, priors, shape=0.1, topic_shape=0.1):
    """Gamma-Poisson factorisation (Canny 2004): each word's count is Poisson, at a sum of rates."""
    size = sizes.n_topics, sizes.n_visual_words
    topics = numpyro.sample("visual_topics", dist.Gamma(topic_shape).expand(size).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Gamma(shape, shape).expand(size[:1]).to_event(1))
        parts.emit_counts("regions", theta @ topics, batch.regions)


def supervised_on_z(batch, sizes, priors, alpha=0.1, beta=0.1, n_classes=8, spread=10.0):
    """Supervised LDA as published (Wang, Blei and Fei-Fei 2009): the class depends on z̄."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    shape = sizes.n_topics, n_classes
    weights = numpyro.sample("weights", dist.Normal(0, spread).expand(shape).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", topics, z, batch.regions)
        z_mean = parts.mean_choice(z, batch.regions.weights, sizes.n_topics)
        numpyro.sample("kind", dist.Categorical(logits=z_mean @ weights), obs=batch.extras["kind"])


def author_topic(batch, sizes, priors, alpha=0.1, beta=0.1, n_authors=10):
    """The author-topic model (Rosen-Zvi et al. 2004): a word picks an author, and then a topic."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, beta)
    interests = parts.draw_topics("interests", n_authors, sizes.n_topics, alpha)
    authors = batch.extras["authors"][:, 0]  # Repeat them to fill each document's places evenly.
    with parts.documents(batch), parts.each("region", batch.regions.weights):
        place = parts.assign("place", jnp.full(authors.shape[1], 1 / authors.shape[1]))
        z = parts.assign("z", interests[jnp.take_along_axis(authors, place, 1)])
        parts.emit("regions", topics, z, batch.regions)


def dynamic(batch, sizes, priors, alpha=0.1, n_times=6):
    """Dynamic topics (Blei and Lafferty 2006), which take a random walk with a learned drift."""
    shape = sizes.n_topics, sizes.n_visual_words
    start = numpyro.sample("start", dist.Normal(0, 2).expand(shape).to_event(2))
    drift = numpyro.sample("drift", dist.HalfNormal(1.0))
    steps = numpyro.sample("steps", dist.Normal(0, drift).expand([n_times - 1, *shape]).to_event(3))
    walk = jnp.cumsum(jnp.concatenate([start[None], steps]), 0)
    topics = numpyro.deterministic("topics_by_time", jax.nn.softmax(walk))
    numpyro.deterministic("visual_topics", topics.mean(0))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, alpha)))
        parts.emit_from_mixture("regions", topics[batch.extras["time"]], theta, batch.regions)


def presence(batch, sizes, priors, alpha=0.1, beta=0.3, label_beta=0.05):
    """tr-mmLDA on √z̄ and with no noise, so that a small object weighs more on the caption."""
    n_topics, n_text_topics = sizes.n_topics, sizes.n_text_topics or sizes.n_topics
    visual = parts.draw_topics("visual_topics", n_topics, sizes.n_visual_words, beta)
    label = parts.draw_topics("label_topics", n_text_topics, sizes.n_labels, label_beta)
    shape = n_topics, n_text_topics
    regression = numpyro.sample("regression", dist.Normal(0, 3).expand(shape).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(n_topics, alpha)))
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            parts.emit("regions", visual, z, batch.regions)
        z_mean = parts.mean_choice(z, batch.regions.weights, n_topics)
        shares = jax.nn.softmax(jnp.sqrt(z_mean) @ regression)
        parts.emit_from_mixture("labels", label, shares, batch.labels)

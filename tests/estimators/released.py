"""The models and documents behind the fixtures of derived kernels. They must never change."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from mmtopics import Corpus
from mmtopics.models import parts

_GOOD, _WAVES = np.arange(40) % 2, np.sin(np.arange(40 * 6 * 2)).reshape(40, 6, 2)
REVIEWS = Corpus.from_counts(
    np.array([[9, 8, 1, 0], [0, 1, 9, 8]])[_GOOD], extras={"stars": 1 + 4.0 * _GOOD}
)
POINTS = Corpus.from_regions(vectors=np.array([[1, 2], [7, 5]])[_GOOD, None] + _WAVES / 2)


def rated(batch, sizes, priors):
    topics = parts.draw_topics("visual_topics", 2, sizes.n_visual_words, 0.3)
    weights = numpyro.sample("weights", dist.Normal(0, 3).expand([2]).to_event(1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.sample("stars", dist.Normal(theta @ weights, 0.5), obs=batch.extras["stars"])


def gaussian(batch, sizes, priors):
    shape = 2, sizes.n_visual_words
    means = numpyro.sample("means", dist.Normal(0, 10).expand(shape).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.3)))
        with parts.each("region", batch.regions.weights):
            each = dist.Normal(means[parts.assign("z", theta)], 0.5).to_event(1)
            numpyro.sample("regions", each, obs=batch.regions.values)

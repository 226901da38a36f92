"""Models with extras: drawing their responses, masking padding, and summing out assignments."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density

from mmtopics import InputError
from mmtopics.inference.reference import summing
from mmtopics.models import Sizes, clda, m3lda, mmlda, pad, parts, score, simulate, trmmlda
from tests.own_models import Priors, rated
from tests.summed import summed

pytestmark = pytest.mark.numpyro
SIZES = Sizes(3, 5, 4)


def supervised(batch, sizes, priors):
    visual = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, 0.3)
    label = parts.draw_topics("label_topics", sizes.n_topics, sizes.n_labels, 0.3)
    weights = numpyro.sample("weights", dist.Normal().expand([sizes.n_topics]).to_event(1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.ones(sizes.n_topics)))
        parts.emit_from_mixture("regions", visual, theta, batch.regions)
        parts.emit_from_mixture("labels", label, theta, batch.labels)
        numpyro.sample("stars", dist.Normal(theta @ weights, 0.5), obs=batch.extras["stars"])
        numpyro.sample("kind", dist.Categorical(theta), obs=batch.extras.get("kind"))


def test_responses_and_mixtures_are_drawn_and_padding_adds_no_density():
    corpus, sites, _ = simulate(supervised, SIZES, None, n_documents=2000, regions=5, labels=1)
    theta = np.asarray(sites["theta"])[:, 0]
    assert np.std(corpus.extras["stars"] - theta @ sites["weights"]) == pytest.approx(0.5, abs=0.03)
    assert corpus.extras["kind"].dtype.kind == "i"
    expected = theta.mean(0) @ sites["visual_topics"]
    np.testing.assert_allclose(corpus.visual_counts().sum(0) / 10_000, expected, atol=0.02)

    def density(rows):
        given = sites | {"theta": sites["theta"][:rows]}
        return score(supervised, pad(corpus[:4], rows=rows), SIZES, None, given)

    assert density(9) == pytest.approx(density(4), abs=1e-4)


def test_a_covariate_must_be_given():
    lengths = {"n_documents": 3, "regions": 2, "labels": 1}
    extras = {"usual": [100, 200, 300], "stars": None}
    corpus, sites, _ = simulate(rated, SIZES, Priors(), extras=extras, **lengths)
    np.testing.assert_allclose(corpus.extras["stars"], extras["usual"], atol=10)
    assert "rating" not in sites
    with pytest.raises(InputError, match="extra 'usual', which is missing"):
        simulate(rated, SIZES, Priors(), **lengths)


@pytest.mark.parametrize("module", [mmlda, pytest.param(m3lda, marks=pytest.mark.slow)])
def test_summing_out_gives_the_hand_written_density_up_to_a_constant(module):
    sizes, priors = SIZES._replace(n_tags=(3,) * (module is m3lda)), module.Priors()
    lengths = {"n_documents": 4, "regions": [3, 0, 2, 1], "labels": [2, 1, 0, 2], "tags": 1}
    draws = [simulate(module.model, sizes, priors, seed=seed, **lengths) for seed in range(3)]
    arguments = draws[0].batch, sizes, priors
    summing.Sum(module.model, arguments).checked()

    @jax.jit
    def gap(sites):
        models = summed(module.model), module.summed_model
        ours, theirs = (log_density(handlers.seed(m, 0), arguments, {}, sites)[0] for m in models)
        return ours - theirs

    assert np.ptp([gap(one.sites) for one in draws]) < 1e-3


@pytest.mark.parametrize("module", [clda, pytest.param(trmmlda, marks=pytest.mark.slow)])
def test_assignments_that_depend_on_each_other_are_not_summed(module):
    batch = simulate(module.model, SIZES, module.Priors(), n_documents=4, regions=3, labels=2).batch
    with pytest.raises(InputError, match="token by token"):
        summing.Sum(module.model, (batch, SIZES, module.Priors())).checked()

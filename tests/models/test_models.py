from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import logsumexp, one_hot
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import stats

from mmtopics import Corpus, InputError
from mmtopics.inference.checks.subject import sample_sites
from mmtopics.models import Gaussian, Sizes, clda, m3lda, mmlda, pad, score, simulate, trmmlda
from tests.samples import ragged

pytestmark = pytest.mark.numpyro
every_model = pytest.mark.parametrize("module", [mmlda, clda, trmmlda, m3lda])
SIZES = Sizes(3, 5, 4, (3,), 2)


def prior_draw(model, batch, priors):
    """A value for each latent site, and the number of choices of each discrete one."""
    ranges = {}

    def draw(key):
        sites = sample_sites(model, {}, batch, SIZES, priors, key=key)
        latent = {name: site for name, site in sites.items() if not site["is_observed"]}
        for name, site in latent.items():
            if site["fn"].support.is_discrete:
                ranges[name] = site["fn"].enumerate_support(False).size
        return {name: site["value"] for name, site in latent.items()}

    return jax.jit(draw)(jax.random.key(1)), ranges


def summed_by_brute_force(module, batch, priors, sites):
    """Add the explicit form's density over every assignment of one unpadded document."""
    latent, ranges = prior_draw(module.model, batch, priors)
    tables = [product(range(n), repeat=latent[name].size) for name, n in ranges.items()]
    columns = [np.array(column)[:, None] for column in zip(*product(*tables), strict=True)]

    def density(*assignments):
        values, jacobian = {**sites, **dict(zip(ranges, assignments, strict=True))}, 0.0
        if "noise" in values:
            z_mean = one_hot(values["z"], SIZES.n_topics).mean(1)
            mean = z_mean @ values["regression"].T + values["intercept"]
            values["x"] = mean + values["noise"] / jnp.sqrt(values["precision"])
            jacobian = -jnp.log(values["precision"]).sum() / 2
        return log_density(module.model, (batch, SIZES, priors), {}, values)[0] + jacobian

    return float(logsumexp(jax.jit(jax.vmap(density))(*columns)))


@every_model
@pytest.mark.parametrize("words_per_region", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_the_summed_form_is_the_explicit_form_summed(module, words_per_region, float64):
    batch, priors = pad(ragged(words_per_region)[0]), module.Priors(alpha=0.7, visual=2.0)
    sites, _ = prior_draw(module.summed_model, batch, priors)
    expected = summed_by_brute_force(module, batch, priors, sites)
    assert score(module.summed_model, batch, SIZES, priors, sites) == pytest.approx(expected, 1e-10)


@every_model
@pytest.mark.parametrize("form", ["model", pytest.param("summed_model", marks=pytest.mark.slow)])
def test_padding_adds_nothing_to_the_density(module, form, float64):
    model, corpus, priors = getattr(module, form), ragged(), module.Priors()
    tight, loose = pad(corpus), pad(corpus, room=np.array([6, 0, 5, 4]))
    roomy, _ = prior_draw(model, loose, priors)
    snug = {
        name: roomy[name][tuple(map(slice, value.shape))]
        for name, value in prior_draw(model, tight, priors)[0].items()
    }
    assert score(model, loose, SIZES, priors, roomy) == pytest.approx(
        score(model, tight, SIZES, priors, snug), abs=1e-9
    )


@every_model
@pytest.mark.slow
def test_a_simulated_corpus_has_the_asked_shape_and_scores_best_under_its_own_sites(module):
    def draw(seed):
        lengths = {"regions": np.arange(40) % 9, "labels": 1 + np.arange(40) % 3, "tags": 2}
        return simulate(module.model, SIZES, priors, n_documents=40, seed=seed, **lengths)

    priors = module.Priors(visual=0.2)
    (corpus, sites, batch), other = draw(0), draw(1)
    assert np.array_equal(corpus.region_totals(), np.arange(40) % 9)
    assert np.array_equal(corpus.labels.row_totals(), 1 + np.arange(40) % 3)
    assert bool(corpus.tags) == (module is m3lda)
    batch = batch._replace(tags=batch.tags if module is m3lda else ())
    swapped = {**sites, "visual_topics": other.sites["visual_topics"]}
    own, foreign = (score(module.model, batch, SIZES, priors, s) for s in (sites, swapped))
    assert own > foreign + 50


def test_clda_captions_come_from_topics_that_the_regions_have():
    params = clda.Params(jnp.ones(3), jnp.eye(3), jnp.eye(3))
    corpus, _, _ = simulate(
        clda.model,
        Sizes(3, 3, 3),
        clda.Priors(),
        n_documents=300,
        regions=2,
        labels=3,
        params=params,
    )
    assert not corpus.labels.matrix.toarray()[corpus.visual_counts().toarray() == 0].any()


def test_m3lda_regions_and_tags_come_from_the_documents_own_labels():
    params = m3lda.Params(jnp.ones(2), jnp.ones((2, 4)) / 4, jnp.eye(4), (jnp.eye(4),))
    lengths = {"regions": 5, "labels": 1 + np.arange(3000) % 3, "tags": 2, "words_per_region": 2}
    corpus, sites, _ = simulate(
        m3lda.model,
        Sizes(2, 4, 4, (4,)),
        m3lda.Priors(eta=3.0),
        n_documents=3000,
        params=params,
        **lengths,
    )
    absent = corpus.labels.matrix.toarray() == 0
    assert not corpus.visual_counts().toarray()[absent].any()
    assert not corpus.tags["tags"].matrix.toarray()[absent].any()
    assert (corpus.words.matrix.data == 2).all()
    # With three labels, each share of θ′ is Beta(η/3, 2η/3).
    for slot in range(3):
        assert stats.kstest(sites["label_mix"][2::3, 0, slot], stats.beta(1, 2).cdf).pvalue > 1e-4


def test_trmmlda_without_regression_is_two_independent_models(float64):
    priors, corpus = trmmlda.Priors(), ragged()[[0, 3]]
    sites, _ = prior_draw(trmmlda.summed_model, pad(corpus), priors)

    def interaction(sites):
        def density(regions, labels):
            batch = pad(corpus[regions])._replace(labels=pad(corpus[labels]).labels)
            return score(trmmlda.summed_model, batch, SIZES, priors, sites)

        same, swapped = [0, 1], [1, 0]
        matched = density(same, same) + density(swapped, swapped)
        return matched - density(same, swapped) - density(swapped, same)

    assert abs(interaction(sites)) > 1e-3
    assert abs(interaction({**sites, "regression": jnp.zeros((2, 3))})) < 1e-10


@pytest.mark.slow
def test_nuts_refuses_explicit_assignments_instead_of_enumerating_them():
    with pytest.raises(RuntimeError, match="discrete"):
        MCMC(NUTS(clda.model), num_warmup=1, num_samples=1).run(
            jax.random.key(0), pad(ragged()), SIZES, clda.Priors()
        )


def test_a_size_that_cannot_be_summed_is_refused():
    sizes, priors = Sizes(30, 5, 4), clda.Priors()
    with pytest.raises(InputError, match="DiscreteHMCGibbs"):
        score(clda.summed_model, Corpus.from_counts([[8] * 5], [[1] * 4]), sizes, priors, {})


def test_scoring_names_a_missing_site():
    with pytest.raises(InputError, match="theta"):
        score(mmlda.summed_model, ragged(), SIZES, mmlda.Priors(), {})


@pytest.mark.parametrize("module", [clda, m3lda])
@pytest.mark.slow
def test_continuous_regions_simulate_and_sum_out(module, float64):
    priors = module.Priors(alpha=0.7, visual=Gaussian(0.5))
    corpus, _, batch = simulate(
        module.model, SIZES, priors, n_documents=1, regions=3, labels=2, tags=1
    )
    np.testing.assert_allclose(corpus.regions, batch.regions.values[0], rtol=1e-6)
    sites, _ = prior_draw(module.summed_model, batch, priors)
    expected = summed_by_brute_force(module, batch, priors, sites)
    assert score(module.summed_model, batch, SIZES, priors, sites) == pytest.approx(expected, 1e-10)

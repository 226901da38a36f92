"""Estimators that a sampler trains, and their posteriors."""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import gamma

from mmtopics import LDA, Corpus, CorrLDA, DataWarning, InputError, TopicModel, checks, load
from mmtopics.inference.drivers import chains
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.models import clda, trmmlda
from mmtopics.posterior import relabelling
from notebooks import gallery
from tests import sampled_models as models

pytestmark = [pytest.mark.numpyro, pytest.mark.filterwarnings("ignore:.*(not mixed|r-hat)")]

TOPICS = np.array([[0.48, 0.48, 0.02, 0.02], [0.02, 0.02, 0.48, 0.48]])


def reviews(n_documents, seed):
    """Ratings of 4 z̄ − 2, plus noise."""
    rng = np.random.default_rng(seed)
    n_first = rng.binomial(12, rng.beta(0.8, 0.8, n_documents))
    counts = rng.multinomial(n_first, TOPICS[0]) + rng.multinomial(12 - n_first, TOPICS[1])
    stars = n_first / 3 - 2 + rng.normal(0, 0.5, n_documents)
    return Corpus.from_counts(counts, extras={"stars": stars})


@pytest.fixture(scope="module")
def rated():
    return TopicModel(models.on_z, 2, max_iter=100).fit(reviews(120, 0))


def test_a_model_on_the_mean_topic_is_sampled_by_default(rated):
    assert rated.method_ == "gibbs"
    assert "Metropolis" in rated.treatments_["z"]
    weights = rated.posterior_.summary("weights", probability=0.99)["weights"]
    truth = np.where(rated.params_.visual_topics[:, 0] > 0.25, 2, -2)
    assert ((weights.low < truth) & (truth < weights.high) & (weights.sd < 0.2)).all()
    np.testing.assert_allclose(weights.mean, rated.params_.weights, 1e-5)
    assert "weights[1]" in repr(rated.posterior_.summary())


def test_its_response_is_predicted_with_an_interval_that_holds(rated):
    new = reviews(200, 1)
    stars, unrated = new.extras["stars"], Corpus.from_counts(new.visual_counts())
    assert np.std(rated.predictive_mean(unrated, "stars") - stars) < 0.65
    low, high = rated.posterior_.predictive_interval(unrated, "stars")
    assert 0.83 < np.mean((low < stars) & (stars < high)) < 0.97


def test_its_draws_are_saved_with_it(rated, tmp_path):
    rated.save(tmp_path / "model")
    again = load(tmp_path / "model", model=models.on_z)
    np.testing.assert_equal(again.posterior_.draws, rated.posterior_.draws)
    assert again.posterior_.r_hat == rated.posterior_.r_hat
    theta = again.transform(Corpus.from_counts([[9, 9, 0, 0]]))
    assert theta[0, rated.params_.visual_topics[:, 0].argmax()] > 0.9


def test_an_interrupted_run_resumes_to_the_same_draws(rated, tmp_path, monkeypatch):
    model, go_on = TopicModel(models.on_z, 2, max_iter=100), chains._Chains.go_on

    def interrupted(self, first):
        if first > 60:
            raise KeyboardInterrupt
        return go_on(self, first)

    monkeypatch.setattr(Checkpoint, "due", lambda *_: True)
    monkeypatch.setattr(chains._Chains, "go_on", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(reviews(120, 0), checkpoint=tmp_path / "run")
    firsts = []
    monkeypatch.setattr(chains._Chains, "go_on", lambda own, n: firsts.append(n) or go_on(own, n))
    model.fit(reviews(120, 0), checkpoint=tmp_path / "run")
    assert firsts[0] > 60
    np.testing.assert_equal(model.posterior_.draws, rated.posterior_.draws)


def test_a_mean_that_counts_padding_is_refused():
    with pytest.raises(InputError, match="'stars' has a density that changes"):
        TopicModel(models.on_z_with_padding, 2).fit(reviews(20, 0))


@pytest.mark.parametrize("method", ["cavi", "svi"])
def test_a_variational_method_says_that_the_sampler_serves(method):
    with pytest.raises(InputError, match='method="gibbs"'):
        TopicModel(models.on_z, 2, method=method).fit(reviews(20, 0))


@pytest.mark.slow
def test_a_stock_sampler_keeps_its_last_draws_in_a_bounded_file(tmp_path):
    counts = np.random.default_rng(0).poisson(0.02, (20, 900))
    model = LDA(100, method="gibbs", max_iter=210, tol=0).fit(counts)
    model.save(tmp_path / "model")
    draws = load(tmp_path / "model").posterior_.draws
    assert draws["alpha"].shape == (1, 100, 100)
    assert 20 < draws["visual_topics"].shape[1] < 100
    assert sum(own.nbytes for own in draws.values()) <= 2**25
    assert not hasattr(LDA(2).fit([["a", "b"]]), "posterior_")


def chains_of(*sites):
    rng = np.random.default_rng(0)
    draws = {
        name: np.array([own[name] for own in sites])[:, None]
        + rng.normal(0, 1e-4, (2, 50, *np.shape(like)))
        for name, like in sites[0].items()
    }
    return draws, {name: own.mean(1) for name, own in draws.items()}


def test_topics_are_matched_along_the_axes_that_count_them():
    rng, order = np.random.default_rng(0), [2, 0, 1]
    first = {"visual_topics": rng.dirichlet(np.ones(5), 3), "effects": rng.normal(size=(3, 3))}
    second = {"visual_topics": first["visual_topics"][order], "effects": first["effects"][:, order]}
    draws, means = relabelling.matched(*chains_of(first, second))
    for name, own in first.items():
        np.testing.assert_allclose(draws[name][1].mean(0), own, atol=1e-3)
    assert relabelling.chains_like(0, means).all()


def test_chains_with_another_reference_topic_are_not_matched_or_pooled():
    first = {"visual_topics": TOPICS, "against_the_last": [1.0]}
    second = {"visual_topics": TOPICS[::-1], "against_the_last": [-1.0]}
    draws, means = relabelling.matched(*chains_of(first, second))
    np.testing.assert_allclose(draws["visual_topics"][1].mean(0), TOPICS[::-1], atol=1e-3)
    assert relabelling.chains_like(1, means).tolist() == [False, True]


@pytest.mark.parametrize(
    ("site", "is_matched"),
    [(np.ones(2), False), (np.ones((5, 2)), False), (np.tri(3), False), (np.ones((3, 2)), True)],
)
def test_contrasts_and_roots_keep_a_chains_numbers_however_well_they_agree(site, is_matched):
    topics = np.random.default_rng(0).dirichlet(np.ones(5), 3)
    draws, means = chains_of({"visual_topics": topics}, {"visual_topics": topics[::-1]})
    draws["site"] = np.broadcast_to(site, (2, 50, *site.shape))
    means = relabelling.matched(draws, means | {"site": draws["site"].mean(1)})[1]
    assert np.allclose(means["visual_topics"][1], topics, atol=1e-3) == is_matched


@pytest.mark.slow
@pytest.mark.parametrize("function", [models.random_effects, models.non_centred])
@pytest.mark.parametrize("spread", [0.1, 1.0])
def test_a_spread_is_learned_by_default_in_either_form(function, spread):
    rng, group = np.random.default_rng(0), np.arange(600) % 20
    effects = rng.normal(0, spread, (20, 2))
    theta = np.array([rng.dirichlet(own) for own in np.exp(effects[group])])
    corpus = Corpus.from_counts(rng.multinomial(30, theta @ TOPICS), extras={"group": group})
    model = TopicModel(partial(function, n_groups=20), 2).fit(corpus)
    found = model.posterior_.summary("spread", probability=0.99)["spread"]
    assert found.low < effects.std() < found.high < effects.std() + 0.5
    assert found.effective_draws > 100


@pytest.mark.slow
def test_an_effect_does_not_depend_on_its_covariates_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    theta = np.array([rng.dirichlet(own) for own in 0.5 * np.exp(x * [0.7, -0.7])])
    counts = rng.multinomial(30, theta @ TOPICS)
    for unit in 1, 1e4:  # The effect is then 0.7 / unit, under a prior of width 1.
        corpus = Corpus.from_counts(counts, extras={"features": x * unit})
        model = TopicModel(partial(gallery.regression, alpha=0.5), 2).fit(corpus)
        assert np.ptp(model.params_.effects) * unit == pytest.approx(1.4, abs=0.25)
        assert model.converged_


@pytest.mark.slow
@pytest.mark.parametrize("module", [clda, trmmlda])
def test_a_stock_function_labels_documents_and_regions(module):
    rng = np.random.default_rng(0)
    theta = rng.dirichlet([0.3, 0.3], 150)
    labels = [rng.choice(["sky", "cow"], 2, p=own).tolist() for own in theta]
    corpus = Corpus.from_counts(rng.multinomial(10, theta @ TOPICS), labels)
    model = TopicModel(module.model, 2, priors=module.Priors(0.3, 0.3, 0.1)).fit(corpus)
    new = Corpus.from_counts([[6, 0, 0, 0], [0, 0, 0, 6], [2, 0, 2, 0]])
    assert [own[0].label for own in model.annotate(new)[:2]] == ["sky", "cow"]
    assert [own.label for own in model.annotate_regions(new)[2]] == ["sky", "sky", "cow", "cow"]
    assert model.predict_proba(new[1:2]) == pytest.approx(model.predict_proba(new)[1:2])
    low, high = model.posterior_.predictive_interval(new, "labels")
    assert ((low < model.predict_proba(new)) & (model.predict_proba(new) < high)).all()
    by_hand = CorrLDA(2, topic_smoothing=0.3).fit(corpus).held_out_likelihood(corpus)
    assert model.held_out_likelihood(corpus) == pytest.approx(by_hand, abs=0.08)


@pytest.mark.slow
def test_gibbs_and_nuts_give_the_same_posterior():
    model, corpus = TopicModel(models.on_theta, 2), reviews(60, 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        found = [
            run(model, corpus).summary("weights")["weights"]
            for run in (checks.fit_gibbs, checks.fit_nuts)
        ]
    np.testing.assert_allclose(*(np.sort(own.mean) for own in found), atol=0.08)
    np.testing.assert_allclose(*(np.sort(own.sd) for own in found), rtol=0.25)


@pytest.mark.slow
def test_a_mask_that_reads_a_choice_favours_neither_of_its_values():
    model = TopicModel(models.junk_or_not, 3, method="gibbs").fit(
        Corpus.from_counts(np.eye(4)[[0, 1, 2, 3] * 2])
    )
    assert model.params_.share == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_a_non_centred_model_predicts_with_its_effects_means():
    group = np.arange(120) % 3
    stars = np.array([-2, 1, 2])[group] + np.random.default_rng(0).normal(0, 0.5, 120)
    corpus = reviews(120, 0).with_extras({"group": group, "stars": stars})
    found = TopicModel(models.stars_by_group, 2).fit(corpus).predictive_mean(corpus[:3], "stars")
    np.testing.assert_allclose(found, [stars[group == own].mean() for own in range(3)], atol=0.03)


@pytest.mark.slow
def test_a_new_documents_rates_allow_for_its_exposure():
    corpus = reviews(40, 0).with_extras({"days": np.full(40, 2.0)})
    posterior = checks.fit_gibbs(TopicModel(models.exposed, 1), corpus, n_warmup=10, n_draws=10)
    found = posterior.predictive_interval(corpus[:1], "theta")
    np.testing.assert_allclose(
        np.ravel(found), gamma(2 + 12, scale=1 / 2.1).interval(0.9), rtol=0.06
    )


@pytest.mark.slow
def test_labels_that_are_not_linear_in_theta_are_averaged_over_it():
    corpus = Corpus.from_counts([[3, 0], [0, 3]] * 20, [["a"], ["b"]] * 20)
    model = TopicModel(models.sharp_labels, 2).fit(corpus)
    theta = np.random.default_rng(0).dirichlet([0.8, 0.8], 100_000)
    weights = theta @ model.params_.visual_topics[:, 0]
    exact = weights @ softmax(8 * theta, 1) / weights.sum()
    found = model.predict_proba(Corpus.from_counts([[1, 0]]))[0]
    np.testing.assert_allclose(found, exact, atol=0.05)


@pytest.mark.slow
def test_chains_on_two_devices_give_the_draws_of_one():
    script = """
import numpy as np
from mmtopics import TopicModel
from tests.estimators.test_sampling import models, reviews
make = lambda devices: TopicModel(models.on_z, 2, max_iter=20, tol=0, devices=devices)
np.testing.assert_equal(*(make(own).fit(reviews(30, 0)).posterior_.draws for own in (None, 2)))
"""
    two = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=two, cwd=Path(__file__).parents[2]
    )

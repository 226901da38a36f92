"""Learned priors, restarts, and settings chosen on held-out rows."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, InputError, TrMMLDA, choose
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.drivers import training
from tests.samples import scenes

CORPUS = replace(scenes(150)[0], tags={})


def test_minkas_steps_rise_to_the_most_likely_prior(float64):
    rng, truth = np.random.default_rng(0), np.array([0.1, 0.5, 2.0])
    counts = rng.multinomial(rng.integers(1, 30, 3000), rng.dirichlet(truth, 3000))
    alpha, beta, levels = jnp.ones(3), jnp.array(5.0), []

    def likelihood(prior):
        return stats.dirichlet_multinomial.logpmf(counts, prior * np.ones(3), counts.sum(1)).sum()

    @jax.jit
    def step(alpha, beta, counts):
        found = smoothing.gains(counts, alpha)
        moved = smoothing.update_alpha(found._replace(each=found.each * alpha))
        return moved, smoothing.update_beta(beta, counts)

    for _ in range(100):
        alpha, beta = step(alpha, beta, counts)
        levels.append([likelihood(np.array(alpha)), likelihood(float(beta))])
    assert np.diff(levels, axis=0).min() > -1e-6
    np.testing.assert_allclose(alpha, truth, rtol=0.1)
    assert levels[-1][1] > max(likelihood(float(beta) * factor) for factor in (0.99, 1.01))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "cavi"])
def test_learning_recovers_the_priors_that_made_the_data(method):
    rng, alpha = np.random.default_rng(0), np.array([0.1, 0.3, 0.9])
    theta, words = rng.dirichlet(alpha, 600), rng.dirichlet(np.full(200, 0.05), (2, 3))
    corpus = Corpus.from_counts(
        *(rng.multinomial(n, theta @ t) for n, t in zip((40, 8), words, strict=True))
    )
    start = dict.fromkeys(("topic_smoothing", "visual_smoothing", "label_smoothing"), 1.0)
    model = MMLDA(3, method=method, learn_smoothing=True, tol=0, max_iter=300, **start).fit(corpus)
    np.testing.assert_allclose(np.sort(model.params_.alpha), alpha, rtol=0.3)
    assert model.smoothing_["visual"] == pytest.approx(0.05, rel=0.4)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cavi", "gibbs"])
@pytest.mark.parametrize("kind", [CorrLDA, TrMMLDA, M3LDA])
def test_every_model_learns_its_way_out_of_a_poor_prior(kind, method):
    # These labels are independent, so M3LDA rightly learns flat label topics. They cost its
    # prediction about as much as a visual prior of 10 does.
    poor = 100.0 if kind is M3LDA else 10.0
    fixed = kind(10, method=method, visual_smoothing=poor)
    learned = kind(10, method=method, visual_smoothing=poor, learn_smoothing=True).fit(CORPUS)
    assert learned.smoothing_["visual"] < 1
    assert np.ptp(learned.params_.alpha) > 0
    assert learned.perplexity(CORPUS) < fixed.fit(CORPUS).perplexity(CORPUS)


@pytest.fixture
def fits(monkeypatch):
    found, fit = [], training.fit
    monkeypatch.setattr(training, "fit", lambda *a, **k: found.append(fit(*a, **k)) or found[-1])
    return found


def test_restarts_differ_and_the_best_is_kept(fits, tmp_path):
    model = MMLDA(10, n_init=4, max_iter=15).fit(CORPUS, checkpoint=tmp_path / "c")
    ends = [fit.history[-1] for fit in fits]
    assert len(set(ends)) == 4
    assert model.history_[-1] == max(ends)
    assert MMLDA(10, max_iter=15).fit(CORPUS).history_[-1] == ends[0]


def test_choose_finds_enough_topics_on_rows_that_it_did_not_train_on(monkeypatch):
    seen, fit = [], MMLDA.fit
    monkeypatch.setattr(
        MMLDA, "fit", lambda self, corpus: seen.append(corpus.ids) or fit(self, corpus)
    )
    best, trials = choose(MMLDA(), CORPUS, {"n_topics": [2, 10]}, metric="perplexity")
    assert best.n_topics == 10
    assert not hasattr(best, "params_")
    assert trials[0].metrics["perplexity"] < trials[1].metrics["perplexity"]
    assert seen[0] == seen[1]
    held = CORPUS[[name not in seen[0] for name in CORPUS.ids]]
    assert len(held) == 30
    again = best.fit(CORPUS[[name in seen[0] for name in CORPUS.ids]])
    assert again.evaluate(held)["model"] == trials[0].metrics


def test_a_setting_of_prediction_needs_no_new_training(fits):
    candidates = {"topic_strength": [0, 5, 1e4], "tag_weight": [0.1, 0.5]}
    trials = choose(M3LDA(10, prediction="expect"), scenes(188)[0], candidates).trials
    assert len(fits) == 2
    assert len({trial.metrics["perplexity"] for trial in trials}) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": {"k": [1]}}, "no setting 'k'"),
        ({"candidates": {"n_topics": []}}, "at least one candidate"),
        ({"candidates": {"n_topics": [2, 0]}}, "n_topics must be"),
        ({"candidates": {}, "metric": "best"}, "metric must be"),
        ({"candidates": {}, "validation_fraction": 1}, "cannot hold out"),
    ],
)
def test_a_bad_search_is_refused_before_any_training(options, message, fits):
    with pytest.raises(InputError, match=message):
        choose(MMLDA(), CORPUS, **options)
    assert not fits

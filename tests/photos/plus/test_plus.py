"""M3LDAPlus, and each of its parts."""

import copy
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge

from mmtopics import Corpus, DataWarning, InputError, M3LDAPlus, choose, load, metrics
from mmtopics.classifiers.logistic import fit_logistic
from mmtopics.corpus import Counts
from mmtopics.inference.drivers import training
from mmtopics.models import Vectors
from mmtopics.photos.plus import calibration, detectors, novelty, region_scores, reliability, ridge
from mmtopics.photos.plus.calibration import Evidence
from mmtopics.photos.plus.knowledge import Knowledge
from mmtopics.photos.plus.settings_search import coordinate_search
from mmtopics.results.outcome import Outcome
from tests.samples import LABELS, scenes, vector_scenes

TRAIN, _ = vector_scenes(90)
TEST, TEST_REGIONS = vector_scenes(50, seed=1)


@cache
def fitted():
    return M3LDAPlus(10).fit(TRAIN)


def test_it_labels_pictures_regions_and_tags():
    result = fitted().evaluate(TEST, top=2)
    assert result["model"]["map"] >= result["prior"]["map"] > 0.9 > 0.5 > result["baseline"]["map"]
    found = [region.label for regions in fitted().annotate_regions(TEST) for region in regions]
    assert np.mean(np.array(found) == np.concatenate(TEST_REGIONS)) > 0.97
    assert all(
        t.label == LABELS[int(t.tag[-1])] for own in fitted().annotate_tags(TEST) for t in own
    )
    assert np.abs(fitted().label_scores(TEST) - TEST.labels.presence()).mean() < 0.05


def test_a_document_gets_the_same_result_in_any_company_and_after_saving(tmp_path):
    together = fitted().label_scores(TEST)
    fitted().save(tmp_path / "m")
    model = load(tmp_path / "m")
    np.testing.assert_allclose(model.label_scores(TEST[[7, 3]]), together[[7, 3]], atol=1e-6)
    unlabelled = replace(TEST, labels=Counts.empty(len(TEST)))
    assert np.array_equal(model.label_scores(unlabelled), together)
    assert model.annotate_regions(TEST) == fitted().annotate_regions(TEST)
    assert model.label_scores(TEST[:0]).shape == (0, 6)
    for name in ("held_out_", "chosen_", "reliability_"):
        assert getattr(model, name) == getattr(fitted(), name)


@pytest.mark.slow
def test_a_setting_that_is_given_wins_over_the_chosen_one():
    chosen = fitted().chosen_["classifier_strength"]
    same, other = (copy.copy(fitted()).set_params(classifier_strength=s) for s in (chosen, 0))
    assert same.annotate_regions(TEST) == fitted().annotate_regions(TEST)
    assert other.annotate_regions(TEST) != fitted().annotate_regions(TEST)


def test_what_no_metric_sees_cannot_be_chosen():
    with pytest.raises(InputError, match="changes only the labels of regions and tags"):
        choose(M3LDAPlus(), TRAIN, {"topic_strength": [1, 2]})


@pytest.mark.slow
def test_held_out_figures_are_at_chance_when_there_is_nothing_to_learn():
    assert fitted().held_out_["model"]["map"] > 0.95
    assert {row.trust for row in fitted().reliability_} == {"high"}
    shuffled = TRAIN.labels.take(np.random.default_rng(0).permutation(len(TRAIN)))
    model = M3LDAPlus(10).fit(replace(TRAIN, labels=shuffled))
    assert model.held_out_["model"]["map"] < model.held_out_["baseline"]["map"] + 0.12
    # A bound at 90% lets about one label in ten through by chance.
    assert sorted(row.trust for row in model.reliability_)[:5] == ["low"] * 5
    assert "high" not in {row.trust for row in model.reliability_}


@pytest.mark.slow
def test_it_learns_from_words_too():
    result = M3LDAPlus(10).fit(scenes(150)[0]).evaluate(scenes(50, 1)[0])
    assert result["model"]["map"] > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("n_documents", [1, 3])
def test_too_few_documents_to_hold_out_still_give_a_model(n_documents):
    rng, names = np.random.default_rng(0), ["a", "b", "c"][:n_documents]
    vectors = [centre + rng.normal(0, 0.1, (9, 3)) for centre in np.eye(3)[:n_documents]]
    corpus = Corpus.from_regions(vectors=vectors, labels=[[name] for name in names])
    with pytest.warns(DataWarning, match="nothing can be held out"):
        model = M3LDAPlus(2).fit(corpus)
    assert [best[0].label for best in model.annotate(corpus)] == names
    assert model.held_out_ is None
    assert {row.trust for row in model.reliability_} == {"unknown"}
    with pytest.warns(DataWarning, match="1 document with no regions"):
        scores = model.label_scores(Corpus.from_regions(vectors=[vectors[0], []]))
    assert np.isfinite(scores).all()


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    passes, one_pass = [], training._one_pass

    def counted(*arguments):
        passes.append(None)
        if len(passes) == fitted().n_iter_ + 5:
            raise KeyboardInterrupt
        return one_pass(*arguments)

    expected = fitted().label_scores(TEST)
    monkeypatch.setattr(training, "_one_pass", counted)
    with pytest.raises(KeyboardInterrupt):
        M3LDAPlus(10).fit(TRAIN, checkpoint=tmp_path / "c")
    resumed = M3LDAPlus(10).fit(TRAIN, checkpoint=tmp_path / "c")
    np.testing.assert_allclose(resumed.label_scores(TEST), expected, atol=1e-4)


def test_the_ridge_is_scikit_learns_and_its_held_out_scores_are_refits(monkeypatch):
    rng = np.random.default_rng(0)
    rows, tags = rng.normal(0, 0.3, (40, 5)), 1.0 * (rng.random((40, 4)) < 0.3)
    truth = 1.0 * (rng.random((40, 3)) < 0.4)
    gram = np.exp(-2 * ((rows[:, None] - rows) ** 2).sum(-1)) + 0.3 * tags @ tags.T
    monkeypatch.setattr(ridge, "_JITTER", 1e-6)
    monkeypatch.setattr("mmtopics.classifiers.kernel_machine._BLOCK", 16)
    groups = np.array([0, 1, 2, 1, 1, *range(3, 38)])  # Rows 1, 3 and 4 are twins.
    problem = ridge._Problem(rows, sparse.csr_array(tags), truth, groups)
    coefficients, held_out = ridge._solve(problem, np.arange(40), 2.0, 0.5, 0.3)
    centred, peer = truth - truth.mean(0), KernelRidge(alpha=0.5, kernel="precomputed")
    np.testing.assert_allclose(
        gram @ coefficients, peer.fit(gram, centred).predict(gram), atol=1e-3
    )
    for out in (groups == 0, groups == 1):
        refit = peer.fit(gram[~out][:, ~out], centred[~out]).predict(gram[out][:, ~out])
        np.testing.assert_allclose(held_out[out], refit + truth.mean(0), atol=1e-3)


def test_the_stored_ridge_has_a_bounded_size_and_reads_the_tags(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_LANDMARKS", 50)
    train, test = (
        replace(
            c, tags={"tags": c.labels}, picture_vectors=np.random.default_rng(0).random((len(c), 3))
        )
        for c in (TRAIN, TEST)
    )
    machine, held_out, *_ = ridge.fit_ridge(train, 0)
    assert len(machine.landmarks) == 50 // 4
    errors = machine.decide(test) - test.labels.presence(), held_out - train.labels.presence()
    assert np.abs(errors[0]).mean() == pytest.approx(np.abs(errors[1]).mean(), abs=0.03)
    assert np.abs(errors[0]).mean() < 0.2


def test_logistic_regression_finds_its_weights_or_keeps_its_start():
    rng, weights = np.random.default_rng(0), np.array([-6.0, 3.0])
    features = np.column_stack([np.ones(50_000), rng.normal(size=50_000)])
    truth, far = rng.random(50_000) < expit(features @ weights), np.array([20.0, -20.0])
    np.testing.assert_allclose(fit_logistic(features, truth, far, np.full(2, 1e-3)), weights, 0.05)
    np.testing.assert_allclose(fit_logistic(features[:0], truth[:0], far, np.ones(2)), far)


def test_calibrated_chances_come_true_as_often_as_they_say():
    rng = np.random.default_rng(0)
    truth = rng.random((6000, 8)) < np.geomspace(0.01, 0.4, 8)
    evidence = calibration.Evidence(
        0.3 * truth + rng.normal(0, 0.15, truth.shape),
        truth.sum(0)[None],
        truth + rng.normal(size=truth.shape),
    )
    chances = evidence.chances(evidence.fit(truth, np.arange(6000)))
    for low in (0, 0.25, 0.5, 0.75):
        within = (chances >= low) & (chances < low + 0.25)
        assert truth[within].mean() == pytest.approx(chances[within].mean(), abs=0.04)


def test_the_context_of_a_label_comes_from_the_others():
    topics = np.array([[0.49, 0.49, 0.01, 0.01], [0.01, 0.01, 0.49, 0.49]])
    _, expected = calibration.context(np.eye(4)[:1], np.full(2, 0.02), topics, np.full(4, 100))
    assert expected[0, 1] > 0.5 > -2 > expected[0, 2]
    assert expected[0, 0] == pytest.approx(0, abs=0.1)


def test_a_detector_finds_one_region_among_many_where_the_mean_cannot():
    rng = np.random.default_rng(0)
    vectors, has = rng.normal(size=(300, 60, 12)), rng.random(300) < 0.5
    vectors[has, 0] = np.eye(12)[0]
    corpus = Corpus.from_regions(vectors=vectors, labels=has[:, None])
    found = detectors.fit(0.2 * np.ones((1, 12)) / 12**0.5, corpus[:200], 0, "", False)
    odds, truth = detectors.log_odds(found, corpus[200:]), has[200:, None]
    assert metrics.mean_average_precision(truth, odds) > 0.9
    assert metrics.mean_average_precision(truth, vectors[200:, :, :1].mean(1)) < 0.75


def test_scores_spread_within_a_colour_but_not_across_its_edge_or_from_padding():
    places = np.zeros((1, 20, 6), np.float32)
    places[0, :16, :2], places[0, 8:16, 2] = np.argwhere(np.ones((4, 4))), 50
    scores = np.concatenate([np.ones(8), -np.ones(8), np.full(4, -99)])
    scores[5] = -1
    regions = Vectors(None, jnp.array([1.0 * (np.arange(20) < 16)]), jnp.array(places))
    spread = jax.jit(region_scores.spread)(jnp.array(scores)[None, :, None], regions)[0, :16, 0]
    assert (spread[:8] > 0.2).all()
    assert (spread[8:] < -0.9).all()


def test_trust_needs_both_precision_and_enough_cases():
    truth = np.arange(100)[:, None] < [40, 40, 40, 3, 2]
    scores = 1.0 * (np.arange(100)[:, None] < [42, 65, 100, 2, 2])
    found = reliability.measure(
        tuple("abcde"), Knowledge(truth), Outcome(None, None, scores, scores)
    )
    assert [row.trust for row in found] == ["high", "medium", "low", "medium", "unknown"]
    assert found[1][2:5] == (40, 65, 40)


def test_a_search_moves_a_setting_only_for_a_real_gain():
    found = coordinate_search(
        {"a": (0, 1, 2), "b": (0, 1)}, lambda s: s["a"] % 2 + s["b"] / 99, 0.1
    )
    assert found == {"a": 1, "b": 0}


def test_a_label_rarer_than_any_that_calibration_saw_is_not_extrapolated_to():
    weights = np.array([-1.0, 0, 0, 0, 1, 0, 0])  # A curve in frequency that would soar.
    chances = Evidence(np.zeros((1, 3)), np.array([[30, 20, 1]])).chances(weights)[0]
    assert chances[2] < chances[1] / 5


def test_pictures_far_from_all_in_training_are_told_from_the_rest():
    machine, _, _, least, *_ = ridge.fit_ridge(TRAIN, 0)
    far = replace(TEST, regions=-TEST.regions)
    assert np.mean(novelty.likeness(machine, TEST) < least) < 0.1
    assert np.mean(novelty.likeness(machine, far) < least) > 0.9

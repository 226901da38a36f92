"""What nobody labelled: the background, unknown labels, bags on any scale, and rare labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

from mmtopics import M3LDA, MMLDA, Corpus, DataWarning, InputError, M3LDAPlus, load, metrics
from mmtopics.corpus import Counts
from mmtopics.encoding.rescaling import Rescaling
from mmtopics.photos.plus import background, rare_labels, ridge
from mmtopics.photos.plus.knowledge import Knowledge
from tests.samples import scenes, things, vector_scenes


def region_labels(model, corpus, **options):
    return np.array([one.label for own in model.annotate_regions(corpus, **options) for one in own])


@cache
def with_things():
    return M3LDAPlus(3).fit(things(30, 0)[0])


@pytest.mark.slow
def test_a_thing_does_not_own_the_surroundings_that_usually_come_with_it(tmp_path):
    test, truth = things(9, 1)
    assert with_things().chosen_["n_background"] == 32
    assert np.mean(region_labels(with_things(), test) == truth) > 0.98
    assert np.mean(region_labels(with_things(), test, given_labels=True) == truth) > 0.98
    assert with_things().transform(test, kind="label_mix").max(1).min() > 0.95
    with_things().save(tmp_path / "m")
    assert load(tmp_path / "m").annotate_regions(test) == with_things().annotate_regions(test)


@pytest.mark.slow
def test_a_setting_turns_the_background_off():
    model = M3LDAPlus(3, n_background=0).fit(things(30, 0)[0])
    assert "" not in region_labels(model, things(9, 1)[0])


def test_pictures_whose_surroundings_are_named_need_no_background():
    corpus = things(30, 0, named=True)[0]
    encoded = M3LDA(1, max_iter=1, method="cavi").fit(corpus).encode(corpus)
    assert background.components_needed(encoded, None) == 0


def cluttered(n_documents, seed):
    """`scenes`, in which half of each document is words that no label names."""
    corpus, truth = scenes(n_documents, seed)
    rng, words = (
        np.random.default_rng(seed),
        np.split(corpus.words.matrix.indices, corpus.offsets[1:-1]),
    )
    words = [np.append(own, 24 + rng.integers(6, size=len(own))) for own in words]
    truth = np.concatenate([[*own, *[""] * len(own)] for own in truth])
    return Corpus.from_regions(words, corpus.labels, n_words=30), truth


@pytest.mark.parametrize(
    ("method", "prediction"),
    [
        ("cavi", "expect"),
        pytest.param("gibbs", "sample", marks=pytest.mark.slow),
        pytest.param("collapsed", "expect", marks=pytest.mark.slow),
    ],
)
def test_background_components_take_the_words_that_no_label_names(method, prediction):
    model = M3LDA(12, method=method, prediction=prediction, n_background=2, n_chains=2, max_iter=60)
    model.fit(cluttered(80, 0)[0])
    test, truth = cluttered(20, 1)
    assert np.mean(region_labels(model, test) == truth) > 0.9
    assert model.evaluate(test)["model"]["ap"] > 0.95
    assert model.params_.visual_topics.shape == (8, 30)
    with pytest.raises(InputError, match="cannot add labels to a model with a background"):
        model.partial_fit(Corpus.from_regions([[0]], [["new"]], n_words=30))


@pytest.mark.slow
def test_without_places_the_labels_decide_whether_there_is_a_background():
    assert M3LDAPlus(3).fit(scenes(80)[0]).chosen_["n_background"] == 0
    model, (test, truth) = M3LDAPlus(3).fit(cluttered(80, 0)[0]), cluttered(20, 1)
    assert np.mean(region_labels(model, test) == truth) > 0.85
    assert np.isfinite(list(model.held_out_likelihood(test).values())).all()


def knowing(corpus, known):
    labels = Counts.of(corpus.labels.presence() & known, corpus.labels.names)
    return replace(corpus, labels=labels).with_unknown_labels(~known)


def reviewed(corpus, n_keyworded):
    """Some documents have all their labels, and on the rest only the first label was reviewed."""
    known = np.zeros(corpus.labels.matrix.shape, bool)
    known[:n_keyworded] = known[:, 0] = True
    return knowing(corpus, known)


@pytest.mark.parametrize("n_complete", [0, 10])
def test_each_label_is_regressed_on_the_rows_where_it_is_known(n_complete, monkeypatch):
    rng = np.random.default_rng(n_complete)
    rows, truth = rng.normal(0, 0.3, (40, 5)), 1.0 * (rng.random((40, 3)) < 0.4)
    known, means = (
        (rng.random((40, 3)) < 0.6) | (np.arange(40) < n_complete)[:, None],
        np.full(3, 0.4),
    )
    known[n_complete:, 2], known[[20, 21], 0], groups = (
        False,
        True,
        np.arange(40) - (np.arange(40) > 20),
    )
    monkeypatch.setattr(ridge, "_JITTER", 1e-6)
    problem = ridge._Problem(rows, sparse.csr_array((40, 0)), truth * known, groups)
    settings = {"gamma": 2.0, "penalty": 0.5, "tag_scale": 0.0}
    held_out = ridge._solve_where_known(problem, known, means, np.arange(40), **settings)[1]
    for row, label in np.ndindex(40, 2):
        others = known[:, label] & ((groups != groups[row]) | ~known[row, label])
        peer = KernelRidge(alpha=0.5, kernel="rbf", gamma=2).fit(
            rows[others], truth[others, label] - 0.4
        )
        assert held_out[row, label] == pytest.approx(peer.predict(rows[[row]])[0] + 0.4, abs=2e-3)


@pytest.mark.slow
def test_a_review_of_one_label_does_not_teach_that_the_others_are_absent():
    train, test = reviewed(vector_scenes(120)[0], 30), vector_scenes(50, 1)[0]
    model = M3LDAPlus(10, n_background=0).fit(train)
    scores, truth = model.label_scores(test), test.labels.presence()
    assert scores[:, 1:][truth[:, 1:]].mean() > 0.85
    assert model.held_out_["documents"] == 30
    # The rejections count too, so the reviewed label is judged on every document.
    assert model.reliability_[0].right > 0.9 * train.labels.word_totals()[0] > 30


@pytest.mark.slow
def test_one_label_for_each_document_is_enough_if_that_is_declared():
    train, test = vector_scenes(240)[0], vector_scenes(50, 1)[0]
    present = train.labels.presence()
    kept = np.eye(6, dtype=bool)[
        (present * np.random.default_rng(0).random(present.shape)).argmax(1)
    ]
    model = M3LDAPlus(10, n_background=0).fit(knowing(train, kept))
    scores, truth = model.label_scores(test), test.labels.presence()
    assert scores[truth].mean() > 0.6 > 0.15 > scores[~truth].mean()
    assert (model.held_out_, {row.trust for row in model.reliability_}) == (None, {"unknown"})


def test_accepting_without_ever_rejecting_earns_no_trust():
    present = np.array([[1, 0], [1, 1], [0, 1], [0, 0]], bool)
    known = np.array([[1, 1], [1, 1], [0, 1], [1, 0]], bool)
    assert Knowledge(present, known).fair().tolist() == [[1, 1], [1, 1], [0, 0], [1, 0]]


@pytest.mark.filterwarnings("ignore:.*without labels")
def test_a_topic_model_fills_in_unknown_labels_but_never_a_rejected_one():
    train, test = reviewed(scenes(200)[0], 40), scenes(50, 1)[0]
    train, test = replace(train, tags={}), replace(test, tags={})
    model, naive = (MMLDA(6).fit(own) for own in (train, train.with_unknown_labels(False)))
    ideal = MMLDA(6).fit(replace(scenes(200)[0], tags={})).perplexity(test)
    of_complete = MMLDA(6).fit(train[:40]).perplexity(test)
    assert ideal < model.perplexity(test) < 0.9 * min(naive.perplexity(test), of_complete)
    assert model.label_counts_[0] == train.labels.word_totals()[0]
    with pytest.warns(DataWarning, match="left out 160 documents with unknown labels"):
        assert model.evaluate(train)["documents"] == 40


def swamped(n_documents, seed):
    corpus, truth = vector_scenes(n_documents, seed)
    noise = np.random.default_rng(seed).normal(0, 1e4, (len(corpus.regions), 1)).astype(np.float32)
    return replace(corpus, regions=np.hstack([noise, corpus.regions]), tags={}), np.concatenate(
        truth
    )


@pytest.mark.slow
def test_neither_one_features_scale_nor_one_outlying_document_ruins_a_fit():
    (train, _), (test, truth) = swamped(90, 0), swamped(30, 1)
    with pytest.warns(DataWarning, match="feature 0 has 100% of the vectors' variance"):
        M3LDA(2, method="cavi", max_iter=1).fit(train)
    train.regions[: train.offsets[1]] *= 1e6
    model = M3LDAPlus(10, n_background=0).fit(train)
    assert model.evaluate(test)["model"]["map"] > 0.97
    assert np.mean(region_labels(model, test) == truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_ranks_do_not_depend_on_a_features_unit(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.lognormal(size=(200, 4)) * (rng.random((200, 4)) < [1, 1, 0.2, 0])
    found = [
        Rescaling.learn(own, "ranks", 0)(Corpus.from_regions(vectors=[own])).regions
        for own in (vectors, vectors * rng.uniform(0.5, 20, 4) + 3)
    ]
    np.testing.assert_allclose(*found, atol=0.02)
    assert np.square(found[0]).sum(1).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_in_a_large_vocabulary_the_rare_labels_get_the_classifier(monkeypatch, tmp_path):
    monkeypatch.setattr(rare_labels, "_MOST_COMMON", 4)
    monkeypatch.setattr(rare_labels, "_FEWEST_COMMON", 4)
    (train, _), (test, truth) = vector_scenes(90), vector_scenes(50, 1)
    M3LDAPlus(10, n_background=0).fit(train).save(tmp_path / "m")
    model, common = load(tmp_path / "m"), rare_labels.common_columns(train)
    assert metrics.mean_average_precision(test.labels.presence(), model.label_scores(test)) > 0.97
    assert [row.label for row in model.reliability_] == list(model.labels_)
    assert min(row.average_precision for row in model.reliability_) > 0.9
    truth, names = np.concatenate(truth), np.array(model.labels_)[common]
    found = region_labels(model, test)
    assert set(found) == set(names)
    assert np.mean((found == truth)[np.isin(truth, names)]) > 0.95
    assert {word for topic in model.topics(1) for word, _ in topic} <= set(names)

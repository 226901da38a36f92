"""The contract that every estimator keeps, on good input and on bad."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, DataWarning, InputError, TrMMLDA, load
from mmtopics.corpus import Counts
from tests.samples import LABELS, scenes, vector_scenes

pytestmark = pytest.mark.filterwarnings("ignore:.* has no place for tags")
ESTIMATORS = {
    "mmlda": MMLDA(10),
    "clda": CorrLDA(10),
    "trmmlda": TrMMLDA(10, n_text_topics=8),
    "m3lda": M3LDA(10, n_chains=4),
}
SIBLINGS = {
    f"{name}-{method}": clone(model).set_params(method=method)
    for name, model in ESTIMATORS.items()
    for method in sorted({"cavi", "svi", "gibbs"} - {model.method})
}


def for_each(quick):
    """Every model and method, with those outside `quick` left to the slow run."""
    marks = {name: () if name in quick else pytest.mark.slow for name in ESTIMATORS | SIBLINGS}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])


every_estimator = for_each(["mmlda", "m3lda"])
ESTIMATORS |= SIBLINGS
TRAIN, _ = scenes(150)
TEST, TEST_REGIONS = scenes(50, seed=1)


@cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(TRAIN)


@pytest.fixture
def compilations():
    events = []

    def note(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


@for_each(ESTIMATORS.keys() - SIBLINGS.keys() | {"mmlda-gibbs", "mmlda-svi", "m3lda-cavi"})
def test_it_learns_labels_regions_and_queries(name):
    model = fitted(name)
    assert model.converged_
    assert model.n_iter_ < model.max_iter
    result = model.evaluate(TEST, top=2)
    assert result["model"]["map"] > 0.93 > 0.5 > result["baseline"]["map"]
    assert model.perplexity(TEST) == result["model"]["perplexity"]
    assert result["model"]["perplexity"] < 0.6 * result["baseline"]["perplexity"]

    found = [region.label for regions in model.annotate_regions(TEST) for region in regions]
    assert np.mean(np.array(found) == np.concatenate(TEST_REGIONS)) > 0.9

    best = model.search(TEST, "new york, SKY", top=1)[0]
    assert {"New York", "sky"} <= set(TEST_REGIONS[int(best.id)])


@every_estimator
def test_shares_scores_and_annotations_agree(name):
    model = fitted(name)
    shares, scores = model.predict_proba(TEST), model.label_scores(TEST)
    np.testing.assert_allclose(shares.sum(1), 1)
    assert ((shares > 0) & (shares < scores) & (scores <= 1)).all()
    for row, annotations in enumerate(model.annotate(TEST, top=99)):
        order = np.argsort(-shares[row])
        assert annotations == [(LABELS[j], scores[row, j], shares[row, j]) for j in order]


@every_estimator
def test_a_document_gets_the_same_result_in_any_company(name):
    model = fitted(name)
    together = model.predict_proba(TEST)
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(TEST)), 2))
    np.testing.assert_allclose(model.predict_proba(TEST[order]), together[order], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(TEST[7]), together[[7]], atol=1e-6)
    assert model.perplexity(TEST[order]) == pytest.approx(model.perplexity(TEST))
    unlabelled = replace(TEST, labels=Counts.empty(len(TEST)))
    assert np.array_equal(model.predict_proba(unlabelled), together)
    assert model.predict_proba(TEST[:0]).shape == (0, len(LABELS))


@every_estimator
def test_new_batch_sizes_and_a_second_fit_compile_nothing(name, compilations):
    fitted(name).predict_proba(TEST[:1])
    jax.jit(lambda x: x + 1)(0)
    assert compilations
    compilations.clear()
    for size in range(1, 51, 7):
        fitted(name).predict_proba(TEST[:size])
    clone(ESTIMATORS[name]).set_params(random_state=5, topic_smoothing=0.2, max_iter=3).fit(TRAIN)
    assert compilations == []


@every_estimator
def test_a_saved_model_loads_equal(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "a.model")
    loaded = load(tmp_path / "a.model")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert loaded.annotate(TEST) == model.annotate(TEST)


@every_estimator
def test_a_document_without_words_gets_the_prior_and_a_warning(name):
    corpus = Corpus.from_counts(
        [[9, 0], [0, 0], [0, 9], [9, 0], *[[9, 0], [0, 9]] * 6],
        [["a"], ["a"], ["b"], [], *[["a"], ["b"]] * 6],
        tags=[["x"], [], ["y"], [], *[["x"], ["y"]] * 6],
    )
    with pytest.warns(DataWarning) as caught:
        model = clone(ESTIMATORS[name]).set_params(max_iter=30).fit(corpus)
    said = "\n".join(str(warning.message) for warning in caught)
    assert "1 document without labels, which cannot teach any: '3'" in said
    assert "1 document without words: '1'" in said
    with pytest.warns(DataWarning, match="1 document with no known words, given the prior: '1'"):
        shares = model.predict_proba(corpus)
    assert shares[0, 0] > shares[1, 0] > shares[2, 0]
    assert [len(regions) for regions in model.annotate_regions(corpus[:4])] == [9, 0, 9, 9]


@for_each(["mmlda", "m3lda"])
@pytest.mark.filterwarnings("ignore:read 16,384 of")
@pytest.mark.slow
def test_extreme_settings_and_documents_give_finite_results(name):
    corpus = Corpus.from_counts([[60_000, 40_000, 0], [1, 0, 1], [0, 0, 3]], np.eye(3))
    tiny = dict.fromkeys(("topic_smoothing", "visual_smoothing", "label_smoothing"), 0.01)
    model = clone(ESTIMATORS[name]).set_params(n_topics=500, max_iter=4, **tiny)
    if "n_sweeps" in model.get_params():
        model.set_params(n_sweeps=2, burn_in=1)
    shares = model.fit(corpus).predict_proba(corpus)
    assert (shares > 0).all()
    assert np.isfinite(model.history_).all()


@for_each(["mmlda"])
def test_regions_of_many_words_are_learned(name):
    (train, _), (test, _) = scenes(150, words_per_region=30), scenes(50, 1, words_per_region=30)
    assert clone(ESTIMATORS[name]).fit(train).evaluate(test)["model"]["map"] > 0.9


@for_each(["mmlda"])
def test_continuous_regions_are_learned_and_saved(name, tmp_path):
    (train, _), (test, truth) = vector_scenes(150), vector_scenes(50, 1)
    train, test = (replace(corpus, codebook="mine") for corpus in (train, test))
    clone(ESTIMATORS[name]).fit(train).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.evaluate(test)["model"]["map"] > 0.93
    found = [region.label for regions in model.annotate_regions(test) for region in regions]
    assert np.mean(np.array(found) == np.concatenate(truth)) > 0.9
    assert np.array_equal(model.predict_proba(model.encode(test)), model.predict_proba(test))
    with pytest.raises(InputError, match="trained on vectors"):
        model.predict_proba(TEST)


@for_each(["clda", "m3lda"])
def test_given_labels_confine_the_regions_of_the_documents_that_have_them(name):
    labels = [["sun", "sea"]] * 49 + [[]]
    model, wrong = fitted(name), replace(TEST, labels=Counts.of(labels))
    with pytest.warns(DataWarning, match="1 document without known labels to give: '49'"):
        *confined, free = model.annotate_regions(wrong, given_labels=True)
    assert {region.label for regions in confined for region in regions} == {"sun", "sea"}
    assert free == model.annotate_regions(wrong)[-1]
    found = [r.label for own in model.annotate_regions(TEST, given_labels=True) for r in own]
    assert np.mean(np.array(found) == np.concatenate(TEST_REGIONS)) > 0.94


def test_retrieval_curves_follow_the_search():
    model = fitted("mmlda")
    curve = model.retrieval_curves(TEST, "cow", "sky sea")["sky sea"]
    hits = [{"sky", "sea"} <= set(TEST_REGIONS[int(h.id)]) for h in model.search(TEST, "sky sea")]
    np.testing.assert_allclose(curve.precision, np.cumsum(hits) / np.arange(1, 51))
    with pytest.raises(InputError, match="no document has the labels of 'cow sky sea sun'"):
        model.retrieval_curves(TEST, "cow sky sea sun")


@every_estimator
def test_an_unfitted_model_says_so(name, tmp_path):
    model = clone(ESTIMATORS[name])
    for use in (model.predict_proba, model.annotate_regions, lambda _: model.save(tmp_path / "m")):
        with pytest.raises(NotFittedError, match="not fitted yet; call fit first"):
            use(TEST)
    assert not hasattr(model, "params_")


def test_tol_zero_runs_every_pass():
    assert MMLDA(10, max_iter=150, tol=0).fit(TRAIN).n_iter_ == 150


def test_m3lda_reads_tags_when_there_are_no_regions():
    only_tags = Corpus.from_counts(np.zeros((2, 24)), tags=[["tag0"], ["tag4"]])
    assert [best[0].label for best in fitted("m3lda").annotate(only_tags)] == ["cow", "sky"]


def test_m3lda_does_not_suggest_a_label_that_training_never_saw():
    labels = Counts.of(np.pad(TRAIN.labels.matrix.toarray(), ((0, 0), (0, 1))))
    noise = Corpus.from_counts(np.random.default_rng(0).poisson(0.5, (20, 24)))
    assert (
        M3LDA(10, n_chains=4).fit(replace(TRAIN, labels=labels)).predict_proba(noise)[:, -1].max()
        < 0.05
    )


def test_words_are_matched_by_name_and_unseen_ones_are_counted_and_named():
    train = Corpus.from_counts([["red"] * 5, ["blue"] * 5], [["fire"], ["sea"]], [["hot"], ["wet"]])
    model = M3LDA(2).fit(train)
    clean = Corpus.from_counts([["red", "red"]], [["fire"]], [["hot"]])
    noisy = Corpus.from_counts(
        [["amber", "RED", "red"]], [["ash", "Fire"]], [["Hot", "dry", "dry"]]
    )
    with pytest.warns(DataWarning) as caught:
        result = model.evaluate(noisy)
    assert sorted(str(warning.message) for warning in caught) == [
        "ignored 1 label unseen in training (1 use): 'ash'",
        "ignored 1 tag unseen in training (2 uses): 'dry'",
        "ignored 1 word unseen in training (1 use): 'amber'",
    ]
    assert result["unseen_label_uses"] == 1
    assert result["model"] == model.evaluate(clean)["model"]


def test_unknown_query_words_are_named_with_near_spellings():
    model = fitted("mmlda")
    with pytest.warns(DataWarning, match="1 unknown query word: 'zebra'"):
        assert model.search(TEST, "zebra sky") == model.search(TEST, "sky")
    with pytest.raises(InputError, match="no word of the query: 'gras'; did you mean 'grass'"):
        model.search(TEST, "gras")


def test_another_codebook_of_the_same_size_is_refused():
    rng = np.random.default_rng(0)
    vectors = Corpus.from_regions(
        vectors=rng.normal(size=(20, 9, 3)), labels=np.eye(2)[[0, 1] * 10]
    )
    first, second = (MMLDA(2, n_visual_words=5, random_state=s).fit(vectors) for s in (0, 1))
    assert np.array_equal(first.predict_proba(first.encode(vectors)), first.predict_proba(vectors))
    with pytest.raises(InputError, match="another codebook"):
        first.predict_proba(second.encode(vectors))
    with pytest.raises(InputError, match="features"):
        first.predict_proba(replace(vectors, recipe={"name": "other"}))
    with pytest.raises(InputError, match="has 5 words, the model 24"):
        fitted("mmlda").predict_proba(Corpus.from_counts(np.ones((1, 5))))


@pytest.mark.parametrize(
    "settings",
    [{"n_topics": 0}, {"n_topics": 2.5}, {"tol": np.nan}, {"method": "em"}, {"label_strength": 0}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
        M3LDA(**settings).fit(TRAIN)


def test_data_that_cannot_teach_is_refused():
    with pytest.raises(InputError, match="no document has a label"):
        M3LDA().fit(Corpus.from_counts([[1]]))
    with pytest.raises(InputError, match="expected a Corpus, not ndarray"):
        MMLDA().fit(np.ones((2, 2)))
    with pytest.raises(InputError, match="33,554,432 tokens, which is the limit"):
        M3LDA().fit(Corpus.from_counts([[2**26]], [[1]]))


def test_more_tokens_than_float32_can_count():
    corpus = Corpus.from_counts([[1, 1], [2**24, 1]] * 3, [[1]] * 6)
    topic = MMLDA(1, visual_smoothing=1.0, max_iter=2).fit(corpus).params_.visual_topics[0]
    assert topic[0] / topic[1] == pytest.approx((3 * 2**24 + 4) / 7, rel=1e-6)


@pytest.mark.slow
def test_a_sampler_counts_past_float32():
    corpus = Corpus.from_counts([[2**24 + 2**22, 1]], [[1]])
    topic = M3LDA(1, visual_smoothing=1.0, max_iter=2).fit(corpus).params_.visual_topics[0]
    assert topic[0] / topic[1] == pytest.approx((2**24 + 2**22 + 1) / 2, rel=1e-6)


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators add in no fixed order")
def test_the_hash_seed_does_not_change_the_model(tmp_path):
    script = (
        "import sys; from mmtopics import M3LDA; from tests.samples import scenes; "
        "corpus = scenes(30)[0]; model = M3LDA(3, max_iter=5).fit(corpus); "
        "model.save(sys.argv[1]); print(model.annotate(corpus))"
    )
    printed = [
        subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / seed],
            env={**os.environ, "PYTHONHASHSEED": seed},
        )
        for seed in "12"
    ]
    assert printed[0] == printed[1]
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()

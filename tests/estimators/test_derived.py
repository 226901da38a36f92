"""A `TopicModel` that has only a model: all that an estimator does, with the kernel derived."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from sklearn.base import clone

from mmtopics import MMLDA, Corpus, DataWarning, InputError, TopicModel, checks, load, write_corpus
from mmtopics.models import mmlda, parts
from notebooks import gallery
from tests.own_models import mixture, rated_lda
from tests.samples import LABELS, scenes, vector_scenes

pytestmark = pytest.mark.numpyro


def rated(n_documents, seed):
    """A picture gets four stars if it is all cow, and none if it has no cow."""
    corpus, truth = scenes(n_documents, seed)
    stars = [4 * own.count("cow") / len(own) for own in truth]
    return replace(corpus, tags={}).with_extras({"stars": stars}), truth


(TRAIN, _), (TEST, TRUTH) = rated(120, 0), rated(24, 1)
PLAIN = replace(TEST, extras={})
ESTIMATOR = TopicModel(rated_lda, 8, max_iter=60)


@pytest.fixture(scope="module")
def model():
    return clone(ESTIMATOR).fit(TRAIN)


def star_error(model):
    return np.abs(model.predictive_mean(PLAIN, "stars") - TEST.extras["stars"]).mean()


def test_a_response_is_predicted_and_never_read(model):
    assert star_error(model) < 0.3 * np.abs(TEST.extras["stars"] - 4 / 6).mean()
    wrong = TEST.with_extras({"stars": np.full(len(TEST), 99.0)})
    np.testing.assert_array_equal(*(model.predictive_mean(c, "stars") for c in (wrong, PLAIN)))
    with pytest.raises(InputError, match="'theta', 'stars', and not 'weights'"):
        model.predictive_mean(TEST, "weights")


def test_it_labels_documents_and_regions(model):
    assert model.evaluate(PLAIN)["model"]["map"] > 0.9
    found = [one.label for own in model.annotate_regions(PLAIN) for one in own]
    assert np.mean(np.array(found) == np.concatenate(TRUTH)) > 0.9
    assert {own[0][0] for own in model.topics()} == set(LABELS)


def test_it_says_what_it_does_with_each_site(model):
    assert "exact update" in model.treatments_["visual_topics"]
    assert "gradient steps" in model.treatments_["weights"]
    assert repr(model.treatments_).splitlines()[-1].split()[0] == "stars"


def test_it_saves_and_loads_only_with_its_own_function(model, tmp_path):
    model.save(path := tmp_path / "m")
    for loaded in (load(path, model=rated_lda), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict_proba(PLAIN), model.predict_proba(PLAIN))
    with pytest.raises(InputError, match="model=rated_lda"):
        load(path)
    with pytest.raises(InputError, match="rated_lda"):
        load(path, model=gallery.supervised)


@pytest.mark.slow
def test_a_documents_topics_do_not_depend_on_the_others(model):
    theta = model.transform(PLAIN)
    np.testing.assert_allclose(theta.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(model.transform(PLAIN[5:2:-1]), theta[5:2:-1], atol=1e-5)
    assert np.abs(model.transform(TEST, given_labels=True) - theta).max() > 0.01


@pytest.mark.slow
def test_it_streams_resumes_and_takes_stochastic_steps(model, tmp_path):
    on_disk = write_corpus(tmp_path / "corpus", [TRAIN[:50], TRAIN[50:]])
    for _ in range(2):
        again = clone(ESTIMATOR).fit(on_disk, checkpoint=tmp_path / "run")
        assert again.history_[-1] == pytest.approx(model.history_[-1], rel=0.02)
    assert star_error(clone(ESTIMATOR).set_params(method="svi", batch_size=32).fit(on_disk)) < 0.35
    moon = Corpus.from_counts(TEST.visual_counts(), [["moon"]] * len(TEST), extras=TEST.extras)
    assert again.partial_fit(moon).labels_[-1] == "moon"
    assert star_error(again) < 0.35


@pytest.mark.slow
@pytest.mark.parametrize("fit", [checks.fit_nuts, checks.fit_svi])
def test_the_same_function_runs_under_numpyro(fit):
    corpus = Corpus.from_counts([[6, 0], [0, 6]] * 8, [["sky"], ["grass"]] * 8)
    model = TopicModel(mmlda.model, 2, priors=mmlda.Priors(0.6, 0.6, 0.6))
    shares = fit(model, corpus).predict_proba(corpus)
    np.testing.assert_allclose(shares, model.fit(corpus).predict_proba(corpus), atol=0.07)


@pytest.mark.slow
def test_plain_text_needs_no_labels_and_its_completion_beats_one_topic():
    train, test = (Corpus.from_counts(own.visual_counts()) for own in (TRAIN, TEST))
    one, six = (TopicModel(gallery.correlated, k, max_iter=60).fit(train) for k in (2, 6))
    assert -np.log(24) < one.held_out_likelihood(test)["regions"]
    assert one.held_out_likelihood(test)["regions"] < six.held_out_likelihood(test)["regions"] < 0
    assert len(six.topics(3)) == 6
    with pytest.raises(InputError, match=r"trained without labels.*use transform"):
        six.annotate(test)


@pytest.mark.slow
def test_a_model_that_conditions_on_labels_predicts_with_all_of_them():
    model = TopicModel(gallery.labeled, max_iter=30).fit(TRAIN)
    assert model.evaluate(TEST)["model"]["map"] > 0.95
    given = model.transform(TEST, given_labels=True)
    assert given[~TEST.labels.presence()].max() < 1e-4


@pytest.mark.slow
def test_continuous_regions_predict_as_the_preset_does():
    train, test = (replace(vector_scenes(n, seed)[0], tags={}) for n, seed in ((80, 0), (20, 1)))
    preset = MMLDA(8, n_visual_words=0).fit(train)
    model = TopicModel(mmlda.model, 8, priors=preset._spec.priors(preset.encode(train))).fit(train)
    assert model.perplexity(test) == pytest.approx(preset.perplexity(test), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "corpus", "message"),
    [
        ({}, PLAIN, "reads the extra 'stars'"),
        ({"learn_smoothing": True}, TRAIN, "draw it in the model"),
        ({"model": mixture}, TRAIN, "give priors="),
    ],
)
def test_a_mistake_is_named_before_training(settings, corpus, message):
    with pytest.raises(InputError, match=message):
        clone(ESTIMATOR).set_params(**settings).fit(corpus)


@pytest.mark.slow
def test_a_class_outside_the_support_is_traced_to_its_document():
    kinds = np.arange(len(TRAIN)) % 8
    kinds[77] = 8
    with pytest.raises(InputError, match=r"'kind' has no finite density.*'77'"):
        TopicModel(gallery.classifying, 3).fit(TRAIN.with_extras({"kind": kinds}))


@pytest.mark.slow
def test_tags_that_the_model_never_reads_are_announced():
    with pytest.warns(DataWarning, match="no place for tags"):
        TopicModel(gallery.background, 3, max_iter=1).fit(scenes(20)[0])


def by_author(batch, sizes, priors, explicit=False):
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, 0.01)
    interests = parts.draw_topics("interests", 3, sizes.n_topics, 0.1)
    with parts.documents(batch):
        theta = interests[batch.extras["author"]]
        if explicit:
            with parts.each("region", batch.regions.weights):
                parts.emit("regions", topics, parts.assign("z", theta), batch.regions)
        else:
            parts.emit_from_mixture("regions", topics, theta, batch.regions)


def written_by(*authors):
    return Corpus.from_counts([[3, 1]] * len(authors), extras={"author": authors})


@pytest.mark.parametrize("explicit", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_index_beyond_its_array_is_refused_in_training_and_in_prediction(explicit):
    model = TopicModel(partial(by_author, explicit=explicit), 2, max_iter=1)
    with pytest.raises(InputError, match=r"'author' points outside .*\(3, 2\).* documents '700';"):
        model.fit(written_by(*[1, 2] * 350, 3))
    assert model.fit(written_by(0, 1, 2)).transform(written_by(2)).shape == (1, 2)
    for method in (model.transform, model.perplexity, model.partial_fit):
        with pytest.raises(InputError, match="documents '0', '2';"):
            method(written_by(17, 0, -4))


@pytest.mark.slow
def test_sparse_priors_pass_the_checks():
    report = checks.verify(by_author, extras={"author": [0, 1, 2]}, only=["bound", "long"])
    assert report.passed, report.failures


@pytest.mark.slow
def test_nuts_finds_a_posterior_that_is_known_exactly():
    """With one topic it is Dir(counts + β). Without the Jacobian, each parameter is 1 less."""

    def unigram(batch, sizes, priors):
        topics = parts.draw_topics("visual_topics", 1, sizes.n_visual_words, 2.0)
        with parts.documents(batch):
            spare = numpyro.sample("spare", dist.Beta(2.0, 6.0))
            parts.emit_from_mixture("regions", topics, 1 + 0 * spare[..., None], batch.regions)

    corpus = Corpus.from_counts([[3, 0], [1, 0]])
    draws = checks.fit_nuts(TopicModel(unigram, 1), corpus, n_draws=2000).draws
    assert draws["visual_topics"][..., 0].mean() == pytest.approx(6 / 8, abs=0.015)
    assert draws["spare"].mean() == pytest.approx(2 / 8, abs=0.015)

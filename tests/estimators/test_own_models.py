"""A user's own model and kernel, as a `TopicModel`."""

import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.base import clone

from mmtopics import (
    M3LDA,
    MMLDA,
    Corpus,
    CorrLDA,
    DataWarning,
    InputError,
    TopicModel,
    TrMMLDA,
    checks,
    choose,
    load,
    plots,
    write_corpus,
)
from mmtopics.inference import Prediction, clda_cavi, mmlda_cavi, mmlda_gibbs
from mmtopics.models import Gaussian, clda, mmlda
from mmtopics.storage import stored_priors
from tests.own_models import (
    Priors,
    Timid,
    mine,
    mixture,
    mixture_kernel,
    rated,
    rated_kernel,
    with_stars,
)
from tests.samples import scenes, vector_scenes

pytestmark = [pytest.mark.numpyro, pytest.mark.filterwarnings("ignore:.* has no place for tags")]
FIXTURES = Path(__file__).parents[1] / "fixtures"
(TRAIN, _), (TEST, _) = scenes(60), scenes(12, seed=1)
USUAL = mmlda.Priors(0.1, 0.3, 0.05)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(DataWarning, match="mixture has no place for tags"):
        return clone(mine).fit(TRAIN)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("own") / "m")
    return path


def changed(**parts):
    return lambda priors: mixture_kernel(priors)._replace(**parts)


def rated_corpus():
    """A picture with a cow gets four stars more than is usual."""
    usual = np.random.default_rng(0).normal(size=len(TRAIN))
    return TRAIN.with_extras({"usual": usual, "stars": usual + 4 * TRAIN.labels.presence()[:, 0]})


@pytest.mark.parametrize("continuous", [False, True])
def test_the_stock_model_and_kernel_give_the_presets_results(continuous):
    corpus = vector_scenes(40)[0] if continuous else TRAIN
    priors = USUAL._replace(visual=Gaussian(0.3)) if continuous else USUAL
    own = TopicModel(mmlda.model, 5, priors=priors, kernel=mmlda_cavi.kernel, max_iter=5).fit(
        corpus
    )
    preset = MMLDA(5, max_iter=5).fit(corpus)
    assert all(issubclass(kind, TopicModel) for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA))
    assert own.annotate(corpus) == preset.annotate(corpus)
    assert (own.smoothing_, own.method_) == (preset.smoothing_, "cavi")


def test_it_annotates_searches_evaluates_and_plots(model):
    result = model.evaluate(TEST)
    assert result["model"]["map"] > result["baseline"]["map"] + 0.2
    found = model.infer(TEST, items=True)
    np.testing.assert_allclose(found.scores, model.label_scores(TEST), atol=1e-6)
    assert model.search(TEST, "cow")[0].id == TEST.ids[found.scores[:, 0].argmax()]
    for regions, (best,) in zip(found.regions(), found.annotations(1), strict=True):
        assert {region.label for region in regions} == {best.label}
    given = model.annotate_regions(TEST, given_labels=True)  # The kernel has no `explain`.
    for regions, labels in zip(given, TEST.labels.named_rows(), strict=True):
        assert {region.label for region in regions} <= set(labels)
    assert plots.convergence(model).axes[0].get_title().startswith("mixture")
    assert len(plots.label_topics(model).axes) == len(model.topics()) == 8
    assert "likeliest labels" in model._repr_html_()


def test_a_kernel_of_closures_is_made_once_for_all_predictions():
    made = []
    model = clone(mine).set_params(kernel=lambda p: made.append(p) or mixture_kernel(p), max_iter=1)
    model.fit(TRAIN).partial_fit(TRAIN).predict_proba(TEST)
    assert made == [Priors()]
    model.set_params(priors__label=0.2).predict_proba(TEST)
    assert made[1:] == [Priors(label=0.2)]


def test_it_streams_resumes_and_learns_new_labels(model, tmp_path):
    on_disk = write_corpus(tmp_path / "corpus", TRAIN)
    again = clone(mine).fit(on_disk, checkpoint=tmp_path / "run")
    np.testing.assert_allclose(again.history_, model.history_, rtol=1e-6)
    written = (tmp_path / "run").stat().st_mtime_ns
    clone(mine).fit(on_disk, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").stat().st_mtime_ns == written
    for other in ({"priors": Priors(label=0.1)}, {"kernel": partial(mixture_kernel, masked=False)}):
        with pytest.warns(DataWarning, match="other data or settings"):
            clone(mine).set_params(**other).fit(on_disk, checkpoint=tmp_path / "run")

    again.partial_fit(Corpus.from_counts(TEST.visual_counts(), [["moon"]] * len(TEST)))
    assert again.labels_[-1] == "moon"
    assert again.params_.label_topics.shape == (8, 7)
    with pytest.raises(InputError, match="number of topics"):
        again.set_params(n_topics=3).partial_fit(TEST)


@pytest.mark.slow
def test_choose_tries_a_field_of_the_priors():
    best, trials = choose(mine, TRAIN, {"priors__label": [1000.0, 0.1]}, metric="perplexity")
    assert (best.priors, len(trials), mine.priors) == (Priors(label=0.1), 2, Priors())


def test_it_loads_with_its_functions_or_its_estimator(model, saved):
    other_settings = clone(mine).set_params(n_topics=2, priors=Priors(9, 9, 9))
    for loaded in (
        load(saved, model=mixture, kernel=mixture_kernel),
        load(saved, model=other_settings),
        pickle.loads(pickle.dumps(model)),
    ):
        assert type(loaded.priors) is Priors
        assert loaded.get_params() == model.get_params()
        assert loaded.annotate(TEST) == model.annotate(TEST)
    assert not other_settings.__sklearn_is_fitted__()


def reversed_labels(keys, params, batch):
    labels, regions, _ = mixture_kernel(Priors()).predict(keys, params, batch)
    return Prediction(labels[:, ::-1], regions)


def flatter(batch, sizes, priors):
    return mixture(batch, sizes, priors._replace(mixing=5.0))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({}, "model=mixture and kernel=mixture_kernel"),
        ({"model": mixture}, "kernel=mixture_kernel"),
        ({"model": MMLDA}, "holds a TopicModel, and not this MMLDA"),
        ({"model": flatter, "kernel": mixture_kernel}, "differ in the site 'mixing'"),
        ({"model": mixture, "kernel": changed(predict=reversed_labels)}, "kernel's predictions"),
        ({"model": mmlda.model, "kernel": mmlda_cavi.kernel}, "trained with the model mixture"),
        ({"model": with_stars}, "trained with the model mixture"),
    ],
)
def test_other_code_is_refused_by_name(saved, code, message):
    with pytest.raises(InputError, match=message):
        load(saved, **code)


def test_changed_code_loads_when_asked(model, saved):
    loaded = load(saved, model=mixture, kernel=changed(predict=reversed_labels), strict=False)
    np.testing.assert_allclose(loaded.predict_proba(TEST)[:, ::-1], model.predict_proba(TEST), 1e-5)


@pytest.mark.parametrize("other", [clda_cavi.kernel, mmlda_gibbs.kernel])
def test_a_kernel_of_the_same_name_and_parameters_is_still_told_apart(other, tmp_path):
    own = TopicModel(mmlda.model, 5, priors=USUAL, kernel=mmlda_cavi.kernel, max_iter=5)
    own.fit(TRAIN).save(tmp_path / "m")
    with pytest.raises(InputError, match="differ in the k"):
        load(tmp_path / "m", model=mmlda.model, kernel=other)


def test_a_subclass_never_loads_as_its_parent(tmp_path):
    model = Timid(5, max_iter=5).fit(TRAIN)
    model.save(path := tmp_path / "m")
    for code in ({}, {"model": MMLDA}):
        with pytest.raises(InputError, match="holds a Timid"):
            load(path, **code)
    assert np.array_equal(load(path, model=Timid).label_scores(TEST), model.label_scores(TEST))
    with pytest.raises(InputError, match="plain MMLDA"):
        load(FIXTURES / "mmlda-1.model", model=Timid)


def test_a_model_of_format_2_opens():
    model = load(FIXTURES / "rated-2.model", model=rated, kernel=rated_kernel)
    assert (model.priors, model.n_topics) == (Priors(), 2)
    best = model.annotate(Corpus.from_counts([[3, 0], [0, 3]]), 1)
    assert [own[0].label for own in best] == ["sky", "grass"]


def test_priors_come_back_field_by_field():
    @dataclass
    class Settings:
        beta: float
        rest: dict

    rest = {"visual": Gaussian(2.0), 3: (Priors(), [None, "text"]), "table": np.eye(2, dtype="f")}
    back = stored_priors.from_json(stored_priors.to_json(Settings(np.float32(0.5), rest)), [Priors])
    assert back._fields == ("beta", "rest")
    assert repr(back.rest) == repr(rest)
    with pytest.raises(InputError, match=r"priors\.label is a function"):
        stored_priors.to_json(Priors(label=mixture))


@pytest.mark.parametrize("method", [None, "svi"])
def test_a_response_is_learned_and_not_needed_to_annotate(method, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", rated_corpus())
    model = clone(with_stars).set_params(method=method, n_init=2).fit(corpus)
    has_cows = model.params_.label_topics[:, 0] > 0.25
    assert model.params_.means[has_cows].min() > 2 > model.params_.means[~has_cows].mean()
    assert model.annotate(corpus) == model.annotate(TRAIN)


def test_padding_rows_do_not_count():
    model = clone(with_stars).set_params(max_iter=1, priors__mixing=1e-3).fit(rated_corpus()[:33])
    (counts,) = (v for name, v in model._state.running.items() if name == "0.0")
    assert counts.sum() == pytest.approx(1, abs=1e-5)  # For each real document.


@pytest.mark.parametrize(
    ("settings", "corpus", "message"),
    [
        (
            {"model": rated, "kernel": rated_kernel},
            TRAIN,
            "reads the extra 'usual'.*--extra-column",
        ),
        ({"kernel": mixture_kernel(Priors())}, TRAIN, "function from the priors"),
        ({"kernel": lambda priors: None}, TRAIN, "must return a Kernel"),
        ({"model": "mixture"}, TRAIN, "model must be a function"),
        ({"method": "gibbs"}, TRAIN, "makes a variational kernel"),
        ({"priors": Priors(visual=Gaussian())}, TRAIN, "the regions are words"),
        ({"n_visual_words": 0}, vector_scenes(9)[0], "the regions are vectors"),
        ({"kernel": changed(params=tuple)}, TRAIN, "named tuple of arrays"),
        ({"learn_smoothing": True}, TRAIN, "topic_counts"),
    ],
)
def test_a_mistake_is_named_before_training(settings, corpus, message):
    with pytest.raises(InputError, match=message):
        clone(mine).set_params(**settings).fit(corpus)


def test_a_prediction_of_the_wrong_shape_is_named(model):
    def transposed(keys, params, batch):
        return Prediction(jnp.ones((6, len(keys))), None)

    broken = pickle.loads(pickle.dumps(model)).set_params(kernel=changed(predict=transposed))
    with pytest.raises(InputError, match="documents first"):
        broken.annotate(TEST)


def test_vectors_become_words_for_a_model_of_words():
    corpus = vector_scenes(40)[0]
    model = clone(mine).set_params(max_iter=1).fit(corpus)
    assert model.params_.visual_topics.shape == (8, 256)


@pytest.mark.slow
@pytest.mark.parametrize("fit", [checks.fit_nuts, checks.fit_svi])
def test_nuts_and_svi_run_on_the_explicit_model(fit):
    corpus = Corpus.from_counts([[4, 0], [0, 4]] * 8, [["sky"], ["grass"]] * 8)
    corpus = corpus.with_extras({"usual": np.zeros(16), "stars": [3.0, -3.0] * 8})
    model = clone(with_stars).set_params(n_topics=2)
    shares = fit(model, corpus).predict_proba(corpus)
    np.testing.assert_allclose(shares, model.fit(corpus).predict_proba(corpus), atol=0.05)


def test_a_model_that_cannot_be_summed_is_refused():
    model = TopicModel(clda.model, 3, priors=USUAL, kernel=clda_cavi.kernel)
    with pytest.raises(InputError, match=r"'labels' ties together.*summed_model"):
        checks.fit_nuts(model, TEST)


@pytest.mark.slow
def test_the_kernel_of_a_response_passes_the_exact_checks():
    extras = {"usual": [0.3, -1.0, 0.5, 2.0]}
    report = checks.verify(
        rated, rated_kernel(Priors()), Priors(), only=["bound", "padding"], extras=extras
    )
    assert report.passed, report.failures
    with pytest.raises(InputError, match="computes with the extra 'usual'"):
        checks.verify(rated, rated_kernel(Priors()), Priors())
    unmasked = mixture_kernel(Priors(), masked=False)
    assert not checks.verify(mixture, unmasked, Priors(), only=["padding"])


@pytest.mark.slow
@pytest.mark.parametrize(("visual", "bag"), [(0.6, 1), (0.6, 2), (Gaussian(0.6), 1)])
def test_a_kernel_of_blocks_passes_every_check_on_words_bags_and_vectors(visual, bag):
    priors, extras = Priors(visual=visual), {"usual": [0.3, -1.0, 0.5]}
    report = checks.verify(rated, rated_kernel(priors), priors, words_per_region=bag, extras=extras)
    assert report.passed, report.failures

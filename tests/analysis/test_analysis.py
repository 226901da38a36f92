"""Judging a model, and taking its results elsewhere."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from mmtopics import (
    LDA,
    M3LDA,
    MMLDA,
    Corpus,
    InputError,
    TopicModel,
    TrMMLDA,
    analysis,
    checks,
    plots,
)
from notebooks import gallery
from tests.samples import scenes, texts, vector_scenes

pytestmark = pytest.mark.numpyro
TEXTS, _ = texts(90)


@pytest.fixture(scope="module")
def model():
    return LDA(3, n_init=2).fit(TEXTS)


def test_coherence_is_its_definition(model):
    def share(*words):
        return np.mean([set(words) <= set(own) for own in TEXTS])

    for topic, npmi, umass in zip(
        model.topics(6),
        *(analysis.coherence(model, TEXTS, m, top=6) for m in ("npmi", "umass")),
        strict=True,
    ):
        pairs = [(share(a), share(b), share(a, b)) for (a, _), (b, _) in combinations(topic, 2)]
        assert npmi == pytest.approx(np.mean([np.log(c / a / b) / -np.log(c) for a, b, c in pairs]))
        assert umass == pytest.approx(np.mean([np.log(c / a) for a, _, c in pairs]))
    assert np.isnan(analysis.coherence(model, [["goal", "team"]], top=4)).sum() == 2


def test_diversity_counts_repeated_words(model):
    assert (analysis.diversity(model, top=4), analysis.diversity(model, top=12)) == (1, 1 / 3)


def test_topics_are_matched_whatever_their_order_and_vocabulary(model):
    other = LDA(3, n_init=2, random_state=5).fit([[*own, "aardvark"] for own in TEXTS])
    for first, second, similarity in analysis.match_topics(model, other):
        assert model.topics(1)[first][0][0] in dict(other.topics(4)[second])
        assert 0.9 < similarity < 0.99
    assert analysis.stability(model, TEXTS, n_runs=1).min() > 0.98


def test_a_simulated_corpus_follows_the_model(model):
    drawn = analysis.simulate_like(model, [*TEXTS * 20, ["goal"] * 70, []])
    assert drawn.region_totals()[-3:].tolist() == [20, 70, 0]
    alpha = model.params_.alpha
    frequencies = drawn.visual_counts().sum(0) / drawn.repeats.sum()
    np.testing.assert_allclose(frequencies, alpha / alpha.sum() @ model.components_, atol=0.012)
    assert model.perplexity(drawn) < 9
    figure = plots.posterior_predictive(model, TEXTS, n_draws=2)
    assert figure.axes[0].lines[0].get_ydata().sum() == 20 * len(TEXTS)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
@pytest.mark.parametrize(
    ("estimator", "corpus"),
    [
        (M3LDA(3), scenes(30, words_per_region=3)[0]),
        (TrMMLDA(3), vector_scenes(30)[0]),
        (TopicModel(gallery.labeled), scenes(30)[0]),
        (TopicModel(gallery.supervised, 3), scenes(30)[0].with_extras({"stars": np.ones(30)})),
        (
            TopicModel(gallery.regression, 3),
            scenes(30)[0].with_extras({"features": np.eye(30)[:, :2]}),
        ),
    ],
)
def test_any_model_draws_a_corpus_that_it_can_read(estimator, corpus):
    model = estimator.set_params(max_iter=3).fit(corpus)
    drawn, real = analysis.simulate_like(model, corpus, seed=1), model.encode(corpus)
    np.testing.assert_array_equal(drawn._region_sizes(), real._region_sizes())
    assert drawn.labels.row_totals().tolist() == real.labels.row_totals().tolist()
    assert (drawn.tags.keys(), drawn.extras.keys()) == (real.tags.keys(), real.extras.keys())
    for name, own in drawn.extras.items():
        assert np.array_equal(own, real.extras[name]) == (name == "features")
    assert np.isfinite(model.score(drawn))


@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_results_come_out_as_tidy_tables(model, backend):
    words = analysis.topic_table(model, 2, backend=backend)
    assert type(words).__module__.startswith(backend)
    assert list(words["word"]) == [word for own in model.topics(2) for word, _ in own]
    shares = analysis.proportion_table(model, TEXTS[:2], backend=backend)
    assert list(zip(shares["id"], shares["topic"], strict=True))[2:4] == [("0", 2), ("1", 0)]
    assert list(shares["proportion"]) == model.transform(TEXTS[:2]).ravel().tolist()
    corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
    labels = analysis.annotation_table(MMLDA(2).fit(corpus), corpus[:2], 1, backend=backend)
    assert list(labels.columns) == ["id", "rank", "label", "score", "share"]
    assert list(labels["label"]) == ["sky", "grass"]


def test_pyldavis_keeps_the_topics_order(model):
    page = analysis.to_pyldavis(model, [*TEXTS, []])
    assert json.loads(page.to_json())["topic.order"] == [1, 2, 3]
    shown = page.topic_info.query("Category == 'Topic2'").sort_values("logprob")
    assert shown["Term"].iloc[-1] == model.topics(1)[1][0][0]


def test_a_map_names_its_topics_and_keeps_themes_apart(model):
    (axes,) = plots.topic_map(model, TEXTS, names={1: "$5 or $6"}).axes
    assert {text.get_text() for text in axes.texts} > {"$5 or $6"}
    points = axes.collections[0].get_offsets()
    distances = np.linalg.norm(points[:, None] - points[None], axis=-1) + np.eye(90)
    assert (distances.argmin(1) % 3 == np.arange(90) % 3).all()


def test_runs_are_overlaid_under_their_differences(model):
    (axes,) = plots.convergence(model, LDA(3, n_init=2, max_iter=2).fit(TEXTS)).axes
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert names == ["LDA, max_iter=500", "LDA, max_iter=2, not converged"]
    with pytest.raises(InputError, match="2 names"):
        plots.convergence(model, model, names=["one"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MMLDA, LDA])
def test_arviz_ranks_models_and_plots_their_predictions(kind):
    import arviz

    corpus, elpd = replace(scenes(40)[0], tags={}), []
    for n_topics in (1, 6):
        estimator = kind(n_topics, learn_smoothing=False, visual_smoothing=0.3)
        posterior = checks.fit_gibbs(estimator, corpus, n_warmup=60, n_draws=60)
        found = arviz.loo(draws := posterior.to_arviz(corpus))
        elpd.append(found.elpd_loo if hasattr(found, "elpd_loo") else found.elpd)
    assert elpd[0] + 10 < elpd[1] < 0
    name = "labels" if kind is MMLDA else "regions"
    assert draws.posterior_predictive[name].shape[2:] == draws.observed_data[name].shape
    plot = getattr(arviz, "plot_ppc", None) or arviz.plot_ppc_dist
    assert plot(draws) is not None

"""Plain LDA, and scikit-learn's tools on every estimator."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from mmtopics import (
    LDA,
    M3LDA,
    MMLDA,
    Corpus,
    CorrLDA,
    DataWarning,
    InputError,
    M3LDAPlus,
    TrMMLDA,
    analysis,
    choose,
    load,
)
from tests.samples import THEMES, scenes, texts

TEXTS, KINDS = texts(90)
WORDS = sorted(word for theme in THEMES for word in theme)
COUNTS = np.array([[own.count(word) for word in WORDS] for own in TEXTS])


@pytest.fixture(scope="module")
def model():
    return LDA(3, n_init=2).fit(TEXTS)


def test_it_finds_the_themes_and_learns_its_priors(model):
    assert {frozenset(word for word, _ in own) for own in model.topics(4)} == {
        *map(frozenset, THEMES)
    }
    assert len(set(zip(model.transform(TEXTS).argmax(1), KINDS, strict=True))) == 3
    assert model.smoothing_["visual"] != LDA().visual_smoothing
    assert model.perplexity(texts(30, 1)[0]) < 0.6 * len(WORDS)


def test_every_form_of_the_documents_gives_the_same_topics(model, tmp_path):
    pairs = [[(j, n) for j, n in enumerate(row) if n] for row in COUNTS.tolist()]
    reordered = pd.DataFrame(COUNTS, columns=WORDS)[WORDS[::-1]]
    model.save(tmp_path / "m")
    for form in (COUNTS, sparse.coo_matrix(COUNTS), pairs, reordered, Corpus.from_counts(TEXTS)):
        np.testing.assert_allclose(load(tmp_path / "m").transform(form), model.transform(TEXTS))


def test_a_text_of_unknown_words_gets_the_prior(model):
    with pytest.warns(DataWarning, match="unseen in training"):
        (theta,) = model.transform([["zebra"]])
    np.testing.assert_allclose(theta, model.params_.alpha / model.params_.alpha.sum(), rtol=1e-5)


def test_what_needs_labels_says_so(model):
    with pytest.raises(InputError, match="trained without labels"):
        analysis.annotation_table(model, TEXTS)
    with pytest.raises(InputError, match="no document has a label"):
        CorrLDA().fit(Corpus.from_counts(TEXTS))
    with pytest.raises(InputError, match="whole counts"):
        LDA(method="gibbs").fit(COUNTS / 2)


@pytest.mark.parametrize("vectoriser", [CountVectorizer(), TfidfVectorizer(norm=None)])
def test_it_stands_in_a_pipeline(vectoriser):
    steps = make_pipeline(vectoriser, LDA(3, n_init=2), LogisticRegression())
    new, kinds = texts(30, 1)
    steps.fit([" ".join(own) for own in TEXTS], KINDS)
    assert steps.score([" ".join(own) for own in new], kinds) == 1
    assert steps[:-1].get_feature_names_out().tolist() == ["lda0", "lda1", "lda2"]
    np.testing.assert_allclose(steps[1].components_.sum(1), 1, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cavi", "svi", "gibbs"])
def test_mmlda_without_labels_is_lda(method):
    fixed = {"visual_smoothing": 0.1, "learn_smoothing": False, "method": method, "max_iter": 40}
    first, second = (kind(3, **fixed).fit(Corpus.from_counts(TEXTS)) for kind in (LDA, MMLDA))
    assert first.topics() == second.topics()
    assert first.partial_fit([["goal", "zebra"]] * 5).components_.shape == (3, len(WORDS) + 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_own_checks():
    check_estimator(LDA(2, max_iter=3))


@pytest.mark.slow
def test_the_number_of_topics_is_chosen_on_held_out_words():
    search = GridSearchCV(LDA(max_iter=30), {"n_topics": [1, 3]}, cv=2, error_score="raise")
    assert search.fit(COUNTS).best_params_ == {"n_topics": 3}
    assert choose(LDA(max_iter=30), TEXTS, {"n_topics": [1, 3]}).best.n_topics == 3


@pytest.mark.parametrize(
    "kind",
    [
        MMLDA,
        *(pytest.param(k, marks=pytest.mark.slow) for k in (CorrLDA, TrMMLDA, M3LDA, M3LDAPlus)),
    ],
)
def test_cross_validation_splits_a_corpus(kind):
    corpus = replace(scenes(120)[0], tags={})
    scores = cross_val_score(kind(8, max_iter=20), corpus, cv=2, error_score="raise")
    by_hand = kind(8, max_iter=20).fit(corpus[60:]).perplexity(corpus[:60])
    assert scores[0] == pytest.approx(-np.log(by_hand))
    assert scores.min() > -np.log(6) + 0.5


def test_a_sampler_refuses_more_tokens_than_it_can_count():
    with pytest.raises(InputError, match="a sampler counts at most 2,147,483,647 tokens"):
        LDA(2, method="gibbs").fit(np.full((200, 2), 10_000_000))

"""Fits by the collapsed heuristic, which is the default for a large vocabulary."""

from contextlib import nullcontext

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy.optimize import linear_sum_assignment

import mmtopics
from mmtopics import LDA, MMLDA, Corpus, CorrLDA, InputError, TopicModel
from mmtopics.inference.cvb0.counts import Counting
from mmtopics.inference.derived.kernel import derive, example_of
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.models import Sizes, mmlda, parts

PRIORS = mmlda.Priors(0.1, 0.3, 0.05)


def drawn(n_documents=200, n_topics=4, n_words=1200, length=60):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    theta = rng.dirichlet(np.full(n_topics, 0.8 / n_topics), n_documents)
    words, labels = rng.multinomial(length, theta @ topics), rng.multinomial(2, theta)
    return Corpus.from_counts(words, labels), topics


@pytest.fixture(scope="module")
def corpus():
    return drawn()[0]


@pytest.fixture(scope="module")
def model(corpus):
    return MMLDA(4).fit(corpus)


def test_many_words_take_the_heuristic_which_finds_the_topics_and_their_labels(model, corpus):
    assert model.method_ == "cvb0"
    assert model.converged_
    likeness = np.sqrt(drawn()[1]) @ np.sqrt(model.params_.visual_topics).T
    pairs = linear_sum_assignment(likeness, maximize=True)
    assert likeness[pairs].min() > 0.85
    assert (model.params_.label_topics[pairs[1]].diagonal() > 0.9).all()


def test_such_a_model_is_saved_and_goes_on_learning(model, corpus, tmp_path):
    model.save(tmp_path / "model")
    again = mmtopics.load(tmp_path / "model")
    assert again.method_ == "cvb0"
    again.partial_fit(corpus[:10])
    assert abs(again.perplexity(corpus) / model.perplexity(corpus) - 1) < 0.02


def test_max_iter_limits_the_passes_that_round(corpus):
    short, long = MMLDA(4, max_iter=3).fit(corpus), MMLDA(4, max_iter=40, tol=0).fit(corpus)
    assert (short.n_iter_, short.converged_, long.n_iter_) == (3, False, 40)


def interrupt(model, corpus, n_passes, path, monkeypatch):
    """Save a fit after so many passes, and stop it. Give the list of the passes that are begun."""
    numbers, passed = [], Counting.passed

    def interrupted(self, state, number, rounds):
        numbers.append(number)
        if len(numbers) == n_passes + 1:
            raise KeyboardInterrupt
        return passed(self, state, number, rounds)

    monkeypatch.setattr(Counting, "passed", interrupted)
    monkeypatch.setattr(Checkpoint, "due", lambda *_: len(numbers) == n_passes)
    with pytest.raises(KeyboardInterrupt):
        model.fit(corpus, checkpoint=path)
    return numbers


@pytest.mark.parametrize("n_passes", [7, 45, 51])
def test_an_interrupted_fit_resumes_to_the_same_result(corpus, n_passes, tmp_path, monkeypatch):
    # The fixture may be compiled with other optimisations, and so round differently.
    model = MMLDA(4).fit(corpus)
    numbers = interrupt(MMLDA(4), corpus, n_passes, tmp_path / "run", monkeypatch)
    for _ in range(2):
        resumed = MMLDA(4).fit(corpus, checkpoint=tmp_path / "run")
        np.testing.assert_array_equal(resumed.params_.visual_topics, model.params_.visual_topics)
    assert len(numbers) == 45 + model.n_iter_ + 1


def test_a_fit_resumes_with_the_topics_that_its_split_chose(corpus, tmp_path, monkeypatch):
    whole = MMLDA(70, max_iter=2).fit(corpus)
    numbers = interrupt(MMLDA(70, max_iter=2), corpus, 23, tmp_path / "run", monkeypatch)
    resumed = MMLDA(70, max_iter=2).fit(corpus, checkpoint=tmp_path / "run")
    assert numbers[23:25] == [23, 23]
    np.testing.assert_array_equal(resumed.params_.visual_topics, whole.params_.visual_topics)


def test_a_checkpoint_of_em_goes_on_by_em(corpus, tmp_path):
    by_em = MMLDA(4, max_iter=2, method="cavi").fit(corpus, checkpoint=tmp_path / "run")
    resumed = MMLDA(4, max_iter=2).fit(corpus, checkpoint=tmp_path / "run")
    assert resumed.method_ == "cavi"
    np.testing.assert_array_equal(resumed.history_, by_em.history_)


def test_what_it_cannot_take_is_refused_or_left_to_em(corpus, monkeypatch):
    with pytest.raises(InputError, match="method must be one of"):
        CorrLDA(method="cvb0").fit(corpus)
    bags = Corpus.from_regions([np.array([[2, 1, 0], [0, 1, 1]])] * 3, [["sky"]] * 3)
    with pytest.raises(InputError, match="one word each"):
        MMLDA(2, method="cvb0").fit(bags)
    with_empty_region = Corpus.from_regions([np.array([[0, 1, 0], [0, 0, 0]])] * 3, [["sky"]] * 3)
    assert MMLDA(2, method="cvb0", max_iter=1).fit(with_empty_region).method_ == "cvb0"
    monkeypatch.setattr("mmtopics.inference.cvb0.fitting.bytes_needed", lambda *_: 1e15)
    with pytest.raises(InputError, match="GB of memory"):
        MMLDA(4, method="cvb0").fit(corpus)
    assert MMLDA(4, max_iter=2).fit(corpus).method_ == "cavi"


def variant(theta_prior=0.1, change=lambda theta, batch: theta, topics_prior=0.3, scale=None):
    def own(batch, sizes, priors):
        beta = jnp.broadcast_to(topics_prior, (sizes.n_topics, sizes.n_visual_words))
        topics = numpyro.sample("visual_topics", dist.Dirichlet(beta).to_event(1))
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(theta_prior * jnp.ones(sizes.n_topics)))
            mixed = change(theta, batch)
            with parts.each("word", batch.regions.weights):
                z = parts.assign("z", mixed)
                with numpyro.handlers.scale(scale=scale) if scale else nullcontext():
                    parts.emit("regions", topics, z, batch.regions)

    return own


def with_factor(theta, batch):
    numpyro.factor("pull", jnp.log(theta[..., 0]))
    return theta


@pytest.mark.parametrize(
    ("own", "is_plain"),
    [
        (mmlda.model, True),
        (mmlda.summed_model, True),
        (variant(), True),
        (variant(theta_prior=np.array([0.1, 0.1, 0.1, 0.2])), False),
        (variant(topics_prior=np.linspace(0.1, 0.2, 1200)), False),
        (variant(change=lambda theta, batch: 0.9 * theta + 0.025), False),
        (variant(change=lambda theta, batch: theta[..., ::-1] ** 2), False),
        (variant(change=with_factor), False),
        (variant(scale=0.999), False),
    ],
)
def test_only_a_model_with_mmldas_density_is_plain(own, is_plain, corpus):
    assert bool(derive(own, Sizes.of(corpus, 4), PRIORS, example_of(corpus)).plain) == is_plain


def mixture(topics=lambda own: own, theta=lambda own: own, weights=lambda own: own):
    def own(batch, sizes, priors):
        table = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, 0.1)
        with parts.documents(batch):
            mix = numpyro.sample("theta", dist.Dirichlet(jnp.full(sizes.n_topics, 0.1)))
            numpyro.deterministic("by_year", mix * batch.extras["year"][..., None])
            words = batch.regions._replace(weights=weights(batch.regions.weights))
            parts.emit_from_mixture("regions", topics(table), theta(mix), words)

    return own


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"weights": lambda own: jnp.minimum(own, 3)},
        {"weights": lambda own: own * (own.sum(1, keepdims=True) <= 5000)},
        {"weights": lambda own: own * own},
        {"weights": lambda own: own * 1.01},
        {"topics": lambda own: jnp.maximum(own, 1e-9)},
        {"theta": lambda own: 0.99 * own + 0.01 / own.shape[-1]},
    ],
)
def test_a_change_that_few_documents_would_show_is_not_plain(change):
    corpus = Corpus.from_counts(np.ones((3, 1200), int), extras={"year": np.arange(3.0)})
    derived = derive(mixture(**change), Sizes(1000, 1200, 1), None, example_of(corpus))
    assert bool(derived.plain) == (not change)


@pytest.mark.numpyro
def test_a_plain_model_of_a_users_own_gets_the_same_fit(corpus):
    model = MMLDA(4).fit(corpus)
    own = TopicModel(mmlda.model, 4, priors=PRIORS).fit(corpus)
    assert own.method_ == "cvb0"
    for found, expected in zip(own.params_, model.params_, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    other = variant(change=lambda theta, batch: 0.9 * theta + 0.025)
    with pytest.raises(InputError, match="another model"):
        TopicModel(other, 4, method="cvb0").fit(corpus)


@pytest.mark.slow
@pytest.mark.numpyro
def test_a_plain_model_of_a_users_own_goes_on_learning(corpus):
    own = TopicModel(variant(), 4).fit(corpus)
    before = own.perplexity(corpus)
    assert abs(own.partial_fit(corpus[:10]).perplexity(corpus) / before - 1) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("n_topics", [8, 100])
def test_it_finds_the_true_topics_and_priors_and_beats_em(n_topics, monkeypatch):
    corpus, topics = drawn(40 * n_topics, n_topics, 2000, 100)
    train, test = corpus[50:], corpus[:50]
    model = LDA(n_topics).fit(train)
    likeness = np.sqrt(topics) @ np.sqrt(model.components_).T
    assert (likeness.max(1) > 0.9).mean() > 0.85
    assert 0.5 < model.params_.alpha.sum() / 0.8 < 2
    assert 0.5 < model.smoothing_["visual"] / 0.05 < 2
    monkeypatch.setattr("mmtopics.specs.collapsed.MANY_WORDS", 10**6)
    assert model.perplexity(test) < LDA(n_topics, max_iter=50).fit(train).perplexity(test)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:3 documents without words")
def test_fractions_empty_documents_and_one_topic(corpus):
    counts = corpus.visual_counts().toarray() * 0.3
    counts[:3] = 0
    for n_topics in (1, 4):
        model = LDA(n_topics).fit(counts)
        words = model.components_.mean(0)
        assert model.method_ == "cvb0"
        assert np.corrcoef(words, counts.sum(0))[0, 1] > 0.95

"""The Gamma family, beside updates that are derived by hand, and beside NumPyro's densities."""

from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import optimize, special

from mmtopics import Corpus, InputError, TopicModel, checks
from mmtopics.inference.derived.kernel import derive, example_of
from mmtopics.models import Sizes, parts
from notebooks.gallery import gamma_poisson
from tests.bugs import plant

pytestmark = pytest.mark.numpyro
K, V = 3, 12
RNG = np.random.default_rng(0)
TOPICS = np.kron(np.eye(K), np.ones(V // K)) * [[1], [2], [4]] + 0.02
THETA = RNG.gamma(0.5, 2, (160, K))
COUNTS = RNG.poisson(THETA @ TOPICS)
EXPOSURE = np.linspace(0.5, 3, V)
TRAIN, TEST = Corpus.from_counts(COUNTS[:120]), Corpus.from_counts(COUNTS[120:])


def rates(name, *shape, a=1.5, b=1.2):
    return numpyro.sample(name, dist.Gamma(a, b).expand(shape).to_event(len(shape)))


def normalised(batch, sizes, priors):
    """Topics that sum to 1, and words that are not equally exposed."""
    topics = parts.draw_topics("visual_topics", sizes.n_topics, sizes.n_visual_words, 0.6)
    with parts.documents(batch):
        theta = rates("theta", sizes.n_topics)
        exposure = jnp.linspace(0.5, 3, sizes.n_visual_words)
        parts.emit_counts("regions", theta @ topics * exposure, batch.regions)


def two_factors(batch, sizes, priors):
    """Two sites of a document, and two shared ones, that multiply each other."""
    topics = rates("visual_topics", sizes.n_topics, sizes.n_visual_words)
    popularity = rates("popularity", sizes.n_visual_words, a=3.0, b=3.0)
    with parts.documents(batch):
        activity = numpyro.sample("activity", dist.Exponential(0.8))[..., None]
        theta = rates("theta", sizes.n_topics)
        parts.emit_counts("regions", activity * theta @ topics * popularity, batch.regions)


def by_tokens(batch, sizes, priors):
    """The sparse form: a term for each token, less the total rate."""
    topics = rates("visual_topics", sizes.n_topics, sizes.n_visual_words)
    with parts.documents(batch):
        theta = rates("theta", sizes.n_topics)
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        numpyro.factor("total", -(theta @ topics.sum(1)))


def in_clusters(batch, sizes, priors):
    """A choice for the whole document picks its table of rates."""
    tables = rates("tables", 2, sizes.n_topics, sizes.n_visual_words)
    with parts.documents(batch):
        own, theta = (
            tables[parts.assign("z", jnp.array([0.4, 0.6]))],
            rates("theta", sizes.n_topics),
        )
        parts.emit_counts("regions", (theta[..., None] * own).sum(-2), batch.regions)


def hierarchical(batch, sizes, priors):
    topics = rates("visual_topics", sizes.n_topics, sizes.n_visual_words)
    with parts.documents(batch):
        activity = numpyro.sample("activity", dist.Gamma(3.0, 2.0))[..., None]
        theta = numpyro.sample("theta", dist.Gamma(jnp.ones(sizes.n_topics), activity).to_event(1))
        parts.emit_counts("regions", theta @ topics, batch.regions)


def squared(batch, sizes, priors):
    topics = rates("visual_topics", sizes.n_topics, sizes.n_visual_words)
    with parts.documents(batch):
        parts.emit_counts("regions", rates("theta", sizes.n_topics) ** 2 @ topics, batch.regions)


def e_step(counts, topics, a, b):
    """Gopalan, Hofman and Blei's updates: E[θ], and each topic's expected count of each word."""
    shape, rate = a + counts.sum(1, keepdims=True) / K * np.ones(K), b + topics.sum(1)
    for _ in range(500):
        weights = np.exp(special.digamma(shape)) / rate
        ratios = counts / (weights @ topics)
        shape = a + weights * (ratios @ topics.T)
    return shape / rate, topics * (weights.T @ ratios)


@pytest.mark.parametrize(
    "function", [partial(gamma_poisson, shape=1.5, topic_shape=1.5), by_tokens]
)
def test_rates_end_where_the_hand_derived_updates_stand_still(function):
    model = TopicModel(function, K, tol=0, max_iter=400).fit(TRAIN)
    assert model.treatments_["theta"] == "for each document; Gamma q, exact update"
    topics = np.asarray(model.params_.visual_topics, float)
    rate, topic_rate = (1.2, 1.2) if function is by_tokens else (1.5, 1.0)
    means, counts = e_step(COUNTS[:120], topics, 1.5, rate)
    updated = (1.5 + counts) / (topic_rate + means.sum(0)[:, None])
    np.testing.assert_allclose(topics, updated, rtol=2e-3)
    assert np.diff(model.history_).min() > -0.02


def test_topics_that_sum_to_1_end_at_their_constrained_mode():
    topics = TopicModel(normalised, K, tol=0, max_iter=400).fit(TRAIN).params_.visual_topics
    means, counts = e_step(COUNTS[:120], np.asarray(topics, float) * EXPOSURE, 1.5, 1.2)
    for own, smoothed, exposure in zip(
        topics, counts + 0.6, np.outer(means.sum(0), EXPOSURE), strict=True
    ):

        def excess(shift, smoothed=smoothed, exposure=exposure):
            return (smoothed / (exposure + shift)).sum() - 1

        shift = optimize.brentq(excess, 1e-9 - exposure.min(), smoothed.sum())
        np.testing.assert_allclose(own, smoothed / (exposure + shift), rtol=2e-3)


def test_the_topics_their_shares_and_the_held_out_likelihood_are_the_true_ones():
    model = TopicModel(partial(gamma_poisson, shape=0.5), K).fit(TRAIN)
    order = np.argsort(model.params_.visual_topics.argmax(1))
    assert [sum(p for _, p in own) for own in model.topics(V)] == pytest.approx([1] * K)
    # The third topic gives four times the words of the first, for the same θ.
    # The topics hardly overlap, so θ's posterior under the true ones is known.
    own, masses = COUNTS[120:].reshape(-1, K, V // K).sum(2), TOPICS.sum(1)
    tokens, is_long = (0.5 + own) / (0.5 + masses) * masses, COUNTS[120:].sum(1) > 20
    shares = model.transform(TEST[is_long])[:, order]
    assert np.abs(shares - (tokens / tokens.sum(1, keepdims=True))[is_long]).mean() < 0.02
    chances, counts = (THETA[120:] @ TOPICS)[is_long], COUNTS[120:][is_long]
    best = (counts * np.log(chances / chances.sum(1, keepdims=True))).sum() / counts.sum()
    assert model.held_out_likelihood(TEST[is_long])["regions"] == pytest.approx(best, abs=0.1)
    assert best > -np.log(V) + 0.4


def test_a_covariate_may_scale_a_rate_but_not_take_from_it():
    def model(rate, batch, sizes, priors):
        slopes = rates("slopes", 2)
        gamma_poisson(batch, sizes, priors)
        with parts.documents(batch):
            own = rate(slopes, batch.extras["x"])
            numpyro.sample("y", dist.Poisson(own), obs=batch.extras["y"])

    corpus = TRAIN.with_extras({"x": np.ones(120), "y": np.ones(120, int)})
    for rate, is_exact in (
        (lambda w, x: w.sum() * (x - 0.5), True),
        (lambda w, x: 10 + w[0] * x, False),
        (lambda w, x: jnp.stack([jnp.ones_like(x), x], -1) @ w, False),
    ):
        derived = derive(partial(model, rate), Sizes.of(corpus, K), None, example_of(corpus))
        assert ("exact" in derived.treatments["slopes"]) == is_exact


def log_normal(form, batch, sizes, priors):
    """The true topics, and a θ that has no exact update."""
    topics = numpyro.deterministic("visual_topics", jnp.asarray(TOPICS))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.LogNormal(-1, 2).expand([K]).to_event(1))
        with (
            numpyro.handlers.mask(mask=batch.regions.weights.sum(1, keepdims=True) >= 0)
            if "masked" in form
            else nullcontext()
        ):
            if "tokens" in form:
                parts.emit_from_mixture("regions", topics, theta, batch.regions)
                numpyro.factor("total", -theta @ topics.sum(1))
            else:
                parts.emit_counts("regions", theta @ topics, batch.regions)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tokens", "masked tokens", "masked counts"])
def test_shares_and_held_out_words_mean_the_same_with_any_prior(form):
    model = TopicModel(partial(log_normal, form), K, max_iter=2, tol=0).fit(TRAIN)
    counts = COUNTS[120:][COUNTS[120:].sum(1) > 20]
    shares = counts.reshape(-1, K, V // K).sum(2) / counts.sum(1, keepdims=True)
    assert np.abs(model.transform(Corpus.from_counts(counts)) - shares).mean() < 0.02
    best = (counts * np.log(shares @ (TOPICS / TOPICS.sum(1)[:, None]))).sum() / counts.sum()
    found = model.held_out_likelihood(Corpus.from_counts(counts))["regions"]
    assert found == pytest.approx(best, abs=0.15)


def test_half_of_a_document_is_read_at_half_of_its_rates():
    """At the whole rates, the background would explain all the counts, and θ none."""
    background = np.linspace(40, 80, V)

    def model(batch, sizes, priors):
        with parts.documents(batch):
            rate = background + rates("theta", K, a=1.0, b=0.01) @ TOPICS
            parts.emit_counts("regions", rate, batch.regions)

    true = background + 40 * TOPICS[0]
    corpus = Corpus.from_counts(np.random.default_rng(1).poisson(true, (200, V)))
    fitted = TopicModel(model, K, max_iter=1, tol=0).fit(corpus)
    best, plain = (true @ np.log(own / own.sum()) / true.sum() for own in (true, background))
    assert fitted.held_out_likelihood(corpus)["regions"] > best - 0.3 * (best - plain)


def test_labels_that_are_counted_are_predicted_and_a_new_word_stays_rare():
    def model(batch, sizes, priors):
        topics = rates("visual_topics", K, sizes.n_visual_words, a=0.1)
        labels = rates("label_topics", K, K, a=0.1)
        with parts.documents(batch):
            theta = rates("theta", K, a=0.5, b=0.5)
            parts.emit_counts("regions", theta @ topics, batch.regions)
            parts.emit_counts("labels", theta @ labels, batch.labels)

    names = [f"w{n}" for n in range(V)]
    corpus = Corpus.from_counts(COUNTS, np.random.default_rng(1).poisson(THETA), visual_names=names)
    fitted = TopicModel(model, K).fit(corpus)
    pure = Corpus.from_counts([["w0"] * 9, ["w5"] * 9, ["w9"] * 9])
    assert fitted.predict_proba(pure).argmax(1).tolist() == [0, 1, 2]
    fitted.partial_fit(Corpus.from_counts([["w0", "w5", "w9", "new"]], np.zeros((1, K), int)))
    assert max(dict(own)["new"] for own in fitted.topics(V + 1, modality="regions")) < 0.005


def test_rates_for_too_few_words_are_refused():
    def narrow(batch, sizes, priors):
        gamma_poisson(batch, sizes._replace(n_visual_words=5), priors)

    with pytest.raises(InputError, match="counts 5 words, and the corpus has 12"):
        TopicModel(narrow, K).fit(TRAIN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (normalised, {"visual_topics", "theta"}),
        (two_factors, {"visual_topics", "activity", "theta"}),
        (in_clusters, {"tables", "theta"}),
        (hierarchical, {"visual_topics", "theta"}),
        (squared, {"visual_topics"}),
    ],
)
def test_a_relative_gets_the_exact_updates_that_it_can_and_passes_the_checks(function, exact):
    model = TopicModel(function, K, tol=0, max_iter=30).fit(TRAIN)
    assert {name for name, how in model.treatments_.items() if "exact update" in how} == exact
    assert np.diff(model.history_).min() > -0.02
    report = checks.verify(function, only=["bound", "long", "padding"])
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "right", "wrong", "caught_by"),
    [
        ("expected_log", "logs - at_means", "1.2 * logs - at_means", "bound"),
        ("shifted", "mean - shift[..., 1]", "mean - 2 * shift[..., 1]", "gradients"),
        ("divergence", "shape * (b / rate - 1)", "shape * b / rate", "bound"),
        ("statistics", "-by_copy", "-2 * by_copy", "gradients"),
    ],
)
def test_a_bug_in_the_family_is_caught(function, right, wrong, caught_by, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    jax.clear_caches()
    report = checks.verify(partial(gamma_poisson, shape=1.5, topic_shape=0.8), only="bound")
    assert caught_by in [one.check for one in report.failures], report

"""The Gamma family, beside updates that are derived by hand, and beside NumPyro's densities."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import optimize, special

from mmtopics import Corpus, TopicModel, checks
from mmtopics.models import parts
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
        ("expected_log", "logs - at_means", "logs - at_values", "bound"),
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

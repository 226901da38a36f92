import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from mmtopics.inference.blocks import at_once, dirichlet, emission
from mmtopics.inference.blocks.lda_sweep import LdaTokens
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.special import digamma, log_gamma
from mmtopics.models import Words

KEY = jax.random.key(0)


@pytest.mark.parametrize("shape", [0.01, 0.5, 1.0, 7.0, 300.0, 1e6])
def test_gamma_draws_follow_the_gamma_distribution(shape):
    logs = np.asarray(jax.jit(draws.log_gamma)(KEY, jnp.full(100_000, shape)), float)
    assert stats.kstest(logs, stats.loggamma(shape).cdf).pvalue > 1e-4


@pytest.mark.parametrize("n_cells", [64, 2048])
def test_each_cell_keeps_its_own_shape_and_is_independent_of_its_column(n_cells):
    shapes = np.resize([0.05, 1.0, 40.0], n_cells)
    draw = jax.jit(jax.vmap(lambda key: draws.log_gamma(key, jnp.array(shapes))))
    ranks = stats.loggamma(shapes).cdf(np.asarray(draw(jax.random.split(KEY, 400)), float))
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-4
    assert stats.pearsonr(*(half.ravel() for half in np.hsplit(ranks, 2))).pvalue > 1e-4


@pytest.mark.parametrize("n_choices", [1, 7, 50, 1100])
def test_a_column_draws_each_choice_by_its_weight(n_choices):
    rng, n_columns = np.random.default_rng(n_choices), 20_000
    weights = (0.5 + rng.random(n_choices)) * (np.arange(n_choices) % 3 != 1)
    u = draws.uniform(KEY, (2, n_columns)).at[:, :2].set(jnp.array([[1, 2.0**-24]] * 2))
    drawn, total = jax.jit(draws.down_columns)(u, jnp.tile(weights[:, None], n_columns))
    seen, expected = np.bincount(drawn, minlength=n_choices), weights / weights.sum() * n_columns
    assert not seen[weights == 0].any()
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected)).all()
    np.testing.assert_allclose(total, weights.sum(), rtol=1e-5)


def test_a_sparse_dirichlet_draw_has_no_zero_but_where_asked():
    drawn = draws.dirichlet(KEY, jnp.full((50, 500), 0.01).at[:, 0].set(0))
    assert (drawn[:, 0] == 0).all()
    assert (drawn[:, 1:] > 0).all()
    np.testing.assert_allclose(drawn.sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize("n_choices", [1, 5, 33, 260, 700])
def test_categorical_inverts_the_cumulative_weights_and_never_picks_a_zero(n_choices):
    rng = np.random.default_rng(n_choices)
    weights = rng.random(n_choices) * (rng.random(n_choices) < 0.6)
    weights[n_choices // 2] = 1
    u = np.append((np.arange(20_000) + 0.5) / 20_000, [2.0**-24, 1.0])
    chosen = np.asarray(draws.categorical(jnp.array(u), jnp.tile(weights, (len(u), 1))))
    assert (weights[chosen] > 0).all()
    expected = weights / weights.sum() * 20_000
    assert np.abs(np.bincount(chosen[:-2], minlength=n_choices) - expected).max() <= 1.1


def test_the_series_for_exp_digamma_is_accurate(float64):
    gamma = np.geomspace(0.01, 1e9, 400)[None]
    weights = dirichlet.weights(jnp.array(gamma))
    error = weights.log - special.digamma(gamma)
    assert np.ptp(error) < 1e-7
    np.testing.assert_allclose(np.log(weights.linear), weights.log, atol=1e-9)


def test_topic_weights_survive_a_tiny_prior():
    assert dirichlet.weights(jnp.full((1, 500), 0.01)).linear.min() > 0.1


def test_the_three_forms_of_evidence_agree(float64):
    rng = np.random.default_rng(0)
    topics = jnp.array(rng.dirichlet(np.ones(9), 4))
    items = Words(jnp.array(rng.integers(9, size=(6, 5))), jnp.array(rng.poisson(1, (6, 5)), float))
    weights = dirichlet.weights(jnp.array(rng.gamma(1, size=(6, 4))))
    dense = emission.evidence(topics, items)
    assert isinstance(dense, emission._Dense)
    for form in (
        emission._Gathered(topics.T[items.ids], items, 9),
        emission._Logged(emission.log_likelihood(topics, items), items, 9),
    ):
        for part in ("topic_counts", "word_counts", "log_evidence"):
            np.testing.assert_allclose(getattr(form, part)(weights), getattr(dense, part)(weights))


def test_assigned_counts_pass_the_end_of_float32():
    items = Words(jnp.zeros((1, 3), int), jnp.array([[2.0**24, 1, 1]]))
    assert emission.assigned_counts(jnp.zeros((1, 3), int), items, 1, 1)[0, 0] == 2**24 + 2


def test_the_unrolled_cipher_is_jaxs_own():
    for seed in range(3):
        key = jax.random.fold_in(KEY, seed)
        assert np.array_equal(
            jnp.bitwise_xor(*draws.cipher(key, (7, 33))), jax.random.bits(key, (7, 33), "uint32")
        )
    drawn = np.asarray(draws.normal(KEY, (200_000,)))
    assert stats.kstest(drawn, stats.norm.cdf).pvalue > 1e-4


def test_a_tpu_gets_jaxs_own_functions(monkeypatch):
    x, u = jnp.geomspace(0.01, 100, 50), draws.uniform(KEY, (7, 33))
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.delattr(draws, "_cipher")
    assert np.array_equal(draws.uniform(KEY, (7, 33)), u)
    assert np.array_equal(log_gamma(x), jax.scipy.special.gammaln(x))
    assert np.array_equal(digamma(x), jax.scipy.special.digamma(x))


def test_the_short_series_match_scipy_to_float32_rounding():
    x = np.float32(np.append(np.geomspace(1e-6, 1e12, 2000), np.linspace(0.5, 12, 500)))
    for ours, theirs in ((log_gamma, special.gammaln), (digamma, special.digamma)):
        np.testing.assert_allclose(ours(jnp.array(x)), theirs(x.astype(float)), 2e-6, 5e-6)


def test_the_unrolled_choice_is_the_plain_one():
    rng = np.random.default_rng(0)
    weights = jnp.array(rng.integers(0, 3, (5000, 7)) + np.eye(7)[rng.integers(7, size=5000)])
    u = draws.uniform(KEY, (5000,)).at[:50].set(1)
    assert np.array_equal(draws.among(u, list(weights.T)), draws.categorical(u, weights))


@pytest.mark.parametrize("n_topics", [37, pytest.param(300, marks=pytest.mark.slow)])
def test_the_grid_sweep_draws_each_token_from_its_conditional(n_topics, monkeypatch):
    monkeypatch.setattr(at_once, "is_wanted", lambda: False)
    rng, n_rows = np.random.default_rng(0), 100_000
    topics, alpha = (jnp.array(0.3 + rng.random(s)) for s in ((n_topics, 3), n_topics))
    words = Words(np.tile([2, 0, 0], (n_rows, 1)), np.tile(np.float32([1, 1, 0]), (n_rows, 1)))
    start = jnp.tile(jnp.array([5, 20, 7]), (n_rows, 1))
    tokens = LdaTokens(
        topics, words, start, alpha / 9, jnp.zeros((n_rows, n_topics)).at[:, 33].set(2)
    )
    drawn = np.asarray(jax.jit(tokens.redraw)(KEY))
    # The first token is drawn beside the second's old topic, and the second beside the first's new.
    for position, rows in enumerate([np.arange(n_rows), np.flatnonzero(drawn[:, 0] == 33)]):
        one = Words(words.ids[:1], words.weights[:1])
        given = LdaTokens(topics, one, start[:1].at[0, 0].set(33), tokens.alpha, tokens.others[:1])
        chances = np.asarray(given.conditionals()[0, position], float)
        seen = np.bincount(drawn[rows, position], minlength=n_topics)
        assert stats.chisquare(seen, chances / chances.sum() * len(rows)).pvalue > 1e-4

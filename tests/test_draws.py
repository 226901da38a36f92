import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from mmtopics.inference import dirichlet, draws, emission
from mmtopics.models import Words

KEY = jax.random.key(0)


@pytest.mark.parametrize("shape", [0.01, 0.5, 1.0, 7.0, 300.0, 1e6])
def test_gamma_draws_follow_the_gamma_distribution(shape):
    logs = np.asarray(jax.jit(draws.log_gamma)(KEY, jnp.full(100_000, shape)), float)
    assert stats.kstest(logs, stats.loggamma(shape).cdf).pvalue > 1e-4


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

"""The contract that every kernel keeps."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import handlers

from mmtopics.corpus import Corpus, Counts
from mmtopics.inference import (
    clda_cavi,
    clda_gibbs,
    m3lda_cavi,
    m3lda_gibbs,
    mmlda_cavi,
    mmlda_gibbs,
    trmmlda_cavi,
    trmmlda_gibbs,
)
from mmtopics.inference.blocks import regression
from mmtopics.inference.drivers import training
from mmtopics.models import Batch, Sizes, Words, clda, m3lda, mmlda, pad, trmmlda
from tests.samples import ragged, scenes

KEY = jax.random.key(0)
VARIATIONAL = {
    "mmlda-cavi": mmlda_cavi.kernel(mmlda.Priors(0.3, 0.2, 0.1)),
    "clda-cavi": clda_cavi.kernel(clda.Priors(0.3, 0.2, 0.1)),
    "trmmlda-cavi": trmmlda_cavi.kernel(trmmlda.Priors(0.3, 0.2, 0.1, 0.05)),
    "m3lda-cavi": m3lda_cavi.kernel(m3lda.Priors(0.3, 0.2, 0.1, 0.2, 5.0)),
}
SAMPLERS = {
    "mmlda-gibbs": mmlda_gibbs.kernel(mmlda.Priors(0.3, 0.2, 0.1)),
    "clda-gibbs": clda_gibbs.kernel(clda.Priors(0.3, 0.2, 0.1)),
    "trmmlda-gibbs": trmmlda_gibbs.kernel(trmmlda.Priors(0.3, 0.2, 0.1, 0.05)),
    "m3lda-gibbs": m3lda_gibbs.kernel(m3lda.Priors(0.3, 0.2, 0.1, 0.2, 5.0)),
}


def over(kernels, slow=()):
    """Every kernel, with those of the `slow` models left to the slow run."""
    marks = {name: [pytest.mark.slow] * name.startswith(slow) for name in kernels}
    cases = [pytest.param(kernels[name], id=name, marks=own) for name, own in marks.items()]
    return pytest.mark.parametrize("kernel", cases)


def one_step(kernel, state, batch):
    @jax.jit
    def step(state, batch):
        return kernel.local_step(KEY, state, kernel.init_local(KEY, state, batch), batch)

    return step(state, batch)


def uneven_state(kernel, sizes):
    """Parameters far enough from flat for a mistake to show."""
    state, rng = kernel.init_global(KEY, sizes), np.random.default_rng(0)
    params = kernel.params(state)._asdict()
    values = {
        name: jnp.array(rng.dirichlet(np.ones(params[name].shape[1]), len(params[name])))
        for name in ("visual_topics", "label_topics")
    }
    if "regression" in params:
        values["regression"] = jnp.array(3 * rng.normal(size=params["regression"].shape))
    return kernel.with_params(state, values)


def assert_trees_close(first, second, tolerance=1e-9):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@over(VARIATIONAL, slow=("trmmlda", "m3lda"))
@pytest.mark.parametrize("words_per_region", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_padding_and_merging_change_no_statistic_or_bound(kernel, words_per_region, float64):
    corpus = ragged(words_per_region)
    if not kernel.variational.merges_labels:
        corpus = replace(corpus, labels=Counts(corpus.labels.matrix.sign()))
    state = uneven_state(kernel, Sizes.of(corpus, 3, 2))
    _, stats, info = one_step(kernel, state, pad(corpus, merge=True))
    roomy = pad(corpus, rows=8, room=np.array([7, 3 * (words_per_region - 1), 6, 5]))
    _, roomy_stats, roomy_info = one_step(kernel, state, roomy)
    assert_trees_close(stats, roomy_stats)
    assert_trees_close(np.pad(info.objective, (0, 3)), roomy_info.objective)


@over(SAMPLERS, slow=("trmmlda",))
def test_a_sampler_counts_every_token_and_no_padding(kernel):
    corpus = ragged()[[0, 3]]
    state = uneven_state(kernel, Sizes.of(corpus, 3, 2))
    _, stats, info = one_step(kernel, state, pad(corpus, rows=4, room=np.array([7, 0, 6, 5])))
    tables = [np.asarray(leaf) for leaf in jax.tree.leaves(stats) if leaf.dtype == np.int32]
    totals = {table.shape[1]: table.sum(0).tolist() for table in tables}
    assert totals[5] == corpus.visual_counts().sum(0).tolist()
    assert totals[4] == corpus.labels.word_totals().tolist()
    assert not info.objective[2:].any()


@over(VARIATIONAL)
def test_the_bound_never_falls_on_regions_of_many_words(kernel, float64):
    corpus, _ = scenes(30, words_per_region=40)
    history = training.fit(kernel, corpus, Sizes.of(corpus, 5, 3), KEY, max_iter=60, tol=0).history
    assert len(history) == 60
    assert history[-1] > history[0] + 100
    assert np.diff(history).min() > -1e-9 * abs(history[-1])


@pytest.mark.slow
@over(VARIATIONAL)
def test_chunking_does_not_change_the_fit(kernel, monkeypatch, float64):
    corpus, _ = scenes(30)

    def fit():
        return training.fit(kernel, corpus, Sizes.of(corpus, 5, 3), KEY, max_iter=8, tol=0)

    whole = fit()
    monkeypatch.setattr("mmtopics.inference.drivers.chunking.cells_per_chunk", lambda: 400)
    monkeypatch.setattr("mmtopics.inference.drivers.chunking._LEAST_SAVING", 0)
    pieces = fit()
    assert_trees_close((whole.params, whole.history), (pieces.params, pieces.history), 1e-7)


@pytest.mark.slow
def test_the_parallel_step_of_eq_8_is_guarded_where_the_full_step_overshoots(float64):
    corpus, _ = scenes(30)
    kernel, batch = VARIATIONAL["trmmlda-cavi"], jax.device_put(pad(corpus, merge=True))
    state = uneven_state(kernel, Sizes.of(corpus, 5, 3))
    state = kernel.with_params(state, {"precision": jnp.full(3, 100.0)})
    local = trmmlda_cavi.update_phi(state, kernel.init_local(KEY, state, batch), batch)
    local = local._replace(x_mean=local.x_mean + 0.3)
    full = local._replace(phi=jax.nn.softmax(trmmlda_cavi.phi_logits(state, local, batch)))
    guarded = trmmlda_cavi.update_phi(state, local, batch)
    before, overshot, after = (trmmlda_cavi.bound(state, x, batch) for x in (local, full, guarded))
    assert (overshot < before - 1).any()
    assert (after > before).all()


@pytest.mark.parametrize("n_labels", [3, 12])
def test_cldas_fast_step_is_its_three_updates(n_labels, float64):
    rng = np.random.default_rng(0)
    corpus = Corpus.from_counts(rng.poisson(0.7, (9, 4)), rng.poisson(2, (9, n_labels)))
    kernel, batch = VARIATIONAL["clda-cavi"], jax.device_put(pad(corpus, merge=True))

    @jax.jit
    def both(state):
        local = clda_cavi.init_local(KEY, state, batch)
        fast = kernel.local_step(KEY, state, clda_cavi.Kept(local.gamma, local.picks), batch)
        for update in kernel.variational.updates:
            local = update.function(state, local, batch)
        plain = clda_cavi.statistics(state, local, batch), clda_cavi.bound(state, local, batch)
        return fast[1:], plain

    assert_trees_close(*both(uneven_state(kernel, Sizes.of(corpus, 3))))


@pytest.mark.slow
def test_a_latent_mean_near_90_stays_finite():
    corpus, _ = scenes(30)
    start = {"intercept": jnp.array([90.0, 89.0, -90.0])}
    kernel, sizes = VARIATIONAL["trmmlda-cavi"], Sizes.of(corpus, 5, 3)
    result = training.fit(kernel, corpus, sizes, KEY, max_iter=10, tol=0, start=start)
    assert np.diff(result.history).min() > 0
    assert result.params.intercept.max() > 5
    keys = jax.random.split(KEY, len(corpus))
    shares = jax.jit(kernel.predict)(keys, result.params, pad(corpus)).labels
    np.testing.assert_allclose(shares.sum(1), 1, rtol=1e-5)


def test_an_unused_topic_gets_no_regression_from_rounding():
    rng = np.random.default_rng(0)
    z_mean = np.pad(rng.dirichlet(np.full(40, 0.1), 2000), ((0, 0), (0, 10)))[
        :, rng.permutation(50)
    ]
    x = z_mean @ rng.normal(size=(50, 4))
    sums = 2000.0, z_mean.T @ z_mean, x.T @ z_mean, (x**2).sum(0)
    moments = regression.Moments(*(jnp.array(500 * part) for part in sums))
    params, priors = VARIATIONAL["trmmlda-cavi"].init_global(KEY, Sizes(50, 2, 2, (), 4))
    found = regression.update_coefficients(params, priors, moments).regression
    assert np.abs(found[:, z_mean.sum(0) == 0]).max() < 1e-3


@pytest.mark.slow
@pytest.mark.numpyro
@pytest.mark.parametrize("module", [mmlda, clda, trmmlda])
def test_predictions_are_near_the_models_own_conditional(module):
    """Simulate many documents, and look at the labels of those that show the same two regions."""
    kernel, sizes = VARIATIONAL[f"{module.__name__.split('.')[-1]}-cavi"], Sizes(3, 3, 4, (), 2)
    params = kernel.params(uneven_state(kernel, sizes))

    def draw():
        blank = Words(None, np.ones((200_000, 2)))
        fixed = handlers.substitute(handlers.seed(module.model, KEY), params._asdict())
        trace = handlers.trace(fixed).get_trace(Batch(blank, blank), sizes, module.Priors(0.3))
        return trace["regions"]["value"], trace["labels"]["value"]

    regions, labels = jax.device_get(jax.jit(draw)())
    pairs = np.unique(regions, axis=0)
    batch = pad(Corpus.from_regions(pairs, n_words=3), merge=True)
    shares = jax.jit(kernel.predict)(jax.random.split(KEY, len(pairs)), params, batch).labels
    seen = np.array([np.eye(4)[labels[(regions == pair).all(1)]].mean((0, 1)) for pair in pairs])
    # The fold-in is an approximation; the label frequencies alone are several times further off.
    assert np.abs(shares - seen).max() < np.abs(seen.mean(0) - seen).max() / 3


@pytest.mark.parametrize("name", ["mmlda-gibbs", "clda-gibbs", "trmmlda-gibbs"])
def test_a_first_sweep_does_not_trap_a_document_in_one_topic(name):
    kernel, corpus = SAMPLERS[name], Corpus.from_counts(np.full((200, 4), 5), np.ones((200, 2)))
    alpha, batch = np.array([1e-3, 3e-3]), pad(corpus)
    flat = {"visual_topics": np.full((2, 4), 0.25), "label_topics": np.full((2, 2), 0.5)}
    state = kernel.init_global(KEY, Sizes.of(corpus, 2, 2))
    state = kernel.with_params(state, jax.tree.map(jnp.asarray, {"alpha": alpha, **flat}))
    counts = np.asarray(one_step(kernel, state, batch)[0].z)[:, :20].sum(1)
    # The words favour no topic, so these are Binomial(20, 0.75). Trapped, their variance is 75.
    assert counts.mean() == pytest.approx(15, abs=0.5)
    assert counts.var() == pytest.approx(3.75, abs=1.2)

"""The samplers' forms for an accelerator, run on the CPU."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

from mmtopics import Corpus
from mmtopics.checks import stock, verify
from mmtopics.inference import clda_gibbs, mmlda_gibbs, trmmlda_gibbs
from mmtopics.inference.blocks import at_once
from mmtopics.inference.derived.sampling import tokens
from mmtopics.models import Sizes, clda, mmlda, pad, trmmlda

N_CHAINS, WORDS, CAPTION = 20_000, np.array([0, 0, 1, 1, 2]), np.array([0, 1])
ALPHA, VISUAL = np.array([0.7, 1.4]), np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])
LABEL = np.array([[0.9, 0.1], [0.3, 0.7]])
STATES = np.array(list(product(range(2), repeat=5)))


@pytest.fixture(autouse=True)
def _as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(at_once, "is_wanted", lambda: True)
    jax.clear_caches()
    yield
    jax.clear_caches()


def started(module, priors, **params):
    """Many copies of one document, with a position of padding."""
    corpus = Corpus.from_counts([np.bincount(WORDS)], [np.bincount(CAPTION)])
    one = pad(corpus, room=np.array([6, 0, 2]))
    batch = jax.tree.map(lambda own: jnp.repeat(own, N_CHAINS, 0), one)
    kernel, key = module.kernel(priors), jax.random.key(0)
    state = kernel.init_global(key, Sizes.of(corpus, 2, 2))
    given = {"alpha": ALPHA, "visual_topics": VISUAL, "label_topics": LABEL, **params}
    state = kernel.with_params(state, jax.tree.map(jnp.asarray, given))
    return kernel, state, kernel.init_local(key, state, batch), batch


def assert_reaches(step, local, log_rest):
    """Compare the chains' last topics with their exact posterior."""
    counts = np.eye(2)[STATES].sum(1)
    logs = gammaln(counts + ALPHA).sum(1) + np.log(VISUAL[STATES, WORDS]).sum(1) + log_rest(counts)
    keys = jax.random.split(jax.random.key(1), 40)
    end = jax.jit(lambda: jax.lax.scan(lambda own, key: (step(key, own), ()), local, keys)[0])()
    found = np.bincount(np.array(end.z[:, :5]) @ 2 ** np.arange(5)[::-1], minlength=32)
    assert stats.chisquare(found, N_CHAINS * softmax(logs)).pvalue > 1e-3


def test_mmldas_regions_reach_their_posterior():
    _, state, local, batch = started(mmlda_gibbs, mmlda.Priors())

    def step(key, local):
        return local._replace(z=mmlda_gibbs.regions(state, local, batch).redraw(key))

    assert_reaches(step, local, lambda counts: 0)


@pytest.mark.parametrize(
    ("n_topics", "margin"),
    [(1, None), (37, None), (37, 1.5), pytest.param(2100, 1.5, marks=pytest.mark.slow)],
)
def test_a_word_takes_a_topic_by_its_odds_or_else_keeps_its_own(n_topics, margin, monkeypatch):
    rng, n_tokens = np.random.default_rng(0), 200_000
    theta, topics = 0.3 + rng.random((2, n_topics)), 0.3 + rng.random((n_topics, 3))
    monkeypatch.setattr(at_once, "log_theta", lambda *given: jnp.log(theta))
    if margin:
        monkeypatch.setattr(at_once, "_MARGIN", margin)
    ids, old = (jnp.tile(jnp.array(own)[:, None], n_tokens) for own in ([2, 1], [0, -1]))
    given = jnp.ones((2, n_topics)), jnp.ones(n_topics), jnp.array(topics), ids, old
    drawn = np.asarray(jax.jit(at_once.redraw_words)(jax.random.key(0), *given))
    assert 0 <= drawn.min() <= drawn.max() < n_topics
    rounded = (topics[:, 2].astype("f") * at_once._MARGIN).astype(jnp.bfloat16).astype(float)
    chances = theta[0] * topics[:, 2] / (theta[0] @ rounded)
    chances[0] += 1 - chances.sum()
    seen = np.bincount(drawn[0], minlength=n_topics)
    assert n_topics == 1 or stats.chisquare(seen, n_tokens * chances).pvalue > 1e-3


def test_the_rounded_table_is_never_below_the_table_nor_far_above():
    # Every float32 from 1 to 2, which stands for every power of two.
    table = np.arange(0x3F800000, 0x40000000, dtype=np.uint32).view(np.float32)
    ratios = np.asarray((jnp.array(table) * at_once._MARGIN).astype(jnp.bfloat16), float) / table
    assert 1 <= ratios.min() < ratios.max() < 1.01


def test_cldas_regions_reach_their_posterior():
    kernel, state, local, batch = started(clda_gibbs, mmlda.Priors())
    assert_reaches(
        lambda key, own: kernel.local_step(key, state, own, batch)[0],
        local,
        lambda counts: np.log(counts @ LABEL[:, CAPTION]).sum(1),
    )


@pytest.mark.parametrize("n_blocks", [1, 2])
def test_trmmldas_regions_reach_their_posterior(n_blocks, monkeypatch):
    monkeypatch.setattr(trmmlda_gibbs, "_N_BLOCKS", n_blocks)
    effects, intercept = np.array([[2.0, -1.0], [0.5, 1.5]]), np.array([0.3, -0.2])
    precision, x = np.array([1.5, 0.6]), np.array([1.6, 0.1])
    params = {"regression": effects, "intercept": intercept, "precision": precision}
    _, state, local, batch = started(trmmlda_gibbs, trmmlda.Priors(), **params)
    assert_reaches(
        lambda key, own: own._replace(z=trmmlda_gibbs.regions_in_blocks(key, state, own, batch)),
        local._replace(x=jnp.tile(x, (N_CHAINS, 1))),
        lambda counts: -((x - intercept - counts @ effects.T / 5) ** 2) @ precision / 2,
    )


@pytest.mark.slow
@pytest.mark.numpyro
@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize("model", ["mmlda", "clda", "trmmlda"])
def test_each_form_passes_the_checks_of_chains(model, vectors):
    report = stock.verify_stock(model, "gibbs", vectors=vectors, only=["geweke", "nuts"])
    assert report.passed, report


@pytest.mark.slow
@pytest.mark.numpyro
def test_a_derived_sampler_passes_them_too(monkeypatch):
    monkeypatch.setattr(tokens, "_N_BLOCKS", 2)
    report = verify(clda.model, None, mmlda.Priors(0.8, 0.6, 0.7), method="gibbs", only=["geweke"])
    assert report.passed, report

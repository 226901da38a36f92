"""The M3LDA paper's own procedures, against posteriors enumerated with Dirichlet integrals."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gammaln, softmax

from mmtopics import Corpus
from mmtopics.inference import m3lda_collapsed, m3lda_gibbs
from mmtopics.inference.checks.significance import chi_square_z, z_limit
from mmtopics.inference.predictors import five_steps, five_steps_blocked
from mmtopics.models import Sizes, m3lda, pad
from tests.bugs import plant

PRIORS = m3lda.Priors(visual=0.6, tag=0.9, eta=3.0)
REGIONS = [np.array([[2, 1, 0], [0, 0, 3]]), np.array([[2, 0, 1]])]
LABELS, TAGS = [[0, 1], [1, 2]], [1, 1]
CORPUS = Corpus.from_regions(REGIONS, [[1, 1, 0], [0, 1, 1]], [[0, 1], [0, 1]])
SIZES = Sizes.of(CORPUS, 1)
# The slots of the three regions, then of the two tags.
STATES = np.array(list(product(range(2), repeat=5)))


def log_beta(table):
    return (gammaln(table).sum(-1) - gammaln(table.sum(-1))).sum()


def collapsed_joint(state):
    mix, visual = np.full((2, 2), PRIORS.eta / 2), np.full((3, 3), PRIORS.visual)
    tags = np.full((3, 2), PRIORS.tag)
    for document, bag, slot in zip([0, 0, 1], np.vstack(REGIONS), state[:3], strict=True):
        mix[document, slot] += 1
        visual[LABELS[document][slot]] += bag
    for document, slot in enumerate(state[3:]):
        mix[document, slot] += 1
        tags[LABELS[document][slot], TAGS[document]] += 1
    return log_beta(mix) + log_beta(visual) + log_beta(tags)


POSTERIOR = softmax([collapsed_joint(state) for state in STATES])


def as_slots(state):
    return jnp.append(state[:3], 0).reshape(2, 2).astype(int), state[3:, None]


def distance_from_posterior(step, start):
    def chain(key, state):
        regions, tags = step(key, as_slots(state), jax.device_put(pad(CORPUS)))
        return jnp.append(regions.ravel()[:3], tags)

    end = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), len(start)), start)
    return chi_square_z(np.asarray(end) @ 2 ** np.arange(5)[::-1], np.arange(32), POSTERIOR)


def one_collapsed_sweep_from_the_posterior():
    def step(key, slots, batch):
        kernel = m3lda_collapsed.kernel(PRIORS)
        state = kernel.init_global(key, SIZES)
        local = kernel.init_local(key, state, batch)._replace(slots=slots)
        return kernel.local_step(key, state, local, batch)[0].slots

    return distance_from_posterior(
        step, np.random.default_rng(0).choice(STATES, 20_000, p=POSTERIOR)
    )


def test_eq_2_and_3_leave_the_posterior_invariant():
    assert one_collapsed_sweep_from_the_posterior() < z_limit(1)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("log_rising(by_word, bag[None])", "(bag[None] * jnp.log(by_word))"),
        (" - denominator", ""),
        ("jnp.log(in_document)", "0"),
    ],
    ids=["powers for rising factorials", "no denominator", "no document counts"],
)
def test_a_bug_in_eq_2_is_caught(right, wrong, monkeypatch):
    plant(monkeypatch, "region_conditional", right, wrong)
    assert one_collapsed_sweep_from_the_posterior() > z_limit(1)


@pytest.mark.slow
def test_the_blocked_sampler_reaches_the_collapsed_samplers_posterior():
    kernel = m3lda_gibbs.kernel(PRIORS)

    def run(key, slots, batch):
        def sweep(carry, keys):
            local, stats, _ = kernel.local_step(keys[0], *carry, batch)
            return (kernel.global_step(keys[1], carry[0], stats), local), None

        state = kernel.init_global(key, SIZES)
        start = state, kernel.init_local(key, state, batch)
        return jax.lax.scan(sweep, start, jax.random.split(key, (60, 2)))[0][1].slots

    assert distance_from_posterior(run, np.zeros((4000, 5), int)) < z_limit(1)


@pytest.mark.parametrize("form", [five_steps, five_steps_blocked])
def test_five_step_prediction_is_exact_when_the_label_prior_is_fixed(form):
    rng, xi, n_copies = np.random.default_rng(0), np.array([0.3, 0.8, 0.5]), 400
    visual, tags = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(2), 3)
    likelihoods = np.vstack([REGIONS[0] @ np.log(visual).T, np.log(tags[:, TAGS[0]])])
    states = np.eye(3)[list(product(range(3), repeat=3))]
    posterior = softmax([(s * likelihoods).sum() + log_beta(xi + s.sum(0)) for s in states])
    marginals = np.tensordot(posterior, states, 1)
    shares = (marginals.sum(0) + xi) / (3 + xi.sum())

    params = jax.device_put(m3lda.Params(np.ones(1), np.ones((1, 3)) / 3, visual, (tags,)))
    found = jax.jit(form.predict)(
        five_steps.Settings(eta=0.0, xi=xi),
        jax.random.split(jax.random.key(0), n_copies),
        params,
        pad(CORPUS[[0] * n_copies]),
    )
    for draws, exact in ((found.labels, shares), (found.regions, marginals[:2])):
        z = np.abs(draws.mean(0) - exact) / draws.std(0) * np.sqrt(n_copies)
        assert z.max() < z_limit(9, n_copies - 1)


def test_step_5_shares_eta_out_by_the_topics():
    topics = jnp.array([[0.5, 0.5, 0], [0, 0.2, 0.8]])
    params = m3lda.Params(jnp.ones(2), topics, jnp.ones((3, 1)), ())
    prior = five_steps.mix_prior(
        five_steps.Settings(10, 0.1), params, jnp.array([[2.0, 0]]), jnp.array([[0, 0, 1.0]])
    )
    np.testing.assert_allclose(prior[0], [3.75 + 0.1, 3.75 + 0.5 + 0.1, 2 + 1.1], rtol=1e-6)

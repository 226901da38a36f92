"""The derived sampler: which step each site gets, and that each leaves the posterior alone."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gammaln

from mmtopics import checks
from mmtopics.inference import clda_gibbs
from mmtopics.inference.checks.suite import TINY
from mmtopics.inference.derived.analysis.positions import axes_of_positions
from mmtopics.inference.derived.kernel import derive_sampler, example_of
from mmtopics.inference.derived.reading.program import Program
from mmtopics.inference.derived.sampling import shared, tokens
from mmtopics.inference.drivers.keeping import Keeper
from mmtopics.inference.numerics.special import log_rising
from mmtopics.models import Sizes, clda, m3lda, mmlda, pad, simulate, trmmlda
from notebooks import gallery
from tests import bugs
from tests import sampled_models as models

pytestmark = pytest.mark.numpyro

SMOOTH = 0.8, 0.6, 0.7
GIVEN = {
    mmlda.model: {"priors": mmlda.Priors(*SMOOTH)},
    clda.model: {"priors": clda.Priors(*SMOOTH), "summed_model": clda.summed_model},
    trmmlda.model: {
        "priors": trmmlda.Priors(*SMOOTH, 0.5, 4.0, 3.0),
        "summed_model": trmmlda.summed_model,
    },
    m3lda.model: {
        "priors": m3lda.Priors(*SMOOTH, 0.9, 3.0),
        "sizes": Sizes(3, 5, 4, n_tags=(3,)),
        "words_per_region": 2,
    },
    models.random_effects: {"extras": models.GROUPS},
    models.non_centred: {"extras": models.GROUPS},
    gallery.regression: {"extras": {"features": np.linspace(-1, 1, 12).reshape(6, 2)}},
    gallery.author_topic: {"extras": {"authors": np.arange(12).reshape(6, 2) % 5}},
    gallery.dynamic: {"extras": {"time": np.arange(6)}},
}


def name_of(model):
    return f"{model.__module__.rpartition('.')[2]}.{model.__name__}" if callable(model) else ""


def verify(model, *only):
    return checks.verify(model, method="gibbs", only=only or None, **GIVEN.get(model, {}))


def sampler_of(model, n_documents=4):
    given = GIVEN.get(model, {})
    extras = {
        name: np.resize(own, (n_documents, *own.shape[1:]))
        for name, own in given.get("extras", {}).items()
    }
    arguments = model, TINY, given.get("priors")
    corpus = simulate(
        *arguments, n_documents=n_documents, regions=5, labels=2, extras=extras
    ).corpus
    return derive_sampler(*arguments, example_of(corpus)).sampler, corpus


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (clda.model, {"z": "Metropolis", "y": "exact", "theta": "integrated out"}),
        (trmmlda.model, {"x": "Hamiltonian steps, and moved", "s": "exact", "z": "Metropolis"}),
        (models.by_product, {"visual_topics": "exact", "topic of regions": "exact"}),
        (models.on_theta, {"theta": "conjugate proposals", "weights": "Hamiltonian"}),
        (models.non_centred, {"effects": "moved with its prior", "theta": "exact"}),
        (models.counted, {"visual_topics": "exact", "theta": "exact"}),
        (models.by_one_hot, {"visual_topics": "exact", "theta": "integrated out"}),
        (models.echoing, {"z": "Metropolis"}),
    ],
    ids=name_of,
)
def test_each_site_gets_its_step(model, steps):
    treatments = sampler_of(model)[0].treatments
    assert {name: step for name, step in steps.items() if step in treatments[name]} == steps


TABLE = np.random.default_rng(0).normal(size=(5, 3))
# Each takes and gives an array of documents × positions × 3.
OPERATIONS = [
    jax.nn.softmax,
    jax.nn.relu,
    lambda x: x @ TABLE[:3],
    lambda x: jnp.asarray(TABLE)[x.argmax(-1)],
    lambda x: jnp.cumsum(x, -1),
    lambda x: jnp.concatenate([x[..., 1:], x[..., :1]], -1),
    lambda x: x.transpose(1, 0, 2).sum(-1).T[..., None] * x,
    lambda x: jnp.take_along_axis(x, x.argmin(-1)[..., None], -1) + x,
    lambda x: jnp.cumsum(x, 1),
    lambda x: jnp.roll(x, 1, 1),
    lambda x: x[:, ::-1],
    lambda x: x - x.mean(1, keepdims=True),
    lambda x: x.swapaxes(1, 2),
    lambda x: x.swapaxes(0, 1),
    lambda x: x @ x,
    lambda x: jnp.sort(x, 1),
    lambda x: x[:, jnp.array([1, 0, 2])],
]


def test_what_is_proved_to_read_only_its_own_position_does():
    rng, n_proved = np.random.default_rng(0), 0
    for _ in range(60):
        chosen = [OPERATIONS[n] for n in rng.integers(len(OPERATIONS), size=rng.integers(1, 4))]

        def function(z, chosen=chosen):
            x = jnp.asarray(TABLE)[z]
            for operation in chosen:
                x = operation(x)
            return [x]

        program = Program(function, [z := rng.integers(5, size=(3, 3))])
        is_proved = axes_of_positions(program, program.inputs[0])[program.outputs[0]] == 1
        assert is_proved or not set(chosen) <= set(OPERATIONS[:8])
        if is_proved:
            n_proved += 1
            other = np.hstack([(z[:, :1] + 1) % 5, z[:, 1:]])
            np.testing.assert_allclose(function(z)[0][:, 1:], function(other)[0][:, 1:], 1e-5)
    assert 10 < n_proved < 50


def test_the_log_rising_factorial_is_accurate_for_tiny_and_huge_numbers():
    x, count = np.meshgrid([1e-8, 0.1, 3, 1e3, 1e6], [0, 1, 2.5, 40, 1e5])
    found = log_rising(jnp.asarray(x, float), jnp.asarray(count, float))
    np.testing.assert_allclose(found, gammaln(x + count) - gammaln(x), 1e-5, 1e-5)


def test_float32_shows_a_small_change_of_smoothing_on_a_large_vocabulary():
    rng, sizes = np.random.default_rng(0), TINY._replace(n_visual_words=100_000)
    counts = rng.multinomial(10**6, rng.dirichlet(np.full(100_000, 0.05), sizes.n_topics))
    example = example_of(sampler_of(models.learned_smoothing)[1])
    sampler = derive_sampler(models.learned_smoothing, sizes, None, example).sampler
    outside = sampler.first_shared({})._replace(counts={"visual_topics": jnp.array(counts, float)})

    @jax.jit
    def rise(*betas):
        new, old = (outside.given({"beta": own}).logs("visual_topics") for own in betas)
        return (new - old).sum()

    def exact(beta):
        by_word = gammaln(counts[counts > 0] + beta) - gammaln(beta)
        return by_word.sum() - len(counts) * (gammaln(1e5 * beta + 1e6) - gammaln(1e5 * beta))

    betas = np.linspace(0.049, 0.051, 9, dtype="f")
    expected = [exact(float(own)) - exact(float(betas[0])) for own in betas]
    np.testing.assert_allclose([rise(own, betas[0]) for own in betas], expected, atol=0.2)


@pytest.mark.slow
def test_steps_are_not_tuned_to_a_spread_that_is_passing_close_to_zero():
    sampler, corpus = sampler_of(models.random_effects)
    data = (sampler.stacked(jax.tree.map(lambda own: own[None], pad(corpus))),)
    neck, narrow, usual, wide = (
        sampler.begin(jax.random.key(0), {"spread": own}, data) for own in (1e-3, 0.1, 0.3, 0.9)
    )
    misled, right = (sampler.retuned(own, data).tunings[0].root for own in (neck, usual))
    assert np.abs(misled[-1]).max() < np.abs(right[-1]).max() / 50
    found = sampler.retuned(neck, data, [neck, wide, usual, narrow, wide])
    np.testing.assert_allclose(found.tunings[0].root, right)
    assert found.shared["spread"] == neck.shared["spread"]


def test_large_sites_keep_fewer_draws_and_all_stay_in_step():
    like = {"small": np.zeros(2, "f"), "large": np.zeros(1000, "f")}
    keeper = Keeper(like, 1, 100, most_bytes=50_000)
    for number in range(257):
        keeper.add(0, number, {name: own + number for name, own in like.items()}, number)
    kept = keeper.kept(128, 257)
    assert sum(own.nbytes for own in kept.sites.values()) <= 50_000
    assert (
        kept.sites["small"][0, :, 0].tolist()
        == kept.log_likelihood[0].tolist()
        == [*range(157, 257)]
    )
    assert len(kept.whole) > 8
    assert kept.sites["large"][0, :, 0].tolist() == kept.sites["small"][0, kept.whole, 0].tolist()


def test_chunks_and_padding_do_not_change_a_shared_sites_density():
    sampler, corpus = sampler_of(models.logistic_normal, 7)

    @jax.jit
    def curvatures(batches, eta):
        data = (sampler.stacked(batches),)
        chain = sampler.begin(jax.random.key(0), {}, data)
        own = {"eta": eta, "topic of regions": batches.regions.ids % 3}
        whole = shared.Whole(sampler.model, sampler.plan, data, chain.shared, (own,), {})
        return [shared.Step(whole, block).curvature()[0] for block in sampler.plan.blocks]

    def in_chunks(n_rows):
        starts = range(0, 7, n_rows)
        batches = [pad(corpus[start : start + n_rows], rows=n_rows) for start in starts]
        eta = np.sin(np.arange(len(starts) * n_rows * 2.0)).reshape(-1, n_rows, 1, 2)
        return curvatures(jax.tree.map(lambda *own: np.stack(own), *batches), eta)

    for whole, chunked in zip(in_chunks(7), in_chunks(3), strict=True):
        np.testing.assert_allclose(chunked, whole, 1e-3, 1e-3)


def test_a_model_on_the_mean_topic_keeps_its_joint_distribution():
    assert verify(models.on_z, "geweke").failures == []


STOCK = mmlda.model, clda.model, trmmlda.model, m3lda.model
GALLERY = [
    own for name, own in vars(gallery).items() if getattr(own, "__module__", "") == gallery.__name__
]
OTHERS = (
    *(models.random_effects, models.non_centred, models.logistic_normal, models.learned_smoothing),
    *(models.clusters, models.by_product, models.by_row, models.on_z_by_product, models.echoing),
    models.gaussian,
    models.by_one_hot,
)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*STOCK, *GALLERY], ids=name_of)
def test_the_stock_models_and_the_gallery_pass_verify(model):
    assert verify(model).failures == []


@pytest.mark.slow
@pytest.mark.parametrize("model", OTHERS, ids=name_of)
def test_every_kind_of_step_keeps_the_joint_distribution(model):
    assert verify(model, "geweke").failures == []


@pytest.mark.slow
@pytest.mark.parametrize("model", [models.on_z, models.learned_smoothing], ids=name_of)
def test_so_do_the_steps_for_long_documents(model, monkeypatch):
    for limit in "_LONGEST_IN_TURN", "_LONGEST_WITH_LATER":
        monkeypatch.setattr(tokens, limit, 0)
    monkeypatch.setattr(tokens, "_N_BLOCKS", 3)
    assert verify(partial(model), "long").failures == []


# For each kind of step: the model, the group of checks, and the edit.
# fmt: off
BUGS = {
    "a token's draw ignores its word": (models.logistic_normal, "geweke", "likelihoods", "prior * take(", "prior * jnp.sqrt(take(topics.T, items.ids)) ** -1 * take("),
    "a conjugate draw counts twice": (models.by_row, "geweke", "posterior_draw", "site) + counts)", "site) + 2 * counts)"),
    "a Gamma's exposure is halved": (models.counted, "nuts", "posterior_draw", 'b - slope("linear", ones)', 'b - slope("linear", ones) / 2'),
    "a Gaussian mean has too much noise": (models.gaussian, "geweke", "posterior_draw", "/ jnp.sqrt(precision)", "/ precision**0.3"),
    "every proposal of θ is accepted": (models.on_theta, "geweke", "_proposed_draw", "<= logs - state[1]", "<= 0 * logs"),
    "z̄ is not carried along": (models.on_z, "geweke", "tried", "s + (a - b)", "s + (a - b) / 2"),
    "a document's choice is tempered": (models.clusters, "geweke", "_choice_draw", "scaled_exp(logs)", "scaled_exp(logs / 2)"),
    "a trajectory ignores its momentum": (models.logistic_normal, "geweke", "step", "(momentum**2 - last**2) / 2", "0 * last"),
    "a carried site has no Jacobian": (models.non_centred, "geweke", "restored", "jnp.log(jnp.abs(stretch))", "0 * stretch"),
    "θ is integrated out wrongly": (models.learned_smoothing, "geweke", "log_marginal", "by_row - log_rising(", "by_row - 0.8 * log_rising("),
    "topics are integrated out wrongly": (models.learned_smoothing, "geweke", "log_marginal", "-log_rising_excess(", "-0.8 * log_rising_excess("),
}
# fmt: on


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name, monkeypatch):
    model, group, *edit = BUGS[name]
    bugs.plant(monkeypatch, *edit)
    # A new function, so that no compiled code is shared with the sound sampler.
    report = checks.verify(partial(model), method="gibbs", only=[group], **GIVEN.get(model, {}))
    assert group in [result.check for result in report.failures]


@pytest.mark.slow
@pytest.mark.parametrize("is_sound", [True, False])
def test_a_hand_derived_sampler_is_compared_with_the_derived_one(is_sound):
    priors = clda.Priors(0.2, 0.1, 0.1)
    sizes = TINY._replace(n_visual_words=30)
    corpus = simulate(clda.model, sizes, priors, n_documents=150, regions=20, labels=3).corpus
    kernel = clda_gibbs.kernel(priors if is_sound else priors._replace(visual=3.0))
    assert (
        checks.verify(clda.model, kernel, priors, only=["corpus"], corpus=corpus).passed == is_sound
    )

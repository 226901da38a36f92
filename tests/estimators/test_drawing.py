"""NUTS and SVI on a user's own model: right posteriors, any names, and honest figures."""

import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import stats

from mmtopics import MMLDA, Corpus, DataWarning, InputError, TopicModel, checks
from mmtopics.models import parts
from notebooks import gallery

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:SVI's draws"),
]
EXTRAS = {
    "y": [1.0, 2.0, -99.0, 3.0, -99.0, 2.0],
    "count": [2, 4, -99, 1, -99, 3],
    "kind": [1, 1, -99, 0, -99, 1],
    "given": [1, 1, 0, 1, 0, 1],
}
CORPUS = Corpus.from_counts([[5, 1], [4, 2]] * 3, [["a"], ["b"]] * 3, extras=EXTRAS)


def unigram(shared=lambda: None, each=lambda batch, value: None):
    """One topic, whose posterior is Beta(28, 10), beside some further sites."""

    def model(batch, sizes, priors):
        topics, value = parts.draw_topics("visual_topics", 1, 2, 1.0), shared()
        with parts.documents(batch):
            each(batch, value)
            parts.emit_from_mixture("regions", topics, jnp.ones((1, 1, 1)), batch.regions)

    return TopicModel(model, 1)


def quietly(fit, *given, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        return fit(*given, **options)


def require_like(draws, exact):
    assert draws.mean() == pytest.approx(exact.mean(), abs=0.15 * exact.std())
    assert draws.std() == pytest.approx(exact.std(), rel=0.12)


@pytest.mark.slow
def test_a_site_with_batch_axes_leaves_the_words_counted_once_and_float64_does_not_leak():
    model = unigram(each=lambda *_: numpyro.sample("eta", dist.Normal(jnp.zeros(4), 2.0)))
    draws = quietly(checks.fit_nuts, model, CORPUS, n_draws=1000).draws
    require_like(draws["visual_topics"][..., 0], stats.beta(28, 10))
    require_like(draws["eta"], stats.norm(0, 2))
    assert draws["eta"].dtype == np.float64
    assert model.fit(CORPUS).params_.visual_topics.dtype == np.float32


@pytest.mark.slow
def test_missing_responses_are_left_out_and_the_chains_mix():
    def shared():
        priors = {"mean": dist.Normal(), "rate": dist.Gamma(2.0, 1.0), "p": dist.Beta(1.0, 1.0)}
        return [numpyro.sample(name, prior) for name, prior in priors.items()]

    def each(batch, values):
        families = {"y": dist.Normal, "count": dist.Poisson, "kind": dist.Bernoulli}
        for (name, family), value in zip(families.items(), values, strict=True):
            is_given = batch.extras["given"] > 0
            numpyro.sample(name, family(value), obs=batch.extras[name], obs_mask=is_given)

    draws = quietly(checks.fit_nuts, unigram(shared, each), CORPUS, n_draws=1000).draws
    require_like(draws["mean"], stats.norm(8 / 5, 5**-0.5))
    require_like(draws["rate"], stats.gamma(12, scale=1 / 5))
    require_like(draws["p"], stats.beta(4, 2))
    require_like(draws["y"][:, :, 2], stats.norm(8 / 5, 1.2**0.5))
    assert np.abs(draws["y_unobserved"]).max() < 10


@pytest.mark.slow
def test_a_masked_site_that_is_read_keeps_its_flat_prior_and_limits_may_be_latent():
    def shared():
        flat = numpyro.sample("flat", dist.Normal(jnp.zeros(2)).mask(False))
        numpyro.sample("seen", dist.Normal(flat[0], 3.0), obs=20.0)
        limit = numpyro.sample("limit", dist.Gamma(3.0, 1.0))
        numpyro.sample("below", dist.Uniform(0, limit))

    def each(*_):
        with handlers.scale(scale=3.0):
            numpyro.sample("thrice", dist.Exponential(1.0))

    draws = checks.fit_nuts(unigram(shared, each), CORPUS, n_draws=1500).draws
    require_like(draws["flat"][..., 0], stats.norm(20, 3))
    require_like(draws["limit"], stats.gamma(3))
    require_like(draws["below"] / draws["limit"], stats.uniform())
    require_like(draws["thrice"], stats.expon(scale=1 / 3))
    assert np.abs(draws["flat"][..., 1]).max() < 6


@pytest.mark.slow
@pytest.mark.parametrize("fit", [checks.fit_nuts, checks.fit_svi])
def test_a_model_that_has_no_kernel_still_has_draws(fit):
    def shared():
        spread = numpyro.sample("spread", dist.LogNormal(0, 0.3))
        numpyro.sample("effects", dist.Normal(0, spread).expand([2]).to_event(1))
        numpyro.sample("is_on", dist.Bernoulli(0.5))

    posterior = fit(unigram(shared), CORPUS)
    assert np.log(posterior.draws["spread"]).mean() == pytest.approx(0, abs=0.1)
    assert "spread" in posterior.to_arviz().posterior
    with pytest.raises(InputError, match="predictions need a kernel"):
        posterior.predict_proba(CORPUS)


def with_alpha(batch, sizes, priors):
    """A label is "a" with the chance α, which is learned."""
    alpha = numpyro.param("alpha", 0.5, constraint=dist.constraints.unit_interval)
    topics = parts.draw_topics("visual_topics", 1, 2, 1.0)
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, jnp.ones((1, 1, 1)), batch.regions)
        with parts.each("label", batch.labels.weights):
            chances = dist.Categorical(jnp.stack([alpha, 1 - alpha]))
            numpyro.sample("labels", chances, obs=batch.labels.ids)


@pytest.mark.slow
def test_svi_learns_a_param_predicts_with_it_and_says_that_it_gives_no_intervals():
    corpus = Corpus.from_counts([[3, 1]] * 5, [["a"]] * 4 + [["b"]])
    with pytest.warns(DataWarning, match="no intervals") as said:
        posterior = checks.fit_svi(TopicModel(with_alpha, 1), corpus)
    assert "still moving" not in str(said[0].message)
    np.testing.assert_allclose(posterior.draws["alpha"], 0.8, atol=1e-3)
    np.testing.assert_allclose(posterior.predict_proba(corpus)[0], [0.8, 0.2], atol=1e-3)
    assert "alpha" in posterior.to_arviz().posterior
    assert "no intervals" in repr(posterior)
    assert np.isnan([*posterior.r_hat.values(), *posterior.effective_draws.values()]).all()


@pytest.mark.slow
def test_svi_says_when_it_stops_short():
    model = unigram(lambda: numpyro.sample("y", dist.Normal(numpyro.param("far", 0.0)), obs=900.0))
    with pytest.warns(DataWarning, match="still moving"):
        checks.fit_svi(model, CORPUS)


@pytest.mark.slow
def test_no_name_is_special():
    names = "alpha", "diverging", "joint", "shares", "_alpha_log_det", "chain", "draw", "word"
    names += "label_topics", "latent", "params", "density", "documents", "a/b", "word_dim_0"

    def shared():
        for mean, name in enumerate(names):
            numpyro.sample(name, dist.Normal(jnp.full(3, float(mean)), 0.1).to_event(1))

    posterior = checks.fit_svi(unigram(shared), CORPUS)
    exported = posterior.to_arviz().posterior
    renamed = {"chain": "chain_", "draw": "draw_", "a/b": "a.b"}
    for mean, name in enumerate(names):
        assert posterior.draws[name].mean() == pytest.approx(mean, abs=0.05)
        np.testing.assert_array_equal(exported[renamed.get(name, name)], posterior.draws[name])


@pytest.mark.slow
def test_a_site_keeps_its_name_beside_the_predictions():
    def model(batch, sizes, priors):
        with_alpha(batch, sizes, priors)
        for name in ("shares", "word", "document"):
            numpyro.sample(name, dist.Normal())

    posterior = checks.fit_svi(TopicModel(model, 1), CORPUS, n_steps=5, n_draws=3)
    exported = posterior.to_arviz(CORPUS).posterior
    np.testing.assert_array_equal(exported["shares"], posterior.draws["shares"])
    assert exported["shares_"].dims == ("chain", "draw", "document_", "word_")
    assert list(exported["word_"].values) == ["a", "b"]


def effects():
    return numpyro.sample("effects", dist.Normal(jnp.zeros(1)))


REFUSED = {
    "param": (TopicModel(with_alpha, 1), "'alpha' is a numpyro.param.*give it a prior"),
    "diverging": (unigram(lambda: numpyro.sample("diverging", dist.Normal())), "'diverging'"),
    "support": (
        unigram(each=lambda b, _: numpyro.sample("y", dist.Exponential(), obs=b.extras["y"])),
        "'y' has no finite density",
    ),
    "index": (
        unigram(effects, lambda b, own: numpyro.factor("y", own[b.extras["given"]])),
        "outside an array that holds 'effects'",
    ),
    "not finite": (
        unigram(lambda: numpyro.deterministic("root", jnp.sqrt(effects()))),
        "'root' has draws that are not finite",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSED)
def test_nuts_refuses_by_name(name):
    model, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        checks.fit_nuts(model, CORPUS, n_warmup=20, n_draws=20)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("target_accept_prob", value) for value in (0, 1, np.nan, "high")),
        *(("max_tree_depth", value) for value in (0, 2.5, 31, True)),
        ("n_draws", 1.5),
        ("thinning", 0),
    ],
)
def test_a_wrong_setting_is_refused(name, value):
    with pytest.raises(InputError, match=name):
        checks.fit_nuts(MMLDA(2), CORPUS, **{name: value})


def sparse_corpus():
    rng = np.random.default_rng(0)
    topics, theta = rng.dirichlet(np.full(30, 0.1), 3), rng.dirichlet(np.full(3, 0.1), 80)
    extras = {
        "stars": theta @ [-2, 0, 2] + 0.5 * rng.normal(size=80),
        "kind": rng.multinomial(1, theta).argmax(1),
        "features": rng.normal(size=(80, 2)) + theta[:, :2],
    }
    labels = np.minimum(rng.multinomial(2, theta), 1)
    return Corpus.from_counts(rng.multinomial(30, theta @ topics), labels, extras=extras)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["labeled", "supervised", "classifying", "regression", "correlated", "pachinko", "background"],
)
def test_the_defaults_mix_on_the_gallery(name):
    posterior = quietly(checks.fit_nuts, TopicModel(getattr(gallery, name), 3), sparse_corpus())
    r_hat, effective = max(posterior.r_hat.values()), min(posterior.effective_draws.values())
    print(f"{name}: {r_hat=:.3f} {effective=:.0f} diverged={posterior.draws['diverging'].sum()}")
    assert {"log likelihood", "documents", "visual_topics"} <= posterior.r_hat.keys()
    assert r_hat < 1.05
    assert f"r-hat up to {r_hat:.2f}" in repr(posterior)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the chains have not mixed")
def test_chains_that_have_nearly_mixed_draw_again_unless_thinning_is_given():
    # One leapfrog step to a trajectory makes a random walk, whose draws follow each other closely.
    fit = partial(checks.fit_nuts, unigram(), CORPUS, max_tree_depth=1, n_draws=100)
    steps = fit(n_draws=700, thinning=1).draws["visual_topics"]
    with pytest.warns(DataWarning, match="not mixed"):
        np.testing.assert_allclose(fit(thinning=1).draws["visual_topics"], steps[:, :100])
    np.testing.assert_allclose(fit(thinning=7).draws["visual_topics"], steps[:, 6::7])
    np.testing.assert_allclose(fit().draws["visual_topics"], steps[:, 105::6])


@pytest.mark.slow
def test_the_settings_reach_nuts_and_its_faults_are_told():
    model, corpus = TopicModel(gallery.supervised, 3), sparse_corpus()[:20]
    with pytest.warns(DataWarning, match=r"not mixed: .* has r-hat .*max_tree_depth, which 100%"):
        checks.fit_nuts(model, corpus, max_tree_depth=1)
    with pytest.warns(DataWarning) as said:
        checks.fit_nuts(model, corpus, target_accept_prob=0.1, max_tree_depth=6)
    assert "diverged" in str(said[0].message)


@pytest.mark.slow
def test_gibbs_chains_are_judged_too():
    corpus = Corpus.from_counts([[9, 0, 1], [0, 9, 1]] * 8, [["sky"], ["grass"]] * 8)
    posterior = quietly(checks.fit_gibbs, MMLDA(2), corpus, n_chains=6, thinning=3)
    # All the chains number their topics alike.
    assert len(set(posterior.draws["visual_topics"].mean(1)[..., 0].argmax(1))) == 1
    assert posterior.r_hat.keys() == {"log likelihood", "visual_topics", "label_topics"}
    assert "alpha" in posterior.to_arviz().constant_data
    with pytest.warns(DataWarning, match="NaN for 'log likelihood'.*under 4 draws"):
        assert "unknown" in repr(checks.fit_gibbs(MMLDA(2), corpus, n_draws=3))

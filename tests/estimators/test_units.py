"""A model of one's own is fitted alike in any units, to the end, and by stochastic steps too."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from mmtopics import Corpus, DataWarning, InputError, TopicModel, load, write_corpus
from mmtopics.inference.derived.variational import hessian_free
from mmtopics.inference.derived.variational.newton import Quadratic
from mmtopics.models import parts

pytestmark = pytest.mark.numpyro
slow = partial(pytest.param, marks=pytest.mark.slow)
K, V = 3, 30
TOPICS = np.random.default_rng(0).dirichlet(np.full(V, 0.1), K)
EFFECTS = np.array([-1.0, 0.0, 1.0])


def normal(name, sd, *shape):
    return numpyro.sample(name, dist.Normal(0, sd).expand(shape).to_event(len(shape)))


def words_and_theta(batch, sizes, alpha=0.3):
    topics = parts.draw_topics("visual_topics", K, sizes.n_visual_words, 0.1)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha * jnp.ones(K)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
    return theta


def supervised(batch, sizes, priors):
    """The priors are wide enough for any units."""
    weights, noise = normal("weights", 1e5, K), numpyro.sample("noise", dist.LogNormal(0, 10))
    theta = words_and_theta(batch, sizes)
    with parts.documents(batch):
        numpyro.sample("y", dist.Normal(theta @ weights, noise), obs=batch.extras["y"])


def regression(batch, sizes, priors):
    weights, base = normal("weights", 1e4, K), normal("base", 1e4, K)
    words_and_theta(batch, sizes, jnp.exp(base + batch.extras["x"][..., None] * weights))


def wide_regression(batch, sizes, priors):
    """Too many effects for Newton's method. Only the first covariate is ever other than 0."""
    effects = normal("effects", 1e2, 200, K)
    weights = numpyro.deterministic("weights", effects[0])
    words_and_theta(batch, sizes, 0.3 * jnp.exp(batch.extras["x"][..., None] * weights))


def logit_topics(batch, sizes, priors):
    logits = normal("logits", 3.0, K, sizes.n_visual_words)
    topics = numpyro.deterministic("visual_topics", jax.nn.softmax(logits))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(K, 0.3)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)


def simulated(model, n_documents, unit=1.0, origin=0.0):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n_documents)
    pull = x[:, None] * EFFECTS * (model in (regression, wide_regression))
    theta = np.array([rng.dirichlet(alpha) for alpha in 0.3 * np.exp(pull)])
    counts = [rng.multinomial(40, own / own.sum()) for own in theta @ TOPICS]
    y = theta @ EFFECTS + 0.3 * rng.normal(size=n_documents)
    extras = {"y": origin + unit * y} if model is supervised else {"x": origin + unit * x}
    return Corpus.from_counts(np.array(counts), extras=extras)


def matched(fitted):
    """The order of the fitted topics, and the worst one's total variation from the truth."""
    distances = np.abs(TOPICS[:, None] - fitted.params_.visual_topics).sum(-1) / 2
    order = linear_sum_assignment(distances)[1]
    return order, distances[range(K), order].max()


def weights_of(fitted, unit=1.0, origin=0.0):
    own = fitted.params_.weights[matched(fitted)[0]].astype(float)
    return (own - origin) / unit if fitted.model is supervised else own * unit


@pytest.mark.parametrize(
    ("model", "others"),
    [
        (supervised, [(1e3, 0), (1e-3, 0), (1, 1e4)]),
        (regression, [(30, 1990), (1e-3, 0), (3e7, 1.5e9)]),
        slow(wide_regression, [(1e4, 0), (1e-1, 0)]),
    ],
)
def test_a_fit_is_the_same_in_other_units_and_from_another_origin(model, others):
    plain = TopicModel(model, K, method="cavi").fit(simulated(model, 300))
    # So few documents say little of an effect that all topics share.
    np.testing.assert_allclose(weights_of(plain) - weights_of(plain).mean(), EFFECTS, atol=0.25)
    for units in others:
        fitted = TopicModel(model, K, method="cavi").fit(simulated(model, 300, *units))
        assert fitted.converged_
        np.testing.assert_allclose(weights_of(fitted, *units), weights_of(plain), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "others"),
    [(regression, [(30, 1990), (1e-3, 0), (3e7, 1.5e9)]), (wide_regression, [(1e4, 0), (1e-1, 0)])],
)
def test_so_is_a_posterior(model, others):
    def effects(unit=1.0, origin=0.0):
        fitted = TopicModel(model, K).fit(simulated(model, 300, unit, origin))
        own = fitted.posterior_.summary("weights")["weights"]
        return np.array([own.mean, own.sd])[:, matched(fitted)[0]] * unit

    mean, sd = effects()
    np.testing.assert_allclose(mean, EFFECTS, atol=3 * sd.max())
    for units in others:
        np.testing.assert_allclose(effects(*units), [mean, sd], atol=sd.max() / 3)


@pytest.mark.slow
def test_a_documents_own_normal_is_fitted_alike_in_other_units():
    def model(batch, sizes, priors):
        weights, theta = normal("weights", 3 * priors, K), words_and_theta(batch, sizes)
        with parts.documents(batch):
            whim = numpyro.sample("whim", dist.Normal(0, 0.2 * priors))
            mean = theta @ weights + whim
            numpyro.sample("y", dist.Normal(mean, 0.2 * priors), obs=batch.extras["y"])

    plain, large = (
        TopicModel(model, K, priors=unit).fit(simulated(supervised, 200, unit)).params_.weights
        for unit in (1.0, 1e6)
    )
    np.testing.assert_allclose(large / 1e6, plain, atol=0.01)


@pytest.mark.slow
def test_a_covariate_of_every_word_may_be_a_raw_year():
    def model(batch, sizes, priors):
        logits = normal("logits", 100.0, K, V) + batch.extras["x"][..., None] * normal("by", 1.0, V)
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(K, 0.3)))
            parts.emit_from_mixture("regions", jax.nn.softmax(logits), theta, batch.regions)

    rng = np.random.default_rng(2)
    x, by, theta = rng.normal(size=300), rng.normal(0, 0.5, V), rng.dirichlet([0.3] * K, 300)
    topics = softmax(np.log(TOPICS + 0.01) + x[:, None, None] * by, -1)
    counts = rng.multinomial(60, np.einsum("dk,dkv->dv", theta, topics))
    fitted = TopicModel(model, K).fit(Corpus.from_counts(counts, extras={"x": 1985 + 20 * x}))
    found = 20 * fitted.params_.by
    np.testing.assert_allclose(found - found.mean(), by - by.mean(), atol=0.2)


@pytest.mark.slow
def test_each_topic_finds_its_own_date_in_any_units():
    def model(batch, sizes, priors):
        dates = normal("dates", 1e9, K)
        spreads = numpyro.sample("spreads", dist.HalfCauchy(jnp.full(K, 1e3)).to_event(1))
        theta = words_and_theta(batch, sizes)
        with parts.documents(batch):
            z = parts.assign("z", theta)
            numpyro.sample("y", dist.Normal(dates[z], spreads[z]), obs=batch.extras["y"])

    rng = np.random.default_rng(2)
    theta = rng.dirichlet([0.3] * K, 300)
    y = rng.multinomial(1, theta) @ EFFECTS + 0.2 * rng.normal(size=300)
    corpus = Corpus.from_counts(rng.multinomial(40, theta @ TOPICS))
    for unit, origin in [(20, 1985), (1e6, 0), (1e-2, 0)]:
        fitted = TopicModel(model, K).fit(corpus.with_extras({"y": origin + unit * y}))
        dates = fitted.params_.dates[matched(fitted)[0]]
        np.testing.assert_allclose((dates - origin) / unit, EFFECTS, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "svi"])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_embedded_topics_with_no_prior_are_found_in_any_units(unit, method):
    rng = np.random.default_rng(2)
    # Three of the directions set groups of words apart, so that the truth can be recovered.
    words = np.eye(8)[:, np.arange(V) % K] + 0.1 * rng.normal(size=(8, V))
    places = 4 * np.eye(K, 8) + rng.normal(size=(K, 8))

    def model(batch, sizes, priors):
        topics = jax.nn.softmax(numpyro.param("places", jnp.zeros((K, 8))) @ (unit * words))
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(K, 0.3)))
            parts.emit_from_mixture("regions", topics, theta, batch.regions)

    topics = softmax(places @ words, -1)
    corpus = Corpus.from_counts(rng.multinomial(60, rng.dirichlet([0.3] * K, 300) @ topics))
    found = TopicModel(model, K, method=method).fit(corpus).params_.places @ (unit * words)
    assert np.abs(topics[:, None] - softmax(found, -1)).sum(-1).min(1).max() / 2 < 0.06


@pytest.mark.slow
def test_a_raw_year_may_be_squared():
    def model(batch, sizes, priors):
        weights, (slope, bend) = normal("weights", 1e9, K), normal("trend", 1e4, 2)
        theta, x = words_and_theta(batch, sizes), batch.extras["x"]
        with parts.documents(batch):
            mean = theta @ weights + slope * x + bend * x**2
            numpyro.sample("y", dist.Normal(mean, 0.3), obs=batch.extras["y"])

    corpus, x = simulated(supervised, 300), np.random.default_rng(2).normal(size=300)
    corpus = corpus.with_extras({"x": 1985 + 20 * x, "y": corpus.extras["y"] + 2 * x**2})
    assert TopicModel(model, K).fit(corpus).params_.trend[1] == pytest.approx(2 / 20**2, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["lower_cholesky", "softplus_lower_cholesky"])
def test_a_constrained_param_is_fitted_alike_in_other_units(limit):
    def model(batch, sizes, priors):
        root = numpyro.param("root", priors * jnp.eye(2), constraint=getattr(constraints, limit))
        theta, weights = words_and_theta(batch, sizes), normal("weights", 3 * priors, K, 2)
        with parts.documents(batch):
            both = dist.MultivariateNormal(theta @ weights, scale_tril=root)
            numpyro.sample("y", both, obs=batch.extras["y"])

    corpus, root = simulated(supervised, 300), np.array([[1, 0], [0.8, 0.6]])
    y = np.random.default_rng(2).normal(size=(300, 2)) @ root.T
    for unit in (1.0, 1e3):
        fitted = TopicModel(model, K, priors=unit).fit(corpus.with_extras({"y": unit * y}))
        np.testing.assert_allclose(fitted.params_.root / unit, root, atol=0.1)


@pytest.mark.parametrize("model", [slow(supervised), regression])
def test_a_fit_that_has_converged_has_no_farther_to_go(model):
    corpus = simulated(model, 300)
    make = partial(TopicModel, model, K, method="cavi")
    fitted, longer = make().fit(corpus), make(tol=0).fit(corpus)
    assert fitted.converged_
    np.testing.assert_allclose(weights_of(fitted), weights_of(longer), atol=0.03)
    with pytest.warns(DataWarning, match="not settled after 8 passes"):
        assert not make(max_iter=8).fit(corpus).converged_


@pytest.mark.slow
@pytest.mark.parametrize(("model", "units"), [(supervised, (1e3, 5e3)), (regression, (30, 1990))])
def test_stochastic_steps_end_near_the_whole_fit(model, units, tmp_path):
    corpus = simulated(model, 2048, *units)
    whole, streamed = TopicModel(model, K, method="cavi").fit(corpus), TopicModel(model, K)
    for rows in np.split(np.arange(2048), 8) * 10:
        streamed.partial_fit(corpus[rows], total_documents=2048)
    on_disk = write_corpus(tmp_path / "corpus", [corpus[:1024], corpus[1024:]])
    for other in (streamed, TopicModel(model, K, method="svi", max_iter=20).fit(on_disk)):
        np.testing.assert_allclose(weights_of(other, *units), weights_of(whole, *units), atol=0.12)


def test_a_saved_model_goes_on_as_it_would_have(tmp_path):
    corpus, model = simulated(supervised, 256), TopicModel(supervised, K)
    for rows in np.split(np.arange(256), 4) * 6:
        model.partial_fit(corpus[rows], total_documents=256)
    np.testing.assert_allclose(weights_of(model), EFFECTS, atol=0.25)
    model.save(tmp_path / "m")
    both = model, load(tmp_path / "m", model=supervised)
    ours, theirs = (own.partial_fit(corpus[:64], total_documents=256).params_ for own in both)
    np.testing.assert_array_equal(ours.weights, theirs.weights)


@pytest.mark.slow
def test_large_sites_are_learned_from_a_stream_and_keep_what_they_know_when_words_are_added():
    names = [f"w{index}" for index in range(V + 1)]
    counts, model = simulated(logit_topics, 2048).visual_counts(), TopicModel(logit_topics, K)
    corpus = Corpus.from_counts(counts, visual_names=names[:-1])
    for rows in np.split(np.arange(2048), 8) * 10:
        model.partial_fit(corpus[rows], total_documents=2048)
    assert matched(model)[1] < 0.08
    before = model.params_.logits
    model.partial_fit(Corpus.from_counts([names] * 8), total_documents=2048)
    np.testing.assert_allclose(model.params_.logits[:, :V], before, atol=0.1)


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_parameters(tmp_path, monkeypatch):
    from mmtopics.inference.drivers.checkpoint import Checkpoint

    corpus, saves = simulated(supervised, 300), iter(range(99))
    whole = TopicModel(supervised, K).fit(corpus)

    def stopping(*given, save=Checkpoint.save):
        save(*given)
        if next(saves) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "due", lambda *_: True)
    monkeypatch.setattr(Checkpoint, "save", stopping)
    with pytest.raises(KeyboardInterrupt):
        TopicModel(supervised, K).fit(corpus, checkpoint=tmp_path / "run")
    resumed = TopicModel(supervised, K).fit(corpus, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.params_.weights, whole.params_.weights)
    assert next(saves) == whole.n_iter_


def test_a_result_that_is_not_finite_is_an_error_that_names_the_document():
    fitted = TopicModel(regression, K, method="cavi").fit(simulated(regression, 300))
    new = simulated(regression, 300)[:3].with_extras({"x": [0.0, 1e6, 1.0]})
    with pytest.raises(InputError, match="no finite result for the documents '1';"):
        fitted.transform(new)


@pytest.mark.parametrize("seed", range(5))
def test_newtons_step_reaches_the_peak_of_a_quadratic_in_any_units(seed):
    rng = np.random.default_rng(seed)
    root, units = rng.normal(size=(12, 6)), 10 ** rng.uniform(-8, 8, 6)
    curvature, peak = root.T @ root * np.outer(units, units), rng.normal(size=6) / units
    quadratic = Quadratic(curvature)
    np.testing.assert_allclose(quadratic.step(curvature @ peak), peak, rtol=1e-6)
    assert quadratic.gain(curvature @ peak) == pytest.approx(peak @ curvature @ peak / 2)
    assert quadratic.cost(peak) == pytest.approx(peak @ curvature @ peak / 2)
    step, gain = hessian_free.step(curvature.__matmul__, curvature @ peak, 5 / units, 1e-6)
    np.testing.assert_allclose([*step, gain], [*peak, peak @ curvature @ peak / 2], rtol=1e-6)
    assert Quadratic(-curvature).curves_upwards > quadratic.curves_upwards

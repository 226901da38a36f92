"""Each of NumPyro's handlers and options has NumPyro's meaning, or is refused by name."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.example_libraries.stax import Dense
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam, TransformReparam
from numpyro.primitives import mutable

from mmtopics import Corpus, InputError, TopicModel, checks, load
from mmtopics.inference.derived.kernel import derive, example_of
from mmtopics.models import Sizes, pad, parts, simulate

pytestmark = pytest.mark.numpyro
slow = partial(pytest.param, marks=pytest.mark.slow)
RNG = np.random.default_rng(0)
GOOD, GIVEN = np.arange(60) % 2, np.arange(60) % 3 > 0
TOPICS = np.array([[0.45, 0.45, 0.05, 0.05], [0.05, 0.05, 0.45, 0.45]])
STARS = 1 + 4.0 * GOOD + RNG.normal(0, 0.3, 60)
CORPUS = Corpus.from_counts(
    RNG.multinomial(20, TOPICS[GOOD]), np.eye(2)[GOOD], extras={"stars": STARS, "given": GIVEN}
)
NEW = Corpus.from_counts([[10, 10, 0, 0], [0, 0, 10, 10]])


def drawn_weights():
    return numpyro.sample("weights", dist.Normal(0, 3).expand([2]).to_event(1))


def plain_stars(batch, mean):
    numpyro.sample("stars", dist.Normal(mean, 0.5), obs=batch.extras["stars"])


def rated(batch, sizes, priors, weights=drawn_weights, stars=plain_stars):
    topics, own = parts.draw_topics("visual_topics", 2, 4, 0.7), weights()
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        stars(batch, theta @ own)


def fitted(model, corpus=CORPUS, **settings):
    return TopicModel(model, 2, **settings).fit(corpus)


def with_obs_mask(batch, mean, family=lambda mean: dist.Normal(mean, 0.5)):
    is_given = batch.extras["given"] > 0
    return numpyro.sample("stars", family(mean), obs=batch.extras["stars"], obs_mask=is_given)


def with_handler(batch, mean):
    with handlers.mask(mask=batch.extras["given"] > 0):
        plain_stars(batch, mean)


def counted_stars(batch, mean):
    with_obs_mask(batch, mean, lambda mean: dist.Poisson(jnp.exp(mean)))


def masked_entries(batch, mean):
    each = dist.Poisson(jnp.exp(mean)[..., None]).mask(batch.extras["given"][..., None] > 0)
    numpyro.sample("stars", each.to_event(1), obs=batch.extras["stars"][..., None])


@pytest.mark.parametrize(
    "stars", [with_obs_mask, slow(with_handler), slow(counted_stars), slow(masked_entries)]
)
def test_a_missing_response_is_never_read_and_is_predicted(stars, tmp_path):
    function = partial(rated, stars=stars)
    first, second = (
        fitted(function, CORPUS.with_extras({"stars": np.where(GIVEN, STARS.round(), filler)}))
        for filler in (-99.0, 1e30)
    )
    np.testing.assert_array_equal(first.params_.weights, second.params_.weights)
    first.save(tmp_path / "m")
    found = load(tmp_path / "m", model=function).predictive_mean(NEW, "stars")
    np.testing.assert_allclose(found.ravel(), [1, 5], atol=0.4)
    assert list(first.treatments_) == ["visual_topics", "weights", "theta", "regions", "stars"]


def as_param(**options):
    return numpyro.param("weights", jnp.full(2, 3.0), **options)


def test_a_param_has_its_own_constraint_and_not_that_of_an_earlier_fit():
    def model(batch, sizes, priors):
        rated(batch, sizes, priors, partial(as_param, constraint=priors["limit"]))

    below = CORPUS.with_extras({"stars": STARS - 3})
    free, positive = (
        np.sort(fitted(model, below, priors={"limit": own}, tol=0, max_iter=150).params_.weights)
        for own in (dist.constraints.real, dist.constraints.positive)
    )
    np.testing.assert_allclose(free, [-2, 2], atol=0.2)
    assert 0 < positive[0] < 0.01


def inside_the_plate(batch, mean):
    plain_stars(batch, mean * numpyro.param("slope", 1.0, event_dim=0))


def in_a_plate():
    with numpyro.plate("topics", 2):
        return numpyro.sample("weights", dist.Normal(0, 3))


def transformed():
    moved = dist.TransformedDistribution(
        dist.Normal(jnp.zeros(2)), dist.transforms.AffineTransform(0, 3)
    )
    with handlers.reparam(config={"weights": TransformReparam()}):
        return numpyro.sample("weights", moved.to_event(1))


ALIKE = {
    "lift": handlers.lift(partial(rated, weights=as_param), dist.Normal(0, 3).expand([2])),
    "reparam": handlers.reparam(rated, {"weights": LocScaleReparam(0)}),
    "transform": partial(rated, weights=transformed),
    "scope": partial(rated, weights=handlers.scope(drawn_weights, "my", "_")),
    "plate": partial(rated, weights=in_a_plate),
    "sample_shape": partial(
        rated, weights=lambda: numpyro.sample("weights", dist.Normal(0, 3), sample_shape=(2,))
    ),
    "others": handlers.trace(handlers.infer_config(handlers.seed(rated, 1), lambda _: {"a": 1})),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ALIKE)
def test_another_way_to_write_the_same_model_gives_the_same_fit(name):
    plain, other = (fitted(own).predictive_mean(NEW, "stars") for own in (rated, ALIKE[name]))
    np.testing.assert_allclose(other, plain, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handler", "weights"),
    [
        (handlers.condition, drawn_weights),
        (handlers.do, drawn_weights),
        (handlers.substitute, drawn_weights),
        (handlers.substitute, as_param),
    ],
)
def test_a_value_that_a_handler_sets_is_kept(handler, weights):
    model = handler(partial(rated, weights=weights), {"weights": jnp.array([2.0, 4.0])})
    np.testing.assert_allclose(fitted(model).predictive_mean(NEW, "stars"), [2, 4], atol=0.1)


@pytest.mark.slow
def test_a_param_in_the_plate_of_documents_is_shared():
    model = partial(rated, weights=lambda: jnp.array([0.5, 2.5]), stars=inside_the_plate)
    assert fitted(model).params_.slope == pytest.approx(2, abs=0.1)


def logistic_normal(batch, sizes, priors):
    topics = parts.draw_topics("visual_topics", 2, sizes.n_visual_words, 0.7)
    with parts.documents(batch):
        eta = numpyro.sample("eta", dist.Normal(jnp.zeros(2), 2.0).to_event(1))
        parts.emit_from_mixture("regions", topics, jax.nn.softmax(eta), batch.regions)


@pytest.mark.slow
@pytest.mark.parametrize("centring", [0, None])
def test_reparam_of_a_documents_site_changes_no_result(centring, tmp_path):
    model = handlers.reparam(logistic_normal, {"eta": LocScaleReparam(centring)})
    fitted(model).save(tmp_path / "m")
    both = fitted(logistic_normal), load(tmp_path / "m", model=model)
    plain, other = (own.transform(NEW) @ own.params_.visual_topics for own in both)
    np.testing.assert_allclose(other, plain, atol=0.01)


def twice(batch, sizes, priors, second=None, weights=lambda batch: batch.regions.weights):
    """The plate "token" is entered for the labels, and twice for the regions."""
    visual = parts.draw_topics("visual_topics", 2, sizes.n_visual_words, 0.7)
    label = parts.draw_topics("label_topics", 2, sizes.n_labels, 0.7)
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.8)))
        with parts.each("token", weights(batch)):
            z = parts.assign("z", theta)
        with parts.each("token", (second or weights)(batch)):
            parts.emit("regions", visual, z, batch.regions)
        with parts.each(priors or "token", batch.labels.weights):
            parts.emit("labels", label, parts.assign("s", theta), batch.labels)


def if_labelled(batch):
    return batch.regions.weights * parts.has_any(batch.labels.weights)


@pytest.mark.slow
def test_a_plate_that_is_entered_again_for_other_tokens_is_another_plate():
    model = partial(twice, weights=if_labelled)
    one_name, two_names = (fitted(model, priors=name) for name in ("token", "label"))
    np.testing.assert_array_equal(one_name.history_, two_names.history_)


def under(handler, function):
    def wrapped(*given):
        with handler():
            return function(*given)

    return wrapped


def by_scan():
    return scan(lambda last, _: (numpyro.sample("step", dist.Normal(last)),) * 2, 0.0, None, 2)[1]


def subsampled():
    with numpyro.plate("some", 9, subsample_size=2):
        return numpyro.sample("weights", dist.Normal())


def imputed(batch, mean):
    numpyro.factor("later", -(with_obs_mask(batch, mean) ** 2))


def for_each_document(batch, mean):
    plain_stars(batch, mean + numpyro.param("whim", jnp.zeros(mean.shape), event_dim=0))


def tutorial(data, n_topics, n_words):
    with numpyro.plate("topics", n_topics):
        numpyro.sample("phi", dist.Dirichlet(jnp.ones(n_words)))


def unindexed(batch, sizes, priors):
    topics = numpyro.sample("topics", dist.Dirichlet(jnp.ones((3, 2, 4))).to_event(2))
    with parts.documents(batch):
        parts.emit_from_mixture("regions", topics, jnp.ones((1, 1, 2)) / 2, batch.regions)


REFUSED = {
    "depends on a random number.*handlers.block": handlers.block(rated, hide=["weights"]),
    "depends on a random number.*prng_key": partial(
        rated, weights=lambda: jax.random.normal(numpyro.prng_key(), (2,))
    ),
    "'regions' is under handlers.uncondition": handlers.uncondition(rated),
    "under handlers.mask, .mask or handlers.scale": handlers.scale(rated, 0.5),
    'handlers.scope divider="_"': partial(rated, weights=handlers.scope(drawn_weights, "my")),
    "put handlers.scope inside": handlers.scope(rated, "my", "_"),
    r"LocScaleReparam\(centered=0": handlers.reparam(rated, {"weights": LocScaleReparam()}),
    "control flow": partial(rated, weights=by_scan),
    "'some' is a plate with a subsample_size": partial(rated, weights=subsampled),
    "'m' is numpyro.mutable": partial(rated, weights=lambda: mutable("m", jnp.ones(2))),
    "'p' is a param whose first value": partial(
        rated, weights=lambda: numpyro.param("p", {"w": jnp.ones(2)})["w"]
    ),
    "those of a module": partial(
        rated, weights=lambda: numpyro.module("net", Dense(2), (2,))(jnp.ones(2))
    ),
    "'whim' is a param for each document": partial(rated, stars=for_each_document),
    "'stars' has an obs_mask, and 'later'": partial(rated, stars=imputed),
    "plate 'token' had other weights.*handlers.mask": partial(twice, second=if_labelled),
    "not the counts of its tokens.*handlers.scale": partial(
        twice, weights=lambda batch: 2 * batch.regions.weights
    ),
    r"in tutorial \(.*model\(batch, sizes, priors\)": tutorial,
    r"fails \(TypeError.*model\(batch, sizes, priors\)": lambda data: None,
    r"topics of shape \(3, 2, 4\).*a table for each document": unindexed,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_has_no_such_meaning_is_refused_by_name(message):
    with pytest.raises(InputError, match=message):
        fitted(REFUSED[message], max_iter=1, method="cavi")


def by_group(batch, sizes, priors, form):
    shape, group = (2, 2, sizes.n_visual_words), batch.extras["group"]
    topics = numpyro.sample("topics", dist.Dirichlet(jnp.full(shape, 0.7)).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.7)))
        if form == "mixture":
            return parts.emit_from_mixture("regions", topics[group], theta, batch.regions)
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            if form == "stacked":
                return parts.emit("regions", topics.reshape(4, -1), 2 * group + z, batch.regions)
            # A scale of 1 changes nothing, but rules out the fast form.
            with handlers.scale(scale=1.0) if form == "tabulated" else nullcontext():
                parts.emit("regions", topics[group[:, 0]], z, batch.regions)


@pytest.mark.parametrize("form", ["mixture", slow("explicit"), slow("tabulated")])
def test_topics_vary_by_a_covariate_however_that_is_written(form):
    """Each group has words of its own for the two topics."""
    group = np.arange(60) // 30
    counts = np.hstack([CORPUS.visual_counts().toarray() * (group == g)[:, None] for g in (0, 1)])
    corpus = Corpus.from_counts(counts, extras={"group": group})
    stacked, other = (
        fitted(partial(by_group, form=own), corpus, max_iter=40, tol=0) for own in ("stacked", form)
    )
    np.testing.assert_allclose(other.params_.topics, stacked.params_.topics, atol=2e-3)
    assert stacked.params_.topics[1, :, :4].max() < 0.01
    theta = stacked.transform(corpus)
    assert abs(np.corrcoef(theta[:30, 0], GOOD[:30])[0, 1]) > 0.95
    np.testing.assert_allclose(other.transform(corpus), theta, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (partial(by_group, form="mixture"), {"extras": {"group": [0, 1]}}),
        (partial(by_group, form="explicit"), {"extras": {"group": [0, 1]}, "words_per_region": 2}),
        (handlers.reparam(logistic_normal, {"eta": LocScaleReparam(0)}), {}),
        (twice, {}),
    ],
)
def test_such_a_model_passes_the_checks_against_numpyro(model, options):
    report = checks.verify(model, only=["bound", "predictions"], **options)
    assert report.passed, report.failures


@pytest.mark.slow
def test_a_word_that_one_value_of_a_switch_cannot_emit_is_no_fault():
    def seeded(batch, sizes, priors):
        topics = parts.draw_topics("visual_topics", 2, 4, 0.7)
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
            with parts.each("region", batch.regions.weights):
                z, is_seed = parts.assign("z", theta), numpyro.sample("x", dist.Bernoulli(0.4))
                chances = jnp.where(is_seed[..., None] == 1, jnp.eye(4)[2 * z], topics[z])
                numpyro.sample("regions", dist.Categorical(chances), obs=batch.regions.ids)

    np.testing.assert_allclose(fitted(seeded).transform(NEW), np.eye(2), atol=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
def test_a_model_may_close_over_numpy_arrays_in_both_precisions():
    seeds, base = np.array([0, 2]), np.full((2, 4), 0.5)

    def seeded(batch, sizes, priors):
        prior = (jnp.ones((2, 4)) * base).at[jnp.arange(2), seeds].set(50.0)
        topics = numpyro.sample("visual_topics", dist.Dirichlet(prior).to_event(1))
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.5)))
            parts.emit_from_mixture("regions", topics, theta, batch.regions)

    corpus = simulate(seeded, Sizes(2, 4, 0), None, n_documents=6, regions=5, labels=0).corpus
    for method in (checks.fit_svi, partial(checks.fit_nuts, n_warmup=30, n_draws=30)):
        model = fitted(seeded, corpus)
        topics = method(model, corpus).draws["visual_topics"].mean((0, 1))
        assert list(topics.argmax(1)) == list(model.params_.visual_topics.argmax(1)) == [0, 2]
    assert model.transform(corpus[:2]).shape == (2, 2)
    report = checks.verify(seeded, sizes=Sizes(2, 4, 3), only=["bound", "precision"])
    assert report.passed, report.failures


def test_a_models_own_products_have_full_precision():
    sizes, key = Sizes.of(CORPUS, 2), jax.random.key(0)
    kernel = derive(rated, sizes, None, example_of(CORPUS)).kernel

    def step(batch):
        state = kernel.init_global(key, sizes)
        return kernel.local_step(key, state, kernel.init_local(key, state, batch), batch)

    text = jax.jit(step).lower(pad(CORPUS, merge=True)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert {"[HIGHEST, HIGHEST]" in line for line in products} == {True}


def gaussian(batch, sizes, priors):
    shape = 2, sizes.n_visual_words
    means = numpyro.sample("means", dist.Normal(0, 1e5).expand(shape).to_event(2))
    sd = numpyro.sample("sd", dist.LogNormal(0, 5).expand([2]).to_event(1))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.3)))
        with parts.each("region", batch.regions.weights):
            z = parts.assign("z", theta)
            each = dist.Normal(means[z], sd[z][..., None]).to_event(1)
            numpyro.sample("regions", each, obs=batch.regions.values)


def clusters(n_dimensions, unit):
    rng = np.random.default_rng(0)
    means, sd = unit * (10 + 3 * rng.normal(size=(2, n_dimensions))), unit * np.array([0.3, 1.5])
    z = (rng.random((100, 10)) < rng.beta(0.3, 0.3, (100, 1))).astype(int)
    vectors = means[z] + sd[z][..., None] * rng.normal(size=(100, 10, n_dimensions))
    return Corpus.from_regions(vectors=vectors), means, sd


@pytest.mark.parametrize(
    ("n_dimensions", "unit"), [(2, 1), slow(2, 1e3), slow(20, 1e3), slow(20, 1e-3)]
)
def test_a_likelihood_of_ones_own_gets_the_vectors_as_they_were_given(n_dimensions, unit, tmp_path):
    corpus, means, sd = clusters(n_dimensions, unit)
    (model := fitted(gaussian, corpus)).save(tmp_path / "m")
    order = np.argsort(model.params_.sd)
    np.testing.assert_allclose(model.params_.sd[order], sd, rtol=0.1)
    np.testing.assert_allclose(model.params_.means[order], means, atol=0.25 * unit)
    loaded = load(tmp_path / "m", model=gaussian)
    np.testing.assert_array_equal(loaded.encode(corpus).regions, corpus.regions)
    np.testing.assert_array_equal(loaded.transform(corpus), model.transform(corpus))
    with pytest.raises(InputError, match=f"1 dimensions and the model has {n_dimensions}"):
        loaded.transform(replace(corpus, regions=corpus.regions[:, :1]))

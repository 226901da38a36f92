"""The density that NUTS and SVI target, held to NumPyro's own by listing every assignment."""

from contextlib import ExitStack, nullcontext
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.nn import logsumexp, softmax
from numpyro import handlers
from numpyro.infer.reparam import LocScaleReparam
from numpyro.infer.util import log_density

from mmtopics import Corpus, InputError
from mmtopics.inference.reference import summing
from mmtopics.inference.reference.target import Target, precisely
from mmtopics.models import Sizes, pad, parts
from tests.summed import summed

pytestmark = pytest.mark.numpyro
EXTRAS = {"y": [0.4, -1.1], "kind": [1, 0], "given": [1, 0]}
CORPUS = Corpus.from_counts([[1, 0, 1], [0, 1, 0]], [[1, 0], [0, 1]], extras=EXTRAS)


@pytest.fixture(autouse=True)
def _precisely(_no_rank_promotion):
    with precisely():
        yield


def arguments():
    return pad(CORPUS), Sizes(2, 3, 2), None


def normal(name, shape=(), mean=0.0, **options):
    return numpyro.sample(name, dist.Normal(mean + jnp.zeros(shape), 1.3), **options)


def require_exact(model):
    """At two points, both summed forms equal the log of the sum of NumPyro's own density."""
    given, shapes = arguments(), {}
    plan = summing.Sum(model, given).checked()

    def note(site):
        if site["type"] == "sample" and site["value"] is None:
            shapes[site["name"]] = site["fn"].shape(site["kwargs"]["sample_shape"])

    def draw(key):
        trace = handlers.trace(handlers.seed(handlers.substitute(model, substitute_fn=note), key))
        return {n: site["value"] for n, site in trace.get_trace(*given).items() if n in shapes}

    drawn = jax.eval_shape(draw, jax.random.key(0))
    # Every choice in these models has two values.
    discrete = {name: shape for name, shape in shapes.items() if drawn[name].dtype.kind != "f"}
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in discrete.values())])
    every = np.array(list(product((0, 1), repeat=ends[-1])), int)

    @jax.jit
    def densities(key):
        values = {name: own for name, own in draw(key).items() if name not in discrete}

        def joint(row):
            pieces = zip(discrete.items(), ends, ends[1:], strict=False)
            chosen = {name: row[a:b].reshape(shape) for (name, shape), a, b in pieces}
            total, trace = log_density(model, given, {}, values | chosen)
            # Summing over a masked entry, whose log density is 0, would count the rest twice.
            masked = sum(
                (trace[name]["fn"].log_prob(own) == 0).sum() for name, own in chosen.items()
            )
            return total - masked * np.log(2)

        ours = sum(term.sum() for term in plan.terms(values, {}).values())
        as_model = log_density(summed(model), given, {}, values)[0]
        return logsumexp(jax.vmap(joint)(every)), ours, as_model

    for seed in range(2):
        theirs, *ours = densities(jax.random.key(seed))
        assert np.isfinite(theirs)
        np.testing.assert_allclose(ours, [theirs] * 2, rtol=1e-10)


def composed(seed):
    """A model whose parts, and the handlers around each, are picked by the seed."""

    def model(batch, sizes, priors):
        rng = np.random.default_rng(seed)

        def maybe(chance=0.5):
            return rng.random() < chance

        def handled(mask_shape=(2, 1)):
            stack, mask = ExitStack(), rng.random(mask_shape) < 0.6
            if maybe(0.3):
                stack.enter_context(handlers.scale(scale=rng.uniform(0.3, 3, mask_shape)))
            if maybe(0.25):
                stack.enter_context(handlers.mask(mask=mask))
            if maybe(0.2):
                stack.enter_context(handlers.scope(prefix="part"))
            return stack

        def coin(name, log_odds):
            if maybe():
                return numpyro.sample(name, dist.Bernoulli(logits=log_odds))
            return parts.assign(name, softmax(jnp.stack([0 * log_odds, log_odds], -1)))

        topics = parts.draw_topics("visual_topics", 2, 3, 0.8)
        with handled(()):
            shift = normal("shift", sample_shape=[(), (3,), (2, 2)][rng.integers(3)]).mean()
        if maybe(0.3):
            shift += numpyro.sample("below", dist.Uniform(0, jnp.exp(shift)))
        if maybe(0.2):
            shift += coin("shared", shift)
        if maybe(0.3):
            numpyro.factor("penalty", -jnp.ones((4, 2, 1)) * shift**2)
        with parts.documents(batch):
            with handled():
                layout = rng.integers(4)
                if layout == 0:
                    lean = normal("eta", mean=shift)
                elif layout == 1:
                    lean = normal("eta", (4,), shift).mean(-1, keepdims=True)
                elif layout == 2:
                    with numpyro.plate("inner", 3, dim=-1):
                        lean = normal("eta", mean=shift).mean(-1, keepdims=True)
                else:
                    with numpyro.plate("left", 3, dim=-3):
                        lean = normal("eta", mean=shift).mean(0)
            if maybe():
                with handled():
                    lean = lean + coin("c", lean)
            lean = numpyro.deterministic("lean", lean)
            if maybe(0.3):
                lean = lean + normal("offset", mean=lean)
            if maybe(0.25):
                with handled():
                    theta = softmax(jnp.stack([lean, -lean], -1))
                    parts.emit_from_mixture("regions", topics, theta, batch.regions)
            else:
                with handled(), parts.each("token", batch.regions.weights):
                    with handled((2, 2)):
                        z = coin("z", lean)
                    if maybe(0.3):
                        z = z * coin("switch", z - lean)
                    with handled((2, 2)):
                        parts.emit("regions", topics, z, batch.regions)
                    if maybe(0.3):
                        numpyro.factor("bonus", jnp.arange(3.0)[:, None, None] * z * lean)
            if maybe():
                # The same plate again, with another width.
                with handled(), parts.each("token", batch.labels.weights):
                    s = coin("s", -lean)
                    numpyro.sample("labels", dist.Bernoulli(0.2 + 0.5 * s), obs=batch.labels.ids)
            is_given = batch.extras["given"] > 0
            with handled():
                if maybe(0.3):
                    kind = dist.Bernoulli(logits=lean)
                    numpyro.sample("kind", kind, obs=batch.extras["kind"], obs_mask=is_given)
                else:
                    options = {"obs": batch.extras["y"], "obs_mask": is_given if maybe() else None}
                    normal("y", (3,) if maybe() else (), lean, **options)

    return model


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=() if n < 2 else pytest.mark.slow) for n in range(50)]
)
def test_a_randomly_composed_model_has_numpyros_density(seed):
    require_exact(composed(seed))


def lda(after=lambda **_: None, around=nullcontext):
    def model(batch, sizes, priors):
        topics = parts.draw_topics("visual_topics", 2, 3, 0.8)
        shift = numpyro.param("shift", 0.3)
        with parts.documents(batch):
            eta = normal("eta", mean=shift)
            c = numpyro.sample("c", dist.Bernoulli(logits=eta))
            with parts.each("region", batch.regions.weights):
                with around():
                    z = numpyro.sample("z", dist.Bernoulli(logits=eta - c))
                parts.emit("regions", topics, z, batch.regions)
        after(batch=batch, eta=eta, c=c, z=z)

    return model


def again_with_other_weights(batch, z, **_):
    with parts.documents(batch), parts.each("region", np.array([[0.0, 1], [1, 1]])):
        normal("y", mean=z, obs=0.7)


def by_rows(batch, z, c, **_):
    numpyro.factor("y", jax.vmap(jnp.multiply)(z + c, batch.regions.weights))


HANDLED = {
    "condition": handlers.condition(lda(), {"c": np.array([[1], [0]]), "eta": np.ones((2, 1))}),
    "substitute": handlers.substitute(lda(), {"c": np.array([[1], [0]]), "eta": np.ones((2, 1))}),
    "do": handlers.do(lda(), {"c": np.array([[1], [0]]), "eta": np.ones((2, 1))}),
    "reparam": handlers.reparam(lda(), {"eta": LocScaleReparam(0)}),
    "scope": handlers.scope(lda(), "mine"),
    "block": handlers.block(lda(), hide=["regions"]),
    "lift": handlers.lift(lda(), {"shift": dist.Normal()}),
    "plate twice": lda(again_with_other_weights),
    "whole arrays": lda(by_rows),
    "names": lda(lambda eta, **_: [normal(name, mean=eta) for name in ("joint", "_eta_log_det")]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HANDLED)
def test_a_handler_has_numpyros_meaning(name):
    require_exact(HANDLED[name])


def other_plate(batch, z, **_):
    with parts.documents(batch), parts.each("label", batch.labels.weights):
        normal("y", mean=z[:, :1], obs=0.7)


def masked_by_choice(batch, c, **_):
    with parts.documents(batch), handlers.mask(mask=c == 1):
        normal("y")


def subsampled(**_):
    with numpyro.plate("some", 9, subsample_size=2):
        normal("y")


def count_that_is_read(**_):
    normal("x", mean=numpyro.sample("y", dist.Poisson(2.0)), obs=1.0)


REFUSED = {
    "another plate": (lda(other_plate), "'y' ties together .*'z'"),
    "shared": (lda(lambda c, **_: normal("y", mean=c.sum())), "'y' ties together .*'c'"),
    "any": (lda(lambda z, **_: numpyro.factor("y", z.max() + 0.0 * z)), "'y' ties together"),
    "slight": (lda(lambda z, **_: numpyro.factor("y", 1e-5 * z[::-1])), "'y' ties together"),
    "NaN": (lda(lambda z, **_: numpyro.factor("y", jnp.log(z - 0.5))), "'y' .* not a number"),
    "limits": (
        lda(lambda c, **_: numpyro.sample("y", dist.Uniform(0, 1.0 + c))),
        "'y' has limits that depend on the discrete site 'c'",
    ),
    "mask": (lda(masked_by_choice), "'y' is latent, and has a mask that depends on 'c'"),
    "count": (lda(count_that_is_read), "'y' is discrete.*Categorical"),
    "block": (lda(around=handlers.block), "'z' is latent, but handlers.block"),
    "subsample": (lda(subsampled), "'some' subsamples"),
    "twice": (lda(lambda **_: normal("eta")), "'eta' is declared twice"),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow if n in ("any", "slight") else ()) for n in REFUSED],
)
def test_what_has_no_exact_sum_is_refused_by_name(name):
    model, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        summing.Sum(model, arguments()).checked()


def test_each_document_gets_its_own_density_whatever_the_batch_axes():
    def model(batch, sizes, priors):
        normal("shared", obs=5.0)
        with parts.documents(batch):
            normal("wide", (4,), obs=batch.extras["y"])
            normal("narrow", obs=batch.extras["y"])

    expected = 5 * dist.Normal(0, 1.3).log_prob(np.array(EXTRAS["y"]))
    np.testing.assert_allclose(summing.by_document(model, arguments()), expected)


PRIORS = {
    "Dirichlet": (lambda: dist.Dirichlet(jnp.array([0.3, 2.0])), 0.3 / 2.3),
    "sparse Beta": (lambda: dist.Beta(0.1, 0.02), 0.1 / 0.12),
    "Normal": (lambda: dist.Normal(3.0, 0.2), 3.0),
    "correlated": (lambda: dist.MultivariateNormal(jnp.ones(2), jnp.eye(2) * 4 + 1), 1.0),
    "Gamma": (lambda: dist.Gamma(3.0, 2.0), 1.5),
}


@pytest.mark.parametrize("name", PRIORS)
def test_a_prior_integrates_to_one_in_its_coordinates_and_keeps_its_mean(name):
    prior, mean = PRIORS[name]

    def model(batch, sizes, priors):
        with parts.documents(batch):
            numpyro.sample("x", prior())

    target = Target(model, (pad(CORPUS[:1]), Sizes(2, 3, 2), None))
    latent, params = target.start(jax.random.key(0))
    axis, step = np.linspace(-9, 9, 401, retstep=True)
    grid = np.stack(np.meshgrid(*[axis] * len(latent)), -1).reshape(-1, len(latent))

    def at(point):
        return target.log_density(point, params), target.values(point, params)["x"].ravel()[0]

    logs, values = jax.jit(jax.vmap(at))(grid)
    masses = np.exp(logs) * step ** len(latent)
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    assert masses @ values == pytest.approx(mean, abs=1e-4)


def test_the_model_is_run_in_float64_with_products_of_full_precision():
    seen = set()

    def model(batch, sizes, priors):
        seen.update(own.dtype for own in (batch.extras["y"], priors["spread"], jnp.ones(1)))
        normal("y", mean=normal("w", (2,)) @ batch.extras["y"], obs=priors["spread"])

    with jax.enable_x64(False):
        given = pad(CORPUS), Sizes(2, 3, 2), {"spread": jnp.ones(())}
    target = Target(model, given)
    program = jax.make_jaxpr(target.log_density)(*target.start(jax.random.key(0)))
    assert seen == {np.dtype("float64")}
    assert "HIGHEST" in str(program)

"""Derived kernels beside the hand-derived ones, the checks and NUTS; and refusals."""

import inspect
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpyro
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS

from mmtopics import InputError, TopicModel, checks
from mmtopics.inference import fit, m3lda_cavi, mmlda_cavi
from mmtopics.inference.derived.kernel import derive, example_of
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.models import Gaussian, Sizes, clda, m3lda, mmlda, pad, simulate, trmmlda
from mmtopics.models.simulation import as_sites, from_sites
from notebooks import gallery
from tests import unusual_models
from tests.bugs import plant
from tests.samples import scenes

pytestmark = pytest.mark.numpyro
slow = partial(pytest.param, marks=pytest.mark.slow)
SIZES = Sizes(3, 12, 5)
# The checks and NUTS need priors that are not sparse.
SMOOTH = {"alpha": 0.8, "beta": 0.6}
GALLERY = {
    "labeled": partial(gallery.labeled, **SMOOTH),
    "pachinko": partial(gallery.pachinko, **SMOOTH),
    "background": partial(gallery.background, label_beta=0.7, **SMOOTH),
    "supervised": partial(gallery.supervised, **SMOOTH),
    "classifying": partial(gallery.classifying, n_classes=3, spread=3.0, **SMOOTH),
    "regression": partial(gallery.regression, **SMOOTH),
    "correlated": partial(gallery.correlated, beta=0.6),
    "gamma_poisson": partial(gallery.gamma_poisson, shape=1.5, topic_shape=0.8),
}
FEATURES = {"features": np.random.default_rng(0).normal(size=(100, 2))}


@pytest.mark.parametrize(
    ("model", "by_hand", "priors", "n_tags"),
    [
        (mmlda.model, mmlda_cavi, mmlda.Priors(0.6, 0.5, 0.4), ()),
        slow(mmlda.summed_model, mmlda_cavi, mmlda.Priors(0.6, 0.5, 0.4), ()),
        slow(mmlda.model, mmlda_cavi, mmlda.Priors(0.6, Gaussian(0.5), 0.4), ()),
        slow(
            unusual_models.m3lda_with_a_dirichlet,
            m3lda_cavi,
            m3lda.Priors(0.6, 0.5, 0.4, 0.7, 4.0),
            (6,),
        ),
    ],
)
def test_from_one_start_it_ends_where_the_hand_derived_kernel_does(model, by_hand, priors, n_tags):
    """The bounds agree to 1e-4 of their size, and each parameter to 0.005."""
    sizes = SIZES._replace(n_tags=n_tags)
    lengths = {"n_documents": 60, "regions": 15, "labels": 2, "tags": 3}
    corpus, sites, _ = simulate(inspect.getmodule(priors).model, sizes, priors, **lengths)
    theirs, ours = by_hand.kernel(priors), derive(model, sizes, priors, example_of(corpus)).kernel
    key = jax.random.key(0)
    like = theirs.params(theirs.init_global(key, sizes))
    start = {name: sites[name] for name in as_sites(like)}
    train = partial(fit, corpus=corpus, sizes=sizes, key=key, max_iter=150, tol=0)
    first, second = train(theirs, start=from_sites(like, start)), train(ours, start=start)
    assert second.objective == pytest.approx(first.objective, rel=1e-4)
    for name, value in as_sites(first.params).items():
        np.testing.assert_allclose(getattr(second.params, name), value, atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("name", GALLERY)
def test_a_gallery_model_passes_the_checks(name):
    extras = FEATURES if name == "regression" else None
    report = checks.verify(GALLERY[name], extras=extras, method="cavi")
    assert report.passed, report.failures
    is_conjugate = name in ("labeled", "pachinko", "background", "gamma_poisson")
    assert ("ascent" in [one.check for one in report]) == is_conjugate
    assert any("never falls" in one for one in report.unproved) != is_conjugate


@pytest.mark.slow
@pytest.mark.parametrize("name", unusual_models.HANDLED)
def test_an_unusual_model_passes_the_checks(name):
    options = {"words_per_region": 2} if name == "learned_priors" else {}
    report = checks.verify(getattr(unusual_models, name), **options)
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "right", "wrong", "caught_by"),
    [
        ("mean_field_weight", "dirichlet.expected_log(rows)", "jnp.log(rows)", "bound"),
        ("prior_term", "by_document(prior * shift)", "by_document(shift)", "gradients"),
        ("_log_mode", "alpha * jnp.log(value)", "(alpha - 1) * jnp.log(value)", "bound"),
    ],
)
def test_a_bug_in_the_derivation_is_caught(function, right, wrong, caught_by, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    report = checks.verify(partial(GALLERY["background"]), only="bound")
    assert caught_by in [one.check for one in report.failures], report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "site"),
    [
        ("supervised", "stars"),
        ("classifying", "kind"),
        ("regression", None),
        ("correlated", None),
    ],
)
def test_predictions_agree_with_nuts(name, site):
    """NUTS samples every site, given 80 whole documents and the words of 20 more.

    Our error in those 20 must be under a quarter of the spread between them. Where there is no
    response to hide, we too train on all 100.
    """
    model, extras = GALLERY[name], FEATURES if name == "regression" else None
    # The prior may draw so much noise that the response says nothing about the topics.
    source = handlers.substitute(model, {"noise": 0.5})
    drawn = simulate(source, SIZES, None, n_documents=100, regions=40, extras=extras, seed=3)
    corpus, is_new = drawn.corpus, np.arange(100) >= 80
    fitted = TopicModel(model, 3, n_init=3).fit(corpus[~is_new] if site else corpus)

    class Hidden(handlers.Messenger):
        def process_message(self, message):
            if message["type"] == "sample" and message["name"] == site:
                message["fn"] = message["fn"].mask(~is_new[:, None])

    arguments = pad(corpus, merge=True), SIZES, None

    def prediction(draw):
        sites = handlers.trace(handlers.substitute(model, draw)).get_trace(*arguments)
        if site is None:  # The next word, which the topics' order cannot change.
            emission = sites["regions"]["infer"]["emission"]
            return emission.proportions @ emission.topics
        response = layers_of(sites[site]["fn"])[-1]
        return response.probs if site == "kind" else response.mean

    nuts = NUTS(Hidden(model), target_accept_prob=0.95)
    sampler = MCMC(nuts, num_warmup=400, num_samples=600, progress_bar=False)
    # In float32, sparse proportions round to 0, and up to half of the transitions diverge.
    with numpyro.validation_enabled(False), jax.enable_x64():
        sampler.run(jax.random.key(0), *arguments)
        assert sampler.get_extra_fields()["diverging"].mean() < 0.05
        exact = np.asarray(jax.vmap(prediction)(sampler.get_samples()).mean(0)[80:, 0])
    new = corpus[is_new]
    ours = (
        fitted.predictive_mean(new, site)
        if site
        else fitted.transform(new) @ fitted.params_.visual_topics
    )
    assert np.sqrt(np.mean((ours - exact) ** 2)) < 0.25 * np.sqrt(exact.var(0).mean())


REFUSED = [
    (clda.model, mmlda.Priors(), "'labels' depends on the tokens' 'z' together"),
    (trmmlda.model, trmmlda.Priors(), "'x' depends on the tokens' 'z' together"),
    *((getattr(unusual_models, name), None, why) for name, why in unusual_models.REFUSED.items()),
]


@pytest.mark.parametrize(("model", "priors", "why"), REFUSED, ids=range(len(REFUSED)))
def test_a_model_that_has_no_right_kernel_is_refused_by_site(model, priors, why):
    corpus = replace(scenes(9)[0], tags={}).with_extras({"x": np.arange(9.0)})
    with pytest.raises(InputError, match=f"no kernel can be derived: the site {why}"):
        TopicModel(model, 3, priors=priors, max_iter=1, method="cavi").fit(corpus)


def test_the_manual_lists_each_gallery_model_and_each_is_short():
    manual = (Path(__file__).parents[2] / "docs/gallery.md").read_text("utf-8")
    for name, function in inspect.getmembers(gallery, inspect.isfunction):
        assert f"| `{name}` |" in manual
        assert len(inspect.getsource(function).splitlines()) <= 25

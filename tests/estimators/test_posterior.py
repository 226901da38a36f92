"""NUTS, SVI and Gibbs draws give predictions that compare directly with an estimator's."""

import numpy as np
import pytest

from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, InputError, TrMMLDA, checks

pytestmark = pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
SMOOTH = {"topic_smoothing": 0.5, "visual_smoothing": 0.5, "label_smoothing": 0.5}
ESTIMATORS = [
    MMLDA(2, method="gibbs", **SMOOTH),
    CorrLDA(2, method="gibbs", **SMOOTH),
    TrMMLDA(2, method="gibbs", ridge=0.2, **SMOOTH),
    M3LDA(2, tag_smoothing=0.5, label_strength=2.0, **SMOOTH),
]


def two_themes(n_documents, seed):
    rng = np.random.default_rng(seed)
    theme = np.arange(n_documents) % 2
    visual = np.array([[9, 9, 1, 1], [1, 1, 9, 9]])[theme] / 20
    labels = np.array([[15, 4, 1], [1, 4, 15]])[theme] / 20
    lengths = rng.integers([0, 0, 0], [9, 4, 3], (n_documents, 3)).T
    return Corpus.from_counts(*map(rng.multinomial, lengths, (visual, labels, labels)))


def cases():
    for method in (checks.fit_nuts, checks.fit_svi, checks.fit_gibbs):
        for estimator in ESTIMATORS:
            name = f"{type(estimator).__name__}-{method.__name__}"
            quick = name == "MMLDA-fit_svi"
            yield pytest.param(estimator, method, id=name, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(("estimator", "method"), list(cases()))
def test_numpyro_predicts_as_the_kernel_does(estimator, method):
    train, test = two_themes(120, 0), two_themes(30, 1)
    posterior = method(estimator, train)
    assert not hasattr(estimator, "params_")
    ours = type(estimator)(**estimator.get_params()).fit(train)
    theirs = posterior.predict_proba(test)
    assert posterior.labels_ == ours.labels_
    assert theirs.std(0).max() > 0.15
    assert np.abs(theirs - ours.predict_proba(test)).mean() < 0.025
    assert posterior.perplexity(test) == pytest.approx(ours.perplexity(test), rel=0.04)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.slow
def test_gibbs_draws_open_in_arviz_and_chains_agree_on_their_predictions():
    import arviz

    corpus = two_themes(60, 0)
    posterior = checks.fit_gibbs(MMLDA(2, **SMOOTH), corpus, n_warmup=50, n_draws=60, thinning=3)
    topics = posterior.draws["label_topics"]
    assert topics.shape == (2, 60, 2, 3)
    assert not np.allclose(*topics)
    assert topics.std(1).min() > 0.005  # Draws, and not their running mean.
    draws = posterior.to_arviz(corpus[:4])
    shares = draws.posterior["shares"]
    assert shares.dims == ("chain", "draw", "document", "word")
    assert tuple(shares["word"].values) == posterior.labels_
    np.testing.assert_allclose(
        shares.mean(("chain", "draw")), posterior.predict_proba(corpus[:4]), atol=0.01
    )
    assert arviz.summary(draws, var_names=["shares"])["r_hat"].astype(float).max() < 1.1


def test_learned_priors_are_refused():
    with pytest.raises(InputError, match="learn_smoothing"):
        checks.fit_nuts(MMLDA(2, learn_smoothing=True), two_themes(6, 0))


@pytest.mark.parametrize("method", [checks.fit_nuts, checks.fit_svi])
@pytest.mark.parametrize("kind", [CorrLDA, TrMMLDA])
def test_a_size_that_cannot_be_summed_out_names_the_alternative(method, kind):
    with pytest.raises(InputError, match=r"54 regions.*method='gibbs'.*DiscreteHMCGibbs"):
        method(kind(50), Corpus.from_counts([[54]], [[1]]))


@pytest.mark.slow
@pytest.mark.numpyro
@pytest.mark.parametrize("estimator", ESTIMATORS[1:3], ids=["clda", "trmmlda"])
def test_the_named_alternative_runs(estimator):
    import jax
    from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

    from mmtopics.models import pad

    corpus = two_themes(6, 0)
    chain = MCMC(
        DiscreteHMCGibbs(NUTS(estimator._spec.model)),
        num_warmup=300,
        num_samples=100,
        progress_bar=False,
    )
    chain.run(
        jax.random.key(0),
        pad(corpus),
        estimator._spec.sizes(corpus),
        estimator._spec.priors(corpus),
    )
    assert chain.get_samples()["z"].std(0).max() > 0
    assert chain.get_samples()["visual_topics"].std(0).min() > 0.02

"""The derived sampler: python -m benchmarks.sampler DATA [PART ...]

The parts are blobs, surveys, nuts, large and scenes. All use default settings. A time leaves out
compiling, unless it says otherwise.
"""

import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks import real
from benchmarks.peers import seconds_of
from mmtopics import LDA, Corpus, CorrLDA, DataWarning, TopicModel, TrMMLDA, checks
from mmtopics.models import clda, trmmlda
from mmtopics.posterior.summary import estimates_of
from notebooks import gallery

# θ's Dirichlet in each arm of a survey. The first topic's share rises by 0.295.
ARMS = np.array([[0.4, 0.6, 0.6], [1.2, 0.5, 0.5]])
TRUE_EFFECT = np.diff(ARMS[:, 0] / ARMS.sum(1))[0]


def beside_hand_derived(data: Path) -> None:
    train, test = real.blobs(data)
    for module, stock in (clda, CorrLDA), (trmmlda, TrMMLDA):
        by_hand = stock(50, method="gibbs")
        betas = by_hand.topic_smoothing, by_hand.visual_smoothing, by_hand.label_smoothing
        priors = module.Priors(*betas, *[0.02] if stock is TrMMLDA else [])
        for name, model in (
            ("by hand", by_hand),
            ("derived", TopicModel(module.model, 50, priors=priors)),
        ):
            first, second = (seconds_of(partial(model.fit, train)) for _ in range(2))
            print(
                f"{stock.__name__}, {name}: perplexity {model.perplexity(test):.1f} in "
                f"{second:.1f} s, or {first:.1f} s with compiling; {model.posterior_}",
                flush=True,
            )


def survey(seed: int) -> tuple[Corpus, np.ndarray]:
    """400 answers of 20 words, half of them treated, and the first topic."""
    rng = np.random.default_rng(seed)
    topics, treated = rng.dirichlet(np.full(150, 0.15), 3), np.arange(400) % 2
    theta = np.array([rng.dirichlet(ARMS[arm]) for arm in treated])
    extras = {"features": treated[:, None].astype(float)}
    return Corpus.from_counts(rng.multinomial(20, theta @ topics), extras=extras), topics[0]


def effects(draws: dict[str, np.ndarray], topic: np.ndarray) -> np.ndarray:
    """Chains × draws of the rise in that topic's share. Each chain may number it differently."""
    rise = softmax(draws["base"] + draws["effects"][:, :, 0], -1) - softmax(draws["base"], -1)
    numbers = np.abs(draws["visual_topics"].mean(1) - topic).sum(-1).argmin(1)
    return rise[np.arange(len(rise)), :, numbers]


def surveys(data: Path, n_surveys: int = 200) -> None:
    model, found, seconds = TopicModel(gallery.regression, 3).fit(survey(n_surveys)[0]), [], []
    for corpus, topic in map(survey, range(n_surveys)):
        seconds.append(seconds_of(partial(model.fit, corpus)))
        found.append((*estimates_of(effects(model.posterior_.draws, topic), 0.9), model.converged_))
    mean, _, low, high, _, effective, converged = np.transpose(found)
    held, widths = np.mean((low < TRUE_EFFECT) & (high > TRUE_EFFECT)), high - low
    print(f"{n_surveys} surveys: mean effect {mean.mean():.3f}, for {TRUE_EFFECT:.3f}")
    print(f"90% intervals hold it in {held:.1%}; width {widths.mean():.3f} to {widths.max():.3f}")
    print(f"{np.median(effective):.0f} effective draws; {converged.mean():.0%} converged")
    print(
        "seconds: median {:.2f}, 90% {:.2f}, most {:.2f}".format(
            *np.quantile(seconds, [0.5, 0.9, 1])
        )
    )


def beside_nuts(data: Path) -> None:
    """NUTS compiles in every call, so the time of a call with almost no draws is taken off."""
    (corpus, topic), model, rates = survey(0), TopicModel(gallery.regression, 3), []
    for method in checks.fit_gibbs, checks.fit_nuts:
        short = partial(method, model, corpus, n_warmup=2, n_draws=2)
        overhead, found = [seconds_of(short) for _ in range(2)][1] * (method is checks.fit_nuts), []
        seconds = seconds_of(lambda: found.append(method(model, corpus))) - overhead  # noqa: B023
        effective = float(estimates_of(effects(found[0].draws, topic), 0.9).effective_draws)
        rates.append(effective / seconds)
        print(f"{method.__name__}: {effective:.0f} effective draws in {seconds:.1f} s", flush=True)
    print(f"effective draws a second: {rates[0] / rates[1]:.0f} times NUTS's")


def regression_corpus(n_documents: int) -> Corpus:
    rng = np.random.default_rng(0)
    topics, slopes = rng.dirichlet(np.full(2000, 0.1), 20), rng.normal(0, 0.3, (5, 20))
    features = rng.normal(size=(n_documents, 5))
    gammas = rng.gamma(0.1 * np.exp(features @ slopes)) + 1e-300
    counts = rng.multinomial(100, gammas / gammas.sum(1, keepdims=True) @ topics)
    return Corpus.from_counts(counts, extras={"features": features})


def large(data: Path) -> None:
    corpus, model = regression_corpus(20_000), TopicModel(gallery.regression, 20)
    seconds = seconds_of(partial(model.fit, corpus))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"20,000 documents: {seconds:.0f} s with compiling, {peak:.1f} GB; {model.posterior_}")
    print(model.posterior_.r_hat, flush=True)
    for n_documents in 5_000, 10_000, 20_000:
        run = partial(
            checks.fit_gibbs, model.set_params(max_iter=1), corpus[:n_documents], n_warmup=2
        )
        _, short, long = (seconds_of(partial(run, n_draws=n)) for n in (2, 2, 32))
        print(f"{n_documents:,} documents: {(long - short) / 30 * 1000:.0f} ms a sweep", flush=True)


def scenes(data: Path) -> None:
    train, test = real.lda_c(data / "labelme-scenes")
    kind, truth, scores = real.classes(train), real.classes(test), {}
    for seed in range(5):
        model = TopicModel(gallery.supervised_on_z, 20, random_state=seed)
        named = model.fit(train.with_extras({"kind": kind})).predictive_mean(test, "kind").argmax(1)
        scores.setdefault("supervised LDA on z̄", []).append(np.mean(named == truth))
        for method in "cavi", "gibbs":
            lda = LDA(
                20, topic_smoothing=0.1, visual_smoothing=0.1, method=method, random_state=seed
            )
            first, second = map(lda.fit(train).transform, (train, test))
            search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": np.logspace(-1, 4, 11)})
            name = f"LDA by {method}, then logistic regression"
            scores.setdefault(name, []).append(search.fit(first, kind).score(second, truth))
        print(seed, *(f"{own[-1]:.3f}" for own in scores.values()), flush=True)
    for name, own in scores.items():
        print(f"{name}: {np.mean(own):.3f}, from {min(own):.3f} to {max(own):.3f}")


PARTS = {
    "blobs": beside_hand_derived,
    "surveys": surveys,
    "nuts": beside_nuts,
    "large": large,
    "scenes": scenes,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))

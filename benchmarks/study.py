"""Studies with covariates: python -m benchmarks.study DATA [PART ...]

The parts are gadarian, inaugural, surveys and pictures. All use default settings. Plots go to the
folder `study`, in the working folder.
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.peers import seconds_of
from benchmarks.sampler import ARMS
from mmtopics import Corpus, Counts, DataWarning, StructuralTopicModel, analysis, plots, read_corpus

# Those of keyATM's tutorial on covariates.
SEEDS = {
    "government": ["laws", "law", "executive"],
    "congress": ["congress", "party"],
    "peace": ["peace", "world", "freedom"],
    "constitution": ["constitution", "rights"],
    "foreign affairs": ["foreign", "war"],
}
# The mean of each arm's logistic-normal θ. Each entry has a standard deviation of 1.5.
MEANS = np.array([[-0.5, 0, 0], [1.3, 0, 0]])


def save(figure, name: str) -> None:
    Path("study").mkdir(exist_ok=True)
    figure.savefig(f"study/{name}.png", dpi=80)


def interval(found: analysis.Effect, topic: int) -> str:
    return f"{found.mean[topic]:.3f} ({found.low[topic]:.3f} to {found.high[topic]:.3f})"


def gadarian(data: Path) -> None:
    folder = data / "text/covariates"
    theirs = pd.read_csv(folder / "gadarian_stm_theta.csv")["topic_2"]
    columns = {"text_column": "text", "extra_columns": ["treatment", "pid_rep"]}
    for seed in range(5):
        began, corpus = time.monotonic(), read_corpus(folder / "gadarian.csv", **columns)
        model = StructuralTopicModel(3, prevalence="treatment * pid_rep", random_state=seed)
        found = analysis.effect(model.fit(corpus), corpus, "treatment")
        likeness = [np.corrcoef(theirs, own)[0, 1] for own in model.transform(corpus).T]
        topic = int(np.argmax(likeness))
        print(
            f"seed {seed}: correlation {likeness[topic]:.2f}, effect {interval(found, topic)}, "
            f"r-hat {found.r_hat[topic]:.2f}, {time.monotonic() - began:.0f} s; {found.topics}",
            flush=True,
        )
    save(plots.effect(found), "gadarian")


def inaugural(data: Path) -> None:
    columns = {"text_column": "text", "extra_columns": ["year", "party"]}
    corpus = read_corpus(data / "text/covariates/inaugural.csv", **columns)[:58]
    corpus = corpus.with_extras({"early": corpus.extras["year"] < 1900})
    for seed in range(3):
        model = StructuralTopicModel(10, prevalence="party + early", seeds=SEEDS, random_state=seed)
        seconds = seconds_of(partial(model.fit, corpus))
        found = analysis.effect(model, corpus, "early")
        print(
            f"seed {seed}: before 1900, constitution {interval(found, 3)}, foreign affairs "
            f"{interval(found, 4)}; r-hat {found.r_hat[3:5].max():.2f}, {seconds:.0f} s",
            flush=True,
        )
    print(found, *([word for word, _ in own] for own in model.topics(8)), sep="\n")
    model.set_params(prevalence="bs(year, df=5)").fit(corpus)
    save(plots.effect(analysis.effect(model, corpus, "year")), "inaugural")


Shares = Callable[[np.random.Generator, np.ndarray], np.ndarray]
SHARES: dict[str, Shares] = {
    "Dirichlet": lambda rng, arms: (own := rng.gamma(ARMS[arms])) / own.sum(1, keepdims=True),
    "logistic-normal": lambda rng, arms: softmax(rng.normal(MEANS[arms], 1.5), 1),
}


def by_ours(counts: np.ndarray, treated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The topics, and each one's estimate with the ends of its 90% interval."""
    corpus = Corpus.from_counts(counts, extras={"treated": treated})
    model = StructuralTopicModel(3, prevalence="treated").fit(corpus)
    found = analysis.effect(model, corpus, "treated")
    return model.params_.visual_topics, np.transpose([found.mean, found.low, found.high])


def by_topica(counts: np.ndarray, treated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, with the method of composition that stm's `estimateEffect` uses."""
    import topica

    texts = [np.repeat(np.arange(len(row)), row).astype(str).tolist() for row in counts]
    design, model = treated[:, None].astype(float), topica.STM(3)
    model.fit(texts, prevalence=design)
    found = topica.estimate_effect(model, design, ci=0.9, nsims=50)
    topics = np.zeros((3, counts.shape[1]))
    topics[:, list(map(int, model.vocabulary))] = model.topic_word
    return topics, np.array([[own.coef[1], own.ci_low[1], own.ci_high[1]] for own in found])


def surveys(data: Path, n_surveys: int = 200, methods=(by_ours, by_topica)) -> None:
    """400 answers of 20 words each. With no effect, both groups are as the control is."""
    treated = np.arange(400) % 2
    for has_effect, name in (1, "Dirichlet"), (1, "logistic-normal"), (0, "Dirichlet"):
        shares = SHARES[name]
        many = [
            shares(np.random.default_rng(0), np.full(10**6, arm))[:, 0].mean() for arm in (0, 1)
        ]
        truth, found = has_effect * np.diff(many)[0], {method: [] for method in methods}
        for seed in range(n_surveys):
            rng = np.random.default_rng([has_effect, seed])
            topics = rng.dirichlet(np.full(150, 0.15), 3)
            counts = rng.multinomial(20, shares(rng, treated * has_effect) @ topics)
            for method, own in found.items():
                began, (fitted, estimates) = time.monotonic(), method(counts, treated)
                topic = np.abs(fitted - topics[0]).sum(1).argmin()
                own.append((*estimates[topic], time.monotonic() - began))
        for method, own in found.items():
            mean, low, high, seconds = np.transpose(own)
            print(
                f"{name} θ, effect {truth:.3f}, {method.__name__}: mean {mean.mean():.3f}, "
                f"{np.mean((low < truth) & (truth < high)):.1%} hold it, width "
                f"{np.mean(high - low):.3f}, {np.median(seconds):.2f} s",
                flush=True,
            )


def pictures(data: Path) -> None:
    corpus = read_corpus(data / "mirflickr/train.csv", features="dinov2")
    present = dict(zip(corpus.labels.words, corpus.labels.presence().T, strict=True))
    covariates = {name: present[name] for name in ("night", "indoor")}
    corpus = replace(corpus, labels=Counts.empty(len(corpus))).with_extras(covariates)
    model, rng = StructuralTopicModel(20, prevalence="night + indoor"), np.random.default_rng(0)
    print(f"{seconds_of(partial(model.fit, corpus)):.0f} s; {model.posterior_}")
    save(plots.topic_pictures(model, corpus), "mirflickr")
    for name in covariates:
        print(found := analysis.effect(model, corpus, name), flush=True)
        save(plots.effect(found), f"mirflickr-{name}")
    excluded = []
    for _ in range(3):
        order = rng.permutation(len(corpus))
        shuffled = corpus.with_extras({name: own[order] for name, own in covariates.items()})
        model.fit(shuffled)
        each = (analysis.effect(model, shuffled, name) for name in covariates)
        excluded += [(own.low > 0) | (own.high < 0) for own in each]
    print(f"shuffled: {np.sum(excluded)} of {np.size(excluded)} 90% intervals exclude 0")


PARTS = {"gadarian": gadarian, "inaugural": inaugural, "surveys": surveys, "pictures": pictures}

if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))

"""Our whole `fit` against a peer's training call, with held-out perplexity beside each time."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any
from unittest import mock

import jax
from sklearn.base import clone

from benchmarks import corpora, peers
from benchmarks.peers import Point, seconds_of
from benchmarks.quality import ALPHA, BETA, completion_perplexity
from mmtopics import M3LDA, MMLDA, Corpus, TrMMLDA
from mmtopics.inference.blocks import emission

PRIORS = {"topic_smoothing": ALPHA, "visual_smoothing": BETA, "label_smoothing": BETA, "tol": 0}
ETA = 20.0


class Race:
    def __init__(self, title: str, train: Corpus, test: Corpus, prior: Any = ALPHA) -> None:
        self.train, self._test, self._prior = train, test.visual_counts(), prior
        print(title)

    def ours(self, model: Any, stops: Sequence[int], repeats: int = 1) -> Iterator[Point]:
        """Each stop is a fit of its own. The time is the median of the `repeats`."""
        name, short = (
            f"{type(model).__name__} {model.method or 'by default'}",
            clone(model).set_params(max_iter=2),
        )
        jax.clear_caches()
        first, second = (seconds_of(lambda: short.fit(self.train)) for _ in range(2))
        print(f"  {name}: compiling takes {first - second:.1f} s, once")
        for passes in stops:
            model.set_params(max_iter=passes)
            seconds = median(seconds_of(lambda: model.fit(self.train)) for _ in range(repeats))
            yield Point(name, passes, seconds, model.params_.visual_topics)

    def show(self, point: Point, rival: Point | None = None) -> float:
        quality = completion_perplexity(point.topics, self._test, self._prior)
        ratio = f"  {rival.seconds / point.seconds:.1f}x" if rival else ""
        timing = f"{point.passes:>5} passes {point.seconds:7.2f} s"
        print(f"  {point.name:32}{timing}  perplexity {quality:.2f}{ratio}", flush=True)
        return quality

    def to_equal(self, theirs: Sequence[Point], ours: Sequence[Point]) -> None:
        """For each of their points, our quickest that is as good."""
        levels, reached = ([self.show(point) for point in side] for side in (theirs, ours))
        for peer, level in zip(theirs, levels, strict=True):
            good = [own for own, found in zip(ours, reached, strict=True) if found <= level]
            best = min(good, key=lambda own: own.seconds, default=None)
            verdict = (
                f"{peer.seconds / best.seconds:.1f}x by {best.name}" if best else "not reached"
            )
            print(f"  to equal {peer.name} at {peer.passes} passes: {verdict}")


def _corel_sized(title: str) -> Race:
    return Race(
        f"{title}; 4,500 × 54, V = 256", corpora.captioned(4500), corpora.captioned(500, seed=1)
    )


def equal_iterations() -> None:
    for model in (MMLDA(100, **PRIORS), TrMMLDA(50, **PRIORS)):
        race = _corel_sized(f"K = {model.n_topics}")
        race.show(peers.scikit_learn(race.train, model.n_topics, 30, inner_steps=10))
        race.show(peer := peers.scikit_learn(race.train, model.n_topics, 30))
        race.show(*race.ours(model, [30], repeats=3), peer)


def labeled_lda() -> None:
    for n_documents, *sizes in ((4500, 144, 5, 260, 256), (18_000, 400, 10, 78, 1000)):
        title = "{:,} × {}, {} of {} labels, V = {:,}".format(n_documents, *sizes)
        test, alpha = corpora.labelled(500, *sizes, seed=1), ETA / sizes[1]
        prior = alpha * test.labels.matrix.toarray()
        race = Race(title, corpora.labelled(n_documents, *sizes), test, prior)
        (peer,) = peers.tomotopy(race.train, None, [200], alpha=alpha)
        race.show(peer)
        model = M3LDA(visual_smoothing=BETA, label_strength=ETA, tol=0)
        race.show(*race.ours(model, [200], repeats=3 if n_documents < 10_000 else 1), peer)


def equal_perplexity() -> None:
    race = _corel_sized("K = 100")
    theirs = [*peers.tomotopy(race.train, 100, [50, 200, 1000])]
    stops = {"gibbs": (5, 20, 50, 150, 400), "cavi": (10, 30)}
    models = {method: MMLDA(100, method=method, **PRIORS) for method in stops}
    ours = [point for method in stops for point in race.ours(models[method], stops[method])]
    race.to_equal([*theirs, peers.gensim(race.train, 100, 10)], ours)


def numpyro() -> None:
    race = _corel_sized("K = 100")
    theirs = [peers.numpyro_svi(race.train, 100, 200, 0.3)]
    race.to_equal(theirs, [*race.ours(MMLDA(100, **PRIORS), (3, 5, 7, 10, 15, 30, 60))])


def large_vocabulary() -> None:
    train, test = (
        corpora.captioned(n, 128, 50_000, seed=seed) for seed, n in enumerate((4500, 500))
    )
    race = Race("K = 100; 4,500 × 128, V = 50,000", train, test)
    race.show(peer := peers.scikit_learn(train, 100, 10))
    model = MMLDA(100, method="cavi", **PRIORS)
    race.show(*race.ours(model, [10]), peer)
    race.train = train[:1000]
    print("  On 1,000 of the documents: the form that the library picks, then dense products")
    race.show(*(picked := [*race.ours(model, [2])]))
    with mock.patch.object(emission, "DENSE_UP_TO", 10**6):
        race.show(*race.ours(model, [2]), *picked)

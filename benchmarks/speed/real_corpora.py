"""Default fits on real corpora, beside the fastest peers, with α = 5/K and β = 0.01."""

from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import peers, real
from benchmarks.peers import Point, seconds_of
from benchmarks.speed.pairs import Race
from mmtopics import LDA, MMLDA, Corpus, TopicModel
from mmtopics.models import mmlda

_BETA = 0.01


def _ours(name: str, model: Any, corpus: Corpus) -> Point:
    """The mean of two fits, after one that compiles."""
    first, *later = (seconds_of(lambda: model.fit(corpus)) for _ in range(3))
    name = f"{name}, {model.method_} (+{first - mean(later):.0f} s)"
    return Point(name, model.n_iter_, mean(later), model.params_.visual_topics)


def beside_peers(data: Path, n_topics: int) -> None:
    """A speed-up is over topica. In brackets is the time to compile, once."""
    alpha = 5 / n_topics
    priors: Any = {"topic_smoothing": alpha, "visual_smoothing": _BETA}
    for name in ("text/ap", "text/newsgroups", *["labelme-scenes"] * (n_topics <= 50)):
        labelled, test = real.lda_c(data / name)
        train = Corpus.from_counts(labelled.visual_counts())
        race = Race(f"{name}, K = {n_topics}", train, test, alpha)
        race.show(peer := peers.topica(train, n_topics, alpha, _BETA))
        if n_topics <= 500:
            race.show(*peers.tomotopy(train, n_topics, [200], alpha=alpha, eta=_BETA), peer)
        race.show(_ours("LDA", LDA(n_topics, **priors), train), peer)
        own = TopicModel(mmlda.model, n_topics, priors=mmlda.Priors(alpha, _BETA))
        race.show(_ours("TopicModel", own, train), peer)
        if labelled.labels.n_words:
            race.show(_ours("MMLDA", MMLDA(n_topics, **priors), labelled), peer)

"""Derived kernels on real data: python -m benchmarks.gallery DATA [PART ...]

The parts are mmlda, tomotopy and svi. Our times are of a second `fit`, so they leave out
compiling, which is given beside them.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import optax
from numpyro.infer import SVI, Trace_ELBO, init_to_uniform
from numpyro.infer.autoguide import AutoNormal

from benchmarks import peers, real
from benchmarks.peers import seconds_of
from benchmarks.quality import ALPHA, BETA, completion_perplexity
from mmtopics import MMLDA, Corpus, DataWarning, TopicModel
from mmtopics._utils.machine import usable_cores
from mmtopics.models import Sizes, mmlda, pad
from notebooks import gallery

N_TOPICS, SWEEPS = 20, 200


def timed(model: Any, corpus: Corpus) -> tuple[float, float]:
    """Fit the model. Return the seconds of compiling, and those of the fit itself."""
    most = model.max_iter
    model.set_params(max_iter=1)
    first, second = (seconds_of(lambda: model.fit(corpus)) for _ in range(2))
    return first - second, seconds_of(lambda: model.set_params(max_iter=most).fit(corpus))


def beside_hand_derived(data: Path) -> None:
    train, test = real.blobs(data)
    models = {
        "hand-derived": MMLDA(50),
        "derived": TopicModel(mmlda.model, 50, priors=mmlda.Priors(0.1, 0.3, 0.05)),
    }
    for name, model in models.items():
        compiling, _ = timed(model, train)
        seconds = np.median([seconds_of(partial(model.fit, train)) for _ in range(3)])
        print(
            f"mmLDA, {name}: {model.n_iter_} passes in {seconds:.2f} s, {compiling:.1f} s to "
            f"compile; caption perplexity {model.perplexity(test):.2f}"
        )


def _tomotopy(make: Callable[[], Any], corpus: Corpus, more: Callable[[int], dict]) -> Any:
    """The seconds that the peer's sweeps take with its best number of workers, and its topics."""
    counts, warmed = corpus.visual_counts(), {}
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    for workers in sorted({1, usable_cores()}):
        model = make()
        for row in range(len(corpus)):
            own = slice(*counts.indptr[row : row + 2])
            words = np.repeat(names[counts.indices[own]], counts.data[own])
            model.add_doc(list(words), **more(row))
        model.train(0, workers=workers)
        warmed[seconds_of(partial(model.train, 5, workers=workers))] = model, workers
    model, workers = warmed[seconds := min(warmed)]
    return seconds + seconds_of(partial(model.train, SWEEPS - 5, workers=workers)), model


def _pairs(data: Path) -> Iterator[tuple[Any, ...]]:
    """Each model, the corpora, the peer's model, and what the peer is told of a document."""
    import tomotopy

    same = {"alpha": ALPHA, "eta": BETA, "seed": 0}
    news, scenes = real.lda_c(data / "text/ap"), real.lda_c(data / "labelme-scenes")
    kind = real.classes(scenes[0])
    flags = np.eye(8)[kind]
    # The first four scenes are natural, and the others are built.
    scenes = scenes[0].with_extras({"kind": kind, "features": flags, "stars": kind // 4}), scenes[1]
    yield (
        gallery.labeled,
        scenes,
        partial(tomotopy.LLDAModel, **same),
        lambda row: {"labels": [str(kind[row])]},
    )
    supervised = partial(tomotopy.SLDAModel, k=N_TOPICS, **same)
    real_response, classes = partial(supervised, vars="l"), partial(supervised, vars="b" * 8)
    yield gallery.supervised, scenes, real_response, lambda row: {"y": [float(kind[row] // 4)]}
    yield gallery.classifying, scenes, classes, lambda row: {"y": flags[row].tolist()}
    regression = partial(tomotopy.DMRModel, k=N_TOPICS, **same)
    yield gallery.regression, scenes, regression, lambda row: {"metadata": str(kind[row])}
    correlated = partial(tomotopy.CTModel, k=N_TOPICS, eta=BETA, seed=0)
    yield gallery.correlated, news, correlated, lambda row: {}
    yield gallery.pachinko, news, partial(tomotopy.PAModel, k1=3, k2=N_TOPICS, **same), lambda _: {}


def beside_tomotopy(data: Path) -> None:
    warnings.filterwarnings("ignore", "The training result may differ")
    print("model | ours: perplexity, passes, seconds, compiling | tomotopy: perplexity, seconds")
    for function, (train, test), make, more in _pairs(data):
        model = TopicModel(function, N_TOPICS, method="cavi")
        compiling, seconds = timed(model, train)
        ours = model.params_.visual_topics
        their_seconds, peer = _tomotopy(make, train, more)
        found = [peers.tomotopy_topics(peer, ours.shape), ours]
        theirs, ours = (completion_perplexity(own, test.visual_counts()) for own in found)
        print(
            f"{function.__name__} | {ours:.1f}, {model.n_iter_}, {seconds:.1f}, {compiling:.1f} | "
            f"{theirs:.1f}, {their_seconds:.1f} | {ours / theirs - 1:+.1%}",
            flush=True,
        )


def _svi(function: Any, corpus: Corpus, rate: float, stops: list[int]) -> Iterator[Any]:
    """NumPyro's SVI with a Normal guide and Adam: the seconds and the topics at each stop."""
    given = pad(corpus, merge=True), Sizes.of(corpus, N_TOPICS), None
    guide = AutoNormal(function, init_loc_fn=init_to_uniform(radius=0.5))
    adam = optax.adam(optax.cosine_decay_schedule(rate, stops[-1]))
    svi = SVI(function, guide, adam, Trace_ELBO())
    state, step = svi.init(jax.random.key(0), *given), jax.jit(lambda s: svi.update(s, *given)[0])
    state, seconds = jax.block_until_ready(step(step(state))), 0.0
    for done, stop in zip([2, *stops], stops, strict=False):
        began = time.perf_counter()
        for _ in range(stop - done):
            state = jax.block_until_ready(step(state))
        seconds += time.perf_counter() - began
        draws = guide.sample_posterior(jax.random.key(1), svi.get_params(state), sample_shape=(20,))
        yield seconds, draws["visual_topics"].mean(0)


def beside_svi(data: Path) -> None:
    """The time that each takes to reach the worse of their two final perplexities."""
    train, test = real.lda_c(data / "labelme-scenes")
    train = train.with_extras({"features": np.eye(8)[real.classes(train)]})
    quality = partial(completion_perplexity, counts=test.visual_counts())
    numpyro.enable_validation(False)  # Too high a rate gives NaN, and then just loses.
    stops = [25, 50, 100, 150, 200, 300, 400, 600]
    curves = {
        rate: [(t, quality(own)) for t, own in _svi(gallery.regression, train, rate, stops)]
        for rate in (0.03, 0.1, 0.3, 1.0)
    }
    model, ours = (
        TopicModel(gallery.regression, N_TOPICS, method="cavi", max_iter=1, tol=0).fit(train),
        [],
    )
    for passes in (3, 5, 7, 10, 15, 20, 30, 50, 100, 200):
        seconds = seconds_of(partial(model.set_params(max_iter=passes).fit, train))
        ours.append((seconds, quality(model.params_.visual_topics)))
    for name, curve in (*curves.items(), ("derived", ours)):
        print(name, *(f"{seconds:.2f} s: {found:.2f}" for seconds, found in curve), sep=" | ")
    level = max(ours[-1][1], np.nanmin([curve[-1][1] for curve in curves.values()]))
    theirs = [point for curve in curves.values() for point in curve]
    slow, quick = (min(t for t, found in own if found <= level) for own in (theirs, ours))
    print(f"to {level:.2f}: SVI {slow:.1f} s, derived {quick:.2f} s; {slow / quick:.1f} times")


PARTS = {
    "mmlda": beside_hand_derived,
    "tomotopy": beside_tomotopy,
    "svi": beside_svi,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))

"""Each kernel by itself. Nothing here needs a peer, so it runs on any accelerator."""

import time
import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import corpora
from benchmarks.peers import seconds_of
from mmtopics import LDA, M3LDA, MMLDA, Corpus, CorrLDA, DataWarning, TopicModel, TrMMLDA
from mmtopics.checks import fit_gibbs
from mmtopics.inference import fit
from mmtopics.inference.blocks import lda
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models import Batch, Sizes, clda, mmlda, pad

# An accelerator needs a larger corpus to be busy, and more passes to be timed.
_SCALE = 1 if jax.default_backend() == "cpu" else 32
_K, _PASSES = 50, 10 if _SCALE == 1 else 100


def prediction() -> None:
    sizes = 200, 10, 78, 1000
    model = M3LDA(max_iter=30).fit(corpora.labelled(2000, *sizes))
    print("M3LDA, 200 regions, 78 labels")
    for way, n_pictures in (("sample", 128 * _SCALE), ("expect", 1024 * _SCALE)):
        test = corpora.labelled(n_pictures, *sizes, seed=1)
        model.set_params(prediction=way).predict_proba(test[:1] if _SCALE == 1 else test)
        rate = n_pictures / seconds_of(partial(model.predict_proba, test))
        quality = model.evaluate(test[:128], 10)["model"]["ap"]
        print(f"  prediction={way!r}: {rate:,.0f} pictures a second, AP {quality:.3f}")


def _a_pass(run: Any) -> float:
    ends: list[float] = []
    run(max_iter=1 + _PASSES, watch=lambda _: ends.append(time.perf_counter()))
    return float(np.median(np.diff(ends)))


def derived() -> None:
    corpus = corpora.captioned(4500 * _SCALE)
    kernel = TopicModel(mmlda.model, _K, priors=mmlda.Priors())._spec.kernel(corpus)
    run = partial(fit, kernel, corpus, Sizes.of(corpus, _K), jax.random.key(0), tol=0)
    cold, one = (seconds_of(partial(run, max_iter=1)) for _ in range(2))
    _show("derived mmLDA", cold - one, _a_pass(run), corpus)


def derived_sampler() -> None:
    """cLDA's, in one chain. Its time is that of a longer fit less that of a shorter one."""
    corpus, lengths = corpora.captioned(4500 * _SCALE), (2, 2, 2 + _PASSES)
    model = TopicModel(clda.model, _K, priors=mmlda.Priors(0.1, 0.1, 0.1))
    options = {"n_chains": 1, "n_warmup": 2, "thinning": 1}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # So few draws do not mix.
        cold, short, long = (
            seconds_of(partial(fit_gibbs, model, corpus, n_draws=n, **options)) for n in lengths
        )
    _show("derived cLDA gibbs", cold - short, (long - short) / _PASSES, corpus)


def many_topics() -> None:
    """LDA with K = 1,024 and V = 20,000."""
    text = Corpus.from_counts(corpora.captioned(1000 * _SCALE, 200, 20_000).visual_counts())
    kernel, sizes = LDA(method="gibbs")._spec.kernel(text), Sizes.of(text, 1024)
    run = partial(fit, kernel, text, sizes, jax.random.key(0), tol=0)
    cold, one = (seconds_of(partial(run, max_iter=1)) for _ in range(2))
    _show("LDA gibbs, K = 1,024", cold - one, _a_pass(run), text)
    models = (LDA(1024, max_iter=n, tol=0) for n in (4, 4, 4 + 4 * _PASSES))
    cold, short, long = (seconds_of(partial(model.fit, text)) for model in models)
    _show("LDA cvb0, K = 1,024", cold - short, (long - short) / (4 * _PASSES), text)


def _show(name: str, compiling: float, each: float, corpus: Corpus, more: str = "") -> None:
    rate = corpus.region_totals().sum() / each / 1e6
    print(f"{name:22}{compiling:11.1f}{1000 * each:10.1f}{rate:12.1f}{more}", flush=True)


def _best_rate(amount: float, function: Any, array: Any) -> float:
    run = jax.jit(function)
    return amount / min(seconds_of(lambda: run(array).block_until_ready()) for _ in range(8))


def _limits() -> tuple[float, float]:
    """Full-precision operations a second in a matrix product, and bytes a second in a sum."""
    side, length = (2048, 2**26) if _SCALE == 1 else (8192, 2**29)
    products = _best_rate(2 * side**3, lambda a: dot(a, a), jnp.ones((side, side)))
    return products, _best_rate(4 * length, jnp.sum, jnp.ones(length))


def _least_work(kind: type, method: str, batch: Batch, sizes: Sizes) -> tuple[float, float]:
    """For one document and pass: the operations in matrix products, and the bytes to be read.

    These follow the equations. A byte counts each time that an update needs it, cached or not.
    """
    n, m = (int(items.weights.sum(1).mean()) for items in (batch.regions, batch.labels))
    width = int((batch.regions.weights > 0).sum(1).mean())
    if kind is M3LDA:
        return 0, 4 * (n * m if method == "gibbs" else 7 * width * m)
    if method == "gibbs":
        return {MMLDA: 0, CorrLDA: 4 * n * m * _K, TrMMLDA: 2 * n * _K**2}[kind], 8 * (n + m) * _K
    if kind is MMLDA:
        n_products = 2 * (lda.FRESH_STEPS + 1) + 4
        return 2 * n_products * _K * sizes.n_visual_words, 4 * n_products * sizes.n_visual_words
    products = 6 * width * m * _K if kind is CorrLDA else 6 * width * _K**2
    return products, 4 * 6 * width * _K


def shares_of_the_limits() -> None:
    most_operations, most_bytes = _limits()
    print(f"limits: {most_operations / 1e9:,.0f} GFLOP/s, {most_bytes / 1e9:,.0f} GB/s; K = {_K}")
    print(
        f"{'':22}{'compile, s':>11}{'pass, ms':>10}{'M tokens/s':>12}{'products':>10}{'memory':>8}"
    )
    captioned = corpora.captioned(4500 * _SCALE)
    labelled = corpora.labelled(4500 * _SCALE, 144, 5, 260, 256)
    for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA):
        corpus = labelled if kind is M3LDA else captioned
        for method in ("cavi", "gibbs"):
            kernel, sizes = kind(method=method)._spec.kernel(corpus), Sizes.of(corpus, _K)
            run = partial(fit, kernel, corpus, sizes, jax.random.key(0), tol=0)
            jax.clear_caches()
            cold, one = (seconds_of(partial(run, max_iter=1)) for _ in range(2))
            each, batch = _a_pass(run), pad(corpus[:500], merge=method == "cavi")
            work = np.array(_least_work(kind, method, batch, sizes)) * len(corpus) / each
            shares = f"{work[0] / most_operations:10.0%}{work[1] / most_bytes:8.0%}"
            _show(f"{kind.__name__} {method}", cold - one, each, corpus, shares)
    derived()
    derived_sampler()
    many_topics()

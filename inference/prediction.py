"""The prediction driver. A document's result depends on the seed and its own content alone."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from mmtopics._progress import progress
from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError, warn
from mmtopics.inference.chunks import prediction_chunks
from mmtopics.inference.kernel import Kernel, traced
from mmtopics.models.batch import Batch

MAX_REGIONS = 16_384


def predict(
    kernel: Kernel, params: Any, corpus: Corpus, *, seed: int = 0, verbose: bool = False
) -> Float[np.ndarray, "documents labels"]:
    """p(next label word | document)."""
    params = jax.device_put(params)
    shares = np.empty((len(corpus), corpus.labels.n_words))
    corpus = _thinned(corpus) if kernel.samples_to_predict else corpus
    chunks = prediction_chunks(_unlabelled(corpus), not kernel.samples_to_predict, _depth(params))
    done = 0
    with progress("predicting", len(corpus), shown=verbose) as report:
        for rows, batch in chunks:
            labels = _labels(traced(kernel.predict), _content_keys(seed, batch), params, batch)
            shares[rows] = np.asarray(labels)[: len(rows)]
            report(done := done + len(rows))
    return np.asarray(shares / shares.sum(1, keepdims=True))


def predict_regions(
    kernel: Kernel, params: Any, corpus: Corpus, *, top: int = 1, seed: int = 0
) -> tuple[Int[np.ndarray, "regions top"], Float[np.ndarray, "regions top"]]:
    """The likeliest labels of each region, in the corpus's order, and their probabilities."""
    params, top = jax.device_put(params), min(top, corpus.labels.n_words)
    lengths = corpus.region_totals()
    if lengths.max(initial=0) > MAX_REGIONS:
        raise InputError(
            f"document {corpus.ids[lengths.argmax()]!r} has {lengths.max():,} regions; "
            f"at most {MAX_REGIONS:,} can be labelled one by one"
        )
    starts = np.cumsum(lengths) - lengths
    labels, chances = np.empty((lengths.sum(), top), np.int64), np.empty((lengths.sum(), top))
    for rows, batch in prediction_chunks(_unlabelled(corpus), False, _depth(params)):
        keys = _content_keys(seed, batch)
        best, which = _regions(traced(kernel.predict), keys, params, batch, top)
        row, position = np.nonzero(batch.regions.weights)
        places = starts[rows[row]] + position
        labels[places] = np.asarray(which)[row, position]
        chances[places] = np.asarray(best)[row, position]
    return labels, chances


def _thinned(corpus: Corpus) -> Corpus:
    """Keep an evenly spaced sample of a very long document, since a sweep visits tokens in turn."""

    def thin(counts: np.ndarray, offsets: np.ndarray, what: str) -> np.ndarray:
        counts = counts.copy()
        totals = np.diff(np.append(0, np.cumsum(counts))[offsets])
        for row in np.flatnonzero(totals > MAX_REGIONS):
            span = slice(offsets[row], offsets[row + 1])
            counts[span] = np.diff(np.cumsum(counts[span]) * MAX_REGIONS // totals[row], prepend=0)
            warn(f"read {MAX_REGIONS:,} of the {totals[row]:,} {what} of {corpus.ids[row]!r}")
        return counts

    tags = {name: Counts(counts.matrix.copy()) for name, counts in corpus.tags.items()}
    for name, counts in tags.items():
        counts.matrix.data = thin(counts.matrix.data, counts.matrix.indptr, name)
    return replace(corpus, repeats=thin(corpus.repeats, corpus.offsets, "regions"), tags=tags)


def _unlabelled(corpus: Corpus) -> Corpus:
    return replace(corpus, labels=Counts.empty(len(corpus), corpus.labels.n_words))


def _depth(params: Any) -> int:
    """The most topics, or labels acting as topics, that a token may choose between."""
    return int(max(leaf.shape[0] for leaf in jax.tree.leaves(params) if leaf.ndim))


def _content_keys(seed: int, batch: Batch) -> UInt32[np.ndarray, "documents 2"]:
    rows = np.hstack([np.reshape(a, (len(a), -1)).astype("<f4") for a in jax.tree.leaves(batch)])
    digests = (hashlib.sha256(b"%d:" % seed + row.tobytes()).digest()[:8] for row in rows)
    return np.frombuffer(b"".join(digests), "<u4").reshape(-1, 2)


def _as_keys(data: UInt32[Array, "documents 2"]) -> Any:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@jax.jit
def _labels(predict: Callable[..., Any], keys: Array, params: Any, batch: Batch) -> Any:
    return predict(_as_keys(keys), params, batch).labels


@partial(jax.jit, static_argnums=4)
def _regions(predict: Callable[..., Any], keys: Array, params: Any, batch: Batch, top: int) -> Any:
    return jax.lax.top_k(predict(_as_keys(keys), params, batch).regions, top)

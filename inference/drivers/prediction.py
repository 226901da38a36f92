"""The prediction driver. A document's result depends on the seed and its own content alone."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from mmtopics._utils.progress import progress
from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError, listing, warn
from mmtopics.inference.drivers import compiling
from mmtopics.inference.drivers.chunking import prediction_chunks
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.threads import ChunkThreads, calls_lapack
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models.batch import Batch

MAX_ITEMS = 16_384
_RANKS = 8


class TopLabels(NamedTuple):
    """The likeliest few labels of each item of one modality, best first, in the corpus's order.

    The number after the last label's stands for the background.
    """

    labels: Int[np.ndarray, "items ranks"]
    chances: Float[np.ndarray, "items ranks"]

    def evidence(self, label: int) -> Float[np.ndarray, " items"]:
        """Each item's chance of the label, or 0 where it is not among the few."""
        return np.asarray((self.chances * (self.labels == label)).sum(1))


def predict(
    kernel: Kernel, params: Any, corpus: Corpus, *, seed: int = 0, verbose: bool = False
) -> Float[np.ndarray, "documents labels"]:
    """Predict each document's labels from its regions and tags. Its own labels are ignored.

    A document's result depends only on its content and the seed, not on the rest of the corpus.

    Args:
        kernel: The kernel whose `predict` to run.
        params: The model's parameters, such as `Fit.params`.
        corpus: The documents.
        seed: The random seed, for a kernel that samples to predict.
        verbose: Whether to show progress.

    Returns:
        p(next label word | document), as documents × labels. Each row sums to 1.
    """
    corpus = _thinned(corpus) if kernel.samples_to_predict else corpus
    return _run(kernel, params, _unlabelled(corpus), seed, verbose, items=False)[0]


def predict_items(
    kernel: Kernel,
    params: Any,
    corpus: Corpus,
    *,
    given_labels: bool = False,
    seed: int = 0,
    verbose: bool = False,
) -> tuple[Float[np.ndarray, "documents labels"], list[TopLabels]]:
    """What `predict` gives, and the labels of the regions, then of each modality of tags.

    With `given_labels`, each item takes one of its document's labels, so all must have some.
    """
    lengths = np.max(corpus._item_counts(), axis=0)
    if lengths.max(initial=0) > MAX_ITEMS:
        raise InputError(
            f"document {corpus.ids[lengths.argmax()]!r} has {lengths.max():,} regions or tags; "
            f"at most {MAX_ITEMS:,} can be labelled one by one"
        )
    if not given_labels:
        return _run(kernel, params, _unlabelled(corpus), seed, verbose, items=True)
    if kernel.explain is None:
        raise InputError("this kernel cannot take a document's labels as given")
    return _run(kernel._replace(predict=kernel.explain), params, corpus, seed, verbose, items=True)


def _run(
    kernel: Kernel, params: Any, corpus: Corpus, seed: int, verbose: bool, *, items: bool
) -> tuple[Float[np.ndarray, "documents labels"], list[TopLabels]]:
    """Predict chunk by chunk, and put the results back in the corpus's order."""
    params, shares = jax.device_put(params), np.empty((len(corpus), corpus.labels.n_words))
    lengths = corpus._item_counts() if items else []
    starts = [np.cumsum(each) - each for each in lengths]
    shapes = [(each.sum(), min(_RANKS, corpus.labels.n_words)) for each in lengths]
    found = [TopLabels(np.empty(shape, np.int32), np.empty(shape, np.float32)) for shape in shapes]
    merge, done = not (items or kernel.samples_to_predict), 0

    def arguments(batch: Batch, keys: Any = None) -> tuple[Any, ...]:
        keys = _content_keys(seed, batch) if keys is None else keys
        return traced(kernel.predict), keys, params, batch, items, corpus.labels.n_words

    def visit(chunk: tuple[np.ndarray, Batch]) -> Any:
        return chunk, jax.device_get(_chunk(*arguments(chunk[1])))

    fitting = partial(_rows_that_fit, lambda *types: _chunk.lower(*arguments(*types)))
    chunks = prediction_chunks(corpus, merge, _depth(params), fitting)
    first = list(islice(chunks, 2))
    in_turn = len(first) < 2 or calls_lapack(_chunk.trace(*arguments(first[0][1])))
    threads = ChunkThreads(in_turn=in_turn)
    with progress("predicting", len(corpus), shown=verbose) as report:
        for (rows, batch), (labels, best) in threads.map(visit, chain(first, chunks)):
            shares[rows] = labels[: len(rows)]
            del found[len(best) :]  # A kernel need not label the tags.
            for m, (chance, which) in enumerate(best):
                at = np.nonzero((batch.regions, *batch.tags)[m].weights)
                places = starts[m][rows[at[0]]] + at[1]
                found[m].labels[places], found[m].chances[places] = which[at], chance[at]
            report(done := done + len(rows))
    _require_finite(shares, corpus)
    return shares / shares.sum(1, keepdims=True), found


def by_document(
    function: Callable[..., Any],
    params: Any,
    corpus: Corpus,
    *options: Any,
    seed: int = 0,
    halve: Callable[[Batch], tuple[Any, ...]] | None = None,
    merge: bool = True,
) -> Any:
    """Run `function(keys, params, batch, *options)`, which gives arrays with a row a document.

    The options must be hashable. With `halve`, the function gets the batches that it makes.
    """
    params, found = jax.device_put(params), None
    if not len(corpus):
        raise InputError("the corpus has no documents")

    def lower(batch: Batch, keys: Any) -> Any:
        return _call.lower(function, options, keys, params, *[batch] * (2 if halve else 1))

    fitting = partial(_rows_that_fit, lower)
    for rows, batch in prediction_chunks(corpus, merge, _depth(params), fitting):
        batches = halve(batch) if halve else (batch,)
        keys = _content_keys(seed, batches[0])
        own = jax.device_get(_call(function, options, keys, params, *batches))
        if found is None:
            found = jax.tree.map(lambda a: np.empty((len(corpus), *a.shape[1:]), a.dtype), own)
        for whole, part in zip(*map(jax.tree.leaves, (found, own)), strict=True):
            whole[rows] = part[: len(rows)]
    _require_finite(found, corpus)
    return found


def _require_finite(results: Any, corpus: Corpus) -> None:
    """Raise InputError, naming the documents, if any row of these arrays is NaN or infinite."""
    for table in jax.tree.leaves(results):
        is_finite = np.isfinite(table).all(tuple(range(1, table.ndim)))
        if ids := [corpus.ids[row] for row in np.flatnonzero(~is_finite)]:
            raise InputError(
                f"the model has no finite result for the documents {listing(ids)}; look there for "
                "a number far outside those of training, or one that its distributions rule out"
            )


def _rows_that_fit(lower: Callable[[Batch, Any], Any], one: Batch, n_rows: int) -> int:
    """How many rows like `one` fit in memory. `lower` takes the types of a batch and its keys."""
    compiling.before_compiling()

    def compile_for(n_rows: int) -> Any:
        return lower(*compiling.with_rows((one, _content_keys(0, one)), n_rows)).compile()

    budget = Placement(None).memory() / (2 * ChunkThreads().count)
    return compiling.rows_that_fit(compile_for, n_rows, 1, budget, "use shorter documents")


@partial(jax.jit, static_argnums=(0, 1))
def _call(
    function: Callable[..., Any], options: Any, key_data: UInt32[Array, "documents 2"], *rest: Any
) -> Any:
    return function(jax.random.wrap_key_data(key_data, impl="threefry2x32"), *rest, *options)


def halves(batch: Batch, seed: int, labels_too: bool) -> tuple[Batch, Batch]:
    """Deal each document's tokens into two batches, by the seed and the document's own content."""
    modalities: list[Any] = [batch.regions, *batch.tags, *[batch.labels] * labels_too]
    firsts = [np.zeros_like(own.weights) for own in modalities]
    for row, key in enumerate(_content_keys(seed, batch)):
        rng = np.random.default_rng(key)
        for first, items in zip(firsts, modalities, strict=True):
            counts = np.asarray(items.weights[row], np.int64)
            # An odd token goes either way, so that documents of one token count too.
            n_tokens = (counts.sum() + rng.integers(2)) // 2
            first[row] = rng.multivariate_hypergeometric(counts, n_tokens)
            if (fractions := items.weights[row] - counts).any():
                first[row] += fractions * rng.integers(2, size=len(fractions))

    def with_weights(weights: list[Any]) -> Batch:
        each = zip(modalities, weights, strict=True)
        regions, *rest = (own._replace(weights=w) for own, w in each)
        labels = rest.pop() if labels_too else batch.labels
        return batch._replace(regions=regions, labels=labels, tags=tuple(rest))

    seconds = [own.weights - first for own, first in zip(modalities, firsts, strict=True)]
    return with_weights(firsts), with_weights(seconds)


def _thinned(corpus: Corpus) -> Corpus:
    """Keep an evenly spaced sample of a very long document, since a sweep visits tokens in turn."""

    def thin(counts: np.ndarray, offsets: np.ndarray, what: str) -> np.ndarray:
        counts = counts.copy()
        totals = np.diff(np.append(0, np.cumsum(counts))[offsets])
        for row in np.flatnonzero(totals > MAX_ITEMS):
            span = slice(offsets[row], offsets[row + 1])
            counts[span] = np.diff(np.cumsum(counts[span]) * MAX_ITEMS // totals[row], prepend=0)
            warn(f"read {MAX_ITEMS:,} of the {totals[row]:,} {what} of {corpus.ids[row]!r}")
        return counts

    tags = {name: Counts(counts.matrix.copy()) for name, counts in corpus.tags.items()}
    for name, counts in tags.items():
        counts.matrix.data = thin(counts.matrix.data, counts.matrix.indptr, name)
    repeats = thin(corpus.repeats, corpus.offsets, "regions")
    return replace(corpus, repeats=repeats, tags=tags)._keep_regions(repeats > 0)


def _unlabelled(corpus: Corpus) -> Corpus:
    return replace(corpus, labels=Counts.empty(len(corpus), corpus.labels.n_words))


def _depth(params: Any) -> int:
    """The most topics, or labels acting as topics, that a token may choose between."""
    return max((len(leaf) for leaf in jax.tree.leaves(params) if np.ndim(leaf)), default=1)


def _content_keys(seed: int, batch: Batch) -> UInt32[np.ndarray, "documents 2"]:
    # The label prior is left out, since a classifier's last bits may depend on its batch.
    content = jax.tree.leaves((batch.regions, batch.labels, batch.tags))
    rows = np.hstack([np.reshape(a, (len(a), -1)).astype("<f4") for a in content])
    digests = (hashlib.sha256(b"%d:" % seed + row.tobytes()).digest()[:8] for row in rows)
    return np.frombuffer(b"".join(digests), "<u4").reshape(-1, 2)


@partial(jax.jit, static_argnums=(4, 5))
def _chunk(
    predict: Callable[..., Any],
    key_data: UInt32[Array, "documents 2"],
    params: Any,
    batch: Batch,
    items: bool,
    n_labels: int,
) -> Any:
    found = predict(jax.random.wrap_key_data(key_data, impl="threefry2x32"), params, batch)
    _require_shape(found.labels, "labels", (len(key_data), n_labels))
    best = []
    each = zip((found.regions, *found.tags), (batch.regions, *batch.tags), strict=False)
    for chances, modality in each if items else ():
        rows, width = modality.weights.shape
        allowed = [(rows, n, columns) for columns in (n_labels, n_labels + 1) for n in (width, 1)]
        _require_shape(chances, "regions and tags", *allowed)
        whole = jnp.broadcast_to(chances, (rows, width, chances.shape[-1]))
        best.append(jax.lax.top_k(whole, min(_RANKS, n_labels)))
    return found.labels, best


def _require_shape(chances: Any, field: str, *allowed: tuple[int, ...]) -> None:
    if (shape := getattr(chances, "shape", None)) not in allowed:
        raise InputError(
            f"the kernel's Prediction has shape {shape} for the {field}, where this batch needs "
            f"{allowed[0]}: documents first, and labels last"
        )

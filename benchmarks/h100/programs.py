"""The programs that the drivers would run on a corpus, lowered for some devices."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.h100.card import MEMORY
from mmtopics import Corpus
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.cvb0 import fitting, learning, passes, schedule, tiles
from mmtopics.inference.drivers import chains, chunking, prediction, training
from mmtopics.inference.drivers.chunk_store import ChunkStore, init_global
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.protocol import traced
from mmtopics.photos.features import vit

KEY = jax.random.key(0)


class Step(NamedTuple):
    """Programs that run one after another, and the bytes that their driver allows each."""

    lowered: Sequence[Any]
    allowed: Sequence[float]
    # The tokens that they go through, on all the devices together.
    n_tokens: float


def _typed(tree: Any, devices: Sequence[Any]) -> Any:
    return Placement(devices).typed(jax.eval_shape(lambda own: own, tree), split=False)


def _tokens(corpus: Corpus) -> float:
    return float(corpus.region_totals().sum() + corpus.labels.row_totals().sum())


def one_pass(spec: Any, corpus: Corpus, devices: Sequence[Any]) -> Step:
    """A kernel's local step on a chunk that the driver has planned, and its global step."""
    kernel, sizes, place, local = spec.kernel(corpus), spec.sizes(corpus), Placement(devices), []
    kernel = smoothing.learning(kernel) if spec.settings.learn_smoothing else kernel

    def lower(kernel: Any, *types: Any) -> Any:
        local.append(training._visit.lower(traced(kernel.local_step), KEY, 0, 0, *types))
        return local[-1]

    with mock.patch.object(Placement, "memory", return_value=MEMORY):
        store = ChunkStore(kernel, corpus, sizes, place, lower)
    state = init_global.eval_shape(traced(kernel.init_global), KEY, sizes)
    shared = place.typed((state, store.stats_type), split=False)
    finish = training._finish.lower(training._final_steps(kernel), KEY, 0, *shared)
    # The driver sets some memory aside for the tables, and a third of the rest for the chunks.
    allowed = (MEMORY - store._tables) * 2 / 3, store._tables
    share = store.plan.shapes[-1].n_documents / len(corpus)
    return Step([local[-1], finish], allowed, share * _tokens(corpus))


def predicting(spec: Any, kernel: Any, corpus: Corpus, devices: Sequence[Any]) -> Step:
    """One chunk of prediction, of the size that the driver tries first."""
    params, merge = spec.params_like(corpus), not kernel.samples_to_predict
    unlabelled = prediction._unlabelled(corpus)
    rows, batch = next(chunking.prediction_chunks(unlabelled, merge, prediction._depth(params)))
    given = _typed((np.zeros((len(batch.labels.weights), 2), np.uint32), params, batch), devices)
    lowered = prediction._chunk.lower(traced(kernel.predict), *given, False, corpus.labels.n_words)
    return Step([lowered], [MEMORY / 2], _tokens(unlabelled[rows]))


def derived_sweep(spec: Any, corpus: Corpus, devices: Sequence[Any]) -> Step:
    """One chain's sweep over the whole corpus. Each chain has one device."""
    sampled, sizes, lengths = spec.sampled(corpus), spec.sizes(corpus), chains.Lengths(1, 1, 1)
    with mock.patch.object(chains, "require_memory") as required:
        plan = chains._chunks(sampled.sampler, sampled.kernel, corpus, sizes, lengths)
    data = _typed(chains.stacked(sampled.sampler, plan, corpus), devices)
    chain = _typed(sampled.sampler.begin.eval_shape(KEY, {}, data), devices)
    lowered = sampled.sampler.advance.lower(chain, data, KEY, 0, 1, 0)
    # Besides the chain's own state, which the driver counts, a step may take half of the card.
    return Step([lowered], [required.call_args.args[0] + MEMORY / 2], _tokens(corpus))


def heuristic(corpus: Corpus, n_topics: int, devices: Sequence[Any]) -> Iterator[tuple[str, Step]]:
    """The steps of the last level, on one of its four cells."""
    tables = corpus.visual_counts(), corpus.labels.matrix
    tiled, levels = tiles.Tiled(tables, np.random.default_rng(0)), schedule.levels(n_topics)
    cell = _typed(tiled.cells[0][0], devices)
    priors = [
        _typed(passes.Prior(np.ones(own.shape), np.ones(2), np.ones(2)), devices) for own in levels
    ]
    shares, making = passes.first_shares.eval_shape(KEY, cell, priors[0]), []
    for coarser, prior in zip(priors, priors[1:], strict=False):  # noqa: RUF007
        making = [passes.split.lower(KEY, cell, _typed(shares, devices), coarser, prior)]
        shares = passes.split.eval_shape(KEY, cell, shares, coarser, prior)
    (n_blocks, width), prior, shares = levels[-1].shape, priors[-1], _typed(shares, devices)
    rows = (
        jax.ShapeDtypeStruct((n * n_blocks, width), jnp.float32)
        for n in (tiled.n_documents, tiled.n_words, 2)
    )
    *own, totals = _typed(list(rows), devices)
    given, n_entries = passes.Tables(*own), sum(table.nnz for table in tables)
    # The other three cells' shares, and the other half of the tables, stay on the device.
    others = 3 * sum(a.size for a in (*shares, *cell)) + sum(a.size for a in own)
    planned = fitting.bytes_needed(n_entries, len(corpus), sum(tiled.vocabularies), n_topics)
    allowed, n_tokens = planned - 4 * others, _tokens(corpus) / 4
    making = making or [passes.first_shares.lower(KEY, cell, prior)]
    making.append(passes.count.lower(cell, shares, given, prior))
    yield "start", Step(making, [allowed] * 2, n_tokens)
    for name, rounds in ("pass", False), ("rounding", True):
        lowered = passes.sweep.lower(KEY, 0, cell, *shares, given, totals, prior, rounds)
        yield name, Step([lowered], [allowed], n_tokens)
    owed = learning.owed.lower(0, 2**21 // prior.alpha.size, cell, shares, given, totals, prior)
    yield "priors", Step([owed, learning.uses.lower(own[0], prior.alpha)], [allowed] * 2, n_tokens)


def dinov2(rounded: bool, devices: Sequence[Any]) -> Step:
    """The small network on 64 pictures of 256 patches. A token is a patch."""
    n_layers, width, n_pictures, n_patches, n_values = 12, 384, 64, 256, 3 * 14 * 14

    def affine(*shape: int) -> Any:
        return np.zeros(shape, np.float32), np.zeros((*shape[:-2], shape[-1]), np.float32)

    norm, pairs = (np.ones((n_layers, width), np.float32),) * 2, ((1, 3), (1, 1), (1, 4), (4, 1))
    mixing, out, feed_in, feed_out = (affine(n_layers, a * width, b * width) for a, b in pairs)
    blocks = vit.Block(norm, mixing, out, norm, feed_in, feed_out)
    network = vit.Network(
        affine(n_values, width), np.zeros((1370, width)), blocks, (norm[0][0],) * 2
    )
    patches = np.zeros((n_pictures, n_patches, n_values), np.uint8)
    present = np.ones((n_pictures, n_patches + 1), bool)
    inputs = _typed((patches, np.zeros((*present.shape, width), np.float32), present), devices)
    lowered = vit.forward.lower(_typed(network, devices), 6, 1e-6, rounded, *inputs)
    return Step([lowered], [MEMORY / 2], n_pictures * n_patches)

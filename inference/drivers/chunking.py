"""Cutting a corpus into chunks of a few fixed shapes, for training and for prediction."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Batch, Sizes, pad, widths

Widths = Int[np.ndarray, "documents fields"]

MAX_DOCUMENT_WIDTH = 2**25
# Another shape costs a compilation, which is worth it only to save this many padded entries, and
# this share of all of them.
_LEAST_SAVING, _LEAST_SHARE, _MOST_SHAPES = 2**14, 0.04, 5
_MOST_CPU_ROWS = 1024
_PREDICTED_ON_CPU, _MOST_PREDICTED = 64, 4096


class Shape(NamedTuple):
    """The array sizes that some chunks share, so that they share compiled code too."""

    # Of regions, a region's bag, labels, and each kind of tag.
    widths: Int[np.ndarray, " fields"]
    n_documents: int
    # `n_documents`, rounded up to a multiple of the number of devices.
    n_rows: int


class ChunkPlan(NamedTuple):
    """Which documents go into chunks of which shape."""

    merge: bool
    shapes: list[Shape]
    # For each shard, the shape of each of its documents.
    members: list[Int[np.ndarray, " documents"]]
    n_tokens: int

    def contents(self) -> list[tuple[int, int]]:
        """The shape of each chunk, and how many documents it holds."""
        return [(shape, len(rows)) for own in self.members for shape, rows in self._cut(own, None)]

    def batches(self, corpus: Documents, rng: np.random.Generator | None) -> Iterator[Batch]:
        """The chunks in that order. With `rng`, a shard's documents are dealt out at random."""
        for shard, own in zip(shards(corpus), self.members, strict=True):
            for shape, rows in self._cut(own, rng):
                yield self.padded(shard[rows], shape)

    def padded(self, corpus: Corpus, shape: int) -> Batch:
        """Pad some documents to the shape with this index."""
        shape_widths, _, n_rows = self.shapes[shape]
        return pad(corpus, merge=self.merge, rows=n_rows, room=shape_widths)

    def _cut(
        self, members: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, (_, n_rows, _) in enumerate(self.shapes):
            rows = np.flatnonzero(members == index)
            rows = rows if rng is None else rng.permutation(rows)
            for start in range(0, len(rows), n_rows):
                yield index, rows[start : start + n_rows]


def plan_chunks(
    kernel: Kernel,
    corpus: Documents,
    sizes: Sizes,
    *,
    n_devices: int = 1,
    batch_size: int | None = None,
    coarse: bool = False,
) -> ChunkPlan:
    """Group the documents by size, and choose a chunk shape for each group.

    With a `batch_size`, chunks are small enough that a stochastic step gets several. `coarse`
    rounds the shapes further up, so that many corpora can use the same compiled code.
    """
    merge, found, n_tokens, dimensions = not kernel.samples, [], 0, 0
    for shard in shards(corpus):
        # Once one document needs bags, no document's regions are merged.
        found.append((checked_widths(shard, merge).astype(np.int32), np.diff(shard.offsets)))
        text = sum(int(counts.matrix.sum()) for counts in (shard.labels, *shard.tags.values()))
        n_tokens += math.ceil(shard._region_sizes() @ shard.repeats) + text
        dimensions = 0 if isinstance(shard.regions, Counts) else sizes.n_visual_words
    document_widths, unmerged = (np.concatenate(each) for each in zip(*found, strict=True))
    members, shapes = np.empty(len(document_widths), np.int8), []
    is_whole = kernel.couples_documents
    groups = [np.arange(len(members))] if is_whole else _group_by_size(document_widths)
    for index, rows in enumerate(groups):
        shape_widths = document_widths[rows].max(0).astype(np.int64)
        shape_widths[0] = unmerged[rows].max() if merge and shape_widths[1] else shape_widths[0]
        if coarse:
            shape_widths = np.where(shape_widths, np.maximum(shape_widths, 4), 0)
        shape_widths = _round_up(shape_widths, 0 if coarse else 4)
        choices = max(sizes.n_topics, sizes.n_text_topics or 0, kernel.n_choices)
        n_slots = shape_widths[2] + sizes.n_background
        depth = max(n_slots if kernel.picks_labels else choices, dimensions, 1)
        if not (dimensions or shape_widths[1]):
            depth = _cells_for_a_word(kernel, int(depth), int(entries(shape_widths)))
        # Each chunk reads and writes whole tables of topics, so it should be larger than they are.
        tables = (sizes.n_labels if kernel.picks_labels else choices) * sizes.n_visual_words
        cells_per_row = int(max(depth * entries(shape_widths), choices * shape_widths[2]))
        most = _most_rows(cells_per_row, tables)
        if is_whole:
            n_rows = len(rows)
        elif batch_size:
            n_rows = min(int(_round_up(most // 2 + 1, 0)), -(-batch_size // 2))
            n_rows = n_rows if coarse else min(n_rows, int(_round_up(len(rows), 4)))
        else:
            n_rows = n_devices * _even_rows(-(-len(rows) // n_devices), most)
        shapes.append(Shape(shape_widths, n_rows, n_rows + -n_rows % n_devices))
        members[rows] = index
    ends = np.cumsum([len(own) for own, _ in found])
    return ChunkPlan(merge, shapes, np.split(members, ends[:-1]), n_tokens)


def _cells_for_a_word(kernel: Kernel, n_choices: int, n_entries: int) -> int:
    """About how many numbers a step holds at once for each entry, if those are single words."""
    if loops.on_cpu():
        # Neither a CPU's sweep nor a product of matrices holds every position's topics at once.
        is_narrow = (kernel.samples and not kernel.picks_labels) or kernel.sums_by_products
        return -(-n_choices // 4) if is_narrow else n_choices
    if kernel.samples and kernel.sums_by_products:
        # A sum for each group of topics, and a share of its document's θ.
        return draws.grid(n_choices)[0] + -(-n_choices // n_entries)
    return n_choices


def _most_rows(cells_per_row: int, tables: int) -> int:
    cached = cells_per_chunk() // (2 * cells_per_row)
    cached = min(cached, _MOST_CPU_ROWS) if loops.on_cpu() else cached
    return int(max(cached, 3 * tables // cells_per_row, 1))


def _even_rows(n_documents: int, most: int) -> int:
    """Equal chunks, in a number that two or four cores can share."""
    n_chunks = -(-n_documents // most)
    n_chunks += -n_chunks % 4 if n_chunks > 2 else 0
    return int(_round_up(-(-n_documents // n_chunks), 3 if n_chunks == 1 else 4))


def _group_by_size(document_widths: Widths, times: int = 1) -> list[Int[np.ndarray, " rows"]]:
    """Group by size, from the largest down, joining groups where that wastes little."""
    sizes = entries(document_widths)
    classes = np.ceil(2 * np.log2(sizes))
    least_saving = times * max(_LEAST_SAVING, _LEAST_SHARE * sizes.sum())
    groups: list[np.ndarray] = []
    for value in np.unique(classes)[::-1]:
        rows = np.flatnonzero(classes == value)
        padded = int(entries(document_widths[groups[-1]].max(axis=0))) if groups else np.inf
        if len(rows) * (padded - int(sizes[rows].max())) < least_saving:
            groups[-1] = np.concatenate([groups[-1], rows])
        else:
            groups.append(rows)
    return groups if len(groups) <= _MOST_SHAPES else _group_by_size(document_widths, 2 * times)


def _round_up(sizes: np.ndarray | int, bits: int) -> np.ndarray:
    """Round up to `bits` significant bits, so that similar corpora get the same shapes.

    0 bits gives a power of two.
    """
    highest = np.floor(np.log2(np.maximum(sizes, 1))).astype(np.int64)
    step = 2 ** np.maximum(highest - max(bits - 1, 0), 0)
    return np.asarray(-(-sizes // step) * step)


def cells_per_chunk() -> int:
    """How many array cells a chunk should have.

    A CPU is fastest on chunks that stay in its cache, an accelerator on large ones.
    """
    return 2**21 if loops.on_cpu() else 2**29


def prediction_chunks(
    corpus: Corpus,
    merge: bool,
    depth: int,
    fitting: Callable[[Batch, int], int] = lambda one, n_rows: n_rows,
) -> Iterator[tuple[Int[np.ndarray, " rows"], Batch]]:
    """Yield the corpus as batches, each with the row numbers of its documents.

    On a CPU, a document's own size decides the shape of its batch. So it always meets the same
    compiled code and the same rounding, whatever else is in the corpus. An accelerator's batches
    are far larger, so a few documents get a smaller one.

    `fitting` takes one such row and a number of rows, and says how many fit in memory.
    """
    document_widths = checked_widths(corpus, merge)
    least = np.array([64, 1, 1] + [32] * len(corpus.tags))
    powers = np.ceil(np.log2(np.maximum(document_widths / least, 1)) / 2)
    classes = least * 4 ** powers.astype(np.int64)
    classes[:, 1] *= document_widths[:, 1] > 0
    if not isinstance(corpus.regions, Counts):  # A vector is too large to pad as freely.
        depth = max(depth, corpus.regions.shape[-1] // 2)
        classes[:, 0] //= np.where(2 * np.maximum(document_widths[:, 0], 64) <= classes[:, 0], 2, 1)
    distinct, which = np.unique(classes, axis=0, return_inverse=True)
    for index, shape_widths in enumerate(distinct):
        members = np.flatnonzero(which == index)
        one = pad(corpus[members[:1]], merge=merge, rows=1, room=shape_widths)
        n_rows = fitting(one, _predicted_rows(int(depth * entries(shape_widths)), len(members)))
        for start in range(0, len(members), n_rows):
            rows = members[start : start + n_rows]
            yield rows, pad(corpus[rows], merge=merge, rows=n_rows, room=shape_widths)


def _predicted_rows(cells_per_row: int, n_documents: int) -> int:
    """The rows of a batch for prediction, as a power of two."""
    if loops.on_cpu():
        cells, most = 2 * cells_per_chunk(), _PREDICTED_ON_CPU
    else:
        enough = 4 ** math.ceil(math.log2(n_documents) / 2)
        cells, most = cells_per_chunk(), min(enough, _MOST_PREDICTED)
    n_rows = int(np.clip(cells // cells_per_row, 1, most))
    return 1 << (n_rows.bit_length() - 1)


def checked_widths(corpus: Corpus, merge: bool) -> Widths:
    """Each document's widths. Raise InputError if one is too long to pad."""
    document_widths = widths(corpus, merge)
    if (too_long := np.flatnonzero(entries(document_widths) > MAX_DOCUMENT_WIDTH)).size:
        raise InputError(
            f"document {corpus.ids[too_long[0]]!r} needs room for more than "
            f"{MAX_DOCUMENT_WIDTH:,} tokens, which is the limit"
        )
    return document_widths


def entries(document_widths: Int[np.ndarray, "*documents fields"]) -> Int[np.ndarray, "*documents"]:
    """How many array entries a document of these widths takes, and at least 1."""
    regions = document_widths[..., 0].astype(np.int64) * np.maximum(document_widths[..., 1], 1)
    return np.asarray(np.maximum(regions + document_widths[..., 2:].sum(-1), 1))

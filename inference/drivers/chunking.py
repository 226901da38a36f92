"""Cutting a corpus into chunks of a few fixed shapes, for training and for prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Batch, Sizes, pad, widths

Widths = Int[np.ndarray, "documents fields"]

MAX_DOCUMENT_WIDTH = 2**25
# Another shape costs a compilation, which is worth it only to save this many padded entries.
_WORTH_A_SHAPE = 2**17
_MOST_CPU_ROWS = 1024


class Shape(NamedTuple):
    # As in `widths`.
    room: Int[np.ndarray, " fields"]
    n_documents: int
    # As many, or the next number that the devices can share.
    n_rows: int


class ChunkPlan(NamedTuple):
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
        room, _, n_rows = self.shapes[shape]
        return pad(corpus, merge=self.merge, rows=n_rows, room=room)

    def _cut(
        self, members: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, (_, n_rows, _) in enumerate(self.shapes):
            rows = np.flatnonzero(members == index)
            rows = rows if rng is None else rng.permutation(rows)
            for start in range(0, len(rows), n_rows):
                yield index, rows[start : start + n_rows]


def plan(
    kernel: Kernel,
    corpus: Documents,
    sizes: Sizes,
    *,
    n_devices: int = 1,
    batch_size: int | None = None,
    coarse: bool = False,
) -> ChunkPlan:
    """A stochastic step of `batch_size` gets several chunks. Many corpora share `coarse` shapes."""
    merge, found, n_tokens, dimensions = not kernel.samples, [], 0, 0
    for shard in shards(corpus):
        # Once one document needs bags, no document's regions are merged.
        found.append((checked_widths(shard, merge).astype(np.int32), np.diff(shard.offsets)))
        text = sum(int(counts.matrix.sum()) for counts in (shard.labels, *shard.tags.values()))
        n_tokens += int(shard._region_sizes() @ shard.repeats) + text
        dimensions = 0 if isinstance(shard.regions, Counts) else sizes.n_visual_words
    rooms, unmerged = (np.concatenate(each) for each in zip(*found, strict=True))
    members, shapes = np.empty(len(rooms), np.int8), []
    groups = [np.arange(len(rooms))] if kernel.couples_documents else _like_sized(rooms)
    for index, rows in enumerate(groups):
        room = rooms[rows].max(0).astype(np.int64)
        room[0] = unmerged[rows].max() if merge and room[1] else room[0]
        room = (
            _round_up(np.where(room, np.maximum(room, 4), 0), 0) if coarse else _round_up(room, 3)
        )
        choices = max(sizes.n_topics, sizes.n_text_topics or 0)
        depth = max(room[2] if kernel.picks_labels else choices, dimensions, 1)
        if kernel.samples and not (kernel.picks_labels or dimensions or room[1]):
            depth = -(-depth // 4)  # A sweep works on one position at a time.
        # Each chunk reads and writes whole tables of topics, so it should be larger than they are.
        tables = (sizes.n_labels if kernel.picks_labels else choices) * sizes.n_visual_words
        most = _most_rows(int(depth * entries(room)), tables)
        if kernel.couples_documents:
            n_rows = len(rows)
        elif batch_size:
            n_rows = min(int(_round_up(most // 2 + 1, 0)), -(-batch_size // 2))
            n_rows = n_rows if coarse else min(n_rows, int(_round_up(len(rows), 4)))
        else:
            n_rows = n_devices * _even_rows(-(-len(rows) // n_devices), most)
        shapes.append(Shape(room, n_rows, n_rows + -n_rows % n_devices))
        members[rows] = index
    ends = np.cumsum([len(own) for own, _ in found])
    return ChunkPlan(merge, shapes, np.split(members, ends[:-1]), n_tokens)


def _most_rows(cells_per_row: int, tables: int) -> int:
    cached = cells_per_chunk() // (2 * cells_per_row)
    cached = min(cached, _MOST_CPU_ROWS) if jax.default_backend() == "cpu" else cached
    return int(max(cached, 2 * tables // cells_per_row, 1))


def _even_rows(n_documents: int, most: int) -> int:
    """Equal chunks, in a number that two or four cores can share."""
    n_chunks = -(-n_documents // most)
    n_chunks += -n_chunks % 4 if n_chunks > 2 else 0
    return int(_round_up(-(-n_documents // n_chunks), 3 if n_chunks == 1 else 4))


def _like_sized(rooms: Widths) -> list[Int[np.ndarray, " rows"]]:
    """Group by powers of two, from the largest down, joining groups where that wastes little."""
    size = np.ceil(np.log2(entries(rooms)))
    groups: list[np.ndarray] = []
    for value in np.unique(size)[::-1]:
        rows = np.flatnonzero(size == value)
        if groups and len(rows) * int(entries(rooms[groups[-1]].max(axis=0))) < _WORTH_A_SHAPE:
            groups[-1] = np.concatenate([groups[-1], rows])
        else:
            groups.append(rows)
    return groups


def _round_up(sizes: np.ndarray | int, bits: int) -> np.ndarray:
    """To so many significant bits, or for 0 a power of two, so that like corpora share shapes."""
    highest = np.floor(np.log2(np.maximum(sizes, 1))).astype(np.int64)
    step = 2 ** np.maximum(highest - max(bits - 1, 0), 0)
    return np.asarray(-(-sizes // step) * step)


def cells_per_chunk() -> int:
    """A CPU is fastest on chunks that stay in its cache, an accelerator on large ones."""
    return 2**22 if jax.default_backend() == "cpu" else 2**28


def prediction_chunks(
    corpus: Corpus, merge: bool, depth: int
) -> Iterator[tuple[Int[np.ndarray, " rows"], Batch]]:
    """Row numbers and their batch.

    A batch's shape follows from any one of its documents. The same document therefore meets the
    same compiled code and the same rounding, whatever else is in the corpus.
    """
    rooms = checked_widths(corpus, merge)
    least = np.array([64, 1, 1] + [32] * len(corpus.tags))
    classes = least * 4 ** np.ceil(np.log2(np.maximum(rooms / least, 1)) / 2).astype(np.int64)
    classes[:, 1] *= rooms[:, 1] > 0
    if not isinstance(corpus.regions, Counts):  # A vector is too large to pad as freely.
        classes[:, 0] //= np.where(2 * np.maximum(rooms[:, 0], 64) <= classes[:, 0], 2, 1)
    distinct, which = np.unique(classes, axis=0, return_inverse=True)
    most_rows = 64 if jax.default_backend() == "cpu" else 2048
    for index, room in enumerate(distinct):
        n_rows = int(np.clip(cells_per_chunk() // (depth * entries(room)), 1, most_rows))
        n_rows = 1 << (n_rows.bit_length() - 1)
        members = np.flatnonzero(which == index)
        for start in range(0, len(members), n_rows):
            rows = members[start : start + n_rows]
            yield rows, pad(corpus[rows], merge=merge, rows=n_rows, room=room)


def checked_widths(corpus: Corpus, merge: bool) -> Widths:
    rooms = widths(corpus, merge)
    if (too_long := np.flatnonzero(entries(rooms) > MAX_DOCUMENT_WIDTH)).size:
        raise InputError(
            f"document {corpus.ids[too_long[0]]!r} needs room for more than "
            f"{MAX_DOCUMENT_WIDTH:,} tokens, which is the limit"
        )
    return rooms


def entries(rooms: Int[np.ndarray, "*documents fields"]) -> Int[np.ndarray, "*documents"]:
    regions = rooms[..., 0].astype(np.int64) * np.maximum(rooms[..., 1], 1)
    return np.asarray(np.maximum(regions + rooms[..., 2:].sum(-1), 1))

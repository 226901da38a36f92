"""Cutting a ragged corpus into a few shapes, so that little is padding and little is compiled."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError
from mmtopics.models.batch import Batch, pad, room_for_all, widths

Rooms = Int[np.ndarray, "documents fields"]

MAX_DOCUMENT_WIDTH = 2**25
# Another shape costs a compilation, which is worth it only to save this many padded entries.
_WORTH_A_SHAPE = 2**17


def _cells_per_chunk() -> int:
    """A CPU is fastest on chunks that stay in its cache, an accelerator on large ones."""
    return 2**22 if jax.default_backend() == "cpu" else 2**28


def training_groups(corpus: Corpus, merge: bool, depth: int) -> tuple[Batch, ...]:
    """Documents of like size, as batches with a leading axis of chunks.

    `depth` is how many numbers a kernel holds for each token, such as its number of topics.
    """
    rooms = _checked_widths(corpus, merge)
    groups = []
    for rows in _like_sized(rooms):
        members = corpus[rows]
        room = _round_up(room_for_all(members, merge))
        most_rows = max(_cells_per_chunk() // (depth * int(_entries(room))), 1)
        n_chunks = -(-len(rows) // most_rows)
        n_rows = int(_round_up(np.array(-(-len(rows) // n_chunks))))
        n_chunks = -(-len(rows) // n_rows)
        flat = pad(members, merge=merge, rows=n_chunks * n_rows, room=room)
        groups.append(jax.tree.map(lambda a, n=n_chunks: a.reshape(n, -1, *a.shape[1:]), flat))
    return tuple(jax.device_put(groups))


def prediction_chunks(
    corpus: Corpus, merge: bool, depth: int
) -> Iterator[tuple[Int[np.ndarray, " rows"], Batch]]:
    """Row numbers and their batch.

    A batch's shape follows from any one of its documents. The same document therefore meets the
    same compiled code and the same rounding, whatever else is in the corpus.
    """
    rooms = _checked_widths(corpus, merge)
    least = np.array([64, 1, 1] + [32] * len(corpus.tags))
    classes = least * 4 ** np.ceil(np.log2(np.maximum(rooms / least, 1)) / 2).astype(np.int64)
    classes[:, 1] *= rooms[:, 1] > 0
    if not isinstance(corpus.regions, Counts):  # A vector is too large to pad as freely.
        classes[:, 0] //= np.where(2 * np.maximum(rooms[:, 0], 64) <= classes[:, 0], 2, 1)
    distinct, which = np.unique(classes, axis=0, return_inverse=True)
    most_rows = 64 if jax.default_backend() == "cpu" else 2048
    for index, room in enumerate(distinct):
        n_rows = int(np.clip(_cells_per_chunk() // (depth * _entries(room)), 1, most_rows))
        n_rows = 1 << (n_rows.bit_length() - 1)
        members = np.flatnonzero(which == index)
        for start in range(0, len(members), n_rows):
            rows = members[start : start + n_rows]
            yield rows, pad(corpus[rows], merge=merge, rows=n_rows, room=room)


def _checked_widths(corpus: Corpus, merge: bool) -> Rooms:
    rooms = widths(corpus, merge)
    if (too_long := np.flatnonzero(_entries(rooms) > MAX_DOCUMENT_WIDTH)).size:
        raise InputError(
            f"document {corpus.ids[too_long[0]]!r} needs room for more than "
            f"{MAX_DOCUMENT_WIDTH:,} tokens, which is the limit"
        )
    return rooms


def _entries(rooms: Int[np.ndarray, "*documents fields"]) -> Int[np.ndarray, "*documents"]:
    regions = rooms[..., 0] * np.maximum(rooms[..., 1], 1)
    return np.asarray(np.maximum(regions + rooms[..., 2:].sum(-1), 1))


def _like_sized(rooms: Rooms) -> list[Int[np.ndarray, " rows"]]:
    """Group by powers of two, from the largest down, joining groups where that wastes little."""
    size = np.ceil(np.log2(_entries(rooms)))
    groups: list[np.ndarray] = []
    for value in np.unique(size)[::-1]:
        rows = np.flatnonzero(size == value)
        if groups and len(rows) * _entries(rooms[groups[-1]].max(axis=0)) < _WORTH_A_SHAPE:
            groups[-1] = np.concatenate([groups[-1], rows])
        else:
            groups.append(rows)
    return groups


def _round_up(sizes: Int[np.ndarray, "*any"]) -> Int[np.ndarray, "*any"]:
    """Up to three significant bits, so that like corpora share shapes and compiled code."""
    step = 2 ** np.maximum(np.floor(np.log2(np.maximum(sizes, 1))).astype(np.int64) - 2, 0)
    return np.asarray(-(-sizes // step) * step)

"""The room that documents need, and cutting a corpus into a few shapes for prediction."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError
from mmtopics.models.batch import Batch, pad, widths

Rooms = Int[np.ndarray, "documents fields"]

MAX_DOCUMENT_WIDTH = 2**25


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


def checked_widths(corpus: Corpus, merge: bool) -> Rooms:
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

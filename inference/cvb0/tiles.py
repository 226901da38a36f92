"""A corpus as flat arrays of entries, cut up so that threads never write to the same row.

An entry is one distinct word of one document. The documents are dealt into parts, and so are the
words. A cell holds the entries of one part of each, so the cells on a diagonal share no document
and no word (Yan, Xu and Qi 2009). A cell is cut into tiles, whose entries are updated together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mmtopics.inference.numerics import loops
from mmtopics.models.batch import Data

# A smaller cell would be done sooner than Python can start the next one. A cell's number must fit
# in a byte, which is the fastest to sort.
_FEWEST_IN_CELL, _MOST_PARTS = 12_000, 16
# A tile's arrays should stay in a core's cache.
_MOST_IN_TILE = 512
# Entries that are updated together do not see each other's changes, so a cell has a few tiles.
_FEWEST_TILES = 4
# An accelerator wants them large. With only four, its topics are worse than a CPU's.
_ACCELERATOR_TILES = 16


class Cell(NamedTuple):
    """Each entry's row in its parts' tables, its modality, and its count. Padding counts 0."""

    documents: Int[Data, "tiles entries"]
    words: Int[Data, "tiles entries"]
    modalities: Int[Data, "tiles entries"]
    weights: Float[Data, "tiles entries"]


class Tiled:
    """Tables of counts with the same rows, one for each modality, as cells of equal shape.

    Attributes:
        cells: The cell for each part of the documents, and each part of the words.
        n_documents, n_words: The rows of one part's table.
        word_parts, word_rows: Where each word is, through all the modalities in turn.
    """

    def __init__(self, tables: Sequence[sparse.csr_array], rng: np.random.Generator) -> None:
        whole = sparse.hstack(tables, format="csr").tocoo()
        self.vocabularies = np.array([table.shape[1] for table in tables])
        self.lengths, self.word_totals = whole.sum(1), whole.sum(0)
        self.n_parts = n = _n_parts(whole.nnz)
        self.n_documents, self.n_words = (-(-length // n) for length in whole.shape)
        document_rows, document_parts = _dealt(whole.row, whole.shape[0], n)
        self.word_rows, self.word_parts = _dealt(whole.col, whole.shape[1], n)
        modalities = np.repeat(np.arange(len(tables), dtype=np.int32), self.vocabularies)

        # A shuffle keeps a document's entries out of the same tile.
        order = rng.permutation(whole.nnz)
        owners = (document_parts[whole.row] * n + self.word_parts[whole.col]).astype(np.uint8)
        order = order[np.argsort(owners[order], kind="stable")]
        sizes = np.bincount(owners, minlength=n * n)
        shape = _tiles_for(int(sizes.max()))

        def cell(entries: np.ndarray) -> Cell:
            rows, columns = whole.row[entries], whole.col[entries]
            fields = document_rows[rows], self.word_rows[columns], modalities[columns]
            more = 0, shape[0] * shape[1] - len(entries)
            weights = whole.data[entries].astype(float)
            return Cell(*(np.pad(own, more).reshape(shape) for own in (*fields, weights)))

        cells = list(map(cell, np.split(order, np.cumsum(sizes)[:-1])))
        self.cells = [cells[start : start + n] for start in range(0, n * n, n)]


def _n_parts(n_entries: int) -> int:
    """It does not depend on the cores, so the result does not either."""
    n_parts = 2
    while loops.on_cpu() and n_parts < _MOST_PARTS:
        if n_entries < _FEWEST_IN_CELL * (2 * n_parts) ** 2:
            break
        n_parts *= 2
    return n_parts


def _dealt(owners: np.ndarray, n_owners: int, n_parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Each owner's row and part, when they are dealt out in order of their numbers of entries."""
    ranks = np.empty(n_owners, np.int32)
    ranks[np.argsort(-np.bincount(owners, minlength=n_owners), kind="stable")] = range(n_owners)
    return np.divmod(ranks, n_parts)


def _tiles_for(n_entries: int) -> tuple[int, int]:
    """The number of tiles, and the entries in each."""
    if loops.on_cpu():
        n_tiles = max(_FEWEST_TILES, -(-n_entries // _MOST_IN_TILE))
    else:
        n_tiles = _ACCELERATOR_TILES
    return n_tiles, max(-(-n_entries // n_tiles), 1)

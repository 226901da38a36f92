"""A checked table of word counts with its vocabulary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from mmtopics.corpus import frames, word_lists
from mmtopics.corpus.arrays import numbers, require_present
from mmtopics.corpus.names import name_key, tidy, told_apart
from mmtopics.errors import InputError, listing

# Samplers count in 32-bit integers.
MAX_COUNT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each word occurs in each row, as in a corpus's `labels` and `tags`.

    Attributes:
        matrix: The rows × vocabulary counts: int64, with sorted indices and no stored zero.
        names: The word of each column, or None if the columns have no names.
    """

    matrix: sparse.csr_array
    names: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, table: Any, names: Any = None, what: str = "counts", *, fractions: bool = False
    ) -> "Counts":
        """Check a rows × vocabulary array, sparse matrix or data frame, or count lists of words.

        With `fractions`, counts need not be whole.
        """
        if isinstance(table, Counts):
            return table
        (table, headings), names = frames.unpacked(table, what), frames.in_column_order(names, what)
        if word_lists.lists_words(table):
            table, names = word_lists.tabulated(table, names, what)
        matrix = _checked_matrix(table, what, fractions)
        if headings is not None:
            matrix, names = _by_heading(matrix, headings, names, what)
        return cls(matrix, _checked_names(names, matrix.shape[1], what))

    @classmethod
    def of_ids(
        cls, ids: Any, n_words: int, names: Sequence[str] | None = None, what: str = "words"
    ) -> "Counts":
        """Make a row for each word id, which holds that word once."""
        ids = numbers(ids, what)
        require_present(ids, what)
        wrong = ~((ids >= 0) & (ids < n_words) & (ids == np.floor(ids)))
        if wrong.any():
            raise InputError(
                f"{what}: word id {ids[wrong][0]} is not a whole number from 0 to {n_words - 1}"
            )
        entries = np.ones(len(ids), np.int64), ids.astype(np.int64), np.arange(len(ids) + 1)
        matrix = sparse.csr_array(entries, shape=(len(ids), n_words))
        return cls(matrix, _checked_names(frames.in_column_order(names, what), n_words, what))

    @classmethod
    def empty(cls, n_rows: int, n_words: int = 0) -> "Counts":
        """Make a table of this shape in which no word occurs."""
        return cls(sparse.csr_array((n_rows, n_words), dtype=np.int64))

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def n_words(self) -> int:
        """The size of the vocabulary."""
        return int(self.matrix.shape[1])

    @property
    def words(self) -> tuple[str, ...]:
        """The names, or the column numbers as text where none were given."""
        return self.names if self.names is not None else tuple(map(str, range(self.n_words)))

    def row_totals(self) -> Int[np.ndarray, " rows"]:
        """The number of tokens in each row."""
        return np.asarray(self.matrix.sum(axis=1))

    def word_totals(self) -> Int[np.ndarray, " words"]:
        """How often each word occurs in all the rows together."""
        return np.asarray(self.matrix.sum(axis=0))

    def presence(self) -> Bool[np.ndarray, "rows words"]:
        """Whether each word occurs in each row, as a dense array."""
        return np.asarray(self.matrix.astype(bool).toarray())

    def named_rows(self) -> list[tuple[str, ...]]:
        """List the words that occur in each row.

        Returns:
            A tuple for each row, with each of its words once, in the order of the columns.
        """
        names = self.words
        return [tuple(names[column] for column in row) for row in self.matrix.tolil().rows]

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Counts":
        """Select these rows, and keep the whole vocabulary."""
        return Counts(self.matrix[rows], self.names)


def _by_heading(
    matrix: sparse.csr_array, headings: list[Any], names: list[Any] | None, what: str
) -> tuple[sparse.csr_array, list[Any] | None]:
    """A frame's headings name its columns, unless they are numbers or other names are given."""
    own = told_apart(list(map(str, headings)))
    if names is None:
        if set(headings) != set(range(len(headings))):
            return matrix, own
        return matrix[:, np.argsort(headings)].sorted_indices(), None
    wanted = [name_key(str(name)) for name in names]
    column = {name_key(heading): index for index, heading in enumerate(own)}
    if len(wanted) == len(headings) and set(wanted) == column.keys():
        return matrix[:, [column[name] for name in wanted]].sorted_indices(), names
    # Other names replace the headings, unless that would give one column's name to another.
    moved = [key for at, key in enumerate(wanted) if column.get(key, at) != at]
    if moved and len(wanted) == len(headings) and isinstance(headings[column[moved[0]]], str):
        strangers = [own[index] for key, index in column.items() if key not in wanted]
        raise InputError(
            f"{what}: the headings are in another order than the names, "
            f"and {listing(strangers)} not among those"
        )
    return matrix, names


def _checked_matrix(table: Any, what: str, fractions: bool) -> sparse.csr_array:
    """A table as a sparse matrix. The error for a wrong count names its row and column."""
    if not sparse.issparse(table):
        table = numbers(table, what)
        table = table.astype(np.float32) if table.dtype == np.float16 else table
    if table.ndim != 2:
        raise InputError(f"{what}: expected rows × vocabulary, not shape {table.shape}")
    if sparse.issparse(table) and table.format in ("csr", "csc"):
        # SciPy does not check the indices of these formats, and JAX would silently clamp one that
        # is out of range.
        size = table.shape[1 if table.format == "csr" else 0]
        outside = table.indices[(table.indices < 0) | (table.indices >= size)]
        if outside.size:
            raise InputError(f"{what}: word id {outside[0]} is outside 0 to {size - 1}")
    entries = sparse.coo_array(table)
    values = numbers(entries.data, what).astype(np.float64)
    for fault, wrong in {
        "NaN or missing": np.isnan(values),
        "negative": values < 0,
        f"above the limit of {MAX_COUNT:,}": values > MAX_COUNT,
        "fractional": (is_part := values != np.floor(values)) & (not fractions),
    }.items():
        if wrong.any():
            at = wrong.argmax()
            raise InputError(
                f"{what}: the count in row {entries.row[at]}, column {entries.col[at]} "
                f"is {fault} ({values[at]:g}); counts are whole numbers"
            )
    values = values if is_part.any() else values.astype(np.int64)
    matrix = sparse.csr_array((values, entries.coords), shape=entries.shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _checked_names(names: Sequence[str] | None, n_words: int, what: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    tidied = tuple(tidy(str(name)) for name in names)
    if len(tidied) != n_words:
        raise InputError(f"{what}: {len(tidied)} names for {n_words} columns")
    if repeated := [key for key, uses in Counter(map(name_key, tidied)).items() if uses > 1]:
        raise InputError(f"{what}: more than one column is named {listing(repeated)}")
    return tidied

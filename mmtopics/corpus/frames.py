"""Taking data frames, series and other containers apart, whichever library made them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics.corpus.arrays import as_narwhals, columns_of, is_missing, numbers
from mmtopics.corpus.word_lists import lists_words
from mmtopics.errors import InputError, listing


def unpacked(table: Any, what: str) -> tuple[Any, list[Any] | None]:
    """The table as a matrix or a list of rows, and its headings if it is a frame of numbers."""
    if _is_sparse_frame(table):
        return table.sparse.to_coo(), as_narwhals(table, what).columns
    if (columns := columns_of(table, what)) is None:
        return rows_of(table, what), None
    if len(columns) == 1:
        (only,) = columns.values()
        if np.asarray(only).dtype.kind in "OUST" and lists_words(rows := rows_of(only, what)):
            return rows, None
    arrays = {}
    for name, column in columns.items():
        with suppress(InputError):
            arrays[name] = numbers(column, what)
    if others := [str(name) for name in columns if np.ndim(arrays.get(name, 0)) != 1]:
        if len(columns) == 1:
            return rows_of(only, what), None
        raise InputError(
            f"{what}: the columns {listing(others)} do not hold numbers; give "
            "only the counts, or one column of word lists"
        )
    matrix = np.stack(list(arrays.values()), axis=1) if arrays else np.zeros((len(table), 0))
    return matrix, list(columns)


def _is_sparse_frame(table: Any) -> bool:
    """Whether it is a pandas frame in which every column leaves out its zeros."""
    if not (hasattr(table, "iloc") and table.ndim == 2 and table.shape[1]):
        return False
    fills = (getattr(kind, "fill_value", None) for kind in table.dtypes)
    return all(not is_missing(fill) and fill == 0 for fill in fills)


def rows_of(table: Any, what: str) -> Any:
    """Anything but a frame, as a matrix or a list of rows. A mask stays, or becomes None."""
    if (series := as_narwhals(table, what)) is not None:
        return series.to_list()
    if hasattr(table, "to_pylist"):
        return table.to_pylist()
    if hasattr(table, "__array__"):
        # Each row of a np.matrix would be a matrix again.
        array = np.asarray(table) if isinstance(table, np.matrix) else np.asanyarray(table)
        return array.tolist() if array.dtype.kind in "OUST" else array
    is_rows = isinstance(table, Iterable) and not isinstance(table, str | bytes | Mapping)
    if not is_rows or sparse.issparse(table):
        return table
    return [list(row) if isinstance(row, Iterator) else row for row in table]


def documents_of(table: Any, what: str) -> Sequence[Any]:
    """The entry of each document, where each is an array of its own."""
    if isinstance(table, Mapping):
        raise InputError(f"{what}: give a list in the order of the documents, not a dict")
    if (columns := columns_of(table, what)) is not None:
        if len(columns) != 1:
            raise InputError(f"{what}: give a list with an array for each document, or one column")
        (table,) = columns.values()
    rows: Sequence[Any] = rows_of(table, what)
    return rows


def in_column_order(names: Any, what: str) -> Any:
    """Names as a list. They may be a dict from column to word, as gensim's, or the reverse."""
    if not isinstance(names, Mapping):
        return None if names is None else list(names)
    by_column = dict(names.items())
    if not all(isinstance(key, Integral) for key in by_column):
        by_column = {column: word for word, column in by_column.items()}
    if set(by_column) != set(range(len(names))):
        raise InputError(f"{what}: a dict of names must number its words from 0, with no gap")
    return [by_column[column] for column in range(len(names))]

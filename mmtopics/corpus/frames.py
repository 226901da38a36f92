"""Taking data frames, series and other containers apart, whichever library made them."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics.errors import InputError, listing


def _narwhals(table: Any) -> Any:
    """The table as a Narwhals frame or series, or None if it is neither."""
    if isinstance(table, list | tuple | dict | np.ndarray | None) or sparse.issparse(table):
        return None
    import narwhals

    found = narwhals.from_native(table, pass_through=True, allow_series=True)
    if isinstance(found, narwhals.LazyFrame):
        return found.collect()
    return found if isinstance(found, narwhals.DataFrame | narwhals.Series) else None


def unpacked(table: Any, what: str) -> tuple[Any, list[Any] | None]:
    """The table as a matrix or a list of rows, and its headings if it is a frame of numbers."""
    frame = _narwhals(table)
    if hasattr(frame, "columns"):
        kinds = frame.schema.items()
        others = [name for name, kind in kinds if not (kind.is_numeric() or kind.is_boolean())]
        if hasattr(table, "sparse"):  # pandas has this accessor only for a sparse frame.
            return table.sparse.to_coo(), frame.columns
        if not others:
            return _as_floats(frame), frame.columns
        if len(frame.columns) > 1:
            raise InputError(
                f"{what}: the columns {listing(list(map(str, others)))} do not hold numbers; give "
                "only the counts, or one column of word lists"
            )
        frame = frame.get_column(others[0])
    if frame is not None:
        return frame.to_list(), None
    if hasattr(table, "to_pylist"):
        return table.to_pylist(), None
    if hasattr(table, "__array__"):
        array = np.asarray(table)
        return (array.tolist() if array.dtype.kind in "OUST" else array), None
    is_rows = isinstance(table, Iterable) and not isinstance(table, str | bytes | Mapping)
    if not is_rows or sparse.issparse(table):
        return table, None
    return [list(row) if isinstance(row, Iterator) else row for row in table], None


def _as_floats(frame: Any) -> np.ndarray:
    """A missing value becomes NaN."""
    import narwhals

    columns = [own.cast(narwhals.Float64).to_numpy() for own in frame.iter_columns()]
    return np.stack(columns, axis=1) if columns else np.zeros((len(frame), 0))


def named_columns(table: Any) -> Any:
    """A data frame as a dict of arrays. Anything else is returned as it is."""
    frame = _narwhals(table)
    if not hasattr(frame, "columns"):
        return table
    return {own.name: np.array(own.to_list()) for own in frame.iter_columns()}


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


def require_same_order(**tables: Any) -> None:
    """Rows are matched by position, so refuse pandas tables that list the same rows differently."""
    indexed = {name: own.index for name, own in tables.items() if hasattr(own, "iloc")}
    for name, index in indexed.items():
        first, order = next(iter(indexed.items()))
        if not index.equals(order) and len(index) == len(order) and set(index) == set(order):
            raise InputError(
                f"{name} has the rows of {first} in another order; give {name}.loc[{first}.index]"
            )

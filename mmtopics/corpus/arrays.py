"""Turning numbers, however a library holds them, into a plain array. A missing one becomes NaN."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Num
from scipy import sparse

from mmtopics.errors import InputError, warn

_PLAIN = int, float, np.number, np.bool_
# Rounding matters once it moves a value by this share of its column's range.
_NOTICEABLE = 1e-3
# A range that is below this share of the largest value is itself only rounding, in float64.
_NOISE = 1e-13


class _NotNumberError(Exception):
    """Its argument is the value that is no number."""


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, NumPy's `masked`, pandas's NA, or a NaT."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def as_narwhals(table: Any, what: str) -> Any:
    """The table as a Narwhals frame or series, or None if it is neither."""
    if isinstance(table, list | tuple | dict | np.ndarray | None) or sparse.issparse(table):
        return None
    import narwhals

    try:
        found = narwhals.from_native(table, pass_through=True, allow_series=True)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"{what}: columns share a name. {' '.join(str(error).split())}") from None
    if isinstance(found, narwhals.LazyFrame):
        return found.collect()
    return found if isinstance(found, narwhals.DataFrame | narwhals.Series) else None


def columns_of(table: Any, what: str) -> dict[Any, Any] | None:
    """The columns of a data frame or a structured array, by name. Of anything else, None."""
    if isinstance(table, np.ndarray) and table.dtype.names:
        return {name: table[name] for name in table.dtype.names}
    if hasattr(frame := as_narwhals(table, what), "columns"):
        return {own.name: own.to_native() for own in frame.iter_columns()}
    return None


def numbers(values: Any, what: str) -> Num[np.ndarray, "..."]:
    """The values as a plain numeric array, or an InputError whose message begins with `what`.

    Whatever is marked as missing becomes NaN, so a caller needs only one test to refuse it.
    """
    try:
        return _array(values, what)
    except _NotNumberError as error:
        (value,) = error.args
    if isinstance(value, Mapping):
        raise InputError(
            f"{what}: expected numbers, not a dict; rows are matched by position, so list its "
            "values in the order of the documents, as in [values[id] for id in corpus.ids]"
        )
    rows = values.to_pylist() if hasattr(values, "to_pylist") else values
    gaps = [row for row, own in enumerate(rows) if is_missing(own)] if np.iterable(rows) else []
    also = f", and row {gaps[0]} is missing" if gaps else ""
    raise InputError(f"{what}: expected numbers, not {value!r:.50}{also}")


def _array(values: Any, what: str) -> np.ndarray:
    if is_missing(values):
        return np.array(np.nan)
    if isinstance(values, list | tuple | range):
        return _stacked(values, what)
    if isinstance(values, Real | Decimal) and not isinstance(values, np.generic):
        is_small = isinstance(values, int) and abs(values) < 2**63
        return np.array(values if is_small else float(values))
    if isinstance(values, str | bytes | Mapping):
        raise _NotNumberError(values)
    if sparse.issparse(values):
        return _array(values.toarray(), what)
    if columns := columns_of(values, what):
        each = [_array(own, what) for own in columns.values()]
        if any(own.ndim > 1 for own in each) and len(each) == 1:
            return each[0]
        return _stacked(each, what).swapaxes(0, 1)
    if hasattr(values, "to_pylist") and getattr(values, "null_count", None):
        return _array(values.to_pylist(), what)  # So that no null of Arrow's is filled in.
    return _of(values, what)


def _of(values: Any, what: str) -> np.ndarray:
    """The numbers in one array, or in something that NumPy takes for one."""
    array = np.asanyarray(values)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # Such as bfloat16.
        array = array.astype(np.float32)
    if array.dtype.kind == "O" and array.ndim:
        return _stacked(array.tolist(), what)  # Here, a masked entry becomes None.
    if array.dtype.kind not in "biuf":
        raise _NotNumberError(np.asarray(array).flat[0] if array.size else array.dtype)
    plain = np.asarray(array, array.dtype.newbyteorder("="))
    return np.where(np.ma.getmask(array), np.nan, plain) if np.ma.is_masked(array) else plain


def _stacked(items: Any, what: str) -> np.ndarray:
    """One array of a list. NumPy itself would drop the masks of the list's rows."""
    are_plain = all(issubclass(kind, _PLAIN) for kind in set(map(type, items)))
    if are_plain and (array := np.array(items)).dtype.kind in "biuf":
        return array
    labelled = [own.index for own in items if hasattr(own, "iloc")]
    if not all(index.equals(labelled[0]) for index in labelled):
        raise InputError(f"{what}: the rows are Series whose indexes differ; give one DataFrame")
    rows = [_array(item, what) for item in items]
    # One mark may stand for a whole row that is missing.
    shapes = {row.shape for row in rows if row.ndim or not np.isnan(row)} or {()}
    if len(shapes) > 1:
        raise InputError(f"{what}: rows differ in length")
    (shape,) = shapes
    return np.stack([row if row.shape == shape else np.full(shape, np.nan) for row in rows])


def first_row(marked: np.ndarray) -> int | None:
    """The first row in which anything is marked, or None."""
    return int(np.argwhere(np.atleast_1d(marked))[0, 0]) if marked.any() else None


def require_present(array: np.ndarray, what: str) -> None:
    """Refuse a result of `numbers` in which a value is missing."""
    if (row := first_row(np.isnan(array))) is not None:
        raise InputError(f"{what}: row {row} is missing a value (NaN, null or masked)")


def warn_of_rounding(table: Num[np.ndarray, "rows ..."], what: str) -> None:
    """Warn if float32 would blur the differences within a column, as with timestamps."""
    if not table.size or np.can_cast(table.dtype, np.float32):
        return
    exact, rounded = table.astype(float), table.astype(np.float32)
    rounded[np.abs(rounded) < np.finfo(np.float32).tiny] = 0  # As JAX does.
    errors, spans = np.abs(exact - rounded), np.ptp(exact, axis=0)
    is_blurred = (errors > _NOTICEABLE * spans) & (spans > _NOISE * np.abs(exact).max())
    if is_blurred.any():
        at = tuple(np.argwhere(is_blurred)[0])
        warn(
            f"{what}: float32 rounds {exact[at]} to {float(rounded[at])}, which blurs the "
            "differences between the rows; subtract their mean, and divide by their spread"
        )

"""Checking and joining a corpus's extras: each document's numbers, categories and dates."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Num, Shaped

from mmtopics.corpus import dates
from mmtopics.corpus.arrays import columns_of, first_row, is_missing, numbers, warn_of_rounding
from mmtopics.corpus.counts import MAX_COUNT
from mmtopics.corpus.frames import rows_of
from mmtopics.corpus.names import tidy
from mmtopics.errors import InputError, listing

# A category is text, and a date is a `dates.DATE`. Each has one value for a document.
ExtraTables = Mapping[str, np.ndarray]

# The one extra that a model with a formula is given.
DESIGN = "design matrix"
_LONGEST_CATEGORY = 200
_NUMBER = re.compile(r"[-+−$€£¥\s]*[.,]?\d[\d.,'_\s]*([eE][-+−]?\d+)?\s?[%$€£]?|[-+]?(inf|Inf)")


class Category(str):
    """Text that is known to name a category, even if it looks like a number or a date."""


def kind_of(table: np.ndarray) -> str:
    """What an extra holds: "categories", "dates" or "numbers"."""
    return {"U": "categories", "M": "dates"}.get(table.dtype.kind, "numbers")


def checked_extras(extras: Any) -> ExtraTables:
    """Each as categories, dates or finite numbers. Whole numbers stay whole, to be classes."""
    if extras is None:
        return {}
    if (columns := columns_of(extras, "extras")) is not None:
        extras = columns
    if not hasattr(extras, "keys") or not all(isinstance(name, str) for name in extras):
        raise InputError("extras: give a dict of names and arrays, such as {'stars': [3, 5]}")
    return {name: _checked(extras[name], f"extras[{name!r}]") for name in sorted(extras)}


def _checked(values: Any, what: str) -> Shaped[np.ndarray, "documents *_"]:
    try:
        array = numbers(values, what)
    except InputError:
        rows = rows_of(values, what)
        if _is_declared_categorical(values):
            rows = [own if is_missing(own) else Category(own) for own in rows]
        if (found := _categories_or_dates(rows, what)) is None:
            raise
        return found
    return _checked_numbers(array, what)


def _is_declared_categorical(column: Any) -> bool:
    """Whether pandas, Polars or Arrow holds it as categories."""
    kind = str(getattr(column, "dtype", getattr(column, "type", "")))
    return kind.lower().startswith(("categor", "enum", "dictionary"))


def _categories_or_dates(rows: Any, what: str) -> np.ndarray | None:
    """None if the rows are neither. Text that spells numbers was more likely read wrongly."""
    if not (isinstance(rows, list) or np.ndim(rows) == 1):
        return None
    is_gap = [is_missing(own) or (isinstance(own, str) and not own.strip()) for own in rows]
    filled = [own for own, gap in zip(rows, is_gap, strict=True) if not gap]
    is_text = all(isinstance(own, str) for own in filled)
    if not (is_text or all(map(dates.is_date, filled))):
        return None
    if any(is_gap):
        raise InputError(
            f"{what}: row {is_gap.index(True)} is missing a value; fill it in, or leave the "
            "document out"
        )
    if not is_text:
        return np.array(list(map(dates.as_date, rows)), dates.DATE)
    texts = list(map(tidy, rows))
    if not all(isinstance(own, Category) for own in rows):
        if dates.look_like_dates(texts):
            return _dates_in(texts, what)
        if look_like_numbers(texts):
            return None
    if (row := first_row(np.array(list(map(len, texts))) > _LONGEST_CATEGORY)) is not None:
        raise InputError(
            f"{what}: row {row} has over {_LONGEST_CATEGORY} characters, too many for a category"
        )
    return np.array(texts, str)


def look_like_numbers(texts: Sequence[str]) -> bool:
    """Whether most texts are written as numbers, plain or not, such as "1.234,5" or "$12"."""
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) > len(texts)


def _dates_in(texts: Sequence[str], what: str) -> np.ndarray:
    order, found = dates.order_of(texts), dict[str, np.datetime64]()
    for text in dict.fromkeys(texts):
        try:
            found[text] = dates.parsed_date(text, order)
        except InputError as error:
            raise InputError(f"{what}: in row {texts.index(text)}, {error}") from None
    return np.array([found[text] for text in texts], dates.DATE)


def _checked_numbers(array: np.ndarray, what: str) -> Num[np.ndarray, "documents *_"]:
    if not array.ndim or 0 in array.shape[1:]:
        raise InputError(f"{what}: expected a number or a row of them for each document")
    if (row := first_row(np.isnan(array))) is not None:
        raise InputError(
            f"{what}: row {row} holds nan or another mark of a missing value; fill it in, or leave "
            "the document out. A response may instead hold any number there, if a second extra "
            "marks the known ones and is passed to numpyro.sample as obs_mask="
        )
    is_whole = array.dtype.kind != "f"
    # JAX holds them in 32 bits, so they must fit.
    limit = MAX_COUNT if is_whole else float(np.finfo(np.float32).max)
    if (wrong := np.argwhere(np.abs(array.astype(float)) > limit)).size:
        raise InputError(
            f"{what}: row {wrong[0, 0]} holds {array[tuple(wrong[0])]}, which is beyond "
            f"±{limit:.3g}; rescale it"
        )
    warn_of_rounding(array, what)
    if is_whole:
        return array.astype(np.int64)
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


def joined_extras(parts: Sequence[ExtraTables]) -> ExtraTables:
    """The extras of several corpora, end to end."""
    names = sorted({name for part in parts for name in part})

    def form(table: np.ndarray | None) -> Any:
        return None if table is None else (kind_of(table), table.shape[1:])

    if unlike := [name for name in names if len({form(part.get(name)) for part in parts}) > 1]:
        raise InputError(
            f"the parts of a corpus must all have {listing(unlike)}, in one shape and of one kind"
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in names}

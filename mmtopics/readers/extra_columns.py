"""Turning a table's columns into extras: numbers, dates or categories."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mmtopics.corpus import dates
from mmtopics.corpus.extras import Category, look_like_numbers
from mmtopics.corpus.names import tidy
from mmtopics.errors import InputError, warn
from mmtopics.readers.number_columns import YES_OR_NO, numbers_in

Value = int | float | Category | np.datetime64

# What R, pandas, SQL and spreadsheets write for a missing value. Each may also name a category.
_MARKS_OF_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", ".", "-"}


def kind_of_column(cells: Sequence[str], remembered: str | None) -> str:
    """Either "numbers", "categories", "dates", or dates with the "day first" or "month first"."""
    if remembered in ("numbers", "categories"):
        return remembered
    filled = [cell for cell in cells if cell and cell.lower() not in _MARKS_OF_MISSING]
    if remembered or (filled and dates.look_like_dates(filled)):
        return dates.order_of(filled) or remembered or "dates"
    # Among more categories, yes and no are answers and no numbers.
    others = [cell for cell in filled if cell.casefold() not in YES_OR_NO]
    return "numbers" if not others or look_like_numbers(others) else "categories"


def values_in(heading: str, cells: Sequence[str], ids: Sequence[str], kind: str) -> Sequence[Value]:
    """Parse a column of this kind. `ids` names each cell's row in messages."""
    if kind == "numbers":
        return numbers_in(heading, cells, ids)
    order = cast(dates.Order | None, None if kind == "dates" else kind)
    found: dict[str, Any] = {}
    for cell, name in zip(cells, ids, strict=True):
        if cell in found:
            continue
        try:
            if not cell:
                raise InputError("it is empty")
            is_category = kind == "categories"
            found[cell] = Category(tidy(cell)) if is_category else dates.parsed_date(cell, order)
        except InputError as error:
            noun = "category" if kind == "categories" else "date"
            raise InputError(
                f"the column {heading!r} needs a {noun} for {name!r}, but {error}"
            ) from None
        if cell.lower() in _MARKS_OF_MISSING:
            warn(
                f"{cell!r} in the column {heading!r} is read as a category, first for {name!r}; "
                "if it marks a missing value, fill it in or remove those rows"
            )
    return [found[cell] for cell in cells]

"""Parsing a table's columns of numbers."""

import math
import re
from collections.abc import Sequence

from mmtopics.errors import InputError

YES_OR_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}
# "1,234" is 1234 in some countries and 1.234 in others.
_DOUBTFUL_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_DOUBTFUL_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


def numbers_in(heading: str, cells: Sequence[str], files: Sequence[str]) -> list[int | float]:
    """Parse a column's cells as numbers. `files` names each cell's row in error messages."""
    texts = [cell.replace("−", "-") for cell in cells]
    commas = [text for text in texts if _DECIMAL_COMMA.fullmatch(text)]
    if not all(map(_DOUBTFUL_COMMA.fullmatch, commas)) and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    numbers = list(map(_number, texts))
    for number, cell, file in zip(numbers, cells, files, strict=True):
        if not math.isfinite(number):
            fault = f"{cell[:40]!r} is not a plain number such as 1234.5" if cell else "it is empty"
            raise InputError(f"the column {heading!r} needs a number for {file!r}, but {fault}")
    is_whole = all(number.is_integer() and abs(number) < 2**31 for number in numbers)
    return [int(number) if is_whole else number for number in numbers]


def require_plain_points(columns: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Refuse a column whose points may part thousands, since another has decimal commas."""
    with_commas = (cell for _, cells in columns for cell in cells if "," in cell)
    if not any(map(_DECIMAL_COMMA.fullmatch, with_commas)):
        return
    for heading, cells in columns:
        points = [cell for cell in cells if "." in cell]
        if points and all(map(_DOUBTFUL_POINT.fullmatch, points)):
            raise InputError(
                f"{points[0]!r} in the column {heading!r} may be thousands, since other numbers "
                "have a decimal comma; save the numbers without a thousands separator"
            )


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether most of a column's filled cells are numbers, so that any other is a mistake."""
    filled = [cell.replace("−", "-").replace(",", ".") for cell in cells if cell]
    return 2 * sum(math.isfinite(_number(cell)) for cell in filled) > len(filled)


def _number(text: str) -> float:
    try:
        return float(YES_OR_NO.get(text.casefold(), text))
    except ValueError:
        return math.nan

"""Turning a table's cells into labels or tags."""

import re
from collections.abc import Sequence

from mmtopics.corpus.names import name_key, tidy
from mmtopics.errors import InputError, listing, warn

_FLAG_WORDS = {"true": "1", "yes": "1", "x": "1", "false": "0", "no": "0", "": "0"}
# As in "New York, NY" and "1,000", where a comma may belong to the label.
_COMMA_OF_PROSE = re.compile(r",\s|\d,\d")


def split_lists(cells: Sequence[str], separator: str | None) -> list[list[str]]:
    """Split a column's cells at each character of `separator`. If None, it is guessed."""
    marks = _guess_separator(cells) if separator is None else separator.strip() or separator
    pattern = re.compile(f"[{re.escape(marks)}\r\n\0]")
    lists = [[word for word in map(tidy, pattern.split(cell)) if word] for cell in cells]
    if separator is None:
        _warn_of_unsplit({word for words in lists for word in words})
    return lists


def holds_flags(cells: Sequence[str]) -> bool:
    """Whether a column says yes or no to the label in its heading."""
    return any(cells) and all(_flag_value(cell) in (0, 1) for cell in set(cells))


def is_set(flag: str) -> bool:
    """Whether a yes-or-no cell says yes, as "1", "true", "yes" and "x" do."""
    return _flag_value(flag) == 1


def _flag_value(cell: str) -> float | None:
    try:
        return float(_FLAG_WORDS.get(cell.casefold(), cell).replace(",", "."))
    except ValueError:
        return None


def _guess_separator(cells: Sequence[str]) -> str:
    for mark in ";|":
        if any(mark in cell for cell in cells):
            return mark
    if doubtful := next(filter(_COMMA_OF_PROSE.search, cells), None):
        raise InputError(
            f"{doubtful[:60]!r} may be one item or several; pass --separator ';,' to split at "
            "commas, or --separator ';' to keep them"
        )
    return ","


def _warn_of_unsplit(words: set[str]) -> None:
    known = set(map(name_key, words))
    joined = [
        word
        for word in sorted(words)
        if len(parts := re.split("[,|]", word)) > 1 and known.issuperset(map(name_key, parts))
    ]
    if joined:
        warn(
            f"{listing(joined)} kept whole, though the parts also occur alone; "
            "--separator ';,|' splits at all three marks"
        )

"""Turning a table's cells into labels or tags."""

import re
from collections.abc import Sequence

from mmtopics.corpus.names import name_key, tidy
from mmtopics.errors import InputError, listing, warn
from mmtopics.readers import nested
from mmtopics.readers.prose import is_sentence

_FLAG_WORDS = {"true": "1", "yes": "1", "x": "1", "false": "0", "no": "0", "": "0"}
# As in "New York, NY" and "1,000", where a comma may belong to the label.
_COMMA_OF_PROSE = re.compile(r",\s|\d,\d")
# The semicolons, bars and commas of Chinese, Japanese and Arabic.
_SEMICOLONS, _BARS, _OTHER_COMMAS = ";；؛", "|｜", "，、､،"
_NUMBERS = re.compile(r"[\d ]*")


def split_lists(cells: Sequence[str], separator: str | None) -> list[list[str]]:
    """Split a column's cells at each character of `separator`. If None, it is guessed.

    A cell may also be a list, as a program writes one.
    """
    are_all_lists = all(map(nested.is_bracketed, filter(None, cells)))
    is_list = nested.is_bracketed if are_all_lists else nested.has_quoted_items
    plain = [cell for cell in cells if not is_list(cell)]
    marks = _guess_separator(plain) if separator is None else separator.strip() or separator
    pattern = re.compile(f"[{re.escape(marks)}\r\n\0]")
    items = (nested.listed_in(cell) if is_list(cell) else pattern.split(cell) for cell in cells)
    lists = [[word for word in map(tidy, own) if word] for own in items]
    if separator is None and any(plain):
        _warn_of_unsplit({word for words in lists for word in words})
        _warn_of_spaces(lists)
    return lists


def separator_like(cells: Sequence[str], lists: Sequence[Sequence[str]]) -> str:
    """A separator for later tables, given a column and its `split_lists`.

    It has each usual mark that no item holds, so a cell is split alike whatever the others have.
    """
    held = "".join(item for own in lists for item in own)
    marks = "".join(m for m in _SEMICOLONS + _BARS + "," + _OTHER_COMMAS if m not in held)
    is_by_spaces = all(map(_NUMBERS.fullmatch, cells)) and any(" " in cell for cell in cells)
    return marks.replace(",", " ,") if is_by_spaces else marks or "\n"


def holds_flags(cells: Sequence[str]) -> bool:
    """Whether a column says yes or no to the label in its heading. −1 is no."""
    return any(cells) and all(_flag_value(cell) in (-1, 0, 1) for cell in set(cells))


def has_three_flags(cells: Sequence[str]) -> bool:
    """Whether a column has both −1 and 0, of which one must mean something other than no."""
    return {-1, 0} <= {_flag_value(cell) for cell in set(cells) if cell}


def is_set(flag: str) -> bool:
    """Whether a yes-or-no cell says yes, as "1", "true", "yes" and "x" do."""
    return _flag_value(flag) == 1


def _flag_value(cell: str) -> float | None:
    try:
        return float(_FLAG_WORDS.get(cell.casefold(), cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _guess_separator(cells: Sequence[str]) -> str:
    every = "".join(cells)
    for marks in (_SEMICOLONS, _BARS):
        if any(mark in every for mark in marks):
            return marks
    if all(map(_NUMBERS.fullmatch, cells)):
        return " "
    if doubtful := next(filter(_COMMA_OF_PROSE.search, cells), None):
        raise InputError(
            f"{doubtful[:60]!r} may be one item or several; pass --separator ';,' to split at "
            "commas, or --separator ';' to keep them"
        )
    return "," + _OTHER_COMMAS


def _warn_of_unsplit(words: set[str]) -> None:
    known, marks = set(map(name_key, words)), f"[,{_BARS}{_OTHER_COMMAS}/・]"
    joined = [
        word
        for word in sorted(words)
        if len(parts := re.split(marks, word)) > 1 and known.issuperset(map(name_key, parts))
    ]
    if joined:
        wanted = "".join(dict.fromkeys(";,|" + "".join(re.findall(marks, "".join(joined)))))
        warn(
            f"{listing(joined)} kept whole, though the parts also occur alone; "
            f"--separator '{wanted}' splits at all those marks"
        )
    elif sentences := [word[:60] for word in sorted(words) if is_sentence(word)]:
        warn(
            f"{listing(sentences, 2)} is kept as one label; give --separator if it is a list, or "
            "head the column 'caption' and put spaces between the words if it is prose"
        )


def _warn_of_spaces(lists: Sequence[Sequence[str]]) -> None:
    """Warn if no cell has a separator, and their words recombine as separate labels would."""
    if any(len(own) > 1 for own in lists):
        return
    cells = {name_key(own[0]) for own in lists if own}
    spaced = sorted(cell for cell in cells if " " in cell)
    parts = {part for cell in spaced for part in cell.split()}
    recombine = len(spaced) > 2 and len(parts) <= len(spaced) + 1
    if recombine or any(cells.issuperset(cell.split()) for cell in spaced):
        warn(f"{listing(spaced, 3)} kept whole; if spaces part the labels, give --separator ' '")

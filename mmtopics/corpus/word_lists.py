"""Documents that list their words: as text, as a dict of counts, or as gensim's pairs."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics.corpus.arrays import is_missing
from mmtopics.corpus.names import name_key, numbered, vocabulary
from mmtopics.errors import InputError, listing

Entry = tuple[int, Any, Any]


def lists_words(rows: Any) -> bool:
    """Whether these rows list their words, and are no table of counts."""
    if not isinstance(rows, list) or any(map(sparse.issparse, rows)):
        return False
    filled = (row for row in rows if not is_missing(row))
    for row in filled:
        if isinstance(row, str | Mapping) or not isinstance(row, Iterable):
            return isinstance(row, str | Mapping)
        for word in row:
            if not is_missing(word):
                return isinstance(word, str | tuple | list)
    return True


def _has_gap(entry: Any) -> bool:
    """Whether a word is missing, or either half of a pair."""
    return any(map(is_missing, entry)) if isinstance(entry, tuple | list) else is_missing(entry)


def _entries(rows: Sequence[Any], what: str) -> Iterable[Entry]:
    """The row, the word or its id, and the count."""
    advice = f"{what}: give each document a list of words, such as ['sky', 'sea']"
    for number, row in enumerate(rows):
        if is_missing(row):
            continue
        if isinstance(row, str | bytes) or not isinstance(row, Iterable):
            raise InputError(f"{advice}; row {number} is {str(row)[:40]!r}")
        for entry in row.items() if isinstance(row, Mapping) else row:
            # `masked` is an array of no length, on which the pattern of a pair would raise.
            match None if entry is np.ma.masked else entry:
                case str(word):
                    yield number, word, 1
                case (str() | Integral() as word, Real() as count):
                    yield number, word, count
                case _ if _has_gap(entry):
                    raise InputError(
                        f"{what}: row {number} is missing a value (NaN, null or masked)"
                    )
                case _:
                    raise InputError(
                        f"{advice}, or gensim's (id, count) pairs; row {number} has {entry!r}"
                    )


def tabulated(
    rows: Sequence[Any], names: Sequence[str] | None, what: str
) -> tuple[sparse.coo_array, Sequence[str]]:
    """The rows × vocabulary counts, still unchecked, and the name of each column."""
    entries = list(_entries(rows, what))
    spelled = [word for _, word, _ in entries if isinstance(word, str)]
    if 0 < len(spelled) < len(entries):
        raise InputError(f"{what}: some words are text and others are ids; give one kind")
    if len(spelled) == len(entries):
        names = vocabulary(spelled) if names is None else names
        column = {name_key(str(name)): index for index, name in enumerate(names)}
        keys = {word: name_key(word) for word in set(spelled)}
        if unknown := sorted(set(keys.values()) - column.keys() - {""}):
            raise InputError(f"{what}: {listing(unknown)} not among the names given")
        entries = [(row, column[keys[word]], n) for row, word, n in entries if keys[word]]
    owners, ids, counts = np.array(entries, float).reshape(-1, 3).T
    names = numbered(int(ids.max()) + 1, what) if names is None else names
    if (wrong := ids[(ids < 0) | (ids >= len(names))]).size:
        raise InputError(f"{what}: word id {wrong[0]:.0f} is outside 0 to {len(names) - 1}")
    places = owners.astype(np.int64), ids.astype(np.int64)
    return sparse.coo_array((counts, places), shape=(len(rows), len(names))), names

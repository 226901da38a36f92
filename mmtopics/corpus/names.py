"""Deciding when two spellings are the same word."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from mmtopics.errors import InputError

MOST_NUMBERED = 5_000_000


def tidy(name: str) -> str:
    """The name as it is shown: in Unicode's composed form, trimmed, and with single spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def name_key(name: str) -> str:
    """A key that is equal for names that differ only in case, spacing or Unicode form."""
    return unicodedata.normalize("NFC", tidy(name).casefold())


def vocabulary(names: Iterable[str]) -> tuple[str, ...]:
    """Each distinct word in its commonest spelling. The input's order does not affect it."""
    uses = Counter(tidy(name) for name in names)
    spelling: dict[str, str] = {}
    for name in sorted(uses, key=lambda name: (uses[name], name)):
        spelling[name_key(name)] = name
    return tuple(spelling[key] for key in sorted(spelling) if key)


def told_apart(names: Sequence[str]) -> list[str]:
    """The names of columns, with a number added where several would be the same word."""
    found, uses = list(names), Counter[str]()
    taken = set(map(name_key, names))
    # By spelling, so that the columns' order does not decide which is which.
    for column in sorted(range(len(names)), key=names.__getitem__, reverse=True):
        uses[key := name_key(names[column])] += 1
        if uses[key] > 1:
            while name_key(f"{names[column]} ({uses[key]})") in taken:
                uses[key] += 1
            found[column] = f"{names[column]} ({uses[key]})"
    return found


def numbered(n_words: int, what: str) -> tuple[str, ...]:
    """Names for words that have only ids. With them, a model reads files whose last ids differ."""
    if n_words > MOST_NUMBERED:
        raise InputError(f"{what}: word ids must be below {MOST_NUMBERED:,}, not {n_words - 1:,}")
    return tuple(map(str, range(n_words)))


def are_ids_for(names: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the names only number the columns, and the others are not those numbers too."""
    is_numbered = all(name == str(column) for column, name in enumerate(names))
    return is_numbered and not set(names) <= set(others)


def union(*lists: Iterable[str]) -> list[str]:
    """Each word once, as it was first spelled."""
    found: dict[str, str] = {}
    for word in (word for words in lists for word in words):
        found.setdefault(name_key(word), tidy(word))
    return [word for word in found.values() if word]


def without(words: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    """The words that are not `unwanted`, however they are spelled there."""
    keys = set(map(name_key, unwanted))
    return [word for word in words if name_key(word) not in keys]


def among(words: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The words that are also `wanted`, however they are spelled there."""
    keys = set(map(name_key, wanted))
    return [word for word in words if name_key(word) in keys]

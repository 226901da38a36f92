"""Deciding when two spellings are the same word."""

import unicodedata
from collections import Counter
from collections.abc import Iterable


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

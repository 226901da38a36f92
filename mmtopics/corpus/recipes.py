"""The two parts of a recipe: how vectors were extracted, and how a table or folder was read.

A model keeps its corpus's recipe, so that it can have new documents made in the same way.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mmtopics.corpus.names import name_key, told_apart
from mmtopics.errors import InputError, listing

Recipe = Mapping[str, Any]
# How data was read, as JSON values. docs/formats.md lists the keys.
Remembered = Mapping[str, Any]

_READING = "reading"
# The codebooks that the two papers give their features.
_VISUAL_WORDS = {"sift": 256, "opponent-sift": 1000}


def extraction_in(recipe: Recipe | None) -> dict[str, Any]:
    """The settings with which vectors were extracted. There are none for text or bags."""
    return {key: value for key, value in (recipe or {}).items() if key != _READING}


def identity(recipe: Recipe | None) -> str:
    """A key that is equal for recipes that give the same vectors, wherever their weights are."""
    kept = {k: own for k, own in extraction_in(recipe).items() if k not in ("weights", "revision")}
    return json.dumps(kept, sort_keys=True)


def suited_codebook(recipe: Recipe | None) -> int | None:
    """How many visual words suit these features; None if they are best left continuous."""
    return _VISUAL_WORDS.get((recipe or {}).get("name", ""))


def reading_in(recipe: Recipe | None) -> Remembered:
    """How the data was read. It is empty if that is not known."""
    return dict((recipe or {}).get(_READING, {}))


def has_reading(recipe: Recipe) -> bool:
    """Whether the recipe comes from data that was read, and is not only a choice of features."""
    return _READING in recipe


def is_of_text(recipe: Recipe | None) -> bool:
    """Whether the documents' own words were split from texts. A picture's caption is not that."""
    has_words = not reading_in(recipe).keys().isdisjoint(("text_column", "language"))
    return has_words and not extraction_in(recipe)


def with_reading(recipe: Recipe | None, reading: Remembered) -> dict[str, Any]:
    """The recipe with these entries added to its reading. None removes an entry."""
    both = {**reading_in(recipe), **reading}
    return {**(recipe or {}), _READING: {key: own for key, own in both.items() if own is not None}}


def feature_order(headings: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The column of each wanted feature, whatever the case and spacing of its heading."""

    def keys(names: Sequence[str]) -> list[str]:
        return told_apart([re.sub("[ _]", "", name_key(name)) for name in names])

    column = {key: at for at, key in enumerate(keys(headings))}
    order = [column.get(key, -1) for key in keys(wanted)]
    if lacking := [name for name, at in zip(wanted, order, strict=True) if at < 0]:
        raise InputError(
            f"no {listing(lacking)} among the features {listing(headings, 8)}; "
            "features are matched by their headings, so give each the one that it first had"
        )
    return order

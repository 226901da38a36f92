"""Rows are matched by position, so pandas tables whose indexes say otherwise are refused.

They are not sorted by their indexes instead. A shuffled index may equally be left over from the
frame that the documents came from, and then position is right.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from mmtopics.errors import InputError

_BY_POSITION = "if its rows are in order already, give their values alone, with .to_numpy()"


def common_index(**tables: Any) -> Any:
    """Check a new corpus's arguments against each other, and return their pandas index, if any."""
    indexes = _indexes(tables)
    for (first, order), (name, index) in combinations(indexes.items(), 2):
        if _disagree(order, index):
            raise InputError(
                f"{name} has the rows of {first} in another order, or only some of them; "
                f"give {name}.loc[{first}.index], or {_BY_POSITION}"
            )
    named = {name: index for name, index in indexes.items() if not _counts_rows(index)}
    if (ids := tables.get("ids")) is not None:
        for name, index in named.items():
            # If the ids are a column of the same frame, its index says nothing of them.
            if not ("ids" in indexes and index.equals(indexes["ids"])):
                _require_order_of_ids(name, index, list(map(str, ids)), "ids")
    return next(iter((named or indexes).values()), None)


def require_order(ids: Sequence[str], own: Any, **tables: Any) -> None:
    """Check tables against a corpus: its ids, and the index `own` that it was made with, if any."""
    for name, index in _indexes(tables).items():
        if (own is not None and index.equals(own)) or _as_text(index) == list(ids):
            continue
        _require_order_of_ids(name, index, list(ids), "list(corpus.ids)")
        if _disagree(np.arange(len(ids)) if own is None else own, index):
            raise InputError(
                f"{name} has the rows of the corpus in another order, or only some of them; sort "
                f"it like the table that the corpus was made from, or {_BY_POSITION}"
            )


def _require_order_of_ids(name: str, index: Any, ids: list[str], spelled: str) -> None:
    labels = _as_text(index)
    if len(labels) != len(ids) or labels == ids:
        return
    # Numbers may be among the ids by chance, and names hardly.
    is_numbered = index.dtype.kind in "iu"
    if set(labels) == set(ids) or not (is_numbered or set(labels).isdisjoint(ids)):
        how = f"{name}.rename(index=str)" if is_numbered and spelled != "ids" else name
        raise InputError(
            f"{name} has the documents' ids in another order, or only some of them; "
            f"give {how}.loc[{spelled}], or {_BY_POSITION}"
        )


def _indexes(tables: Mapping[str, Any]) -> dict[str, Any]:
    """The index of each pandas table, also of those in a dict of extras or tags."""
    found = {}
    for name, table in tables.items():
        if hasattr(table, "iloc"):
            found[name] = table.index
        elif isinstance(table, Mapping):
            found |= _indexes({f"{name}[{key!r}]": own for key, own in table.items()})
    return found


def _disagree(one: Any, other: Any) -> bool:
    """Whether two indexes put some row in different places. Unequal lengths are refused later."""
    if len(one) != len(other) or other.equals(one):
        return False
    ones, others = _as_text(one), _as_text(other)
    if ones == others:
        return False
    # A frame that was made from an array only counts its rows, beside one that was filtered.
    if _counts_rows(one) or _counts_rows(other):
        return set(ones) == set(others)
    return not set(ones).isdisjoint(others)


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _as_text(index: Any) -> list[str]:
    return list(map(str, index))

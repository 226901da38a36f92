"""A table whose rows are vectors, and in which a column says which bag each belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.names import union
from mmtopics.corpus.recipes import Remembered, feature_order, with_reading
from mmtopics.errors import InputError, listing, warn
from mmtopics.readers.header import heading_key
from mmtopics.readers.number_columns import holds_numbers, numbers_in, require_plain_points
from mmtopics.readers.sheets import Sheet, sheet_of
from mmtopics.readers.tokeniser import common_words

# Columns that number the rows or give away their labels. pandas leaves its index unnamed.
_NOT_FEATURES = {"", "unnamed0", "id", "index", "row", "instance", "instanceid", "instancelabel"}


def read_bags(
    path: Path,
    *,
    bag_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    min_count: int | None = None,
    remembered: Remembered | None = None,
) -> Corpus:
    """Make each bag a document, with all its rows' labels. Each column of numbers is a feature."""
    named = {"bag": bag_column, "label": label_column, "tag": tag_column}
    with sheet_of(path, named, (), remembered) as sheet:
        sheet.note_heading("bag")
        bags = defaultdict(list)
        for row, name in enumerate(sheet.cells("bag")):
            bags[name].append(row)

        def words(role: str) -> list[list[str]] | None:
            lists = sheet.lists(role, separator)
            return lists and [union(*(lists[row] for row in rows)) for rows in bags.values()]

        features = _features(sheet)
        sheet.noted["feature_columns"] = [name for name, _ in features]
        numbers = [numbers_in(name, cells, sheet.cells("bag")) for name, cells in features]
        require_plain_points(features)
        vectors, labels = np.array(numbers, float).T, words("label")
        if labels is None and remembered is None:
            warn(f"{path} has no 'labels' column; --label-column names one")
        corpus = Corpus.from_regions(
            vectors=[vectors[rows] for rows in bags.values()],
            labels=labels and common_words(labels, min_count or 1),
            tags=words("tag"),
            ids=list(bags),
        )
        return replace(corpus, recipe=with_reading(None, sheet.noted))


def _features(sheet: Sheet) -> list[tuple[str, Sequence[str]]]:
    """Each feature's heading and cells: the remembered ones, or else every column of numbers."""
    spare: list[tuple[str, Sequence[str]]] = [
        (name, cells)
        for at, (name, cells) in enumerate(zip(sheet.header.names, sheet.columns, strict=True))
        if at not in sheet.header.columns.values()
    ]
    if wanted := sheet.remembered.get("feature_columns"):
        return [spare[at] for at in feature_order([name for name, _ in spare], wanted)]
    spare = [(name, cells) for name, cells in spare if heading_key(name) not in _NOT_FEATURES]
    if unread := [name for name, cells in spare if not holds_numbers(cells)]:
        warn(f"left out {listing(unread)}: only a column of numbers is a feature")
    if not (features := [(name, cells) for name, cells in spare if name not in unread]):
        raise InputError("no column holds numbers, so the bags have no features")
    return features

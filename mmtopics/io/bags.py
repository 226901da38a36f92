"""A table whose rows are vectors, and in which a column says which bag each belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError, listing, warn
from mmtopics.io.captions import common_words
from mmtopics.io.header import heading_key
from mmtopics.io.item import union
from mmtopics.io.number_columns import holds_numbers, numbers_in
from mmtopics.io.sheets import sheet_of
from mmtopics.io.words import split_lists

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
) -> Corpus:
    """Make each bag a document, with all its rows' labels. Each column of numbers is a feature."""
    named = {"bag": bag_column, "label": label_column, "tag": tag_column}
    with sheet_of(path, named, ()) as (header, columns):
        ids, bags = columns[header.columns["bag"]], defaultdict(list)
        for row, name in enumerate(ids):
            bags[name].append(row)

        def words(role: str) -> list[list[str]] | None:
            if role not in header.columns:
                return None
            lists = split_lists(columns[header.columns[role]], separator)
            return [union(*(lists[row] for row in rows)) for rows in bags.values()]

        spare = [
            (name, cells)
            for at, (name, cells) in enumerate(zip(header.names, columns, strict=True))
            if at not in header.columns.values() and heading_key(name) not in _NOT_FEATURES
        ]
        vectors, labels = _features(spare, ids), words("label")
        if labels is None:
            warn(f"{path} has no 'labels' column; --label-column names one")
        return Corpus.from_regions(
            vectors=[vectors[rows] for rows in bags.values()],
            labels=labels and common_words(labels, min_count or 1),
            tags=words("tag"),
            ids=list(bags),
        )


def _features(columns: Sequence[tuple[str, Sequence[str]]], ids: Sequence[str]) -> np.ndarray:
    if unread := [name for name, cells in columns if not holds_numbers(cells)]:
        warn(f"left out {listing(unread)}: only a column of numbers is a feature")
    features = [numbers_in(name, cells, ids) for name, cells in columns if name not in unread]
    if not features:
        raise InputError("no column holds numbers, so the bags have no features")
    return np.array(features, float).T

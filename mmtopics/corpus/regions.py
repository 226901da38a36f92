"""Checking per-document region arrays and stacking them into one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Num
from scipy import sparse

from mmtopics.corpus.arrays import columns_of, first_row, numbers, require_present, warn_of_rounding
from mmtopics.corpus.counts import Counts
from mmtopics.corpus.frames import documents_of
from mmtopics.corpus.recipes import feature_order
from mmtopics.errors import InputError

Lengths = Int[np.ndarray, " documents"]

# So many documents' vectors are enough to show whether float32 blurs them.
_SAMPLE = 256


def stack_words(
    documents: Sequence[Any], n_words: int | None, names: Sequence[str] | None
) -> tuple[Lengths, Counts]:
    """Each document's number of regions, and the word counts of all regions in one table."""
    arrays = [
        item if sparse.issparse(item) else _regions(item, f"document {row}")
        for row, item in enumerate(documents_of(documents, "words"))
    ]
    if n_words is None:
        widths = (array.shape[1] for array in arrays if array.ndim == 2)
        n_words = next(widths, None) if names is None else len(names)
    if n_words is None:
        raise InputError("word ids need n_words, the size of the vocabulary")
    parts = [Counts.empty(0, n_words)]
    for row, array in enumerate(arrays):
        what = f"document {row}"
        if array.ndim == 1:
            parts.append(Counts.of_ids(array, n_words, what=what))
        else:
            parts.append(Counts.of(array, what=what))
        if parts[-1].n_words != n_words:
            raise InputError(f"{what}: {parts[-1].n_words} columns for {n_words} words")
    stacked = sparse.vstack([part.matrix for part in parts], format="csr")
    return _lengths(parts[1:]), Counts.of(stacked, names, "visual")


def stack_vectors(
    documents: Sequence[Any],
) -> tuple[Lengths, Float[np.ndarray, "regions dimensions"], list[str]]:
    """Each document's number of regions, all their vectors in one array, and any headings."""
    documents = documents_of(documents, "vectors")
    arrays = [_regions(item, f"document {row}") for row, item in enumerate(documents)]
    width = next((array.shape[1] for array in arrays if array.ndim == 2), None)
    if not width:
        raise InputError("vectors: expected a regions × dimensions array for each document")
    arrays = [array if array.size else np.empty((0, width), np.float16) for array in arrays]
    headings = list(map(_headings, documents))
    first = next(filter(None, headings), [])
    for row, array in enumerate(arrays):
        if array.ndim != 2 or array.shape[1] != width:
            raise InputError(f"document {row}: vectors of shape {array.shape}, not (n, {width})")
        _require_float32(array, f"document {row}")
        if array.size and headings[row] not in ([], first):
            arrays[row] = array[:, feature_order(headings[row], first)]
    warn_of_rounding(np.concatenate(arrays[:: len(arrays) // _SAMPLE + 1]), "vectors")
    halves = all(array.dtype == np.float16 for array in arrays)
    stacked = np.concatenate(arrays, dtype=np.float16 if halves else np.float32)
    return _lengths(arrays), stacked, first


def _headings(table: Any) -> list[str]:
    """A data frame's headings, unless they only number its columns."""
    found = list(columns_of(table, "vectors") or ())
    return found if all(isinstance(heading, str) for heading in found) else []


def stack_boxes(documents: Sequence[Any], lengths: Lengths) -> Int[np.ndarray, "regions 4"]:
    """The boxes of all regions in one array, rounded to whole pixels. Each region needs one."""
    documents = documents_of(documents, "boxes")
    if len(documents) != len(lengths):
        raise InputError(f"boxes: {len(documents)} rows for {len(lengths)} documents")
    arrays = [_regions(item, f"boxes of document {row}") for row, item in enumerate(documents)]
    for row, (array, length) in enumerate(zip(arrays, lengths, strict=True)):
        if array.shape != (length, 4) and (array.size or length):
            raise InputError(f"document {row}: boxes of shape {array.shape}, not ({length}, 4)")
    stacked = np.concatenate([np.empty((0, 4)), *(array.reshape(-1, 4) for array in arrays)])
    if not (np.abs(stacked) <= np.iinfo(np.int32).max).all():
        raise InputError("boxes: a box holds a number beyond ±2.1e9")
    return np.asarray(np.rint(stacked), np.int32)


def optional_table(values: Any, what: str) -> Float[np.ndarray, "documents columns"] | None:
    """Check a table of finite numbers, and convert it to float32. None stays None."""
    if values is None:
        return None
    table = numbers(values, what)
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(f"{what}: expected a row for each document, not shape {table.shape}")
    require_present(table, what)
    _require_float32(table, what)
    warn_of_rounding(table, what)
    return table.astype(np.float32)


def _regions(values: Any, what: str) -> Num[np.ndarray, "regions ..."]:
    """One document's array, with nothing missing."""
    array = numbers(values, what)
    if not array.ndim and np.isnan(array):
        raise InputError(f"{what} is missing; for a document without regions, give an empty list")
    require_present(array, what)
    return array


def _require_float32(array: np.ndarray, what: str) -> None:
    if (row := first_row(np.abs(array) > np.finfo(np.float32).max)) is not None:
        raise InputError(f"{what}: row {row} holds a number beyond ±3.4e38")


def _lengths(items: Sequence[Any]) -> Lengths:
    return np.array([len(item) for item in items], np.int64)

"""Putting corpora end to end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics._utils.temporary import memory_mapped
from mmtopics.corpus.corpus import Corpus
from mmtopics.corpus.counts import Counts
from mmtopics.corpus.extras import joined_extras
from mmtopics.corpus.names import name_key
from mmtopics.corpus.recipes import Recipe, extraction_in, feature_order, reading_in, with_reading
from mmtopics.errors import InputError

_OPTIONAL = "boxes", "places", "picture_vectors", "label_priors"


def join(parts: Sequence[Corpus]) -> Corpus:
    """Put corpora end to end. Words are matched by name, and each new one takes the next column."""
    parts = [with_features_of(parts[0].recipe, part) for part in parts]
    if len({_kind(part) for part in parts}) > 1:
        raise InputError(
            "the parts of a corpus must have the same kind of regions, features and codebook"
        )
    regions: Any = [part.regions for part in parts]
    words = isinstance(regions[0], Counts)
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    tables: Any = {name: _joined_table(parts, name) for name in _OPTIONAL}
    first, *later = indexes = [part._index for part in parts]
    paths = _optional(parts, "paths")
    modalities = sorted({name for part in parts for name in part.tags})
    tags = {n: [part.tags.get(n, Counts.empty(len(part))) for part in parts] for n in modalities}
    return replace(
        parts[0],
        ids=tuple(chain.from_iterable(part.ids for part in parts)),
        offsets=np.append(0, np.cumsum(lengths)),
        regions=join_counts(regions, "words") if words else np.concatenate(regions),
        repeats=np.concatenate([part.repeats for part in parts]),
        labels=join_counts([part.labels for part in parts], "labels"),
        tags={name: join_counts(tables, name) for name, tables in tags.items()},
        paths=paths and tuple(chain.from_iterable(paths)),
        skipped=tuple(chain.from_iterable(part.skipped for part in parts)),
        extras=joined_extras([part.extras for part in parts]),
        _index=None if any(own is None for own in indexes) else first.append(later),
        **tables,
        **_partly_known(parts),
    )


def with_features_of(recipe: Recipe | None, corpus: Corpus) -> Corpus:
    """The corpus with the features that a recipe names, in its order, if both have headings."""
    wanted, own = (reading_in(one).get("feature_columns") for one in (recipe, corpus.recipe))
    if not (wanted and own) or wanted == own or isinstance(corpus.regions, Counts):
        return corpus
    renamed = with_reading(corpus.recipe, {"feature_columns": wanted})
    return replace(corpus, regions=corpus.regions[:, feature_order(own, wanted)], recipe=renamed)


def _partly_known(parts: Sequence[Corpus]) -> dict[str, Any]:
    """`partial` and `absent`, which some of the parts may lack."""
    flags = np.concatenate([~own._is_complete() for own in parts])
    absent = [Counts.empty(len(own)) if own.absent is None else own.absent for own in parts]
    has_absent = any(own.absent is not None for own in parts)
    return {
        "partial": flags if any(own.partial is not None for own in parts) else None,
        "absent": join_counts(absent, "labels") if has_absent else None,
    }


def join_mapped(parts: Iterable[Corpus]) -> Corpus:
    """Like `join`, but any vectors go to a memory-mapped file, so they need not fit in memory."""
    light = []

    def vectors() -> Iterator[np.ndarray]:
        for part in parts:
            if not isinstance(part.regions, Counts):
                yield part.regions
                part = replace(part, regions=np.empty((len(part.regions), 0)))
            light.append(part)

    mapped, whole = memory_mapped(vectors()), join(light)
    return whole if mapped is None else replace(whole, regions=mapped)


def _kind(part: Corpus) -> Any:
    """What must be equal in corpora that are joined: the regions' form, codebook and recipe."""
    regions = part.regions
    shape = None if isinstance(regions, Counts) else (regions.shape[1:], regions.dtype)
    return shape, part.codebook, repr(sorted(extraction_in(part.recipe).items()))


def _joined_table(parts: Sequence[Corpus], name: str) -> np.ndarray | None:
    if (tables := _optional(parts, name)) is None:
        return None
    if len(widths := {table.shape[1] for table in tables}) > 1:
        raise InputError(f"the parts of the corpus have {name} of {sorted(widths)} columns")
    return np.concatenate(tables)


def _optional(parts: Sequence[Corpus], name: str) -> Any:
    present = [value for part in parts if (value := getattr(part, name)) is not None]
    if 0 < len(present) < len(parts):
        raise InputError(f"some parts of the corpus have {name} and others have none")
    return present or None


def join_counts(tables: Sequence[Counts], what: str) -> Counts:
    """Stack tables of counts, matching their columns by name if they have names."""
    kinds = {None if table.names else table.n_words for table in tables if table.n_words}
    if len(kinds) > 1:
        raise InputError(f"{what}: the parts must all have names, or all the same columns")
    spelling: dict[str, str] = {}
    for names in dict.fromkeys(table.names or () for table in tables):
        for name in names:
            spelling.setdefault(name_key(name), name)
    column, names = {key: index for index, key in enumerate(spelling)}, tuple(spelling.values())
    width = len(names) or max(table.n_words for table in tables)

    def moved(table: Counts) -> sparse.csr_array:
        own, indices = table.matrix, table.matrix.indices
        if table.names and table.names != names[: table.n_words]:
            indices = np.array([column[name_key(name)] for name in table.names])[indices]
        return sparse.csr_array((own.data, indices, own.indptr), shape=(len(table), width))

    matrix = sparse.vstack(list(map(moved, tables)), format="csr").sorted_indices()
    return Counts(matrix, names or None)

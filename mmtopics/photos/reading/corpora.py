"""From a path to a corpus."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtopics.corpus import Corpus, Counts, Skipped
from mmtopics.corpus.joining import join_mapped
from mmtopics.corpus.recipes import with_reading
from mmtopics.corpus.sharded import Documents, ShardedCorpus, first_shard, shards
from mmtopics.corpus.stored import write_corpus
from mmtopics.errors import InputError, counted, warn
from mmtopics.photos.datasets.class_folders import warn_of_doubts
from mmtopics.photos.datasets.sources import read_source
from mmtopics.photos.features.extractor import Extractor
from mmtopics.photos.features.pictures import Still, check_picture
from mmtopics.photos.features.recipes import extractor_for
from mmtopics.photos.item import Item, Source
from mmtopics.photos.media.parallel import map_pictures
from mmtopics.photos.reading import describing
from mmtopics.readers.sources import Reading

Features = str | Mapping[str, Any] | Extractor | None

# A `Listing` of this kind can be learned from without labels.
WORDS = "documents of words"


class Entry(NamedTuple):
    """A document's id and words, spelled as in the corpus."""

    id: str
    labels: tuple[str, ...]
    tags: tuple[str, ...]


class Listing(NamedTuple):
    """What a corpus would hold, and what it would leave out."""

    documents: list[Entry]
    skipped: list[Skipped]
    kind: str
    # If the regions are named words, as in text: how often each is used.
    words: Mapping[str, int] = {}


def _read(path: Path, reading: Reading) -> Documents | Source:
    if isinstance(source := read_source(path, reading), Source):
        warn_of_doubts(source, asked=bool(reading.labels_from))
    return source


def read_pictures(
    path: Path, reading: Reading, features: Features, segment_seconds: float | None, verbose: bool
) -> Documents:
    """List the pictures and videos at a path, and extract their features."""
    if isinstance(source := _read(path, reading), Source) and segment_seconds is not None:
        source = source._replace(items=describing.as_segments(source.items, segment_seconds))
    return documents_of(path, source, features, verbose)


def documents_of(
    path: Path, source: Documents | Source, features: Features, verbose: bool
) -> Documents:
    """Extract the features of a source's pictures. A ready corpus is returned as it is.

    So a corpus that is stored on disk stays there.
    """
    if not isinstance(source, Source):
        return source
    corpus = join_mapped(part for _, part in parts_of(path, source, features, verbose))

    def used(counts: Counts) -> Counts:
        """Without the words that only unreadable files had."""
        columns = np.flatnonzero(counts.word_totals())
        return Counts(counts.matrix[:, columns], tuple(counts.words[j] for j in columns.tolist()))

    tags = {name: used(counts) for name, counts in corpus.tags.items()}
    return replace(corpus, labels=used(corpus.labels), tags=tags)


def parts_of(
    path: Path, source: Source, features: Features, verbose: bool
) -> Iterator[tuple[list[Item], Corpus]]:
    """Extract features a part at a time, and yield each part's items with its corpus.

    The last part has no documents, and lists the unreadable files in its `skipped`.
    """
    skipped, n_read, part = list(source.skipped), 0, None
    extractor = extractor_for(features)
    for items, part in describing.described(source.items, extractor, skipped, verbose):
        n_read += len(items)
        part = replace(part, recipe=with_reading(part.recipe, source.reading))
        yield items, part
    reasons = ", ".join(f"{one.id!r}: {one.reason}" for one in skipped[:3])
    reasons += f", and {len(skipped) - 3:,} more" if skipped[3:] else ""
    if part is None:
        is_lost = any(one.reason == "no such file" for one in skipped)
        hint = "; if they lie elsewhere, name their folder with --pictures" * is_lost
        raise InputError(f"{path}: no picture could be read: {reasons}{hint}")
    if skipped:
        warn(f"skipped {len(skipped):,} of {counted(len(skipped) + n_read, 'picture')}: {reasons}")
    yield [], replace(part[:0], skipped=tuple(skipped))


def extract(path: Path, out: Path, features: Features, reading: Reading) -> ShardedCorpus:
    """Write the data to a corpus on disk, holding one shard at a time."""
    if isinstance(source := _read(path, reading), Source):
        return write_corpus(out, (part for _, part in parts_of(path, source, features, True)))
    return write_corpus(out, source)


def read_listing(path: str | os.PathLike[str], **reading: Any) -> Listing:
    """What `read_corpus` would keep and skip, without extracting features."""
    source = _read(Path(path), Reading(**reading))
    if not isinstance(source, Source):
        rows = (_entries(s.ids, s.labels, s.tags.get("tags")) for s in shards(source))
        regions, words = first_shard(source).regions, {}
        kind = WORDS if isinstance(regions, Counts) else "documents of vectors"
        if isinstance(regions, Counts) and regions.names:
            uses: Any = sum(shard.visual_counts().sum(0) for shard in shards(source))
            words = dict(zip(regions.names, uses.tolist(), strict=True))
        return Listing(list(chain.from_iterable(rows)), list(source.skipped), kind, words)

    def check(stills: list[Still] | str) -> str | None:
        if isinstance(stills, str):
            return stills
        check_picture(min(stills).opened())
        return None

    faults = map_pictures(check, describing.stills_of(source.items))
    checked = list(zip(source.items, faults, strict=True))
    items = [item for item, fault in checked if not fault]
    skipped = [*source.skipped, *(Skipped(item.id, fault) for item, fault in checked if fault)]
    entries = _entries([item.id for item in items], *describing.words_of(items))
    return Listing(entries, skipped, source.kind)


def _entries(ids: Sequence[str], labels: Counts, tags: Counts | None) -> list[Entry]:
    tags = Counts.empty(len(ids)) if tags is None else tags
    return list(map(Entry, ids, labels.named_rows(), tags.named_rows()))

"""From a path to a corpus."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtopics.corpus import Corpus, Counts, Skipped
from mmtopics.corpus.joining import join_mapped
from mmtopics.corpus.recipes import has_reading, reading_in, with_reading
from mmtopics.corpus.sharded import Documents, ShardedCorpus, first_shard, in_memory, shards
from mmtopics.corpus.stored import write_corpus
from mmtopics.errors import InputError
from mmtopics.features.cache import Still
from mmtopics.features.extractor import Extractor
from mmtopics.features.own import OwnEmbedding
from mmtopics.features.pictures import check_picture
from mmtopics.features.recipes import extractor_for
from mmtopics.io.class_folders import warn_of_doubts
from mmtopics.io.item import Item, Source
from mmtopics.io.sources import Reading, read_source
from mmtopics.media.parallel import map_pictures
from mmtopics.reading import describing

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


def read_corpus(
    path: str | os.PathLike[str],
    *,
    features: str | Mapping[str, Any] | Callable[[np.ndarray], Any] | None = "sift",
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    labels_from: str | None = None,
    min_count: int | None = None,
    review: str | Path | None = None,
    segment_seconds: float | None = None,
    verbose: bool = False,
    extra_columns: Sequence[str] | None = None,
    text_column: str | None = None,
    codebook: str | None = None,
    bag_column: str | None = None,
    pictures: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Read a folder, table, video or data set, and extract the features of its pictures.

    The manual's page on inputs describes the formats. A file that cannot be read is left out with
    a `DataWarning`, and listed in the corpus's `skipped`.

    With `features=model.features_`, the data is read as the model's own was, so no option need be
    repeated. One that is given wins, except `min_count`, which is only for training.

    Args:
        path: The folder or file.
        features: "dinov2", "sift" or "opponent-sift", the last two with "+gist" if wanted; a dict
            of a `name` and settings; or a model's `features_`. Or a function of your own, from a
            picture's upright RGB pixels to a rows × columns × dimensions grid of vectors, to one
            vector, or to the pair of regions × dimensions and their boxes.
        file_column: The heading of a table's column of paths, if it is not a usual one.
        label_column: The same for its labels.
        tag_column: The same for its tags.
        separator: Each of its characters splits the labels or tags in a cell, or a file's keywords.
        labels_from: For a folder, "keywords", "folders" or "annotations". None looks at what is
            there.
        min_count: Leave out labels that fewer documents have.
        review: A table from the review page, whose decisions change the labels.
        segment_seconds: Make each video many documents of this length, with ids like `a.mp4#t=4,6`.
        verbose: Show progress on standard error.
        extra_columns: The headings of a table's columns of numbers, to keep as `extras`.
        text_column: The heading of a table's column of text. Each row is then a document of words.
        codebook: A name for your own `features` function. Its vectors are cached under that name,
            so change the name whenever the function changes. None caches nothing.
        bag_column: The heading of the column that says which bag each row of numbers belongs to, if
            it is not "bag". Each bag is then a document of vectors.
        pictures: The folder in which to look for the pictures that a table or annotation names.
        encoding: That of the text files, such as "cp1251", if it is not UTF-8, UTF-16 or cp1252.

    Returns:
        The documents, with their regions as raw vectors. A model encodes them in `fit`.

    Examples:
        >>> from mmtopics import read_corpus, write_scenes
        >>> train, test = write_scenes("scenes", n_train=8, n_test=2)
        >>> read_corpus(test).ids
        ('scenes/test-000.png', 'scenes/test-001.png')
    """
    columns = file_column, label_column, tag_column, separator
    extras = [extra_columns] if isinstance(extra_columns, str) else list(extra_columns or ())
    if codebook is not None and not callable(features):
        raise InputError("codebook= names a features function of your own; leave it out")
    reading = Reading(*columns, labels_from, min_count, review, extras or None, text_column)
    folder = None if pictures is None else Path(pictures)
    reading = reading._replace(bag_column=bag_column, pictures=folder, encoding=encoding)
    if features is None or (isinstance(features, Mapping) and has_reading(features)):
        reading = reading._replace(remembered=reading_in(features))
    if isinstance(source := read_source(Path(path), reading), Source):
        warn_of_doubts(source, asked=bool(labels_from))
    if isinstance(source, Source) and segment_seconds is not None:
        source = source._replace(items=describing.as_segments(source.items, segment_seconds))
    chosen = OwnEmbedding(features, codebook) if callable(features) else features
    return in_memory(documents_of(Path(path), source, chosen, verbose))


def documents_of(
    path: Path, source: Documents | Source, features: Features, verbose: bool
) -> Documents:
    """Extract the features of a source's pictures. A ready corpus is returned as it is.

    So a corpus that is stored on disk stays there.
    """
    extractor_for(features)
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
    for items, part in describing.described(
        source.items, extractor_for(features), skipped, verbose
    ):
        n_read += len(items)
        part = replace(part, recipe=with_reading(part.recipe, source.reading))
        yield items, part
    if part is None:
        is_lost = any(one.reason == "no such file" for one in skipped)
        hint = "; if they lie elsewhere, name their folder with --pictures" * is_lost
        raise InputError(f"{path}: no picture could be read: {describing.reasons(skipped)}{hint}")
    describing.warn_of_skipped(skipped, n_read)
    yield [], replace(part[:0], skipped=tuple(skipped))


def extract(path: Path, out: Path, features: Features, reading: Reading) -> ShardedCorpus:
    """Write the data to a corpus on disk, holding one shard at a time."""
    if isinstance(source := read_source(path, reading), Source):
        warn_of_doubts(source, asked=bool(reading.labels_from))
        return write_corpus(out, (part for _, part in parts_of(path, source, features, True)))
    return write_corpus(out, source)


def read_listing(path: str | os.PathLike[str], **reading: Any) -> Listing:
    """What `read_corpus` would keep and skip, without extracting features."""
    source = read_source(Path(path), Reading(**reading))
    if not isinstance(source, Source):
        rows = (_entries(s.ids, s.labels, s.tags.get("tags")) for s in shards(source))
        regions, words = first_shard(source).regions, {}
        kind = WORDS if isinstance(regions, Counts) else "documents of vectors"
        if isinstance(regions, Counts) and regions.names:
            uses: Any = sum(shard.visual_counts().sum(0) for shard in shards(source))
            words = dict(zip(regions.names, uses.tolist(), strict=True))
        return Listing(list(chain.from_iterable(rows)), list(source.skipped), kind, words)

    warn_of_doubts(source, asked=bool(reading.get("labels_from")))

    def check(stills: list[Still] | str) -> str | None:
        if isinstance(stills, str):
            return stills
        check_picture(min(stills).opened())
        return None

    faults = zip(source.items, map_pictures(check, describing.stills_of(source.items)), strict=True)
    items, skipped = [], list(source.skipped)
    for item, fault in faults:
        if fault:
            skipped.append(Skipped(item.id, fault))
        else:
            items.append(item)
    entries = _entries([item.id for item in items], *describing.words_of(items))
    return Listing(entries, skipped, source.kind)


def _entries(ids: Sequence[str], labels: Counts, tags: Counts | None) -> list[Entry]:
    tags = Counts.empty(len(ids)) if tags is None else tags
    return list(map(Entry, ids, labels.named_rows(), tags.named_rows()))

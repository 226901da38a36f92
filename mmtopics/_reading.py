"""`read_corpus`, which loads the picture libraries only if there are pictures."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.recipes import has_reading, reading_in
from mmtopics.corpus.sharded import in_memory
from mmtopics.errors import InputError
from mmtopics.readers.sources import Reading, holds_documents, read_documents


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
    language: str | None = None,
    stop_words: Sequence[str] | str | os.PathLike[str] | None = None,
    stem: bool | None = None,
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
        min_count: Leave out labels, or the words of a text, that fewer documents have.
        review: A table from the review page, whose decisions change the labels.
        segment_seconds: Make each video many documents of this length, with ids like `a.mp4#t=4,6`.
        verbose: Show progress on standard error.
        extra_columns: The headings of a table's columns of numbers, categories or dates, to keep
            as `extras`.
        text_column: The heading of a table's column of text. Each row is then a document of words.
        codebook: A name for your own `features` function. Its vectors are cached under that name,
            so change the name whenever the function changes. None caches nothing.
        bag_column: The heading of the column that says which bag each row of numbers belongs to, if
            it is not "bag". Each bag is then a document of vectors.
        pictures: The folder in which to look for the pictures that a table or annotation names.
        encoding: That of the text files, such as "cp1251", if it is not UTF-8, UTF-16 or cp1252.
        language: Whose stop words a text or a caption loses, as for `Tokeniser`.
        stop_words: More of them, likewise: a list, or the path of a file of words.
        stem: Cut each word to its stem.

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
    stop_words = Path(stop_words) if isinstance(stop_words, str | os.PathLike) else stop_words
    reading = reading._replace(language=language, stop_words=stop_words, stem=stem)
    if features is None or (isinstance(features, Mapping) and has_reading(features)):
        reading = reading._replace(remembered=reading_in(features))
    if holds_documents(Path(path), reading):
        return in_memory(read_documents(Path(path), reading))

    from mmtopics.photos.features.own import OwnEmbedding
    from mmtopics.photos.reading.corpora import read_pictures

    chosen = OwnEmbedding(features, codebook) if callable(features) else features
    return in_memory(read_pictures(Path(path), reading, chosen, segment_seconds, verbose))

"""A folder with a `.txt` file for each document."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mmtopics.corpus import Corpus
from mmtopics.corpus.extras import Category
from mmtopics.corpus.recipes import Remembered, with_reading
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.readers.text import read_text, suffix_of
from mmtopics.readers.tokeniser import common_words, words_of

# What may lie beside the texts. Any other file may be a picture, and the texts its captions.
_BESIDE = {"", ".csv", ".tsv", ".xlsx", ".json", ".md", ".html", ".pdf", ".docx", ".ini", ".db"}
# The one covariate that a folder gives: the subfolder that each file is in.
_FOLDER = "folder"


def _files(folder: Path) -> Iterator[Path]:
    """Every file that is not hidden, in the order of their paths."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for place, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(place, name) for name in sorted(files) if not name.startswith("."))


def holds_texts(folder: Path) -> bool:
    """Whether a folder has text files, and nothing that could be a picture."""
    suffixes = set()
    try:
        for suffix in map(suffix_of, _files(folder)):
            if suffix != ".txt" and suffix not in _BESIDE:
                return False
            suffixes.add(suffix)
    except InputError:  # The reader of pictures reports a folder that cannot be listed.
        pass
    return ".txt" in suffixes


def read_text_folder(
    folder: Path,
    *,
    min_count: int | None,
    extra_columns: Sequence[str] | None,
    remembered: Remembered | None,
) -> Corpus:
    """Make each text file a document, whose id is its path within the folder."""
    if unknown := [name for name in extra_columns or () if name != _FOLDER]:
        raise InputError(
            f"{folder}: a folder of texts has no {listing(unknown)}, only {_FOLDER!r}; add other "
            "covariates with Corpus.with_extras, or put the texts in a table"
        )
    every = {file.relative_to(folder).as_posix(): file for file in _files(folder)}
    ids = [name for name, file in every.items() if suffix_of(file) == ".txt"]
    if others := sorted(every.keys() - set(ids)):
        warn(f"left out {counted(len(others), 'file')} other than .txt: {listing(others, 3)}")
    words = common_words(words_of([read_text(every[name]) for name in ids]), min_count or 1)
    if remembered is None and not any(words):
        raise InputError(f"{folder}: the text files have no words, apart from stop words")
    found = Corpus.from_counts(words, ids=ids)
    if not (extra_columns or _FOLDER in (remembered or {}).get("extra_columns", ())):
        return found
    found = found.with_extras({_FOLDER: [Category(Path(name).parent.as_posix()) for name in ids]})
    return replace(found, recipe=with_reading(None, {"extra_columns": [_FOLDER]}))

"""Tags or a caption in a text file beside each picture: `a.jpg.txt` or `a.txt`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmtopics.corpus.names import union, without
from mmtopics.errors import InputError, warn
from mmtopics.photos.item import Item, Source
from mmtopics.readers.captions import caption_words, is_prose
from mmtopics.readers.text import read_text
from mmtopics.readers.words import split_lists

TAGS, CAPTIONS = "tags in text files", "captions in text files"
# Many data sets keep boxes or landmarks in such files.
_COORDINATES = re.compile(r"(?<![\w.])(?:-?\d[\d.]*[ ,\t]+){3}-?\d")
_MARKS = ";|,\t；，、،"


def read_texts(
    files: Sequence[Path], pictures: Sequence[Item], separator: str | None, min_count: int | None
) -> Source:
    """The pictures that have such a file, with its words added to their labels."""
    by_name = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".txt"}
    items, texts = [], []
    for item in pictures if by_name else ():
        own = [by_name[name] for name in (item.path, item.path.with_suffix("")) if name in by_name]
        if (text := "\n".join(map(_text_of, own)).strip()) and not _COORDINATES.search(text):
            items.append(item)
            texts.append(text)
    kind, found = TAGS, split_lists(texts, separator or _separator(texts))
    # A caption may have commas too, so the words are weighed, and not the pieces.
    by_word = (piece for own in found for piece in own for _ in piece.split())
    if separator is None and is_prose("", list(by_word)):
        kind, found = CAPTIONS, caption_words([[text] for text in texts], min_count)
    labelled = [
        item._replace(labels=union(item.labels, without(own, item.refused)))
        for item, own in zip(items, found, strict=True)
    ]
    return Source(kind, labelled)


def _text_of(path: Path) -> str:
    try:
        return read_text(path)
    except InputError as error:
        warn(f"left out {error}")
        return ""


def _separator(texts: Sequence[str]) -> str:
    """The commonest mark. Where each tag has its own line, a mark may be part of one."""
    lines = [line for text in texts for line in text.splitlines() if line]
    uses = Counter(mark for line in lines for mark in _MARKS if mark in line)
    mark = max(_MARKS, key=uses.__getitem__)
    return mark if len(lines) == len(texts) or 2 * uses[mark] >= len(lines) else "\n"

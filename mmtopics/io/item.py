"""What every reader of pictures and videos gives."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mmtopics.corpus import Skipped
from mmtopics.corpus.names import name_key, tidy

VIDEO_SUFFIXES = {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
VIDEO_SUFFIXES |= {".ogv", ".webm", ".wmv"}
# A W3C media fragment.
_MOMENT = re.compile(r"(.*)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", re.DOTALL)

# In seconds.
Span = tuple[float, float]


class Item(NamedTuple):
    """A picture or video and its words. `tags` is None where the source has no place for any."""

    id: str
    path: Path
    labels: list[str]
    tags: list[str] | None = None
    span: Span | None = None
    # A person's decisions on suggestions. The accepted ones are among the labels.
    accepted: Sequence[str] = ()
    rejected: Sequence[str] = ()
    # Where its keywords stand in a hierarchy.
    trails: Sequence[tuple[str, ...]] = ()
    # Of the file that a review table's row was about.
    sha256: str = ""

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


class Source(NamedTuple):
    # For a person to read, such as "COCO captions".
    kind: str
    items: list[Item]
    skipped: Sequence[Skipped] = ()


def moment_id(name: str, span: Span) -> str:
    start, end = (f"{seconds:.3f}".rstrip("0").rstrip(".") for seconds in span)
    return f"{name}#t={start},{end}"


def split_moment(name: str) -> tuple[str, Span | None]:
    found = _MOMENT.fullmatch(name)
    return (found[1], (float(found[2]), float(found[3]))) if found else (name, None)


def locate(folders: Iterable[Path], written: str) -> Path:
    """The first of the folders that has the file, or else the first."""
    portable = written.replace("\\", "/")
    # macOS decomposes accents in file names, while keyboards compose them.
    forms = (unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    paths = [folder / form for folder in folders for form in dict.fromkeys((portable, *forms))]
    # Unlike Path.exists, this does not raise on a name that is too long.
    return next(filter(os.path.exists, paths), paths[0])


def relative_id(path: Path, folder: Path) -> str:
    """Bytes that are not text, which a file's name may hold, show as escapes."""
    name = os.path.relpath(path, folder).replace(os.sep, "/")
    return os.fsencode(name).decode(errors="backslashreplace")


def union(*lists: Iterable[str]) -> list[str]:
    """Each word once, as it was first spelled."""
    found: dict[str, str] = {}
    for word in (word for words in lists for word in words):
        found.setdefault(name_key(word), tidy(word))
    return [word for word in found.values() if word]


def without(words: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    keys = set(map(name_key, unwanted))
    return [word for word in words if name_key(word) not in keys]

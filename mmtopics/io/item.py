"""What every reader of pictures and videos gives."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from mmtopics.corpus import Skipped
from mmtopics.corpus.names import name_key, tidy
from mmtopics.media import files

# A W3C media fragment.
_MOMENT = re.compile(r"(.*)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", re.DOTALL)

# In seconds.
Span = tuple[float, float]
# A keyword's parents in a hierarchy, and then itself.
Trail = tuple[str, ...]
# "cleared" takes a decision back. "deleted" is an accepted keyword that the owner then removed.
Verdict = Literal["accepted", "rejected", "cleared", "deleted"]


class Decision(NamedTuple):
    """What a person decided about one label of one file."""

    # It may name the keyword's parents too, as in `Places|New Zealand`.
    label: str
    verdict: Verdict
    # In UTC, as `2026-01-31T09:30:00.000Z`, so that later times sort later. Empty if unknown.
    time: str = ""

    @property
    def keyword(self) -> str:
        """The label without its parents."""
        return keyword_of(self.label)

    def overrules(self, recorded: Iterable["Decision"]) -> bool:
        """Whether this changes what a file has recorded. An old table must not undo later work."""
        same = (one for one in recorded if name_key(one.keyword) == name_key(self.keyword))
        if (earlier := next(same, None)) is None:
            return self.verdict != "cleared"
        if self.time and self.time != earlier.time:
            return self.time > earlier.time
        return earlier.verdict not in (self.verdict, "deleted")


class Keywords(NamedTuple):
    """What a file and its sidecars say of its keywords."""

    # Those that a person gave or accepted.
    own: list[str]
    # The entries of its hierarchies.
    trails: Sequence[Trail] = ()
    # Written by us and not yet reviewed.
    suggested: Sequence[str] = ()
    decisions: Sequence[Decision] = ()
    # Those that only a source of lower rank has, such as IPTC beside XMP.
    overruled: Sequence[str] = ()

    def with_verdict(self, *verdicts: Verdict) -> list[str]:
        """The keywords on which the latest decision is one of these."""
        return [one.keyword for one in self.decisions if one.verdict in verdicts]


class Item(NamedTuple):
    """A picture or video and its words. `tags` is None where the source has no place for any."""

    id: str
    path: Path
    labels: list[str]
    tags: list[str] | None = None
    span: Span | None = None
    # From a review table. The accepted ones are among the labels.
    decisions: Sequence[Decision] = ()
    # None if the file's own keywords have not been read.
    keywords: Keywords | None = None
    # Of the file that a review table's row was about.
    sha256: str = ""
    # From a table's columns of numbers.
    extras: Mapping[str, int | float] | None = None

    @property
    def is_video(self) -> bool:
        return files.is_video(self.path)

    @property
    def accepted(self) -> list[str]:
        """The labels that its `decisions` accept."""
        labels = [one.label for one in self.decisions if one.verdict == "accepted"]
        return among(self.labels, [*labels, *map(keyword_of, labels)])

    @property
    def trails(self) -> list[Trail]:
        """Where its keywords, and the labels accepted for it, stand in a hierarchy."""
        accepted = (trail_of(one.label) for one in self.decisions if one.verdict == "accepted")
        return [*(self.keywords.trails if self.keywords else ()), *accepted]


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
    # Outside Windows, a backslash may also be part of a name.
    names = dict.fromkeys((portable, written, *forms))
    paths = [folder / name for folder in folders for name in names]
    # Unlike Path.exists, this does not raise on a name that is too long.
    return next(filter(os.path.exists, paths), paths[0])


def relative_id(path: Path, folder: Path) -> str:
    """Bytes that are not text, which a file's name may hold, show as escapes."""
    name = os.path.relpath(path, folder).replace(os.sep, "/")
    return os.fsencode(name).decode(errors="backslashreplace")


def trail_of(label: str) -> Trail:
    """The levels of a label such as `Places|New Zealand`."""
    return tuple(filter(None, map(tidy, label.split("|")))) or ("",)


def keyword_of(label: str) -> str:
    """The last level of a label, by which a keyword is known wherever it stands."""
    return trail_of(label)[-1]


def union(*lists: Iterable[str]) -> list[str]:
    """Each word once, as it was first spelled."""
    found: dict[str, str] = {}
    for word in (word for words in lists for word in words):
        found.setdefault(name_key(word), tidy(word))
    return [word for word in found.values() if word]


def without(words: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    keys = set(map(name_key, unwanted))
    return [word for word in words if name_key(word) not in keys]


def among(words: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The words that are also `wanted`, however they are spelled there."""
    keys = set(map(name_key, wanted))
    return [word for word in words if name_key(word) in keys]

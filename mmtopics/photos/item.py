"""The records that every reader of pictures and videos returns, and helpers for their ids."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from mmtopics.corpus import Skipped
from mmtopics.corpus.names import among, name_key, tidy, union, without
from mmtopics.corpus.recipes import Remembered
from mmtopics.photos.media import files
from mmtopics.readers.extra_columns import Value

# A time span in a video, written as a W3C media fragment: `a.mp4#t=4,6`.
_MOMENT = re.compile(r"(.*)#t=(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)", re.DOTALL)

# A start and an end, in seconds.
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
        """Whether this decision changes what a file has recorded about the same keyword.

        An older decision does not, so that an old table cannot undo later work.
        """
        same = (one for one in recorded if name_key(one.keyword) == name_key(self.keyword))
        if (earlier := next(same, None)) is None:
            return self.verdict != "cleared"
        if self.time and self.time != earlier.time:
            return self.time > earlier.time
        return earlier.verdict not in (self.verdict, "deleted")


class Keywords(NamedTuple):
    """The keywords that a file and its sidecars hold, and the record of their review."""

    # Those that a person gave or accepted.
    own: list[str]
    # The entries of its keyword hierarchies.
    trails: Sequence[Trail] = ()
    # Those that mmtopics wrote and that nobody has reviewed yet.
    suggested: Sequence[str] = ()
    decisions: Sequence[Decision] = ()
    # Those that are only in a source of lower priority, such as IPTC when there is also XMP.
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
    # The hash that a review table recorded for the file.
    sha256: str = ""
    # From a table's columns of numbers.
    extras: Mapping[str, Value] | None = None

    @property
    def is_video(self) -> bool:
        """Whether the file's suffix is that of a video."""
        return files.is_video(self.path)

    @property
    def accepted(self) -> list[str]:
        """The labels that its `decisions` accept."""
        labels = [one.label for one in self.decisions if one.verdict == "accepted"]
        return among(self.labels, [*labels, *map(keyword_of, labels)])

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The latest decision on each label, whether it is in the sidecar or in a review table."""
        recorded = self.keywords.decisions if self.keywords else ()
        latest = {name_key(one.keyword): one for one in (*recorded, *self.decisions)}
        return {one.label: one.verdict for one in latest.values() if one.verdict != "cleared"}

    @property
    def refused(self) -> list[str]:
        """The labels that a person has rejected or deleted, with and without their parents."""
        labels = [label for label, verdict in self.verdicts.items() if verdict != "accepted"]
        return without(union(labels, map(keyword_of, labels)), self.labels)

    @property
    def is_partial(self) -> bool:
        """Whether it may have more labels than it is given.

        That is so if all that is known of it comes from a review, since a reviewer judges only what
        is suggested.
        """
        reviewed = [*(verdicts := self.verdicts), *map(keyword_of, verdicts)]
        return bool(verdicts and not without(self.labels, reviewed))

    @property
    def trails(self) -> list[Trail]:
        """Where its keywords, and the labels accepted for it, stand in a hierarchy."""
        accepted = [one.label for one in self.decisions if one.verdict == "accepted"]
        moved = [keyword_of(label) for label in accepted if "|" in label]
        recorded = self.keywords.trails if self.keywords else ()
        return [*(one for one in recorded if without(one[-1:], moved)), *map(trail_of, accepted)]


class Source(NamedTuple):
    """The pictures and videos that a reader found, before their features are extracted."""

    # For a person to read, such as "COCO captions".
    kind: str
    items: list[Item]
    skipped: Sequence[Skipped] = ()
    # What a model should remember of how they were read.
    reading: Remembered = MappingProxyType({})


def moment_id(name: str, span: Span) -> str:
    """The id of a time span in a video, such as `a.mp4#t=4,6`."""
    start, end = (f"{seconds:.3f}".rstrip("0").rstrip(".") for seconds in span)
    return f"{name}#t={start},{end}"


def split_moment(name: str) -> tuple[str, Span | None]:
    """Split an id such as `a.mp4#t=4,6` into the name and the span, which is None if absent."""
    found = _MOMENT.fullmatch(name)
    return (found[1], (float(found[2]), float(found[3]))) if found else (name, None)


def locate(folders: Iterable[Path], written: str) -> Path:
    """The path of the `written` name in the first folder that has it, or else in the first one."""
    portable = written.replace("\\", "/")
    # macOS decomposes accents in file names, while keyboards compose them.
    forms = (unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    # Outside Windows, a backslash may also be part of a name.
    names = dict.fromkeys((portable, written, *forms))
    paths = [folder / name for folder in folders for name in names]
    # Unlike Path.exists, this does not raise on a name that is too long.
    return next(filter(os.path.exists, paths), paths[0])


def relative_id(path: Path, folder: Path) -> str:
    """The path relative to the folder, as an id. Bytes that are not text show as escapes."""
    name = os.path.relpath(path, folder).replace(os.sep, "/")
    return os.fsencode(name).decode(errors="backslashreplace")


def trail_of(label: str) -> Trail:
    """The levels of a label such as `Places|New Zealand`."""
    return tuple(filter(None, map(tidy, label.split("|")))) or ("",)


def keyword_of(label: str) -> str:
    """The last level of a label, which identifies a keyword whatever its parents are."""
    return trail_of(label)[-1]

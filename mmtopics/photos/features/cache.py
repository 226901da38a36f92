"""A disk cache of results for each picture or video frame, keyed by the file's content."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mmtopics._utils.audience import OWNER
from mmtopics._utils.files import cache_folder, write_atomically
from mmtopics.photos.features.pictures import Picture
from mmtopics.photos.media.identity import content_hashes
from mmtopics.photos.media.video import read_frame

# Increase this when decoding changes, so that videos give other frames or more files can be read.
# That invalidates the cached frames and scores.
DECODING = 3

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Still(NamedTuple):
    """A picture file, or one frame of a video file."""

    path: Path
    # For a video, the time of the frame.
    seconds: float | None = None

    def opened(self) -> Picture:
        """What an extractor reads: the picture's path, or the decoded frame."""
        return self.path if self.seconds is None else read_frame(self.path, self.seconds)


def entries(name: str, stills: Sequence[Still]) -> list[Path | str]:
    """Each still's path in the cache called `name`, or the reason that its file is unreadable."""
    folder, hashes = cache_folder(name), content_hashes([still.path for still in stills])
    times = ("" if one.seconds is None else f"-{one.seconds:.3f}-{DECODING}" for one in stills)
    return [
        found if isinstance(found, str) else folder / found[0][:2] / (found[0][2:] + time)
        for found, time in zip(hashes, times, strict=True)
    ]


def load(entry: Path) -> bytes | None:
    """The content of a cache entry, or None if it is missing or fails its checksum."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def store(entry: Path, content: bytes) -> None:
    """Write a cache entry with its checksum. A failure to write is ignored."""
    with suppress(OSError):  # A full or read-only cache costs only time.
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(
            entry, hashlib.sha256(content).digest() + content, durable=False, audience=OWNER
        )

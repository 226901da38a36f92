"""What a file's name and directory entry say: its kind, and whether it opens or has changed."""

import stat
import time
from collections.abc import Iterable
from pathlib import Path

from mmtopics.corpus.twins import RAW_SUFFIXES
from mmtopics.errors import InputError

VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv"),
    *(".webm", ".wmv"),
}
# JPEG XL has no decoder here. It is included so that it is listed as skipped.
MEDIA_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".jxl", ".pgm", ".png", ".ppm", ".psd", ".tif", ".tiff", ".webp"),
    *RAW_SUFFIXES,
    *VIDEO_SUFFIXES,
}

# A JPEG can be decoded at an eighth of its size, so it may be larger than the rest.
MAX_PIXELS, MAX_JPEG_PIXELS = 120_000_000, 260_000_000
CHANGED = "cannot be read (it changed or moved during this run)"
# Some file systems round times to two seconds. A file that is newer than that could change again
# and keep the same time.
_SETTLED_NANOSECONDS = 2 * 10**9


def is_raw(path: Path) -> bool:
    """Whether the name is that of a camera's raw file."""
    return path.suffix.lower() in RAW_SUFFIXES


def is_video(path: Path) -> bool:
    """Whether the name is that of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def check_file(path: Path) -> None:
    """Raise InputError unless the path names an ordinary file with something in it."""
    try:
        status = path.stat()
    except (FileNotFoundError, ValueError):
        raise InputError("no such file") from None
    except OSError as error:
        raise unreadable(error) from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a file")
    if not status.st_size:
        raise InputError("empty file")


def unreadable(error: Exception) -> InputError:
    """The error for a fault of the disk or the network, which may be gone at the next try."""
    return InputError(f"cannot be read ({getattr(error, 'strerror', None) or error})")


def may_pass(reason: str) -> bool:
    """Whether a file's reason for being skipped came from `unreadable`, and so may be temporary."""
    return reason.startswith("cannot be read")


def too_large(limit: int) -> InputError:
    """The error for a picture that has more than `limit` pixels."""
    return InputError(f"larger than the limit of {limit // 10**6} megapixels; scale it down")


def _signature(path: Path) -> tuple[int, int, int, int] | None:
    """A file's inode, size and times, which change when it does. None if it is not there."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp(path: Path) -> bytes | None:
    """The signature as a line, or None if the file is missing or too new for it to be trusted."""
    found = _signature(path)
    if found is None or 0 <= time.time_ns() - found[2] < _SETTLED_NANOSECONDS:
        return None
    return b"%d %d %d %d\n" % found


class Snapshot:
    """The sizes and times of some files at one moment, to detect later changes.

    Take it before reading the files. A result from a file can be trusted only if the file is still
    unchanged afterwards.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._signatures = {path: _signature(path) for path in paths}

    def unchanged(self, path: Path) -> bool:
        """Whether one of the files is still as it was."""
        return _signature(path) == self._signatures[path]

    def require_unchanged(self, path: Path) -> None:
        """Raise InputError if the file has changed or moved since the snapshot."""
        if not self.unchanged(path):
            raise InputError(CHANGED)

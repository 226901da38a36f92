"""Noticing that a file has changed, without reading it."""

import time
from collections.abc import Iterable
from pathlib import Path

from mmtopics.errors import InputError

CHANGED = "cannot be read (it changed or moved during this run)"
# Some file systems round times to two seconds. A file that is newer than that could change again
# and keep the same time.
_SETTLED_NANOSECONDS = 2 * 10**9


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

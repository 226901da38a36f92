"""Telling files apart by their bytes, and noticing one that changes while we work on it."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmtopics._utils.memo import remembered, signature
from mmtopics.errors import InputError
from mmtopics.photos.media import files
from mmtopics.photos.media.parallel import map_pictures

CHANGED = "cannot be read (it changed or moved during this run)"


def content_hashes(paths: Sequence[Path]) -> list[list[str] | str]:
    """For each file, a list that holds its SHA-256, or a string that says why it is unreadable."""
    return remembered("sha256", paths, lambda new: map_pictures(_content_hash, new))


def _content_hash(path: Path) -> list[str]:
    files.check_file(path)
    try:
        with path.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest()]
    except OSError as error:
        raise files.unreadable(error) from error


class Snapshot:
    """The sizes and times of some files at one moment, to detect later changes.

    Take it before reading the files. A result from a file can be trusted only if the file is still
    unchanged afterwards.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._signatures = {path: signature(path) for path in paths}

    def unchanged(self, path: Path) -> bool:
        """Whether one of the files is still as it was."""
        return signature(path) == self._signatures[path]

    def require_unchanged(self, path: Path) -> None:
        """Raise InputError if the file has changed or moved since the snapshot."""
        if not self.unchanged(path):
            raise InputError(CHANGED)

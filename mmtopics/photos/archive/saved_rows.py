"""A cache entry of rows of numbers, which is written and read a row at a time.

The file has a SHA-256 of the rest, then a line of JSON, then the rows in float32.
"""

import hashlib
import json
import weakref
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mmtopics._utils.audience import OWNER
from mmtopics._utils.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class SavedRows:
    """An open entry. It stays readable if another run replaces the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.header, self._start = file, json.loads(file.readline()), file.tell()
        weakref.finalize(self, file.close)

    @classmethod
    def open(cls, entry: Path) -> "SavedRows | None":
        """None if the entry is missing, damaged, or in another form."""
        with suppress(OSError):
            file = entry.open("rb")
            with suppress(OSError, ValueError):
                if file.read(_CHECKSUM_BYTES) == hashlib.file_digest(file, "sha256").digest():
                    file.seek(_CHECKSUM_BYTES)
                    return cls(file)
            file.close()
        return None

    def row(self, number: int, width: int) -> np.ndarray:
        """Read one row."""
        self._file.seek(self._start + 4 * width * number)
        return np.frombuffer(self._file.read(4 * width), "<f4")

    @staticmethod
    def write(entry: Path, header: Any, rows: Iterable[np.ndarray]) -> None:
        """Write an entry. A full or read-only cache costs only time, so a failure is ignored."""
        digest = hashlib.sha256()
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            with replacing(entry, durable=False, audience=OWNER) as file:
                file.seek(_CHECKSUM_BYTES)
                parts = (row.astype("<f4").tobytes() for row in rows)
                for part in chain([json.dumps(header).encode() + b"\n"], parts):
                    digest.update(part)
                    file.write(part)
                file.seek(0)
                file.write(digest.digest())

"""Remembering facts about files, such as their hashes, for as long as the files do not change."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mmtopics._utils.files import cache_folder

_FILE = "files.sqlite"
_DAMAGE = "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"
# Some file systems round times to two seconds. A file that is newer than that could change again
# and keep the same time.
_SETTLED_NANOSECONDS = 2 * 10**9


def signature(path: Path) -> tuple[int, int, int, int] | None:
    """A file's inode, size and times, which change when it does. None if it is not there."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp(path: Path) -> str | None:
    """The signature as text, or None if the file is missing or too new for it to be trusted."""
    found = signature(path)
    if found is None or 0 <= time.time_ns() - found[2] < _SETTLED_NANOSECONDS:
        return None
    return " ".join(map(str, found))


def remembered(
    kind: str, paths: Sequence[Path], find: Callable[[list[Path]], list[Any]]
) -> list[Any]:
    """A fact of this `kind` about each file, from the cache if the file has not changed.

    `find` is called with the other files. For each it returns a list of JSON values, which is
    cached, or a string that says what went wrong, which is not.
    """
    keys = {path: (kind, os.fsencode(path.absolute()), stamp(path)) for path in paths}
    known: dict[Path, Any] = {}
    with _healing(), closing(_connect()) as database:
        query = "SELECT fact FROM facts WHERE kind = ? AND path = ? AND stamp = ?"
        for path, key in keys.items():
            if row := database.execute(query, key).fetchone():
                known[path] = json.loads(row[0])
    if new := [path for path in keys if path not in known]:
        known |= zip(new, find(new), strict=True)
        rows = [(*keys[p], json.dumps(known[p])) for p in new if not isinstance(known[p], str)]
        with _healing(), closing(_connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)", rows)
    return [known[path] for path in paths]


@contextmanager
def _healing() -> Iterator[None]:
    """A read-only or locked cache costs only time. A damaged one is deleted, and made anew."""
    try:
        yield
    except (OSError, sqlite3.Error, ValueError) as error:
        if isinstance(error, ValueError) or getattr(error, "sqlite_errorname", "").startswith(
            _DAMAGE
        ):
            with suppress(OSError):
                (cache_folder() / _FILE).unlink()


def _connect() -> sqlite3.Connection:
    path = cache_folder() / _FILE
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    database = sqlite3.connect(path)
    database.execute(
        "CREATE TABLE IF NOT EXISTS facts (kind, path, stamp, fact, UNIQUE(kind, path))"
    )
    return database

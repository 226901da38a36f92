"""`mmtopics cache`."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from mmtopics._utils.files import cache_folder
from mmtopics.cli import output
from mmtopics.cli.options import option
from mmtopics.errors import InputError

_DRAFT = r"\.[0-9a-f]{16}\.part"
# Only files with these paths are counted or deleted, since `MMTOPICS_CACHE` may name any folder.
_KINDS = {
    "compiled code": r"compiled/[^/]+-[0-9a-f]{64}-(cache|atime)",
    "scores": rf"scores/([0-9a-f]{{64}}|{_DRAFT})",
    "thumbnails": rf"thumbnails-\d+/[0-9a-f]{{2}}/([0-9a-f]{{62}}[-.\d]*|{_DRAFT})",
    "features": rf"[^/]+(/[^/]+)?/[0-9a-f]{{2}}/([0-9a-f]{{62}}[-.\d]*|{_DRAFT})",
    "file hashes": r"files\.sqlite",
}


class _Entry(NamedTuple):
    last_used: float
    size: int
    kind: str
    path: Path


def cache(
    prune: Annotated[
        bool, option("Delete everything, or what the next two options say.", "--prune")
    ] = False,
    older_than: Annotated[
        float | None, option("Prune what has not been used for so long.", metavar="DAYS", min=0)
    ] = None,
    keep: Annotated[
        float | None,
        option("Prune the least recently used, down to this size.", metavar="GB", min=0),
    ] = None,
) -> None:
    """Show the cache's size, or prune it. Whatever is pruned is computed again when needed."""
    if not prune and (older_than, keep) != (None, None):
        raise InputError("--older-than and --keep need --prune")
    entries = sorted(_entries(folder := cache_folder()), reverse=True)
    if prune:
        before, entries = sum(one.size for one in entries), _pruned(entries, older_than, keep)
        print(f"deleted {_megabytes(before - sum(one.size for one in entries))}")
    sizes, counts = Counter[str](), Counter(one.kind for one in entries)
    for one in entries:
        sizes[one.kind] += one.size
    rows = [(kind, f"{counts[kind]:,}", _megabytes(size)) for kind, size in sizes.most_common()]
    output.say(str(folder))
    output.print_table(
        [("", "files", "size"), *rows, ("in all", f"{len(entries):,}", _megabytes(sizes.total()))]
    )


def _entries(folder: Path) -> Iterator[_Entry]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            name = path.relative_to(folder).as_posix()
            if kind := next((k for k, form in _KINDS.items() if re.fullmatch(form, name)), None):
                with suppress(OSError):
                    status = path.lstat()
                    yield _Entry(max(status.st_atime, status.st_mtime), status.st_size, kind, path)


def _pruned(
    newest_first: list[_Entry], days: float | None, gigabytes: float | None
) -> list[_Entry]:
    """Delete what is too old, or beyond the size. Return the rest."""
    earliest = -float("inf") if days is None else time.time() - days * 86400
    if gigabytes is not None:
        bytes_left = 1e9 * gigabytes
    else:  # With neither limit, everything goes.
        bytes_left = -1 if days is None else float("inf")
    kept = []
    for entry in newest_first:
        bytes_left -= entry.size
        if entry.last_used >= earliest and bytes_left >= 0:
            kept.append(entry)
        else:
            entry.path.unlink(missing_ok=True)
    return kept


def _megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.1f} MB"

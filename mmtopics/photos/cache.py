"""The disk cache of features, thumbnails, scores and facts about files, and its pruning.

An entry is one file: a SHA-256 of its content, then the content. It is replaced in one step, so
threads and processes need no lock. A damaged, full or read-only cache costs only time.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from mmtopics._utils.audience import OWNER
from mmtopics._utils.files import cache_folder, replacing
from mmtopics.photos.media import files
from mmtopics.photos.media.parallel import Result, map_pictures

# Increase this when decoding changes, so that videos give other frames or more files can be read.
# That invalidates the cached frames and scores.
DECODING = 3

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_Still = TypeVar("_Still", bound=tuple[Path, float | None])

_DRAFT = r"\.[0-9a-f]{16}\.part"
_HASHED = rf"[0-9a-f]{{2}}/([0-9a-f]{{62}}[-.\d]*|{_DRAFT})"
# Only files with these paths are counted or deleted, since `MMTOPICS_CACHE` may name any folder.
_KINDS = {
    "compiled code": r"compiled/[^/]+-[0-9a-f]{64}-(cache|atime)",
    "scores": rf"scores/([0-9a-f]{{64}}|{_DRAFT})",
    "thumbnails": rf"thumbnails-\d+/{_HASHED}",
    "file hashes": rf"file-facts/{_HASHED}|files\.sqlite",  # Earlier releases left the second.
    "features": rf"[^/]+(/[^/]+)?/{_HASHED}",
}


def store(entry: str | Path, parts: Iterable[bytes]) -> None:
    """Write an entry a part at a time, for its owner alone. A failure to write is ignored."""
    digest = hashlib.sha256()
    with suppress(OSError):
        Path(entry).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(entry), durable=False, audience=OWNER) as file:
            file.seek(_CHECKSUM_BYTES)
            for part in parts:
                digest.update(part)
                file.write(part)
            file.seek(0)
            file.write(digest.digest())


def load(entry: str | Path) -> bytes | None:
    """The content of an entry, or None if it is missing or damaged."""
    with suppress(OSError), open(entry, "rb", buffering=0) as file:  # noqa: PTH123
        checksum, content = file.read(_CHECKSUM_BYTES), file.readall()
        if hashlib.sha256(content).digest() == checksum:
            return content
    return None


def opened(entry: Path) -> BinaryIO | None:
    """The same as an open file, for content that may not fit in memory. The caller closes it."""
    with suppress(OSError):
        file = entry.open("rb")
        with suppress(OSError):
            if file.read(_CHECKSUM_BYTES) == hashlib.file_digest(file, "sha256").digest():
                file.seek(_CHECKSUM_BYTES)
                return file
        file.close()
    return None


def _entry(folder: Path, key: str) -> str:
    # As text, since making a Path takes longer than reading a small entry.
    return f"{folder}/{key[:2]}/{key[2:]}"


def remembered(kind: str, paths: Sequence[Path], find: Callable[[Path], Any]) -> list[Any]:
    """A fact of this `kind` about each file, which is cached until the file changes.

    `find` gives a file's fact: any JSON value but a string. If it raises InputError, the message
    stands in for the fact, and is not cached.
    """
    if not paths:
        return []
    folder = cache_folder("file-facts")
    known: dict[Path, Any] = {}
    new = {}
    for path in paths:
        key = hashlib.sha256(os.fsencode(f"{kind} {path.absolute()}")).hexdigest()
        entry, state = _entry(folder, key), files.stamp(path)
        if state and (content := load(entry)) and content.startswith(state):
            known[path] = json.loads(content[len(state) :].decode())
        else:
            new[path] = entry, state

    def learn(path: Path) -> Any:
        fact, (entry, state) = find(path), new[path]
        if state:
            store(entry, [state, json.dumps(fact).encode()])
        return fact

    if new:
        known |= zip(new, map_pictures(learn, list(new)), strict=True)
    return [known[path] for path in paths]


def content_hashes(paths: Sequence[Path]) -> list[str]:
    """Each file's SHA-256, which is empty if the file is unreadable."""
    found = remembered("sha256", paths, _content_hash)
    return ["" if isinstance(one, str) else one[0] for one in found]


def _content_hash(path: Path) -> list[str]:
    files.check_file(path)
    try:
        with path.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest()]
    except OSError as error:
        raise files.unreadable(error) from error


def map_entries(
    name: str, stills: Sequence[_Still], work: Callable[[_Still, Path], Result]
) -> list[Result | str]:
    """As `map_pictures`, and `work` also gets each still's entry in the part called `name`.

    A still is a file and, for a video, a time. Its entry follows the file's content, not its path.
    """
    folder = cache_folder(name)
    hashes = remembered("sha256", [path for path, _ in stills], _content_hash)

    def one(row: int) -> Result | str:
        if isinstance(found := hashes[row], str):
            return found
        moment = "" if (seconds := stills[row][1]) is None else f"-{seconds:.3f}-{DECODING}"
        return work(stills[row], Path(_entry(folder, found[0] + moment)))

    return map_pictures(one, range(len(stills)))


class Held(NamedTuple):
    """One of our files in the cache's folder."""

    last_used: float
    size: int
    kind: str
    path: Path


def held() -> Iterator[Held]:
    """Yield all of them, with compiled code and what earlier releases left."""
    for parent, _, names in os.walk(folder := cache_folder()):
        for path in (Path(parent, name) for name in names):
            name = path.relative_to(folder).as_posix()
            if kind := next((k for k, form in _KINDS.items() if re.fullmatch(form, name)), None):
                with suppress(OSError):
                    status = path.lstat()
                    yield Held(max(status.st_atime, status.st_mtime), status.st_size, kind, path)


def pruned(found: Iterable[Held], days: float | None, gigabytes: float | None) -> list[Held]:
    """Delete what is too old, or least recently used beyond the size. Return the rest."""
    earliest = -float("inf") if days is None else time.time() - days * 86400
    if gigabytes is not None:
        bytes_left = 1e9 * gigabytes
    else:  # With neither limit, everything goes.
        bytes_left = -1 if days is None else float("inf")
    kept = []
    for one in sorted(found, reverse=True):
        bytes_left -= one.size
        if one.last_used >= earliest and bytes_left >= 0:
            kept.append(one)
        else:
            one.path.unlink(missing_ok=True)
    return kept

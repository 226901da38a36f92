"""Extracted regions on disk, keyed by the picture's bytes and the recipe."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from mmtopics._files import cache_folder, write_atomically
from mmtopics.errors import InputError
from mmtopics.features.extractor import Extractor, Regions
from mmtopics.features.parallel import map_pictures
from mmtopics.features.pictures import check_file
from mmtopics.features.recipes import identity

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# An interrupted run loses the work on at most this many pictures.
_BLOCK = 128


class _Missing(NamedTuple):
    entry: Path
    prepared: Any


def describe_all(extractor: Extractor, paths: Sequence[Path]) -> Iterator[Regions | str]:
    """For each picture in order, its regions or the reason that it is unreadable."""
    settings = hashlib.sha256(identity(extractor.recipe).encode()).hexdigest()
    folder = cache_folder() / f"{extractor.name}-{settings[:16]}"

    def fetch(path: Path) -> Regions | _Missing:
        content = _content_hash(path)
        entry = folder / content[:2] / content[2:]
        return _load(entry) or _Missing(entry, extractor.prepare(path))

    for start in range(0, len(paths), _BLOCK):
        found = map_pictures(fetch, paths[start : start + _BLOCK])
        missing = [one.prepared for one in found if isinstance(one, _Missing)]
        fresh = iter(extractor.finish(missing) if missing else ())
        for one in found:
            yield _store(one.entry, next(fresh)) if isinstance(one, _Missing) else one


def _content_hash(path: Path) -> str:
    check_file(path)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error


def _load(entry: Path) -> Regions | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, arrays = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(arrays).digest() != checksum:
        return None
    return Regions(**safetensors.numpy.load(arrays))


def _store(entry: Path, regions: Regions) -> Regions:
    # safetensors scrambles an array that is not in C order.
    ordered = {name: a.copy("C") for name, a in regions._asdict().items() if a is not None}
    arrays = safetensors.numpy.save(ordered)
    with suppress(OSError):  # A full or read-only cache costs only time.
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(entry, hashlib.sha256(arrays).digest() + arrays, durable=False)
    return regions

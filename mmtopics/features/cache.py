"""Extracted regions on disk, keyed by the picture's bytes and the recipe."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs
import safetensors.numpy

from mmtopics._files import write_atomically
from mmtopics.errors import InputError
from mmtopics.features.extractor import Extractor, Regions
from mmtopics.features.pictures import check_file

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    chosen = os.environ.get("MMTOPICS_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("mmtopics")).expanduser()


def describe_cached(extractor: Extractor, path: Path) -> Regions:
    entry = _entry(extractor, path)
    regions = _load(entry)
    if regions is None:
        regions = extractor.describe(path)
        _store(entry, regions)
    return regions


def _entry(extractor: Extractor, path: Path) -> Path:
    check_file(path)
    try:
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error
    recipe = extractor.recipe
    settings = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
    return cache_folder() / f"{recipe['name']}-{settings[:16]}" / content[:2] / content[2:]


def _load(entry: Path) -> Regions | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, arrays = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(arrays).digest() != checksum:
        return None
    return Regions(**safetensors.numpy.load(arrays))


def _store(entry: Path, regions: Regions) -> None:
    # safetensors scrambles an array that is not in C order.
    arrays = safetensors.numpy.save({name: a.copy("C") for name, a in regions._asdict().items()})
    with suppress(OSError):  # A full or read-only cache costs only time.
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(entry, hashlib.sha256(arrays).digest() + arrays, durable=False)

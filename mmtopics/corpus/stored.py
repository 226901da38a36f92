"""A corpus as a folder of shards. docs/formats.md describes the files."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics._utils import tensors
from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics._utils.temporary import narrowest_integers
from mmtopics.corpus.corpus import Corpus, Skipped
from mmtopics.corpus.counts import Counts
from mmtopics.corpus.extras import kind_of
from mmtopics.corpus.joining import join
from mmtopics.corpus.sharded import Documents, ShardedCorpus, audience_of, shards
from mmtopics.errors import InputError

# Version 2 added extras, unknown labels, and a checksum that covers the header.
# Version 3 added extras that are categories or dates.
_VERSION = 3
_INDEX, _LOCK = "corpus.safetensors", ".writing"
_OURS = re.compile(r"corpus\.safetensors|[0-9a-f]{8}-\d{6}\.safetensors|\.[0-9a-f]{16}\.part")
# The memory that a shard should take, and an allowance for each of its documents, since prediction
# holds a row of scores for each.
_SHARD_BYTES, _DOCUMENT_BYTES = 2**26, 2**11
_TABLES = "places", "picture_vectors", "label_priors", "partial"


def is_stored(path: Path) -> bool:
    """Whether the path is a folder that `write_corpus` wrote."""
    return (path / _INDEX).is_file()


def write_corpus(
    path: str | os.PathLike[str], documents: Documents | Iterable[Documents]
) -> ShardedCorpus:
    """Write a corpus, or any number of parts in turn, to a folder, and open it.

    Args:
        path: A new or empty folder, or one that holds a corpus. That corpus stays whole until the
            new one is complete.
        documents: A corpus, or an iterable of parts. A later part may bring new named words. Ids
            that are row numbers run on from part to part.

    Returns:
        The written corpus, as `open_corpus` gives it.

    Examples:
        >>> from mmtopics import Corpus, write_corpus
        >>> parts = (Corpus.from_counts([[2, 1]], [[label]]) for label in ("sea", "sky"))
        >>> stored = write_corpus("corpus", parts)
        >>> stored
        <ShardedCorpus: 2 documents>
        >>> stored.load().labels.words
        ('sea', 'sky')
    """
    from filelock import FileLock, Timeout

    (folder := Path(path)).mkdir(exist_ok=True)
    is_ours = all(_OURS.fullmatch(file.name) or file.name == _LOCK for file in folder.iterdir())
    if not (is_ours or is_stored(folder)):
        raise InputError(f"{folder} holds other files; name a new or empty folder for the corpus")
    try:
        with FileLock(folder / _LOCK, timeout=0):
            try:
                _write_all(folder, documents)
            finally:
                with suppress(OSError):
                    (folder / _LOCK).unlink()
    except Timeout:
        raise InputError(f"another program is writing a corpus to {folder}; wait for it") from None
    return open_corpus(folder)


def _write_all(folder: Path, documents: Documents | Iterable[Documents]) -> None:
    """Write the shards and then the index, and only after that delete an earlier corpus's."""
    run, skipped = secrets.token_hex(4), list[Skipped]()
    parts = [documents] if isinstance(documents, Corpus | ShardedCorpus) else documents
    written: dict[str, int] = {}
    audience = EVERYONE
    for shard in _equal_shards(parts, skipped):
        name = f"{run}-{len(written):06}.safetensors"
        audience &= audience_of(shard)
        _write_shard(folder / name, shard, audience)
        written[name] = len(shard)
    if not written:
        raise InputError(f"{folder}: there are no documents to write")
    index: dict[str, Any] = {
        "shards": written,
        "vocabularies": {key: (c.n_words, c.names) for key, c in _counts(shard).items()},
        "codebook": shard.codebook,
        "recipe": shard.recipe,
        "skipped": skipped,
    }
    if shard.extras:  # An early shard may hold whole numbers where a later one has fractions.
        index["extras"] = {
            name: "str" if kind_of(table) == "categories" else table.dtype.name
            for name, table in shard.extras.items()
        }
    if not all((folder / name).exists() for name in written):  # Some network disks have no locks.
        raise InputError(f"another program has written to {folder} meanwhile; write it again")
    tensors.save(folder / _INDEX, "corpus", _VERSION, {}, index, audience)
    for file in folder.iterdir():
        if _OURS.fullmatch(file.name) and file.name not in {_INDEX, *written}:
            file.unlink()


def open_corpus(path: str | os.PathLike[str]) -> ShardedCorpus:
    """Open a corpus on disk, without reading its shards.

    Args:
        path: A folder that `write_corpus` or `mmtopics extract` wrote.

    Returns:
        The corpus, which reads its shards when they are needed.
    """
    folder = Path(path).absolute()
    _, index = tensors.load(folder / _INDEX, "corpus", _VERSION)
    names = sorted(index["shards"])
    if not all(map(_OURS.fullmatch, names)):
        raise InputError(f"{folder / _INDEX} is damaged: it names a file that is not a shard")
    return ShardedCorpus(
        lambda: (_read_shard(folder / name, index) for name in names),
        sum(index["shards"].values()),
        tuple(Skipped(*entry) for entry in index["skipped"]),
    )


def _equal_shards(parts: Iterable[Documents], skipped: list[Skipped]) -> Iterator[Corpus]:
    """Cut the parts into shards of about equal bytes.

    Each shard's vocabularies begin with those of the shards before it, so word ids never change.
    """
    waiting: list[Corpus] = []
    used = 0
    for part in _numbered(parts, skipped):
        start, sizes = 0, _cumulative_bytes(part)
        while start < len(part):
            end = min(int(np.searchsorted(sizes, sizes[start] + _SHARD_BYTES - used)), len(part))
            waiting.append(part[np.arange(start, end)])
            used, start = used + sizes[end] - sizes[start], end
            if used >= _SHARD_BYTES:
                yield (shard := join(waiting))
                waiting, used = [shard[:0]], 0
    if used:
        yield join(waiting)


def _numbered(parts: Iterable[Documents], skipped: list[Skipped]) -> Iterator[Corpus]:
    """The parts' shards, with ids that are row numbers continued from the earlier parts."""
    written = 0
    for given in parts:
        first = written
        for part in shards(given):
            rows = range(written, written := written + len(part))
            if first and part.ids == tuple(str(row - first) for row in rows):
                part = replace(part, ids=tuple(map(str, rows)))
            yield part
        skipped += given.skipped


def _cumulative_bytes(part: Corpus) -> np.ndarray:
    """Estimate the memory that the first 0, 1, 2, ... documents take."""
    if isinstance(regions := part.regions, Counts):
        own = 32 * regions.matrix.indptr[part.offsets].astype(np.int64)
    else:
        own = regions[:1].nbytes * part.offsets
    each = _DOCUMENT_BYTES + sum(table[:1].nbytes for table in part.extras.values())
    return np.asarray(own + each * np.arange(len(part) + 1))


def _counts(shard: Corpus) -> dict[str, Counts]:
    words = {"regions": shard.regions} if isinstance(shard.regions, Counts) else {}
    words |= {} if shard.absent is None else {"absent": shard.absent}
    return {**words, "labels": shard.labels, **{f"tags.{k}": c for k, c in shard.tags.items()}}


def _write_shard(path: Path, shard: Corpus, audience: Audience) -> None:
    whole = {"lengths": np.diff(shard.offsets), "repeats": shard.repeats, "boxes": shard.boxes}
    for key, counts in _counts(shard).items():
        own = counts.matrix
        parts = {"lengths": np.diff(own.indptr), "ids": own.indices, "counts": own.data}
        whole |= {f"{key}.{name}": array for name, array in parts.items()}
    arrays = {name: narrowest_integers(array) for name, array in whole.items() if array is not None}
    arrays |= {name: table for name in _TABLES if (table := getattr(shard, name)) is not None}
    categories = {}
    for name, table in shard.extras.items():
        if kind_of(table) == "categories":
            distinct, table = np.unique(table, return_inverse=True)
            categories[name] = distinct.tolist()
        arrays[f"extras.{name}"] = table.astype(np.int64) if kind_of(table) == "dates" else table
    if not isinstance(shard.regions, Counts):
        arrays["vectors"] = shard.regions
    paths = shard.paths and [str(path.absolute()) for path in shard.paths]
    header = {"ids": shard.ids, "paths": paths, "categories": categories}
    tensors.save(path, "shard", _VERSION, arrays, header, audience)


def _read_shard(path: Path, index: Mapping[str, Any]) -> Corpus:
    arrays, header = tensors.load(path, "shard", _VERSION)

    def starts(name: str) -> np.ndarray:
        return np.append(0, np.cumsum(arrays[name], dtype=np.int64))

    def counts(key: str) -> Counts:
        width, names = index["vocabularies"][key]
        names = None if names is None else tuple(names)
        if f"{key}.ids" not in arrays:  # A modality that only later shards brought.
            return Counts(Counts.empty(len(header["ids"]), width).matrix, names)
        ids, times = (arrays[f"{key}.{name}"].astype(np.int64) for name in ("ids", "counts"))
        if ids.size and not 0 <= ids.min() <= ids.max() < width:
            raise InputError(f"{path} does not belong to this corpus: its words are out of range")
        rows = starts(f"{key}.lengths")
        return Counts(sparse.csr_array((times, ids, rows), shape=(len(rows) - 1, width)), names)

    def extra(name: str, dtype: str) -> np.ndarray:
        own = arrays[f"extras.{name}"]
        return np.array(header["categories"][name])[own] if dtype == "str" else own.astype(dtype)

    tables: Any = {name: arrays.get(name) for name in _TABLES}
    tags = (key for key in index["vocabularies"] if key.startswith("tags."))
    return Corpus(
        ids=tuple(header["ids"]),
        offsets=starts("lengths"),
        regions=arrays["vectors"] if "vectors" in arrays else counts("regions"),
        repeats=arrays["repeats"].astype(np.int64),
        labels=counts("labels"),
        absent=counts("absent") if "absent" in index["vocabularies"] else None,
        tags={key.removeprefix("tags."): counts(key) for key in tags},
        boxes=arrays["boxes"].astype(np.int32) if "boxes" in arrays else None,
        codebook=index["codebook"],
        recipe=index["recipe"],
        paths=header["paths"] and tuple(map(Path, header["paths"])),
        extras={name: extra(name, dtype) for name, dtype in index.get("extras", {}).items()},
        **tables,
    )

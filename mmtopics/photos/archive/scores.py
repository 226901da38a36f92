"""A model's scores for a collection, kept in the cache so that a search needs no model."""

import hashlib
import json
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from mmtopics._utils.files import cache_folder, real_path
from mmtopics._utils.temporary import TemporaryList
from mmtopics._version import __version__
from mmtopics.corpus import Skipped
from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError
from mmtopics.photos import cache
from mmtopics.photos.item import Item
from mmtopics.photos.media.files import Snapshot, may_pass

# An entry is a line of JSON, then the rows in float32. Increase this with any change to that.
_LAYOUT = 2


class KeptScores:
    """One model's scores for the files in DATA, keyed by their content.

    With `cached=False` they are held only for this run.
    """

    def __init__(self, model_file: Path, data: Path, *, cached: bool = True) -> None:
        if model_file.is_dir():
            raise InputError(f"{model_file} is a folder; the model's file comes first")
        if not model_file.is_file():
            raise InputError(f"{model_file}: no such model file")
        with model_file.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        context = __version__, _LAYOUT, cache.DECODING, str(real_path(data))
        digest.update(json.dumps(context).encode())
        self._entry = cache_folder("scores") / digest.hexdigest() if cached else None
        # The model's labels and their training counts, once they are known.
        self.vocabulary: tuple[Sequence[str], np.ndarray] | None = None
        # How the model's own data was read. It is known whenever they are.
        self.remembered: Remembered = {}
        # A row for each file may not fit in memory. By its key, each is found in a file.
        self._rows: dict[str, Callable[[], np.ndarray]] = {}
        self._new = TemporaryList[np.ndarray]()
        self._hashes: dict[Path, str] = {}
        self._before = Snapshot(())
        # An open entry stays readable if another run replaces it.
        if saved := self._entry and cache.opened(self._entry):
            weakref.finalize(self, saved.close)
            keys, labels, totals, self.remembered = json.loads(saved.readline())
            self.vocabulary = labels, np.array(totals)
            start, size = saved.tell(), 4 * len(labels)
            for at, key in enumerate(keys):
                self._rows[key] = partial(_row, saved, start + at * size, size)

    def begin(self, before: Snapshot) -> None:
        """Note the files' state before scoring. Scores of any that then change are dropped."""
        self._before, self._hashes = before, {}

    def lacking(self, items: Sequence[Item]) -> list[Item]:
        """The items that have no scores yet, apart from unreadable or changed files."""
        pairs = zip(items, self._keys(items), strict=True)
        return [item for item, key in pairs if key and key not in self._rows]

    def add(self, items: Sequence[Item], scores: Float[np.ndarray, "documents labels"]) -> None:
        """Hold these items' scores, until `save` writes them."""
        for key, row in zip(self._keys(items), scores.astype(np.float32), strict=True):
            if key:
                self._rows[key] = partial(self._new.__getitem__, len(self._new))
                self._new.append(row)

    def rows(self, items: Sequence[Item]) -> Iterator[Float[np.ndarray, " labels"]]:
        """Yield each item's scores, which are NaN if it could not be read."""
        return (self._rows.get(key, self._unread)() for key in self._keys(items))

    def save(self, tried: Sequence[Item], skipped: Sequence[Skipped]) -> None:
        """Cache the scores of the `tried` files, marking any without scores as unreadable."""
        assert self.vocabulary is not None
        # A disk or network fault may be temporary, so such a file is not marked as unreadable.
        passing = {one.id for one in skipped if may_pass(one.reason)}
        keys = list(filter(None, self._keys([item for item in tried if item.id not in passing])))
        files = {key.partition(" ")[0] for key in keys}
        keys = sorted({*keys, *(key for key in self._rows if key.partition(" ")[0] in files)})
        labels, totals = self.vocabulary
        self._rows = {key: self._rows.get(key, self._unread) for key in keys}
        if self._entry:
            header = json.dumps([keys, labels, totals.tolist(), self.remembered]).encode()
            rows = (read().astype("<f4").tobytes() for read in self._rows.values())
            cache.store(self._entry, chain([header, b"\n"], rows))

    def _keys(self, items: Sequence[Item]) -> list[str]:
        """Each item's key: its file's hash, then everything else that prediction reads.

        The key is empty if the file is unreadable or has changed.
        """
        new = [item.path for item in items if item.path not in self._hashes]
        self._hashes.update(zip(new, cache.content_hashes(new), strict=True))
        paths = {item.path for item in items}
        hashes = {path: self._hashes[path] for path in paths if self._before.unchanged(path)}
        return [
            f"{found} {item.span} {item.tags!a}{item.extras or ''}"
            if (found := hashes.get(item.path))
            else ""
            for item in items
        ]

    def _unread(self) -> Float[np.ndarray, " labels"]:
        assert self.vocabulary is not None
        return np.full(len(self.vocabulary[0]), np.nan, np.float32)


def _row(file: BinaryIO, start: int, n_bytes: int) -> Float[np.ndarray, " labels"]:
    file.seek(start)
    return np.frombuffer(file.read(n_bytes), "<f4")

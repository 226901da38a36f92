"""A model's scores for a collection, kept in the cache so that a search needs no model."""

import hashlib
import json
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from mmtopics._files import cache_folder
from mmtopics.errors import InputError
from mmtopics.features import cache
from mmtopics.io.item import Item


def _version() -> str:
    try:
        return metadata.version("mmtopics")
    except metadata.PackageNotFoundError:  # A checkout that is not installed.
        return ""


def _keys(items: Sequence[Item]) -> list[str]:
    """Of all that prediction reads. It is empty for a file that cannot be opened."""
    places = cache.entries("", [cache.Still(item.path) for item in items])
    return [
        "" if isinstance(place, str) else json.dumps([place.name, item.span, item.tags])
        for item, place in zip(items, places, strict=True)
    ]


class KeptScores:
    def __init__(self, model_file: Path, data: Path) -> None:
        if not model_file.is_file():
            raise InputError(f"{model_file}: no such model file")
        with model_file.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(json.dumps([_version(), str(data.resolve())]).encode())
        self._entry = cache_folder() / "scores" / digest.hexdigest()
        # The model's labels and their training counts, once they are known.
        self.vocabulary: tuple[Sequence[str], np.ndarray] | None = None
        self._rows: dict[str, np.ndarray] = {}
        if content := cache.load(self._entry):
            arrays = safetensors.numpy.load(content)
            keys, labels = json.loads(arrays["names"].tobytes())
            self.vocabulary = labels, arrays["totals"]
            self._rows = dict(zip(keys, arrays["scores"], strict=True))

    def lacking(self, items: Sequence[Item]) -> list[Item]:
        pairs = zip(items, _keys(items), strict=True)
        return [item for item, key in pairs if key and key not in self._rows]

    def add(self, items: Sequence[Item], scores: Float[np.ndarray, "documents labels"]) -> None:
        self._rows |= zip(_keys(items), scores.astype(np.float32), strict=True)

    def table(self, items: Sequence[Item]) -> Float[np.ndarray, "documents labels"]:
        """A row of NaN stands for an item that could not be read."""
        return self._table(_keys(items))

    def save(self, items: Sequence[Item]) -> None:
        """Keep the rows of these items, which have all been tried."""
        assert self.vocabulary is not None
        keys, (labels, totals) = list(dict.fromkeys(filter(None, _keys(items)))), self.vocabulary
        names = np.frombuffer(json.dumps([keys, labels]).encode(), np.uint8)
        arrays = {"names": names, "totals": totals.copy("C"), "scores": self._table(keys)}
        cache.store(self._entry, safetensors.numpy.save(arrays))

    def _table(self, keys: Sequence[str]) -> Float[np.ndarray, "documents labels"]:
        assert self.vocabulary is not None
        unread = np.full(len(self.vocabulary[0]), np.nan, np.float32)
        return np.array([self._rows.get(key, unread) for key in keys]).reshape(-1, len(unread))

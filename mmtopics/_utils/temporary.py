"""Working data in unnamed temporary files, so that it need not fit in memory."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Generic, TypeVar

import numpy as np
from jaxtyping import Float

Item = TypeVar("Item")


def memory_mapped(
    arrays: Iterable[Float[np.ndarray, "_ *shape"]],
) -> Float[np.ndarray, "rows *shape"] | None:
    """Join the arrays in a memory-mapped file, or return None if there are none.

    The file is deleted when the result is no longer used.
    """
    like = None
    with tempfile.TemporaryFile(prefix="mmtopics-") as file:
        for like in arrays:
            file.write(like.tobytes())
        file.flush()
        if like is None or not file.tell():
            return like
        return np.memmap(file, like.dtype, "r").reshape(-1, *like.shape[1:])


class TemporaryList(Generic[Item]):
    """A read-only list in a temporary file. Only this process can open it, so pickle is safe."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = tempfile.TemporaryFile(prefix="mmtopics-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        sizes = (self._file.write(pickle.dumps(item, 5)) for item in items)
        self._starts, self._lock = list(accumulate(sizes, initial=0)), threading.Lock()

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> Item:
        with self._lock:
            self._file.seek(self._starts[index])
            item: Item = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))


def narrowest_integers(array: np.ndarray) -> np.ndarray:
    """Whole numbers in the smallest integer type that holds them; any others as they are."""
    if not array.size or array.dtype == np.float16:
        return array
    largest = max(array.max(), -array.min())
    if not largest < 2**31:
        return array
    narrow = array.astype(np.min_scalar_type(-int(largest) - 1))
    return narrow if array.dtype.kind == "i" or np.array_equal(narrow, array) else array

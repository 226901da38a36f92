"""Working data in unnamed temporary files, so that it need not fit in memory."""

import errno
import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Generic, TypeVar

import numpy as np
from jaxtyping import Float

Item = TypeVar("Item")


@contextmanager
def naming_the_disk() -> Iterator[None]:
    """A temporary file has no name, so Python's error would not say which disk is full."""
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise
        advice = f"{error.strerror}; set TMPDIR to a folder with more room"
        folder = f"the temporary folder {tempfile.gettempdir()}"
        raise OSError(error.errno, advice, folder) from None


def memory_mapped(
    arrays: Iterable[Float[np.ndarray, "_ *shape"]],
) -> Float[np.ndarray, "rows *shape"] | None:
    """Join the arrays in a memory-mapped file, or return None if there are none.

    The file is deleted when the result is no longer used.
    """
    like = None
    with naming_the_disk(), tempfile.TemporaryFile(prefix="mmtopics-") as file:
        for like in arrays:
            file.write(like.tobytes())
        file.flush()
        if like is None or not file.tell():
            return like
        return np.memmap(file, like.dtype, "r").reshape(-1, *like.shape[1:])


def release_pages(array: np.ndarray) -> None:
    """Stop a read-only memory-mapped array from counting as this process's memory.

    Its values stay: they are read from the file again if they are needed.
    """
    if isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        owner.madvise(mmap.MADV_DONTNEED)


class TemporaryList(Generic[Item]):
    """A list in a temporary file. Only this process can open it, so pickle is safe."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.TemporaryFile(prefix="mmtopics-")  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._starts, self._lock = [0], threading.Lock()
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        """Add an item at the end."""
        with self._lock, naming_the_disk():
            self._file.seek(self._starts[-1])
            self._starts.append(self._starts[-1] + self._file.write(pickle.dumps(item, 5)))
            self._file.flush()

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> Item:
        with self._lock:
            self._file.seek(self._starts[index])
            item: Item = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries again to write what a full disk refused.
        file.close()


def narrowest_integers(array: np.ndarray) -> np.ndarray:
    """Whole numbers in the smallest integer type that holds them; any others as they are."""
    if not array.size or array.dtype == np.float16:
        return array
    largest = max(array.max(), -array.min())
    if not largest < 2**31:
        return array
    narrow = array.astype(np.min_scalar_type(-int(largest) - 1))
    return narrow if array.dtype.kind == "i" or np.array_equal(narrow, array) else array

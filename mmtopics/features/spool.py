"""Joining many pictures' vectors in a memory-mapped file, so that they need not fit in memory."""

import tempfile
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float16


def spool(
    arrays: Iterable[Float16[np.ndarray, "_ *shape"]],
) -> Float16[np.ndarray, "rows *shape"] | None:
    """The arrays end to end, or None if there are none. The file goes when the result does."""
    shape = None
    with tempfile.TemporaryFile(prefix="mmtopics-") as file:
        for array in arrays:
            shape = array.shape[1:]
            file.write(array.tobytes())
        file.flush()
        return None if shape is None else np.memmap(file, np.float16, "r").reshape(-1, *shape)

"""Working through many pictures at once."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from mmtopics._progress import progress
from mmtopics.errors import InputError

Result = TypeVar("Result")

# Each thread may hold a whole decoded picture.
_MAX_THREADS = 8


def map_pictures(
    work: Callable[[Path], Result], paths: Sequence[Path], task: str, *, verbose: bool = False
) -> list[Result | str]:
    """For each picture in order, the result of `work` or the reason that it is unreadable."""

    def attempt(path: Path) -> Result | str:
        try:
            return work(path)
        except InputError as error:
            return str(error)

    results: list[Result | str] = []
    # Threads, because forking is unsafe once JAX is loaded, and the decoders release the GIL.
    with (
        warnings.catch_warnings(),
        progress(task, len(paths), shown=verbose) as report,
        ThreadPoolExecutor(min(_MAX_THREADS, _usable_cores())) as pool,
    ):
        # Pillow remarks on odd metadata and on large pictures, without naming the file.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        for result in pool.map(attempt, paths):
            results.append(result)
            report(len(results))
    return results


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

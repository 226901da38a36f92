"""Working through many pictures at once."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mmtopics._utils.machine import usable_cores
from mmtopics.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each thread may hold a whole decoded picture.
_MAX_THREADS = 8


def map_pictures(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result | str]:
    """For each picture in order, the result of `work` or the reason that it is unreadable."""

    def attempt(job: Job) -> Result | str:
        try:
            return work(job)
        except InputError as error:
            return str(error)

    # Threads, because forking is unsafe once JAX is loaded, and the decoders release the GIL.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(_MAX_THREADS, usable_cores())) as pool:
        # Pillow remarks on odd metadata and on large pictures, without naming the file.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        return list(pool.map(attempt, jobs))

"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress(task: str, total: int, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of steps done so far."""
    if not shown:
        yield lambda done: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            handle = bar.add_task(task, total=total)
            yield lambda done: bar.update(handle, completed=done)
    else:
        last_line = -_SECONDS_BETWEEN_LINES

        def report(done: int) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                print(f"{task}: {done:,} of {total:,}", file=sys.stderr)

        yield report

"""Compiled code: keeping it between runs, and asking it how much memory a chunk needs."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax

from mmtopics._utils.compiled_code import keep_compiled_code
from mmtopics._utils.machine import require_memory, share_of_mappings_used

_MOST_MAPPINGS = 0.5


def before_compiling() -> None:
    """Get JAX's caches ready for a fit or a prediction."""
    keep_compiled_code()
    forget_code_if_crowded()


def forget_code_if_crowded() -> None:
    """Drop the compiled code that JAX holds in memory, before it would crash the process.

    On a CPU each fit of a new shape keeps hundreds of memory mappings, and Linux limits those.
    """
    if share_of_mappings_used() > _MOST_MAPPINGS:
        jax.clear_caches()


def in_background(*lowered: Any) -> None:
    """Start compiling programs that are about to be called. JAX keeps the results."""

    def compile_all() -> None:
        for program in lowered:
            with suppress(Exception):  # The call itself will raise it.
                program.compile()

    threading.Thread(target=compile_all, name="mmtopics-compile").start()


def with_rows(tree: Any, n_rows: int) -> Any:
    """The shapes and dtypes that a tree of documents would have with so many rows."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct((n_rows, *a.shape[1:]), a.dtype), tree)


def bytes_needed(compiled: Any) -> int:
    """What a compiled program holds at once on each device, by the compiler's own account."""
    found = compiled.memory_analysis()
    if found is None:
        return 0
    kinds = found.argument_size_in_bytes, found.output_size_in_bytes, found.temp_size_in_bytes
    return int(sum(kinds) - found.alias_size_in_bytes)


def rows_that_fit(
    compile_for: Callable[[int], Any], n_rows: int, fewest: int, budget: float, advice: str
) -> int:
    """Halve a chunk's rows until its program fits the budget. Raise InputError if none does."""
    while (needed := bytes_needed(compile_for(n_rows))) > budget:
        if n_rows <= fewest:
            require_memory(needed, "one step", advice, budget)
        while needed > budget and n_rows > fewest:
            needed, n_rows = needed // 2, -(-n_rows // (2 * fewest)) * fewest
    return n_rows

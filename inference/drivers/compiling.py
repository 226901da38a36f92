"""Compiled code: keeping it between runs, and asking it how much memory a chunk needs."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax

from mmtopics._utils.files import cache_folder
from mmtopics._utils.machine import require_memory, share_of_mappings_used

_JAXS_LEAST_SECONDS, _LEAST_SECONDS = 1.0, 0.03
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


def keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, in our own folder, unless the user has set one up."""
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] is not None:
        return
    if not settings["jax_enable_compilation_cache"]:
        return
    folder = cache_folder() / "compiled"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):  # JAX would warn at each compilation.
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    least = "jax_persistent_cache_min_compile_time_secs"
    if settings[least] == _JAXS_LEAST_SECONDS and least.upper() not in os.environ:
        jax.config.update(least, _LEAST_SECONDS)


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

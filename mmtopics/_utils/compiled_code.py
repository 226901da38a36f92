"""Keeping JAX's compiled code between runs, in a cache whose faults cost only time."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

from mmtopics._utils.files import cache_folder

_JAXS_LEAST_SECONDS, _LEAST_SECONDS = 1.0, 0.03


@dataclass
class _State:
    # The folder that we last gave JAX. Any other is the user's own.
    ours: str | None = None
    # JAX's folder and its switch, as they stood when its cache was last reset.
    opened: tuple[str | None, bool] | None = None


_state = _State()


def keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, in our own folder, unless the user has set one up."""
    is_enabled = jax.config.values["jax_enable_compilation_cache"]
    if is_enabled and _folder() in (None, _state.ours):
        _use_our_folder()
    # JAX reads these settings only once, unless it is reset.
    if _state.opened != (_folder(), is_enabled):
        _state.opened = _folder(), is_enabled
        compilation_cache.reset_cache()


def _folder() -> str | None:
    folder: str | None = jax.config.values["jax_compilation_cache_dir"]
    return folder


def _use_our_folder() -> None:
    folder = cache_folder("compiled").absolute()
    _state.ours = str(folder) if folder.is_dir() and os.access(folder, os.W_OK) else None
    if _folder() != _state.ours:
        jax.config.update("jax_compilation_cache_dir", _state.ours)
    least = "jax_persistent_cache_min_compile_time_secs"
    if jax.config.values[least] == _JAXS_LEAST_SECONDS and least.upper() not in os.environ:
        jax.config.update(least, _LEAST_SECONDS)
    _guard_entries()


@cache
def _guard_entries() -> None:
    """Wrap JAX's reading and writing of an entry, once.

    JAX never replaces a damaged entry, and has no public hook for it. It only warns, in every run.
    """
    for name in ("get_executable_and_time", "put_executable_and_time"):
        setattr(compilation_cache, name, partial(_healing, getattr(compilation_cache, name)))


def _healing(access: Callable[..., Any], key: str, *given: Any, **named: Any) -> Any:
    """Read or write an entry. If that fails in our folder, delete it, so that it is made anew."""
    try:
        return access(key, *given, **named)
    except Exception:
        if _state.ours is None or _folder() != _state.ours:
            raise
        with suppress(OSError):
            Path(_state.ours, f"{key}-cache").unlink()
        return None, None  # To JAX's reader, this means that there is no such entry.

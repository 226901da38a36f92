"""Saving a run as it goes, so that an interrupted one resumes to the same result."""

import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmtopics._utils import tensors
from mmtopics._utils.audience import EVERYONE
from mmtopics.errors import InputError, warn
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.numerics.arrays import by_name

_KIND = "checkpoint"
# Version 3 changed a derived kernel's Global and Stats.
_VERSION = 3


class Checkpoint:
    """A file in which `fit` saves its progress, so that an interrupted run can resume.

    One file holds all the stages of a run. If it already exists, it is read at once. On
    SIGTERM, as from a scheduler, the run saves after its current pass and raises `SystemExit`.

    Args:
        path: The file.
        run: Any text that identifies the data and the settings. If the file was saved with other
            text, training starts afresh with a warning.
        every_seconds: The least time between saves. A large state is saved less often, and the end
            of a stage is always saved. 0 saves at every chance.
    """

    def __init__(self, path: str | Path, run: str, *, every_seconds: float = 5.0) -> None:
        self._path, self._run, self._every_seconds = Path(path), run, every_seconds
        self._audience = EVERYONE  # An estimator narrows it to those who may read its pictures.
        self._arrays: dict[str, np.ndarray] = {}
        self._stages: dict[str, Any] = {}
        self._inherited: dict[str, np.ndarray] = {}
        self._next_save = time.monotonic() + every_seconds
        self._is_signalled = self._must_stop = False
        if self._path.exists():
            self._read()

    def _read(self) -> None:
        try:
            arrays, header = tensors.load(self._path, _KIND, _VERSION)
        except InputError as error:
            # Any other file may be one that the user named by mistake, so it is not replaced.
            if not isinstance(error, tensors.DamagedFileError) and self._path.stat().st_size:
                raise InputError(f"{error}; to start afresh, delete it") from None
            warn(f"{self._path} is damaged; training starts afresh")
            return
        if header["run"] == self._run:
            self._arrays, self._stages = arrays, header["stages"]
        elif header["version"] < 3 and (inherited := _derived_parameters(arrays)):
            self._inherited = inherited
        else:
            warn(f"{self._path} is from other data or settings; training starts afresh")

    def _carried_over(self, stage: str, state: Any) -> Any:
        """A first Global with the parameters that a derived kernel left in format 2, if any."""
        named = {f"{stage}/{path}": leaf for path, leaf in by_name(state).items()}
        saved = {key: own for key, own in self._inherited.items() if key.startswith(stage + "/")}
        if not saved:
            return state
        if any(key not in named or named[key].shape != own.shape for key, own in saved.items()):
            warn(f"{self._path} is from another kernel, driver or size; training starts afresh")
            return state
        warn(f"{self._path} is from mmtopics 0.2; training begins again from its parameters")
        return jax.tree.unflatten(jax.tree.structure(state), (named | saved).values())

    def passes(self, stage: str) -> int:
        """How many passes of a stage have been saved."""
        return len(self._stages.get(stage, {}).get("history", ()))

    def resume(
        self, stage: str, name: str, like: Any, place: Placement
    ) -> tuple[Any, list[float], bool]:
        """Return a stage's saved tree or None, its objectives so far, and whether it ended."""
        tree, saved = self.restore(stage, name, like), self._stages.get(stage)
        if saved and tree is None:
            warn(f"{self._path} is from another kernel, driver or size; training starts afresh")
        history, ended = [], False
        if saved and tree is not None:
            history, ended = list(saved["history"]), saved["ended"]
        self.require_shared(len(history), place)
        return tree, history, ended

    def require_shared(self, position: int, place: Placement) -> None:
        """Raise InputError unless every host has resumed at the same position."""
        if np.ptp(place.of_each_host(position)):
            raise InputError(f"the hosts see different checkpoints at {self._path}; share one")

    def restore(self, stage: str, name: str, like: Any) -> Any:
        """The saved tree, on the host, or None if it is laid out differently from `like`."""
        named, structure = by_name(like), jax.tree.structure(like)
        arrays = [self._arrays.get(f"{stage}/{name}.{path}") for path in named]
        for array, leaf in zip(arrays, named.values(), strict=True):
            if array is None or array.shape != leaf.shape:
                return None
        return jax.tree.unflatten(structure, arrays)

    def due(self, place: Placement) -> bool:
        """Whether it is time to save. The first host's clock decides, or any host's signal."""
        flags = place.of_each_host([time.monotonic() >= self._next_save, self._is_signalled])
        self._must_stop = bool(flags[:, 1].any())
        return bool(flags[0, 0]) or self._must_stop

    def save(
        self, stage: str, trees: dict[str, Any], history: list[float], ended: bool, place: Placement
    ) -> None:
        """Replace one stage in the file. Only the first host writes, and a failure warns."""
        if not (place.many_hosts and jax.process_index()):
            self._write(stage, trees, history, ended)
        if self._must_stop:
            self._stop()

    def _stop(self) -> None:
        warn(f"stopped by SIGTERM; the same run resumes from {self._path}")
        raise SystemExit(128 + signal.SIGTERM)

    def _write(self, stage: str, trees: dict[str, Any], history: list[float], ended: bool) -> None:
        began = time.monotonic()
        self._arrays = {k: v for k, v in self._arrays.items() if not k.startswith(stage + "/")}
        for name, tree in trees.items():
            for path, leaf in by_name(tree).items():
                self._arrays[f"{stage}/{name}.{path}"] = np.asarray(leaf)
        self._stages[stage] = {"history": list(history), "ended": ended}
        header = {"run": self._run, "stages": self._stages}
        try:
            tensors.save(self._path, _KIND, _VERSION, self._arrays, header, self._audience)
        except OSError as error:
            warn(f"no checkpoint was saved: {error}")
        # However large the state, saving takes at most a twentieth of the run.
        now = time.monotonic()
        pause = max(self._every_seconds, 20 * (now - began)) if self._every_seconds else 0
        self._next_save = now + pause


def _derived_parameters(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A derived kernel's parameters in format 2, by their stage and their place in a Global now.

    That format names its run by a hash of the kernel's own code, which no later kernel can match.
    """
    if not any(key.endswith(".pending_gain") for key in arrays):
        return {}
    found = {}
    for key, array in arrays.items():
        if match := re.fullmatch(r"(.*/)(?:global\.0|steps\.0\.state)\.(.*)", key):
            stage, path = match[1], match[2].replace("optimiser.free.", "free.")
            if path.startswith(("exact.", "free.", "optimiser.age")):
                found[stage + path] = array
    return found


@contextmanager
def watching(checkpoint: Checkpoint | None) -> Iterator[None]:
    """Put off a first SIGTERM until the checkpoint is saved. A program's own handler is left."""
    is_ours = threading.current_thread() is threading.main_thread()
    if not (checkpoint and is_ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL):
        yield
        return

    def remember(*_: Any) -> None:
        checkpoint._is_signalled = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, remember)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if checkpoint._is_signalled:
        checkpoint._stop()

"""How models, checkpoints and shards are kept: versioned safetensors with a JSON header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics._utils.files import write_atomically
from mmtopics.errors import InputError

_KEY = "mmtopics"
# In version 1 of each kind of file, the checksum covers only the arrays.
_WHOLLY_COVERED_SINCE = 2


class DamagedFileError(InputError):
    """A file that we wrote, and that has since been cut short or changed."""


def save(
    path: Path,
    kind: str,
    version: int,
    arrays: Mapping[str, Any],
    header: Mapping[str, Any],
    audience: Audience = EVERYONE,
) -> None:
    """Write the arrays and the header atomically, with their `kind`, `version` and a checksum."""
    # safetensors copies an array's memory as it is, which scrambles one that is not in C order.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # As it will be read, since JSON turns some keys into text.
    header = json.loads(json.dumps({**header, "kind": kind, "version": version}))
    text = json.dumps({**header, "sha256": _digest(ordered, header)}, sort_keys=True)
    write_atomically(path, safetensors.numpy.save(ordered, {_KEY: text}), audience=audience)


def load(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read a file of this `kind`, written in format `version` or an earlier one."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file")
    foreign = InputError(f"{path} is not an mmtopics {kind} file")
    advice = "restore it from a copy, or make it again"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if not isinstance(header, dict) or header.get("kind") != kind:
                raise foreign
            if header["version"] > version:
                raise InputError(
                    f"{path} has {kind} format {header['version']}, newer than this mmtopics "
                    f"reads ({version}); upgrade mmtopics"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        with path.open("rb") as start:
            ours = f'"{_KEY}"'.encode() in start.read(64)
        damaged = DamagedFileError(f"{path} is truncated or damaged; {advice}")
        raise (damaged if ours else foreign) from error
    if header.pop("sha256", None) != _digest(arrays, header):
        raise DamagedFileError(f"{path} is damaged: it does not match its checksum; {advice}")
    return arrays, header


def _digest(arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    if header["version"] >= _WHOLLY_COVERED_SINCE:
        layout = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
        digest.update(json.dumps([header, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()

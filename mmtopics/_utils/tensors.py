"""How models, checkpoints and shards are kept: versioned safetensors with a JSON header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mmtopics._utils.files import write_atomically
from mmtopics.errors import InputError

_KEY = "mmtopics"


def save(
    path: Path, kind: str, version: int, arrays: Mapping[str, Any], header: Mapping[str, Any]
) -> None:
    """Write the arrays and the header atomically, with their `kind`, `version` and a checksum."""
    # safetensors copies an array's memory as it is, which scrambles one that is not in C order.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stamp = {"kind": kind, "version": version, "sha256": _digest(ordered)}
    text = json.dumps({**header, **stamp}, sort_keys=True)
    write_atomically(path, safetensors.numpy.save(ordered, {_KEY: text}))


def load(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read a file of this `kind`, written in format `version` or an earlier one."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file")
    foreign = InputError(f"{path} is not an mmtopics {kind} file")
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
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        with path.open("rb") as start:
            ours = f'"{_KEY}"'.encode() in start.read(64)
        raise (InputError(f"{path} is truncated or damaged") if ours else foreign) from error
    if header.get("sha256") != _digest(arrays):
        raise InputError(f"{path} is damaged: its arrays do not match their checksum")
    return arrays, header


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()

"""A user's priors as JSON values and back, field by field."""

import dataclasses
from collections import namedtuple
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from mmtopics.errors import InputError
from mmtopics.models import Gaussian


def to_json(value: Any, where: str = "priors") -> Any:
    """Convert priors to JSON. All but numbers, text and None become a dict naming the type."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biuf":
        return {"array": value.ravel().tolist(), "shape": value.shape, "type": value.dtype.name}
    if isinstance(value, Gaussian):
        return {"gaussian": to_json(value.strength, where)}
    if type(value) in (tuple, list):
        return {type(value).__name__: [to_json(item, where) for item in value]}
    if isinstance(value, dict):
        return {
            "dict": [[to_json(k, where), to_json(v, f"{where}[{k!r}]")] for k, v in value.items()]
        }
    if (
        hasattr(value, "_asdict")
        or dataclasses.is_dataclass(value)
        or type(value) is SimpleNamespace
    ):
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        pairs = [[name, to_json(own, f"{where}.{name}")] for name, own in fields.items()]
        return {"name": type(value).__name__, "fields": pairs}
    raise InputError(
        f"{where} is a {type(value).__name__}, which cannot be saved; "
        "priors may hold numbers, text, arrays and Gaussians"
    )


def from_json(stored: Any, known: Iterable[Any] = ()) -> Any:
    """Undo `to_json`. Fields become a named tuple, of a `known` class if one matches."""
    known = list(known)
    match stored:
        case {"array": values, "shape": shape, "type": kind}:
            return np.array(values, kind).reshape(shape)
        case {"gaussian": strength}:
            return Gaussian(from_json(strength))
        case {"tuple": items}:
            return tuple(from_json(item, known) for item in items)
        case {"list": items}:
            return [from_json(item, known) for item in items]
        case {"dict": pairs}:
            return {from_json(key): from_json(value, known) for key, value in pairs}
        case {"name": name, "fields": pairs}:
            fields = tuple(field for field, _ in pairs)
            alike = (
                one
                for one in known
                if isinstance(one, type) and issubclass(one, tuple) and one.__name__ == name
                if getattr(one, "_fields", None) == fields
            )
            kind = next(alike, None) or namedtuple(name, fields, rename=True)
            return tuple.__new__(kind, [from_json(value, known) for _, value in pairs])
    return stored

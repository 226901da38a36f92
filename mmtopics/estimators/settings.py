"""Declaring an estimator's settings with their limits, and checking them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any

from mmtopics.errors import InputError, listing

MAX_TOPICS = 10_000


def whole(
    default: int | None, least: int = 1, most: int = 2**31 - 1, *, optional: bool = False
) -> Any:
    rule = Integral, least, most, optional or default is None
    return field(default=default, metadata={"rule": rule})


def number(default: float | None, least: float = 1e-6, most: float = 1e6) -> Any:
    return field(default=default, metadata={"rule": (Real, least, most, default is None)})


def choice(*options: str) -> Any:
    """The first option is the default."""
    return field(default=options[0], metadata={"options": options})


def checked(default: Any, require: Callable[[Any, str], None]) -> Any:
    """`require` gets the value and the name to show, and raises InputError."""
    return field(default=default, metadata={"require": require})


def require_devices(value: Any, name: str) -> None:
    if not (value in (None, "all", "cluster") or (isinstance(value, Integral) and int(value) > 0)):
        raise InputError(f"{name} must be a number of devices, 'all' or 'cluster', not {value!r}")


def late(setting: Any) -> Any:
    """Mark a setting that only prediction reads."""
    return field(default=setting.default, metadata={**setting.metadata, "late": True})


def for_prediction(estimator: Any) -> set[str]:
    return {setting.name for setting in fields(estimator) if setting.metadata.get("late")}


def check(estimator: Any, shown_as: Mapping[Any, str] | None = None) -> None:
    for setting in fields(estimator):
        name = (shown_as or {}).get(setting.name, setting.name)
        value = getattr(estimator, setting.name)
        options = setting.metadata.get("options")
        if options and value not in options:
            raise InputError(f"{name} must be one of {listing(options)}, not {value!r}")
        if "require" in setting.metadata:
            setting.metadata["require"](value, name)
        if "rule" not in setting.metadata:
            continue
        kind, least, most, optional = setting.metadata["rule"]
        if value is None and optional:
            continue
        if not isinstance(value, kind) or math.isnan(value) or not least <= value <= most:
            noun = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{name} must be {noun} from {least:,} to {most:,.0f}, not {value!r}")

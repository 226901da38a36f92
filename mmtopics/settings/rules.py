"""Which values a setting may take."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from mmtopics.errors import InputError, listing

# A rule takes a value and the name to show, and raises InputError if the value is not allowed.
Rule = Callable[[Any, str], None]


def whole_number(least: int = 1, most: int = 2**31 - 1, *, optional: bool = False) -> Rule:
    """The rule for an integer in this range, or for None too if it is `optional`."""
    return _between(Integral, "a whole number", least, most, optional)


def number(least: float = 1e-6, most: float = 1e6, *, optional: bool = False) -> Rule:
    """The rule for any number in this range, or for None too if it is `optional`."""
    return _between(Real, "a number", least, most, optional)


def _between(kind: type, noun: str, least: float, most: float, optional: bool) -> Rule:
    def rule(value: Any, name: str) -> None:
        if value is None and optional:
            return
        if not isinstance(value, kind) or math.isnan(value) or not least <= value <= most:  # type: ignore[arg-type, operator]
            raise InputError(f"{name} must be {noun} from {least:,} to {most:,.0f}, not {value!r}")

    return rule


def one_of(*options: str, optional: bool = False) -> Rule:
    """The rule for a choice among these words, or for None too if it is `optional`."""

    def rule(value: Any, name: str) -> None:
        if value not in options and not (value is None and optional):
            raise InputError(f"{name} must be one of {listing(options)}, not {value!r}")

    return rule


def devices(value: Any, name: str) -> None:
    """The rule for the devices to train on."""
    if not (value in (None, "all", "cluster") or (isinstance(value, Integral) and int(value) > 0)):
        raise InputError(f"{name} must be a number of devices, 'all' or 'cluster', not {value!r}")


def rate(value: Any, name: str) -> None:
    """The rule for a learning rate, a schedule of them, or None."""
    is_rate = isinstance(value, Real) and 0 < float(value) <= 1
    if not (value is None or callable(value) or is_rate):
        raise InputError(f"{name} must be above 0 and at most 1, or a schedule, not {value!r}")


def shares(value: Any, name: str) -> None:
    """The rule for a share, a dict of them, or None."""
    weights = list(value.values()) if isinstance(value, Mapping) else [value]
    fractions = all(isinstance(own, Real) and float(own) >= 0 for own in weights)
    if value is not None and not (fractions and sum(weights) <= 1 + 1e-9):
        raise InputError(f"{name} must be from 0 to 1, in all if there are several, not {value!r}")


def classifier(value: Any, name: str) -> None:
    """The rule for "svm", a scikit-learn classifier that gives scores, or None."""
    scores = hasattr(value, "predict_proba") or hasattr(value, "decision_function")
    if value not in (None, "svm") and not (scores and hasattr(value, "fit")):
        raise InputError(f"{name} must be 'svm' or a scikit-learn classifier, not {value!r}")


def function(what: str, *, optional: bool = False) -> Rule:
    """The rule for a function of this kind, or for None too if it is `optional`."""

    def rule(value: Any, name: str) -> None:
        if not (callable(value) or (value is None and optional)):
            is_made = hasattr(value, "local_step")
            given = "a Kernel that is already made" if is_made else repr(value)
            raise InputError(f"{name} must be a function {what}, not {given}")

    return rule


def model(value: Any, name: str) -> None:
    """The rule for a NumPyro model."""
    if not callable(value) or isinstance(value, type):
        raise InputError(f"{name} must be a function of (batch, sizes, priors), not {value!r}")

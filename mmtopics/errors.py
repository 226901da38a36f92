"""What the library raises and warns when the fault lies in its input."""

import warnings
from collections.abc import Sequence

__all__ = ["DataWarning", "InputError"]


class InputError(ValueError):
    """A file, array or setting that cannot be used. The one-line message names the cause."""


class DataWarning(UserWarning):
    """Part of the input was left out or could not inform the result."""


def warn(message: str) -> None:
    """Issue a `DataWarning`, attributed to the caller of the function that warns."""
    warnings.warn(message, DataWarning, stacklevel=3)


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names, quoted, for a one-line message."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    """The number with its noun for a message, as in "1 file" or "1,200 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

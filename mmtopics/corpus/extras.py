"""Checking and joining a corpus's extras: the numbers that belong to a whole document."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Num

from mmtopics.corpus.arrays import columns_of, first_row, numbers, warn_of_rounding
from mmtopics.corpus.counts import MAX_COUNT
from mmtopics.errors import InputError, listing

ExtraTables = Mapping[str, Num[np.ndarray, "documents *_"]]


def checked_extras(extras: Any) -> ExtraTables:
    """Each named array as finite numbers. Whole numbers stay whole, so that they can be classes."""
    if extras is None:
        return {}
    if (columns := columns_of(extras, "extras")) is not None:
        extras = columns
    if not hasattr(extras, "keys") or not all(isinstance(name, str) for name in extras):
        raise InputError("extras: give a dict of names and arrays, such as {'stars': [3, 5]}")
    return {name: _checked(extras[name], f"extras[{name!r}]") for name in sorted(extras)}


def _checked(values: Any, what: str) -> Num[np.ndarray, "documents *_"]:
    array = numbers(values, what)
    if not array.ndim or 0 in array.shape[1:]:
        raise InputError(f"{what}: expected a number or a row of them for each document")
    if (row := first_row(np.isnan(array))) is not None:
        raise InputError(
            f"{what}: row {row} holds nan or another mark of a missing value; fill it with any "
            "number, mark it in a second extra that is true where the value is known, and for a "
            "response pass that to numpyro.sample as obs_mask="
        )
    is_whole = array.dtype.kind != "f"
    # JAX holds them in 32 bits, so they must fit.
    limit = MAX_COUNT if is_whole else float(np.finfo(np.float32).max)
    if (wrong := np.argwhere(np.abs(array.astype(float)) > limit)).size:
        raise InputError(
            f"{what}: row {wrong[0, 0]} holds {array[tuple(wrong[0])]}, which is beyond "
            f"±{limit:.3g}; rescale it"
        )
    warn_of_rounding(array, what)
    if is_whole:
        return array.astype(np.int64)
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


def joined_extras(parts: Sequence[ExtraTables]) -> ExtraTables:
    """The extras of several corpora, end to end."""
    names = sorted({name for part in parts for name in part})
    shapes = {n: {part[n].shape[1:] if n in part else None for part in parts} for n in names}
    if unlike := [name for name in names if len(shapes[name]) > 1]:
        raise InputError(f"the parts of a corpus must all have {listing(unlike)}, in one shape")
    return {name: np.concatenate([part[name] for part in parts]) for name in names}

"""Keeping what is made from a user's function, since its closures would be compiled again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Made = TypeVar("Made")

_MOST_KEPT = 64
_kept: OrderedDict[Hashable, tuple[Any, ...]] = OrderedDict()


def made_once(function: Any, priors: Any, details: Hashable, make: Callable[[], Made]) -> Made:
    """What `make` gives. It is called only if the function, the priors or the details are new."""
    # The priors count as text too, since a dict of them can be changed in place.
    key = id(function), id(priors), repr(priors), details
    # An entry holds both, so that their ids cannot be used again.
    _kept[key] = entry = _kept.pop(key, None) or (make(), function, priors)
    while len(_kept) > _MOST_KEPT:
        _kept.popitem(last=False)
    made: Made = entry[0]
    return made

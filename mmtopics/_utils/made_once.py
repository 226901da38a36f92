"""Keeping what is made from a user's function, since its closures would be compiled again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

Made = TypeVar("Made")

_MOST_KEPT = 64


class _Entry(NamedTuple):
    made: Any
    # They are held so that their ids, which are in the key, cannot be used again.
    function: Any
    priors: Any
    is_lasting: bool


_kept: OrderedDict[Hashable, _Entry] = OrderedDict()


def made_once(
    function: Any, priors: Any, details: Hashable, make: Callable[[], Made], lasting: bool = False
) -> Made:
    """What `make` gives. It is called only if the function, the priors or the details are new.

    A `lasting` entry outlives `forget`, so its details must say all that the function computes.
    """
    # The priors count as text too, since a dict of them can be changed in place.
    key = id(function), id(priors), repr(priors), details
    _kept[key] = entry = _kept.pop(key, None) or _Entry(make(), function, priors, lasting)
    while len(_kept) > _MOST_KEPT:
        _kept.popitem(last=False)
    made: Made = entry.made
    return made


def forget(function: Any) -> None:
    """Have things made anew from this function, in case one that it calls has been redefined."""
    for key, entry in list(_kept.items()):
        if entry.function is function and not entry.is_lasting:
            _kept.pop(key, None)

"""Warning once of all the documents in which a call finds nothing to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from jaxtyping import Bool

from mmtopics.corpus import Corpus
from mmtopics.errors import counted, listing, warn

Flags = Bool[np.ndarray, " documents"]

# What to say of each empty document that the current call has met, by its id.
_empty: ContextVar[dict[str, str] | None] = ContextVar("empty", default=None)


def ids_of(corpus: Corpus, affected: Flags) -> list[str]:
    """The ids of the documents that are marked."""
    return [corpus.ids[row] for row in np.flatnonzero(affected)]


def warn_of(ids: Sequence[str], fault: str) -> None:
    """Warn that these documents have a fault, if there are any."""
    if ids:
        warn(f"{counted(len(ids), 'document')} {fault}: {listing(ids, 3)}")


@contextmanager
def one_warning_of_empty() -> Iterator[None]:
    """Gather the empty documents that a call meets, in any shard or step, and warn at its end.

    It also serves as a decorator.
    """
    if _empty.get() is not None:
        yield
        return
    faults: dict[str, str] = {}
    token = _empty.set(faults)
    try:
        yield
    finally:
        _empty.reset(token)
    warn_of(list(faults), next(iter(faults.values()), ""))


def warn_of_empty(
    corpus: Corpus, is_empty: Flags, fault: str = "with no known words, given the prior"
) -> None:
    """Warn of the documents in which a prediction has nothing to read."""
    if (faults := _empty.get()) is None:
        warn_of(ids_of(corpus, is_empty), fault)
        return
    for name in ids_of(corpus, is_empty):
        faults.setdefault(name, fault)

"""Files that show the same photograph, such as a raw file and the JPEG that came with it.

If one is held out while the other trains, the held-out figures flatter the model.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from jaxtyping import Int

from mmtopics.corpus.corpus import Corpus

RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2"),
    *(".srf", ".srw", ".x3f"),
}


def twin_groups(corpus: Corpus) -> Int[np.ndarray, " documents"]:
    """A group number for each document, which only its twins share.

    Groups are numbered from 0 in order of appearance. Twins have the same name apart from the
    suffix. They lie in one folder, unless one of them is a raw file, since those are often kept
    apart. Two photographs that share a name by chance may thus be taken for twins, which does no
    harm to a split.
    """
    if corpus.paths is None:
        return np.arange(len(corpus))
    names = [(path.parent, path.stem.casefold(), path.suffix.lower()) for path in corpus.paths]
    raw_names = {name for _, name, suffix in names if suffix in RAW_SUFFIXES}
    keys: list[Hashable] = [name if name in raw_names else (at, name) for at, name, _ in names]
    suffixes = defaultdict(set)
    for key, (_, _, suffix) in zip(keys, names, strict=True):
        suffixes[key].add(suffix)
    numbers: dict[Hashable, int] = {}
    keys = [key if len(suffixes[key]) > 1 else row for row, key in enumerate(keys)]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def twin_rows(groups: Int[np.ndarray, " documents"]) -> list[Int[np.ndarray, " _"]]:
    """The rows of each group that has more than one."""
    shared = np.flatnonzero(np.bincount(groups)[groups] > 1)
    shared = shared[np.argsort(groups[shared], kind="stable")]
    return np.split(shared, np.flatnonzero(np.diff(groups[shared])) + 1) if len(shared) else []

"""Telling when a picture is unlike any in training, so that held-out figures do not cover it."""

import numpy as np
from jaxtyping import Float

from mmtopics.classifiers.kernel_machine import (
    KernelMachine,
    Rows,
    Scaling,
    blocks,
    gaussian,
    picture_features,
)
from mmtopics.corpus import Corpus

_FAMILIAR_SHARE = 0.99
# A model keeps means of pictures, and never the vector of one. The more dimensions a mean has, the
# more it shows of each, so a group has as many pictures as their root, between these limits.
_SMALLEST_GROUP, _LARGEST_GROUP = 4, 20


def likeness(machine: KernelMachine, corpus: Corpus) -> Float[np.ndarray, " documents"]:
    """The kernel's value between each picture and its nearest landmark."""
    rows = Scaling(machine.centre, machine.scale)(picture_features(corpus))
    found = np.empty(len(corpus))
    for block in blocks(len(rows)):
        found[block] = gaussian(rows[block], machine.landmarks, 1).max(1)
    return found


def landmarks_of(rows: Rows) -> tuple[Float[np.ndarray, "landmarks dimensions"], float]:
    """The means of groups of like pictures, and the likeness below which one is unfamiliar.

    That is the likeness which 99% of these pictures have to some mean, once they are left out of
    their own. The rows must be scaled, in a random order, and without twins.
    """
    group = _groups(rows)
    sizes = np.bincount(group)[:, None]
    means = np.stack([rows[group == number].mean(0) for number in range(len(sizes))])
    alike = gaussian(rows, means, 1)
    stretch = sizes[group] / np.maximum(sizes[group] - 1, 1)
    alike[np.arange(len(rows)), group] = np.exp(-np.square(stretch * (rows - means[group])).sum(1))
    # Without the margin, rounding could make a picture unfamiliar though it equals a landmark.
    return means, 0.999 * float(np.quantile(alike.max(1), 1 - _FAMILIAR_SHARE, method="lower"))


def _groups(rows: Rows) -> np.ndarray:
    """Each row's group: a row with the nearest that are still free. The last takes the rest."""
    size = int(np.clip(rows.shape[1] ** 0.5, _SMALLEST_GROUP, _LARGEST_GROUP))
    last = max(len(rows) // size, 1) - 1
    group, lengths = np.full(len(rows), last), np.square(rows).sum(1)
    for number in range(last):
        free = np.flatnonzero(group == last)
        distances = (lengths - 2 * rows @ rows[free[0]])[free]
        group[free[np.argsort(distances, kind="stable")[:size]]] = number
    return group

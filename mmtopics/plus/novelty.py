"""Telling when a picture is unlike any in training, so that held-out figures do not cover it."""

import numpy as np
from jaxtyping import Float, Int

from mmtopics.classifiers.kernel_machine import (
    KernelMachine,
    Scaling,
    blocks,
    gaussian,
    picture_features,
)
from mmtopics.corpus import Corpus

_FAMILIAR_SHARE = 0.99


def likeness(machine: KernelMachine, corpus: Corpus) -> Float[np.ndarray, " documents"]:
    """The kernel's value between each picture and its nearest landmark."""
    rows, found = (
        Scaling(machine.centre, machine.scale)(picture_features(corpus)),
        np.empty(len(corpus)),
    )
    for block in blocks(len(rows)):
        found[block] = gaussian(rows[block], machine.landmarks, 1).max(1)
    return found


def least_likeness(machine: KernelMachine, groups: Int[np.ndarray, " landmarks"]) -> float:
    """What nearly every landmark reaches among those that are not its twins."""
    similar = gaussian(machine.landmarks, machine.landmarks, 1)
    similar[groups[:, None] == groups[None]] = 0
    # The margin keeps rounding from setting equal pictures apart.
    return 0.999 * float(np.quantile(similar.max(1), 1 - _FAMILIAR_SHARE, method="lower"))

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
    """The likeness below which a picture counts as unfamiliar.

    It is the likeness that 99% of the landmarks have to some other landmark, not counting their
    twins (copies of the same picture).
    """
    similar = gaussian(machine.landmarks, machine.landmarks, 1)
    similar[groups[:, None] == groups[None]] = 0
    # Without the margin, rounding could make a picture unfamiliar though it equals a landmark.
    return 0.999 * float(np.quantile(similar.max(1), 1 - _FAMILIAR_SHARE, method="lower"))

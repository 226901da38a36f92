"""Everything that training finds, and that a model's file holds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics.classifiers.choice import SklearnClassifiers
from mmtopics.classifiers.kernel_machine import KernelMachine
from mmtopics.encoding.encoding import Encoding
from mmtopics.inference.drivers.keeping import Kept


class Fitted(NamedTuple):
    """What a model has learned. Model files use some of these names as keys; see `storage`."""

    params: Any
    encoding: Encoding
    history: Float[np.ndarray, " passes"]
    converged: bool
    seed: int
    n_documents: int
    labels_per_document: float
    # The mean number of regions and tags, together.
    items_per_document: float
    # Each β as training ended.
    smoothing: Mapping[str, float] | None = None
    classifier: KernelMachine | SklearnClassifiers | None = None
    # What only one kind of estimator learns: arrays by name, and JSON values.
    arrays: Mapping[str, np.ndarray] | None = None
    notes: Mapping[str, Any] | None = None
    # The running average of the sufficient statistics, from which `partial_fit` continues.
    running: Mapping[str, np.ndarray] | None = None
    # The nested keywords of the archive that `mmtopics train` read, each from its root down.
    hierarchy: Sequence[Sequence[str]] | None = None
    # Who may read the training pictures, or the file that the model came from. It is not stored.
    audience: Audience = EVERYONE
    # A sampler's draws.
    draws: Kept | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that the model knows."""
        return self.encoding.labels.words

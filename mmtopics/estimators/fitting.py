"""Running an estimator's stages of training: the driver, seeds, restarts and the checkpoint."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mmtopics.corpus.sharded import Documents, shards
from mmtopics.inference import stochastic, training
from mmtopics.inference.checkpoint import Checkpoint
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes

# They say how a model is run, and not what it is.
UNSAVED = "verbose", "devices"


class Steps(NamedTuple):
    batch_size: int | None
    learning_rate: Any


@dataclass(frozen=True)
class Run:
    """A driver with the key, the stopping rule and the checkpoint filled in."""

    seed: int
    max_iter: int
    tol: float
    verbose: bool
    devices: Sequence[Any] | None = None
    checkpoint: Checkpoint | None = None
    # For the stochastic driver.
    steps: Steps | None = None
    restart: int = 0
    # Tells the stages of one checkpoint apart.
    part: str = ""

    def __call__(
        self,
        kernel: Kernel,
        corpus: Documents,
        sizes: Sizes,
        *,
        stage: str = "training",
        most: int | None = None,
        **for_driver: Any,
    ) -> training.Fit:
        key, driver = jax.random.key(np.uint32(self.seed)), partial(training.fit)
        if self.steps:
            size, rate = self.steps
            schedule = rate if rate is None or callable(rate) else lambda step: rate
            driver = partial(stochastic.fit_stochastic, batch_size=size, schedule=schedule)
        return driver(
            kernel,
            corpus,
            sizes,
            jax.random.fold_in(key, self.restart) if self.restart else key,
            max_iter=min(self.max_iter, most or self.max_iter),
            tol=self.tol,
            devices=self.devices,
            checkpoint=self.checkpoint,
            stage=stage + self.part + (f", start {self.restart + 1}" if self.restart else ""),
            verbose=self.verbose,
            **for_driver,
        )

    def best_of(self, n_starts: int, train: Callable[["Run"], training.Fit]) -> training.Fit:
        """The start whose objective ends highest."""
        fits = (train(replace(self, restart=restart)) for restart in range(n_starts))
        return max(fits, key=lambda fit: fit.objective)


def open_checkpoint(
    path: str | os.PathLike[str] | None, estimator: Any, corpus: Documents, seed: int
) -> Checkpoint | None:
    if path is None:
        return None
    # Defaults are left out, so that a release with a new setting still resumes an older run.
    defaults, given = type(estimator)().get_params(), estimator.get_params(False)
    if callable(schedule := given.get("learning_rate")):
        given["learning_rate"] = [float(schedule(2**power - 1)) for power in range(20)]
    chosen = sorted((k, v) for k, v in given.items() if v != defaults[k] and k not in UNSAVED)
    digests = "".join(shard._digest() for shard in shards(corpus))
    identity = f"{type(estimator).__name__}{chosen}{seed}{digests}"
    return Checkpoint(Path(path), hashlib.sha256(identity.encode()).hexdigest())

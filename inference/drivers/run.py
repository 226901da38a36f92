"""A driver with everything filled in that stays the same through the stages of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from mmtopics.corpus.sharded import Documents
from mmtopics.inference.drivers import stochastic, training
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Sizes


class Steps(NamedTuple):
    """The settings of the stochastic driver."""

    batch_size: int | None
    learning_rate: float | Callable[[Any], Any] | None


@dataclass(frozen=True)
class Run:
    """A driver with the key, the stopping rule and the checkpoint filled in."""

    seed: int
    max_iter: int
    tol: float
    verbose: bool
    devices: Sequence[Any] | None = None
    checkpoint: Checkpoint | None = None
    # None trains on the whole corpus at each pass; otherwise the stochastic driver is used.
    steps: Steps | None = None
    restart: int = 0
    # Added to each stage's name, such as ", fold 1", so that stages differ in the checkpoint.
    part: str = ""

    @property
    def key(self) -> PRNGKeyArray:
        """The random key of this start."""
        key = jax.random.key(np.uint32(self.seed))
        return jax.random.fold_in(key, self.restart) if self.restart else key

    def named(self, stage: str) -> str:
        """A stage's whole name, in the progress display and in the checkpoint."""
        return stage + self.part + (f", start {self.restart + 1}" if self.restart else "")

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
        """Train a kernel. `stage` names this part of the run, and `most` caps its passes."""
        driver = partial(training.fit)
        if self.steps:
            size, rate = self.steps
            schedule = rate if rate is None or callable(rate) else lambda step: rate
            driver = partial(stochastic.fit_stochastic, batch_size=size, schedule=schedule)
        return driver(
            kernel,
            corpus,
            sizes,
            self.key,
            max_iter=min(self.max_iter, most or self.max_iter),
            tol=self.tol,
            devices=self.devices,
            checkpoint=self.checkpoint,
            stage=self.named(stage),
            verbose=self.verbose,
            **for_driver,
        )

    def best_of(self, n_starts: int, train: Callable[["Run"], training.Fit]) -> training.Fit:
        """Train from `n_starts` random starts, and keep the fit whose objective ends highest."""
        fits = (train(replace(self, restart=restart)) for restart in range(n_starts))
        return max(fits, key=lambda fit: fit.objective)

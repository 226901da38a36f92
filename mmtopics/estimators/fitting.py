"""Running an estimator's stages of training: seeds, restarts and the checkpoint."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.inference import training
from mmtopics.inference.checkpoint import Checkpoint
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes


@dataclass(frozen=True)
class Run:
    """`training.fit` with the key, the stopping rule and the checkpoint filled in."""

    seed: int
    max_iter: int
    tol: float
    verbose: bool
    checkpoint: Checkpoint | None
    restart: int = 0
    # Tells the stages of one checkpoint apart.
    part: str = ""

    def __call__(
        self,
        kernel: Kernel,
        corpus: Corpus,
        sizes: Sizes,
        *,
        stage: str = "training",
        most: int | None = None,
        start: Any = None,
    ) -> training.Fit:
        key = jax.random.key(np.uint32(self.seed))
        return training.fit(
            kernel,
            corpus,
            sizes,
            jax.random.fold_in(key, self.restart) if self.restart else key,
            max_iter=min(self.max_iter, most or self.max_iter),
            tol=self.tol,
            start=start,
            checkpoint=self.checkpoint,
            stage=stage + self.part + (f", start {self.restart + 1}" if self.restart else ""),
            verbose=self.verbose,
        )

    def best_of(self, n_starts: int, train: Callable[["Run"], training.Fit]) -> training.Fit:
        """The start whose objective ends highest."""
        fits = (train(replace(self, restart=restart)) for restart in range(n_starts))
        return max(fits, key=lambda fit: fit.objective)


def open_checkpoint(
    path: str | os.PathLike[str] | None, estimator: Any, corpus: Corpus, seed: int
) -> Checkpoint | None:
    if path is None:
        return None
    # Defaults are left out, so that a release with a new setting still resumes an older run.
    defaults = type(estimator)().get_params() | {"verbose": estimator.verbose}
    chosen = sorted(
        item for item in estimator.get_params(False).items() if item[1] != defaults[item[0]]
    )
    identity = f"{type(estimator).__name__}{chosen}{seed}{corpus.digest()}"
    return Checkpoint(Path(path), hashlib.sha256(identity.encode()).hexdigest())

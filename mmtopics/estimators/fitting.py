"""The steps of `fit`: encoding the corpus, running a driver from each start, and recording."""

import hashlib
import inspect
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.recipes import suited_codebook
from mmtopics.corpus.sharded import Documents, audience_of, first_shard, labelled, shards
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError, warn
from mmtopics.estimators import settings
from mmtopics.estimators.definition import definition_of, is_stock
from mmtopics.estimators.screening import Screened, screened_for
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.drivers import devices, stochastic, training
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.inference.numerics.arrays import by_name
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Sizes
from mmtopics.specs.fitted import Fitted
from mmtopics.storage import fingerprint
from mmtopics.storage.model_file import FUNCTIONS, UNSAVED

# For a model that takes only words, where the features suggest no size.
_USUAL_CODEBOOK = 256


class Steps(NamedTuple):
    """The settings of the stochastic driver."""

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
    # None trains on the whole corpus at each pass; otherwise the stochastic driver is used.
    steps: Steps | None = None
    restart: int = 0
    # Added to each stage's name, such as ", fold 1", so that stages differ in the checkpoint.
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
        """Train a kernel. `stage` names this part of the run, and `most` caps its passes."""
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
        """Train from `n_starts` random starts, and keep the fit whose objective ends highest."""
        fits = (train(replace(self, restart=restart)) for restart in range(n_starts))
        return max(fits, key=lambda fit: fit.objective)


def run_for(estimator: Any, seed: int) -> Run:
    """The driver that the estimator's settings ask for."""
    by_steps = getattr(estimator, "method", None) == "svi"
    steps = Steps(estimator.batch_size, estimator.learning_rate) if by_steps else None
    found = devices.chosen(estimator.devices)
    return Run(seed, estimator.max_iter, estimator.tol, estimator.verbose, found, steps=steps)


def begin(
    estimator: Any,
    corpus: Documents,
    *,
    resumable: bool = False,
    screen: Callable[[Any, Documents], Screened] = screened_for,
) -> tuple[Documents, Fitted]:
    """Check the settings, encode the corpus, and fill in the state that needs no kernel."""
    if resumable and estimator.random_state is None:
        raise InputError("a run can resume only with the same seed; set random_state")
    settings.check(estimator)
    place, definition = (
        devices.Placement(devices.chosen(estimator.devices)),
        definition_of(estimator),
    )
    if place.many_hosts and estimator.random_state is None:
        raise InputError("several hosts must share a seed; set random_state")
    seed = secrets.randbits(32) if estimator.random_state is None else int(estimator.random_state)
    corpus, labels, items = screen(estimator, corpus)
    audience = audience_of(corpus)
    n_words, first = estimator.n_visual_words, first_shard(corpus)
    is_open = n_words is None and not isinstance(first.regions, Counts)
    if is_open and (continuous := definition.continuous(estimator, first)) is not None:
        n_words = 0 if continuous else suited_codebook(first.recipe) or _USUAL_CODEBOOK
    rescaling = definition.rescaling(estimator, corpus, seed)
    stay_vectors = not (n_words or isinstance(first.regions, Counts))
    as_given = stay_vectors and definition.keeps_vectors(estimator, first)
    encoding, corpus = Encoding.learn(
        corpus, n_words, estimator.concentration, seed, rescaling, as_given
    )
    fitted = Fitted(None, encoding, np.empty(0), False, seed, len(corpus), labels, items)
    return definition.prepare(estimator, corpus, fitted._replace(audience=audience))


def teachable(estimator: Any, corpus: Documents) -> Documents:
    """The documents that the model can learn from."""
    return labelled(corpus) if definition_of(estimator).needs_labels else corpus


def training_kernel(estimator: Any, corpus: Corpus) -> Kernel:
    """The estimator's kernel, which learns its priors too if that was asked for."""
    kernel: Kernel = estimator._kernel(corpus)
    return smoothing.learning(kernel) if estimator.learn_smoothing else kernel


def learn(estimator: Any, run: Run, corpus: Documents, fitted: Fitted) -> Fitted:
    """Train a `TopicModel` on what `begin` gave, from each of its random starts."""
    corpus = teachable(estimator, corpus)
    first, start = first_shard(corpus), definition_of(estimator).start
    kernel, sizes = training_kernel(estimator, first), estimator._sizes(first)

    def train(run: Run) -> training.Fit:
        return run(kernel, corpus, sizes, start=start(estimator, run, corpus))

    with diagnosed(estimator, corpus):
        best = run.best_of(estimator.n_init, train)
    if kernel.ascent and run.tol and not best.converged:
        warn(
            f"the parameters had not settled after {len(best.history)} passes, so they may be far "
            "from their optimum; raise max_iter, centre the covariates, or narrow a prior that "
            "lets a parameter drift"
        )
    n_documents = best.running.visited // len(best.history)
    return recorded(estimator, fitted, best)._replace(n_documents=n_documents)


@contextmanager
def diagnosed(estimator: Any, corpus: Documents) -> Iterator[None]:
    """Let the model's definition explain an objective that is not finite."""
    try:
        yield
    except FloatingPointError:
        definition_of(estimator).diagnose(estimator, corpus)
        raise


def recorded(estimator: Any, fitted: Fitted, fit: training.Fit) -> Fitted:
    """Add a driver's results to the fitted state."""
    priors = getattr(fit.state, "priors", getattr(estimator, "priors", None))
    betas = {n: jax.tree.leaves(getattr(priors, n, None)) for n in ("visual", "label", "tag")}
    stats, weight, visited, optimiser = fit.running
    running = by_name(stats if estimator.learn_smoothing else (stats,))
    running |= {"weight": weight, "visited": visited} | by_name({"optimiser": optimiser})
    return fitted._replace(
        params=jax.device_get(fit.params),
        history=fit.history,
        converged=fit.converged,
        smoothing={n: float(own[0]) for n, own in betas.items() if own and np.ndim(own[0]) == 0},
        running={name: np.asarray(leaf) for name, leaf in running.items()},
    )


def open_checkpoint(
    path: str | os.PathLike[str] | None, estimator: Any, corpus: Documents, fitted: Fitted
) -> Checkpoint | None:
    """Open a checkpoint that resumes only a run with the same data, settings and code."""
    if path is None:
        return None
    # Defaults are left out, so that a release with a new setting still resumes an older run.
    defaults, given = inspect.signature(type(estimator)).parameters, estimator.get_params(False)
    if callable(schedule := given.get("learning_rate")):
        given["learning_rate"] = [float(schedule(2**power - 1)) for power in range(20)]
    compared = given.keys() - {*UNSAVED, *FUNCTIONS, "priors"}
    chosen = sorted((k, given[k]) for k in compared if given[k] != defaults[k].default)
    digests = "".join(shard._digest() for shard in shards(corpus))
    identity = f"{type(estimator).__name__}{chosen}{fitted.seed}{digests}"
    if not is_stock(estimator) and hasattr(estimator, "_kernel"):
        identity += fingerprint.program_digest(estimator, fitted.encoding)
    saved = Checkpoint(Path(path), hashlib.sha256(identity.encode()).hexdigest())
    saved._audience = fitted.audience
    return saved

"""The steps of `fit`: encoding the corpus, running a driver from each start, and recording."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, audience_of, first_shard, labelled
from mmtopics.errors import InputError, warn
from mmtopics.fitting import sampling, unknown_labels
from mmtopics.fitting.screening import Screened, screened_for
from mmtopics.inference.blocks import smoothing
from mmtopics.inference.drivers import devices
from mmtopics.inference.drivers.chains import Lengths
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import Fit
from mmtopics.inference.numerics.arrays import by_name
from mmtopics.inference.protocol import Kernel
from mmtopics.models.simulation import as_sites
from mmtopics.settings.declaring import Need, require_applicable
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import BY_HEURISTIC, KernelSpec
from mmtopics.specs.own import has_no_kernel
from mmtopics.specs.spec import Spec
from mmtopics.storage.checkpoints import Resuming

_STARTING_PASSES = 60


def fit(spec: KernelSpec, corpus: Documents, resuming: Resuming | None = None) -> Fitted:
    """Learn from a corpus, starting afresh."""
    if unknown_labels.has_unknown(corpus):
        first = unknown_labels.first_fit(lambda some: fit(spec, some), corpus)
        corpus = unknown_labels.filled(spec, first, corpus)
    encoded, fitted = spec.prepare(*begin(spec, corpus))
    run = run_for(spec, encoded, fitted, resuming)
    if isinstance(spec, DerivedSpec) and spec.samples(encoded, fitted):
        return sample(spec, run, encoded, fitted)
    fitted = learn(spec, run, encoded, fitted)
    if run.tol and not fitted.converged and training_kernel(spec, first_shard(encoded)).ascent:
        warn(
            f"the parameters had not settled after {len(fitted.history)} passes, so they may be "
            "far from their optimum; raise max_iter, centre the covariates, or narrow a prior that "
            "lets a parameter drift"
        )
    return fitted


def sample(
    spec: DerivedSpec, run: Run, encoded: Documents, fitted: Fitted, lengths: Lengths | None = None
) -> Fitted:
    """Train with the derived sampler, which starts from a variational fit if there can be one."""
    start = spec.chains_start(run, encoded)
    if start is None and not has_no_kernel(fitted):
        # The sampler does not move a param, so that must have settled.
        has_params = spec.sampled(first_shard(encoded)).params
        most = run.max_iter if has_params else min(run.max_iter, _STARTING_PASSES)
        fitted = learn(spec, replace(run, max_iter=most), encoded, fitted, spec.second_start)
        start = as_sites(fitted.params)
    return sampling.learn(spec, run, encoded, fitted, start, lengths)


def begin(
    spec: Spec,
    corpus: Documents,
    *,
    screen: Callable[[Spec, Documents], Screened] = screened_for,
    is_whole: bool = True,
) -> tuple[Documents, Fitted]:
    """Encode the corpus, and fill in the state that needs no kernel.

    Unless it `is_whole`, later documents may bring the labels or tags that a setting needs.
    """
    own, first = spec.settings, first_shard(corpus)
    if devices.Placement(devices.chosen(own.devices)).many_hosts and own.random_state is None:
        raise InputError("several hosts must share a seed; set random_state")
    seed = secrets.randbits(32) if own.random_state is None else int(own.random_state)
    corpus, labels, items = screen(spec, corpus)
    # Words that a model has encoded already have the codebook that was asked for.
    words = first.regions if isinstance(first.regions, Counts) else None
    lacks: dict[Need, bool] = {
        "labels": is_whole and not first.labels.n_words,
        "tags": is_whole and not first.tags,
        "vectors": words is not None and not first.codebook,
        "vectors for a codebook": words is not None
        and own.n_visual_words not in (0, words.n_words),
    }
    require_applicable(own, [need for need in lacks if lacks[need]])
    audience = audience_of(corpus)
    encoding, corpus = spec.learn_encoding(corpus, seed)
    fitted = Fitted(None, encoding, np.empty(0), False, seed, len(corpus), labels, items)
    return corpus, fitted._replace(audience=audience)


def run_for(spec: Spec, encoded: Documents, fitted: Fitted, resuming: Resuming | None) -> Run:
    """The driver for what `begin` gave, with its checkpoint if it has one."""
    checkpoint = resuming.opened(encoded, fitted) if resuming else None
    return replace(spec.run(fitted.seed), checkpoint=checkpoint)


def teachable(spec: Spec, corpus: Documents) -> Documents:
    """The documents that the model can learn from."""
    return labelled(corpus) if spec.needs_labels else corpus


def training_kernel(spec: KernelSpec, encoded: Corpus) -> Kernel:
    """The model's kernel, which learns its priors too if that was asked for."""
    kernel = spec.kernel(encoded)
    return smoothing.learning(kernel) if spec.settings.learn_smoothing else kernel


def learn(
    spec: KernelSpec,
    run: Run,
    encoded: Documents,
    fitted: Fitted,
    second_start: Callable[[Run, Documents, Any], Mapping[str, Any] | None] | None = None,
) -> Fitted:
    """Train on what `begin` gave, from each of the random starts, and keep the best fit.

    `second_start` is given each fit's parameters, and may offer another start to try.
    """
    first = first_shard(encoded := teachable(spec, encoded))
    kernel, sizes = training_kernel(spec, first), spec.sizes(first)

    def train(run: Run) -> Fit:
        fit = run(kernel, encoded, sizes, start=spec.start(run, encoded))
        if second_start and (start := second_start(run, encoded, fit.params)):
            again = run(kernel, encoded, sizes, start=start, stage="second start")
            return max(fit, again, key=lambda own: own.objective)
        return fit

    if heuristic := spec.heuristic(run, encoded):
        fitted = fitted._replace(notes={**(fitted.notes or {}), BY_HEURISTIC: True})
    with diagnosed(spec, encoded):
        best = run.best_of(spec.settings.n_init, heuristic or train)
    n_documents = best.running.visited // len(best.history)
    return recorded(spec, fitted, best, spec.priors(first))._replace(n_documents=n_documents)


@contextmanager
def diagnosed(spec: KernelSpec, encoded: Documents) -> Iterator[None]:
    """Let the model explain an objective that is not finite."""
    try:
        yield
    except FloatingPointError:
        spec.diagnose(encoded)
        raise


def recorded(spec: Spec, fitted: Fitted, fit: Fit, priors: Any) -> Fitted:
    """Add a driver's results to the fitted state. The `priors` are those that it began with."""
    priors = getattr(fit.state, "priors", priors)
    betas = {n: jax.tree.leaves(getattr(priors, n, None)) for n in ("visual", "label", "tag")}
    stats, weight, visited, optimiser = fit.running
    running = by_name(stats if spec.settings.learn_smoothing else (stats,))
    running |= {"weight": weight, "visited": visited} | by_name({"optimiser": optimiser})
    return fitted._replace(
        params=jax.device_get(fit.params),
        history=fit.history,
        converged=fit.converged,
        draws=fit.kept,
        smoothing={n: float(own[0]) for n, own in betas.items() if own and np.ndim(own[0]) == 0},
        running={name: np.asarray(leaf) for name, leaf in running.items()},
    )

"""A hand-derived kernel beside the derived one, on the user's own documents."""

from functools import partial
from typing import Any

import jax
import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError, listing
from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.subject import Subject
from mmtopics.inference.derived.kernel import (
    Sampled,
    derive,
    derive_sampler,
    example_of,
    some_documents,
)
from mmtopics.inference.drivers import chains
from mmtopics.inference.drivers.chunking import plan_chunks
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import fit
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Sizes
from mmtopics.models.simulation import as_sites

_PASSES, _FURTHER_PASSES = 150, 3
# The two may leave some documents in different optima, which moves both figures a little.
_NATS_FOR_A_TOKEN, _DRIFT = 0.02, 0.05
# Samplers are compared by their means over so many sweeps, after as many again.
_SWEEPS, _MOST_APART = 100, 2.0


def _sizes(subject: Subject, corpus: Corpus) -> Sizes:
    sizes = Sizes.of(corpus, subject.sizes.n_topics, subject.sizes.n_text_topics)
    return sizes._replace(n_background=subject.sizes.n_background)


def second_opinion(subject: Subject, corpus: Corpus) -> Kernel:
    """The derived kernel. Raise InputError if there is none to compare with."""
    derived = derive(subject.model, _sizes(subject, corpus), subject.priors, example_of(corpus))
    derived.require_sound(some_documents(corpus))
    if missing := [name for name in derived.shared_sites if name not in subject.parameter_names]:
        raise InputError(f"the kernel has no parameter {listing(missing)} to compare")
    return derived.kernel


def check_corpus(subject: Subject, corpus: Corpus, derived: Kernel) -> list[Result]:
    """Train the kernel, and let the derived one go on from there. It should have nothing to add."""
    sizes = _sizes(subject, corpus)
    train = partial(fit, corpus=corpus, sizes=sizes, key=subject.key(30))
    ours = train(subject.kernel, max_iter=_PASSES, tol=1e-6)
    start = as_sites(ours.params)
    theirs = train(derived, max_iter=_FURTHER_PASSES, tol=0, start=start)
    gap = (theirs.objective - ours.objective) / plan_chunks(derived, corpus, sizes).n_tokens
    drifts = {
        name: np.abs(start[name] - moved).sum() / np.abs(moved).sum()
        for name, moved in as_sites(theirs.params).items()
        if name in subject.parameter_names
    }
    note = f"nats a token; ours {ours.objective:.0f}, derived {theirs.objective:.0f}"
    return [
        Result("corpus bound", abs(gap), _NATS_FOR_A_TOKEN, note),
        worst_of("corpus params", drifts, _DRIFT, "relative change, largest in"),
    ]


def second_sampler(subject: Subject, corpus: Corpus) -> Sampled:
    """The derived sampler. Raise InputError if there is none to compare with."""
    sizes = _sizes(subject, corpus)
    sampled = derive_sampler(subject.model, sizes, subject.priors, example_of(corpus))
    sampled.require_sound(some_documents(corpus))
    return sampled


def check_sampler(subject: Subject, corpus: Corpus, sampled: Sampled) -> list[Result]:
    """From one draw, the derived sampler should stay as near the kernel as a second chain does."""
    sizes, draw = _sizes(subject, corpus), subject.sampler.draw
    train = partial(fit, subject.kernel, corpus, sizes, tol=0)
    start = draw(train(subject.key(30), max_iter=_PASSES).state)

    def means(purpose: int) -> dict[str, np.ndarray]:
        total = {name: np.zeros(own.shape) for name, own in as_sites(start).items()}
        numbers = iter(range(2 * _SWEEPS))

        def add(state: Any) -> None:
            if next(numbers) >= _SWEEPS:
                for name, own in jax.device_get(as_sites(draw(state))).items():
                    total[name] += own / _SWEEPS

        train(subject.key(purpose), max_iter=2 * _SWEEPS, start=start._asdict(), watch=add)
        return total

    first, second = means(31), means(32)
    run, lengths = Run(subject.seed, 0, 0, False), chains.Lengths(1, _SWEEPS, _SWEEPS, 1)
    given = sampled.sampler, sampled.kernel, corpus, sizes, run, lengths, as_sites(start)
    derived = chains.sample(*given).means
    ratios = {
        name: np.abs(derived[name][0] - first[name]).sum()
        / np.abs(second[name] - first[name]).sum()
        for name in subject.parameter_names
    }
    return [worst_of("corpus params", ratios, _MOST_APART, "times a second chain's distance, in")]

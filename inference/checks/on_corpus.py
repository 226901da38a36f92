"""A hand-derived variational kernel beside the derived one, on the user's own documents."""

from functools import partial

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError, listing
from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.subject import Subject
from mmtopics.inference.derived.kernel import derive, example_of, some_documents
from mmtopics.inference.drivers.chunking import plan_chunks
from mmtopics.inference.drivers.training import fit
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Sizes
from mmtopics.models.simulation import as_sites

_PASSES, _FURTHER_PASSES = 150, 3
# The two may leave some documents in different optima, which moves both figures a little.
_NATS_FOR_A_TOKEN, _DRIFT = 0.02, 0.05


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

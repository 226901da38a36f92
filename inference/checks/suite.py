"""Running every check that applies to a kernel, and saying what they leave unproved."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpyro

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError, listing
from mmtopics.inference.checks import (
    bounds,
    enumeration,
    long_documents,
    on_corpus,
    padding,
    precision,
    predictions,
    same_family,
)
from mmtopics.inference.checks.calibration import LongChains
from mmtopics.inference.checks.chains import Chains
from mmtopics.inference.checks.derived import DerivedChecks
from mmtopics.inference.checks.report import Report, Result
from mmtopics.inference.checks.subject import Subject
from mmtopics.inference.drivers.compiling import forget_code_if_crowded
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Sizes
from mmtopics.models.probing import Model
from mmtopics.models.simulation import given_extras

# Small enough to sum and integrate exactly, and unequal so that a swapped axis shows.
TINY = Sizes(n_topics=3, n_visual_words=5, n_labels=4, n_text_topics=2)
_ONLY_FOR_SAMPLERS = frozenset({"geweke", "nuts", "calibration"})

Groups = dict[str, Callable[[], list[Result]]]


def verify(
    model: Model,
    kernel: Kernel | None = None,
    priors: Any = None,
    *,
    summed_model: Model | None = None,
    sizes: Sizes = TINY,
    words_per_region: int = 1,
    only: Collection[str] | None = None,
    name: str = "",
    seed: int = 0,
    extras: Mapping[str, Any] | None = None,
    corpus: Corpus | None = None,
    method: str | None = None,
) -> Report:
    """Check a kernel against its NumPyro model, on small documents that the model itself draws.

    Args:
        model: The NumPyro model. For a kernel of your own, it needs explicit assignments.
        kernel: A kernel with a `variational` or a `sampler` part, made with these `priors`. None
            checks what is derived from the model.
        priors: The model's priors.
        summed_model: The model with its assignments summed out. A sampler of your own, or a model
            on z̄, is compared with NUTS only if it is given.
        sizes: The numbers of topics and words. They must be small enough for exact sums.
        words_per_region: More than 1 makes each region a bag of words.
        only: The groups of checks to run: among "bound", "precision" and "svi" for a variational
            kernel, and "conditionals", "invariance", "geweke", "nuts" and "calibration" for a
            sampler. Both have "padding", "predictions", "long" and "corpus". None runs all that
            apply.
        name: What the report calls the kernel.
        seed: The random seed.
        extras: A few rows of each covariate that the model reads, by name. Responses are drawn.
        corpus: Documents of your own, as a fitted model's `encode` gives them. A hand-derived
            kernel or sampler is then compared on them with the derived one.
        method: Without a kernel, "cavi" checks the derived variational kernel, and "gibbs" the
            derived sampler. None checks whichever `TopicModel` trains with by default, and whose
            groups `only` names.

    Returns:
        A `Report`, which is true if every check passed. It also lists what they did not prove.

    Examples:
        >>> from mmtopics.checks import verify
        >>> from mmtopics.inference import mmlda_cavi
        >>> from mmtopics.models import mmlda
        >>> priors = mmlda.Priors(alpha=0.8)
        >>> verify(mmlda.model, mmlda_cavi.kernel(priors), priors, only=["padding"]).summary()
        '1 of 1 checks passed'
    """
    if not (kernel is None or isinstance(kernel, Kernel)):
        raise InputError("verify takes a Kernel, such as kernel(priors), and not what makes one")
    if corpus is not None and not isinstance(corpus, Corpus):
        raise InputError("verify takes a corpus that is in memory; give a slice of a larger one")
    if corpus is not None and kernel is None:
        raise InputError("corpus= compares a hand-derived kernel with the derived one")
    if method not in ((None, "cavi", "gibbs") if kernel is None else (None,)):
        raise InputError('method is "cavi" or "gibbs", and only for a model without a kernel')
    only = [only] if isinstance(only, str) else only
    forget_code_if_crowded()
    covariates = given_extras(extras)
    subject = Subject(
        model, kernel, sizes, priors, summed_model, words_per_region, seed, covariates
    )
    # NumPyro promotes ranks, and would refuse the quadrature's nodes at the edge of a simplex.
    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        groups, unproved = dict[str, list[Callable[[], list[Result]]]](), list[str]()
        for own in [subject] if kernel else _back_ends(subject, method, only):
            own.draw_now()
            its_groups, its_unproved = _groups(own, corpus)
            unproved += [*its_unproved, *_never_proved(own)]
            for group, run in its_groups.items():
                groups.setdefault(group, []).append(run)
        chosen = list(groups if only is None else only)
        if not chosen or not set(chosen) <= groups.keys():
            known = listing(list(groups), len(groups))
            raise InputError(f"only={only!r}: the checks for this kernel are {known}")
        results = [result for group in chosen for run in groups[group] for result in run()]
    if skipped := [group for group in groups if group not in chosen]:
        unproved.insert(0, f"what the groups {listing(skipped, len(skipped))} check")
    named = (one._replace(discrepancy=float(one.discrepancy), kernel=name) for one in results)
    return Report(tuple(named), tuple(dict.fromkeys(unproved)))


def _back_ends(subject: Subject, method: str | None, only: Collection[str] | None) -> list[Subject]:
    """A subject for the derived variational kernel, for the derived sampler, or for each."""
    if method == "cavi":
        return [subject]
    is_variational = method is None and not subject.why_no_kernel
    if is_variational and only is not None and _ONLY_FOR_SAMPLERS.isdisjoint(only):
        return [subject]
    if is_variational and only is None:
        is_stepped = subject.derived.derivation.treatments.stepped
        if not (is_stepped and subject.sampled.sampler.plan.has_hierarchy):
            return [subject]
    # NUTS sums the choices out by itself, wherever a variational kernel can.
    summed = subject.summed_model or (
        None if subject.sampled.reads_tokens_together else subject.model
    )
    of_sampler = replace(
        subject, given_kernel=subject.sampled.kernel, summed_model=summed, is_derived=True
    )
    return [subject] * is_variational + [of_sampler]


def _groups(subject: Subject, corpus: Corpus | None) -> tuple[Groups, list[str]]:
    """The groups of checks that apply, and what cannot be checked of this kernel."""
    if subject.is_derived:
        return _of_derived_sampler(subject)
    if subject.given_kernel is None:
        groups, unproved = _of_derived(subject)
    elif subject.kernel.variational is not None:
        groups, unproved = _of_variational(subject, corpus)
    elif subject.kernel.sampler is not None:
        groups, unproved = _of_sampler(subject, corpus)
    else:
        raise InputError("the kernel has neither a `variational` nor a `sampler` part to check")
    groups["padding"] = partial(padding.check_padding, subject)
    if subject.blank.labels.ids is None:
        groups.setdefault("predictions", partial(predictions.check_predictions, subject))
    elif "predictions" not in groups:
        unproved.append("the predictions, since the model draws no labels to compare them with")
    return groups, unproved


def _of_variational(subject: Subject, corpus: Corpus | None) -> tuple[Groups, list[str]]:
    groups: Groups = {
        "bound": partial(bounds.check_bound, subject),
        "precision": partial(precision.check_precision, subject, subject.example[1]),
        "svi": partial(same_family.check_svi, subject),
        "long": partial(long_documents.check_long, subject),
    }
    if corpus is None:
        return groups, ["anything at the size of real data; give corpus= for that"]
    try:
        derived = on_corpus.second_opinion(subject, corpus)
    except InputError as error:
        return groups, [f"anything on your corpus, because {error}"]
    return groups | {"corpus": partial(on_corpus.check_corpus, subject, corpus, derived)}, []


def _of_sampler(subject: Subject, corpus: Corpus | None = None) -> tuple[Groups, list[str]]:
    chains, long_chains = Chains(subject), LongChains(subject)
    groups: Groups = {}
    unproved = ["that a chain mixes on real data within your number of sweeps"]
    if subject.kernel.couples_documents:
        unproved.append("each conditional by itself, since the sampler ties documents together")
    else:
        groups["conditionals"] = partial(enumeration.check_conditionals, subject)
        groups["invariance"] = partial(enumeration.check_invariance, subject)
    groups["geweke"] = chains.check_geweke
    if subject.summed_model is None:
        unproved.append("agreement with NUTS; give summed_model= for that")
    else:
        groups["nuts"] = chains.check_nuts
    groups |= {"long": long_chains.check_long, "calibration": long_chains.check_calibration}
    if corpus is not None:
        try:
            derived = on_corpus.second_sampler(subject, corpus)
            groups["corpus"] = partial(on_corpus.check_sampler, subject, corpus, derived)
        except InputError as error:
            unproved.append(f"anything on your corpus, because {error}")
    return groups, unproved


def _of_derived_sampler(subject: Subject) -> tuple[Groups, list[str]]:
    (groups, unproved), sampled = _of_sampler(subject), subject.sampled
    unproved.append("how the steps tune themselves, which changes only how fast a chain mixes")
    if any(site.kind == "factor" for site in sampled.sampler.plan.sites.values()):
        groups = {name: own for name, own in groups.items() if name == "nuts"}
        unproved.append("calibration, since data cannot be drawn from a factor or at given lengths")
    elif subject.why_no_kernel:  # Otherwise the variational kernel predicts.
        checks = []
        if subject.blank.labels.ids is None and not sampled.labels.why_no_labels():
            checks.append(partial(predictions.check_predictions, subject))
        if subject.responses and not sampled.predictions.conditions_on_labels:
            mean = sampled.predictions.predictive_mean
            checks.append(partial(predictions.check_responses, subject, mean))
        if checks:
            groups["predictions"] = lambda: [result for run in checks for result in run()]
    return groups, unproved


def _of_derived(subject: Subject) -> tuple[Groups, list[str]]:
    checks, unproved = DerivedChecks(subject), ["anything at the size of real data"]
    groups: Groups = {"bound": checks.check_bound}
    if checks.has_draws:
        unproved.append("that the bound is tight or q is at its optimum, since both rest on draws")
    else:
        groups["precision"] = checks.check_precision
    if not subject.derived.is_conjugate:
        unproved.append("that the bound never falls, since some sites take gradient steps")
    if checks.labels_unproved:
        unproved.append("the predicted labels, which follow a rule and not the model's density")
    return groups | {"long": checks.check_long, "predictions": checks.check_predictions}, unproved


def _never_proved(subject: Subject) -> Iterator[str]:
    kind = type(subject.blank.regions).__name__.lower()
    yield f"the kernel on regions other than {kind}, or with other priors"
    yield "that a region's label is the model's; only that it is a probability is checked"
    if subject.kernel.picks_labels:
        yield "that a heuristic's predictions are the model's, where tokens choose among the labels"
    if not subject.kernel.samples:
        yield "that training finds the best optimum, or that q is near the posterior"

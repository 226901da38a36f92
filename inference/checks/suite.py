"""Running every check that applies to a kernel."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import jax
import numpyro

from mmtopics.errors import InputError, listing
from mmtopics.inference.checks import bounds, enumeration, padding, precision, same_family
from mmtopics.inference.checks.chains import Chains
from mmtopics.inference.checks.report import Report, Result
from mmtopics.inference.checks.subject import Subject
from mmtopics.inference.protocol import Kernel
from mmtopics.models.batch import Sizes
from mmtopics.models.simulation import Model, given_extras

# Small enough to sum and integrate exactly, and unequal so that a swapped axis shows.
TINY = Sizes(n_topics=3, n_visual_words=5, n_labels=4, n_text_topics=2)


def verify(
    model: Model,
    kernel: Kernel,
    priors: Any,
    *,
    summed_model: Model | None = None,
    sizes: Sizes = TINY,
    words_per_region: int = 1,
    only: Collection[str] | None = None,
    name: str = "",
    seed: int = 0,
    extras: Mapping[str, Any] | None = None,
) -> Report:
    """Check a kernel against its NumPyro model, on tiny documents that the model itself draws.

    Args:
        model: The NumPyro model, with explicit assignments.
        kernel: A kernel with a `variational` or a `sampler` part. It must have been made with
            these `priors`.
        priors: The model's priors.
        summed_model: The model with its assignments summed out. Only with it is a sampler compared
            with NUTS.
        sizes: The numbers of topics and words. They must be small enough for exact sums.
        words_per_region: More than 1 makes each region a bag of words.
        only: The groups of checks to run: among "bound", "precision" and "svi" for a variational
            kernel, and "conditionals", "invariance", "geweke" and "nuts" for a sampler. Both have
            "padding". None runs all that apply.
        name: What the report calls the kernel.
        seed: The random seed.
        extras: A few rows of each covariate that the model reads, by name. Responses are drawn.

    Returns:
        A `Report`, which is true if every check passed.

    Examples:
        >>> from mmtopics.checks import verify
        >>> from mmtopics.inference import mmlda_cavi
        >>> from mmtopics.models import mmlda
        >>> priors = mmlda.Priors(alpha=0.8)
        >>> verify(mmlda.model, mmlda_cavi.kernel(priors), priors, only=["padding"]).summary()
        '1 of 1 checks passed'
    """
    if not isinstance(kernel, Kernel):
        raise InputError("verify takes a Kernel, such as kernel(priors), and not what makes one")
    subject = Subject(
        model, kernel, sizes, priors, summed_model, words_per_region, seed, given_extras(extras)
    )
    checks: dict[str, Callable[[], list[Result]]] = {}
    if kernel.variational is not None:
        checks["bound"] = partial(bounds.check_bound, subject)
        checks["precision"] = partial(precision.check_precision, subject)
        checks["svi"] = partial(same_family.check_svi, subject)
    elif kernel.sampler is not None:
        chains = Chains(subject)
        if not kernel.couples_documents:  # These two take one document at a time.
            checks["conditionals"] = partial(enumeration.check_conditionals, subject)
            checks["invariance"] = partial(enumeration.check_invariance, subject)
        checks["geweke"] = chains.check_geweke
        if summed_model is not None:
            checks["nuts"] = chains.check_nuts
    else:
        raise InputError("the kernel has neither a `variational` nor a `sampler` part to check")
    checks["padding"] = partial(padding.check_padding, subject)
    chosen = list(checks) if only is None else [only] if isinstance(only, str) else list(only)
    if not chosen or not set(chosen) <= checks.keys():
        raise InputError(f"only={only!r}: the checks for this kernel are {listing(list(checks))}")

    # NumPyro promotes ranks, and would refuse the quadrature's nodes at the edge of a simplex.
    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        _ = subject.example, subject.parameter_names  # Drawn now, outside any traced function.
        results = [result for check in chosen for result in checks[check]()]
    return Report(tuple(r._replace(discrepancy=float(r.discrepancy), kernel=name) for r in results))

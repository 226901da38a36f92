"""What `mmtopics check` verifies: the library's own kernels, or those of a user's estimator."""

from typing import Any

from mmtopics._loading import BY_NAME
from mmtopics.errors import InputError
from mmtopics.estimators.definition import definition_of
from mmtopics.estimators.display import title_of
from mmtopics.estimators.own_models import is_derived
from mmtopics.inference.checks.report import Report
from mmtopics.inference.checks.suite import TINY, verify
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Gaussian


def stock_kernels(vectors: bool) -> list[tuple[str, str]]:
    """The model and method of each stock kernel that takes vectors, or that takes words."""
    checked = [own for own in map(definition_of, BY_NAME.values()) if own.check]
    pairs = [(str(own.name), method) for own in checked for method in own.kernels]
    return [pair for pair in pairs if _takes(*pair, vectors)]


def _takes(model: str, method: str, vectors: bool) -> bool:
    try:
        _made(model, method, vectors)
    except InputError:
        return False
    return True


def _made(model: str, method: str, vectors: bool) -> tuple[Kernel, dict[str, Any]]:
    definition = definition_of(BY_NAME[model])
    arguments = {"sizes": TINY, **(definition.check or {})}
    if vectors:
        # Two dimensions make the topics overlap, so that the assignments stay uncertain.
        arguments["priors"] = arguments["priors"]._replace(visual=Gaussian(0.6))
        arguments["sizes"] = arguments["sizes"]._replace(n_visual_words=2)
    return definition.kernels[method](arguments["priors"]), arguments


def verify_stock(
    model: str, method: str, *, vectors: bool = False, n_background: int = 0, **options: Any
) -> Report:
    """Verify one of `stock_kernels`. The `options` are those of `verify`."""
    definition, (kernel, arguments) = definition_of(BY_NAME[model]), _made(model, method, vectors)
    arguments |= {"summed_model": definition.summed_model, "name": f"{model} {method}"}
    arguments["sizes"] = arguments["sizes"]._replace(n_background=n_background)
    return verify(definition.model, kernel, **arguments | options)


def verify_own(estimator: Any, extras: dict[str, Any]) -> Report:
    """Verify the kernel of a user's `TopicModel`, with its own priors and these covariates."""
    if definition_of(estimator).name:
        raise InputError("only a TopicModel with a model of its own can be checked")
    make, name = definition_of(estimator).kernels["cavi"], title_of(estimator)
    kernel = None if is_derived(estimator) else make(estimator.priors)
    return verify(
        estimator.model,
        kernel,
        estimator.priors,
        summed_model=estimator.summed_model,
        name=name,
        extras=extras,
    )

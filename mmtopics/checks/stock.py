"""What `mmtopics check` verifies: the library's own kernels, or those of a user's estimator."""

from typing import Any

from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, spec_of, title_of
from mmtopics.inference.checks.report import Report
from mmtopics.inference.checks.suite import TINY, verify
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Gaussian, Sizes, m3lda, mmlda, trmmlda
from mmtopics.specs.hand_derived import HandDerivedSpec
from mmtopics.specs.m3lda import M3LDASpec
from mmtopics.specs.own import OwnSpec
from mmtopics.specs.stock import CorrLDASpec, MMLDASpec, StockSpec, TrMMLDASpec

# α and the two β. They all differ and none is 1, so that a swapped prior or a stray −1 shows.
_PRIORS = 0.8, 0.6, 0.7
_BACK_ENDS: dict[str | None, str] = {"cavi": "cavi", "svi": "cavi", "gibbs": "gibbs"}
# Each model, with what `verify` is given besides.
_CHECKED: dict[str, tuple[type[StockSpec], dict[str, Any]]] = {
    "mmlda": (MMLDASpec, {"priors": mmlda.Priors(*_PRIORS)}),
    "clda": (CorrLDASpec, {"priors": mmlda.Priors(*_PRIORS)}),
    "trmmlda": (TrMMLDASpec, {"priors": trmmlda.Priors(*_PRIORS, 0.5, 4.0, 3.0)}),
    "m3lda": (
        M3LDASpec,
        {
            "priors": m3lda.Priors(*_PRIORS, 0.9, 3.0),
            "sizes": Sizes(3, 5, 4, n_tags=(3,), n_text_topics=2),
            "words_per_region": 2,
        },
    ),
}


def stock_kernels(vectors: bool) -> list[tuple[str, str]]:
    """The model and method of each stock kernel that takes vectors, or that takes words."""
    pairs = [(name, method) for name, (spec, _) in _CHECKED.items() for method in spec.kernels]
    return [pair for pair in pairs if _takes(*pair, vectors)]


def _takes(model: str, method: str, vectors: bool) -> bool:
    try:
        _made(model, method, vectors)
    except InputError:
        return False
    return True


def _made(model: str, method: str, vectors: bool) -> tuple[Kernel, dict[str, Any]]:
    spec, given = _CHECKED[model]
    arguments = {"sizes": TINY, **given}
    if vectors:
        # Two dimensions make the topics overlap, so that the assignments stay uncertain.
        arguments["priors"] = arguments["priors"]._replace(visual=Gaussian(0.6))
        arguments["sizes"] = arguments["sizes"]._replace(n_visual_words=2)
    return spec.kernels[method](arguments["priors"]), arguments


def verify_stock(
    model: str, method: str, *, vectors: bool = False, n_background: int = 0, **options: Any
) -> Report:
    """Verify one of `stock_kernels`. The `options` are those of `verify`."""
    module, (kernel, arguments) = _CHECKED[model][0].module, _made(model, method, vectors)
    arguments |= {"summed_model": module.summed_model, "name": f"{model} {method}"}
    arguments["sizes"] = arguments["sizes"]._replace(n_background=n_background)
    return verify(module.model, kernel, **arguments | options)


def verify_own(estimator: Estimator, extras: dict[str, Any]) -> Report:
    """Verify the kernel of a user's `TopicModel`, with its own priors and these covariates."""
    if not isinstance(spec := spec_of(estimator), OwnSpec):
        raise InputError("only a TopicModel with a model of its own can be checked")
    return verify(
        spec.model,
        spec.made_kernel() if isinstance(spec, HandDerivedSpec) else None,
        spec.settings.priors,
        summed_model=spec.summed_model,
        name=title_of(estimator),
        extras=extras,
        method=None if isinstance(spec, HandDerivedSpec) else _BACK_ENDS.get(spec.settings.method),
    )

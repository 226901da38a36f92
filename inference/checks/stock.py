"""The library's own eight kernels, as subjects for the checks."""

from importlib import import_module
from typing import Any

from mmtopics.inference.checks.report import Report
from mmtopics.inference.checks.suite import TINY, verify
from mmtopics.models import Gaussian, clda, m3lda, mmlda, trmmlda

# All different and none 1, so that a swapped prior or a stray −1 shows.
_MODELS: dict[str, tuple[Any, Any]] = {
    "mmlda": (mmlda, mmlda.Priors(0.8, 0.6, 0.7)),
    "clda": (clda, clda.Priors(0.8, 0.6, 0.7)),
    "trmmlda": (trmmlda, trmmlda.Priors(0.8, 0.6, 0.7, 0.5, 4.0, 3.0)),
    "m3lda": (m3lda, m3lda.Priors(0.8, 0.6, 0.7, 0.9, 3.0)),
}


def verify_stock(model: str, method: str, *, vectors: bool = False, **options: Any) -> Report:
    module, priors = _MODELS[model]
    sizes = TINY._replace(n_tags=(3,) if module is m3lda else ())
    if vectors:
        # In two dimensions the topics overlap, so that assignments are in doubt.
        priors, sizes = priors._replace(visual=Gaussian(0.6)), sizes._replace(n_visual_words=2)
    kernel = import_module(f"mmtopics.inference.{model}_{method}").kernel(priors)
    options = {"sizes": sizes, "words_per_region": 2 if module is m3lda else 1} | options
    name = f"{model} {method}"
    return verify(
        module.model, kernel, priors, summed_model=module.summed_model, name=name, **options
    )

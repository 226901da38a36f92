from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import Run, TopicModel
from mmtopics.estimators.settings import choice
from mmtopics.inference import mmlda_cavi, mmlda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes, mmlda

_START_PASSES = 30


@dataclass(eq=False, repr=False, kw_only=True)
class MMLDA(TopicModel):
    """Multi-modal LDA: regions and labels share a document's topic proportions.

    method: "cavi" (variational EM) or "gibbs". For the other settings see `TopicModel`.
    """

    method: str = choice("cavi", "gibbs")

    _name = "mmlda"
    _module: ClassVar[Any] = mmlda

    def _priors(self) -> mmlda.Priors:
        return dirichlet_priors(self)

    def _kernel(self) -> Kernel:
        make = mmlda_cavi.kernel if self.method == "cavi" else mmlda_gibbs.kernel
        return make(self._priors())


def dirichlet_priors(model: TopicModel) -> mmlda.Priors:
    smoothing = model.topic_smoothing, model.visual_smoothing, model.label_smoothing
    return mmlda.Priors(*map(float, smoothing))


def starting_topics(model: TopicModel, run: Run, corpus: Corpus, n_topics: int) -> mmlda.Params:
    """A short mmLDA fit. From nearly flat topics, cLDA and tr-mmLDA settle in poor optima."""
    kernel, stage = mmlda_cavi.kernel(dirichlet_priors(model)), f"starting {n_topics} topics"
    params: mmlda.Params = run(
        kernel, corpus, Sizes.of(corpus, n_topics), most=_START_PASSES, stage=stage
    ).params
    return params

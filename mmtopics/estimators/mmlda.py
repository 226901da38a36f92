from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run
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

    def _priors(self, corpus: Corpus) -> mmlda.Priors:
        return shared_priors(self, corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = mmlda_cavi.kernel if self.method == "cavi" else mmlda_gibbs.kernel
        return make(self._priors(corpus))


def shared_priors(model: TopicModel, corpus: Corpus) -> mmlda.Priors:
    visual = model._visual_prior(corpus)
    return mmlda.Priors(float(model.topic_smoothing), visual, float(model.label_smoothing))


def starting_topics(model: TopicModel, run: Run, corpus: Corpus, n_topics: int) -> mmlda.Params:
    """A short mmLDA fit. From nearly flat topics, cLDA and tr-mmLDA settle in poor optima."""
    kernel, stage = mmlda_cavi.kernel(shared_priors(model, corpus)), f"starting {n_topics} topics"
    params: mmlda.Params = run(
        kernel, corpus, Sizes.of(corpus, n_topics), most=_START_PASSES, stage=stage
    ).params
    return params

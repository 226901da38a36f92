from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, specimen
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.incremental import Incremental
from mmtopics.inference import mmlda_cavi, mmlda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes, mmlda

# Stochastic steps need so many documents rather than so many passes.
_START_PASSES, _START_DOCUMENTS = 30, 50_000
_BURN_IN_PASSES = 10


@dataclass(eq=False, repr=False, kw_only=True)
class MMLDA(Incremental):
    """Multi-modal LDA: regions and labels share a document's topic proportions.

    For its settings see `Incremental` and `TopicModel`.
    """

    _name = "mmlda"
    _module: ClassVar[Any] = mmlda

    def _priors(self, corpus: Corpus) -> mmlda.Priors:
        return shared_priors(self, corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = mmlda_cavi.kernel if self.method != "gibbs" else mmlda_gibbs.kernel
        return make(self._priors(corpus))

    def _start(self, run: Run, corpus: Documents) -> dict[str, Any] | None:
        """A sampler that draws its topics burns in slowly, so it starts from a short fit."""
        if self.method != "gibbs":
            return None
        return starting_topics(self, run, corpus, self.n_topics, _BURN_IN_PASSES)._asdict()


def shared_priors(model: TopicModel, corpus: Corpus) -> mmlda.Priors:
    visual = model._visual_prior(corpus)
    return mmlda.Priors(float(model.topic_smoothing), visual, float(model.label_smoothing))


def starting_topics(
    model: TopicModel, run: Run, corpus: Documents, n_topics: int, most: int = _START_PASSES
) -> mmlda.Params:
    """A short mmLDA fit. From nearly flat topics, cLDA and tr-mmLDA settle in poor optima."""
    like, stage = specimen(corpus), f"starting {n_topics} topics"
    most = min(most, -(-_START_DOCUMENTS // len(corpus))) if run.steps else most
    kernel = mmlda_cavi.kernel(shared_priors(model, like))
    fit = run(kernel, corpus, Sizes.of(like, n_topics), most=most, stage=stage)
    params: mmlda.Params = fit.params
    return params

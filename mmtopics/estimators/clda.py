from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import Run, TopicModel
from mmtopics.estimators.mmlda import dirichlet_priors, starting_topics
from mmtopics.estimators.settings import choice
from mmtopics.inference import clda_cavi, clda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.training import Fit
from mmtopics.models import clda


@dataclass(eq=False, repr=False, kw_only=True)
class CorrLDA(TopicModel):
    """Correspondence LDA: each label comes from the topic of one of the regions.

    method: "cavi" (variational EM) or "gibbs". For the other settings see `TopicModel`.
    """

    method: str = choice("cavi", "gibbs")

    _name = "clda"
    _module: ClassVar[Any] = clda
    _caption_follows_regions = True

    def _priors(self) -> clda.Priors:
        return dirichlet_priors(self)

    def _kernel(self) -> Kernel:
        make = clda_cavi.kernel if self.method == "cavi" else clda_gibbs.kernel
        return make(self._priors())

    def _train(self, run: Run, corpus: Corpus) -> Fit:
        start = starting_topics(self, run, corpus, self.n_topics)._asdict()
        return run(self._kernel(), corpus, self._sizes(corpus), start=start)

from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.mmlda import shared_priors, starting_topics
from mmtopics.estimators.settings import choice
from mmtopics.inference import clda_cavi, clda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import clda


@dataclass(eq=False, repr=False, kw_only=True)
class CorrLDA(TopicModel):
    """Correspondence LDA: each label comes from the topic of one of the regions.

    method: "cavi" (variational EM) or "gibbs". For the other settings see `TopicModel`.
    """

    method: str = choice("cavi", "gibbs")

    _name = "clda"
    _module: ClassVar[Any] = clda

    def _priors(self, corpus: Corpus) -> clda.Priors:
        return shared_priors(self, corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = clda_cavi.kernel if self.method == "cavi" else clda_gibbs.kernel
        return make(self._priors(corpus))

    def _start(self, run: Run, corpus: Corpus) -> dict[str, Any]:
        return starting_topics(self, run, corpus, self.n_topics)._asdict()

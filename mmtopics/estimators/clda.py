from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.incremental import Incremental
from mmtopics.estimators.starting import shared_priors, starting_topics
from mmtopics.inference import clda_cavi, clda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import clda


@dataclass(eq=False, repr=False, kw_only=True)
class CorrLDA(Incremental):
    """Correspondence LDA: each label comes from the topic of one of the regions.

    For its settings see `Incremental` and `TopicModel`.
    """

    _name = "clda"
    _module: ClassVar[Any] = clda

    def _priors(self, corpus: Corpus) -> clda.Priors:
        return shared_priors(self, corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = clda_cavi.kernel if self.method != "gibbs" else clda_gibbs.kernel
        return make(self._priors(corpus))

    def _start(self, run: Run, corpus: Documents) -> dict[str, Any]:
        return starting_topics(self, run, corpus, self.n_topics)._asdict()

from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.incremental import Incremental
from mmtopics.estimators.starting import shared_priors, starting_topics
from mmtopics.inference import mmlda_cavi, mmlda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import mmlda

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

from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.incremental import Incremental
from mmtopics.estimators.settings import MAX_TOPICS, number, whole
from mmtopics.estimators.starting import shared_priors, starting_topics
from mmtopics.inference import trmmlda_cavi, trmmlda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes, trmmlda


@dataclass(eq=False, repr=False, kw_only=True)
class TrMMLDA(Incremental):
    """Topic-regression multi-modal LDA: label topics are regressed on the regions' topics.

    n_text_topics: L; None means as many as `n_topics`.
    ridge: ρ, the precision of the Normal prior on the regression's A and μ.
    For the other settings see `Incremental` and `TopicModel`.
    """

    n_text_topics: int | None = whole(None, most=MAX_TOPICS)
    ridge: float = number(0.02)

    _name = "trmmlda"
    _module: ClassVar[Any] = trmmlda

    def _priors(self, corpus: Corpus) -> trmmlda.Priors:
        return trmmlda.Priors(*shared_priors(self, corpus), float(self.ridge))

    def _sizes(self, corpus: Corpus) -> Sizes:
        return Sizes.of(corpus, self.n_topics, self.n_text_topics)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = trmmlda_cavi.kernel if self.method != "gibbs" else trmmlda_gibbs.kernel
        return make(self._priors(corpus))

    def _start(self, run: Run, corpus: Documents) -> dict[str, Any]:
        visual = text = starting_topics(self, run, corpus, self.n_topics)
        if self.n_text_topics is not None and self.n_text_topics != self.n_topics:
            text = starting_topics(self, run, corpus, self.n_text_topics)
        return {"visual_topics": visual.visual_topics, "label_topics": text.label_topics}

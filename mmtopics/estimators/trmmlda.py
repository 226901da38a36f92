from dataclasses import dataclass
from typing import Any, ClassVar

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import Run, TopicModel
from mmtopics.estimators.mmlda import dirichlet_priors, starting_topics
from mmtopics.estimators.settings import MAX_TOPICS, choice, number, whole
from mmtopics.inference import trmmlda_cavi, trmmlda_gibbs
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.training import Fit
from mmtopics.models import Sizes, trmmlda


@dataclass(eq=False, repr=False, kw_only=True)
class TrMMLDA(TopicModel):
    """Topic-regression multi-modal LDA: label topics are regressed on the regions' topics.

    method: "cavi" (variational EM) or "gibbs".
    n_text_topics: L; None means as many as `n_topics`.
    ridge: ρ, the precision of the Normal prior on the regression's A and μ.
    For the other settings see `TopicModel`.
    """

    method: str = choice("cavi", "gibbs")
    n_text_topics: int | None = whole(None, most=MAX_TOPICS)
    ridge: float = number(0.02)

    _name = "trmmlda"
    _module: ClassVar[Any] = trmmlda
    _caption_follows_regions = True

    def _priors(self) -> trmmlda.Priors:
        return trmmlda.Priors(*dirichlet_priors(self), float(self.ridge))

    def _sizes(self, corpus: Corpus) -> Sizes:
        return Sizes.of(corpus, self.n_topics, self.n_text_topics)

    def _kernel(self) -> Kernel:
        make = trmmlda_cavi.kernel if self.method == "cavi" else trmmlda_gibbs.kernel
        return make(self._priors())

    def _train(self, run: Run, corpus: Corpus) -> Fit:
        visual = text = starting_topics(self, run, corpus, self.n_topics)
        if self.n_text_topics is not None and self.n_text_topics != self.n_topics:
            text = starting_topics(self, run, corpus, self.n_text_topics)
        start = {"visual_topics": visual.visual_topics, "label_topics": text.label_topics}
        return run(self._kernel(), corpus, self._sizes(corpus), start=start)

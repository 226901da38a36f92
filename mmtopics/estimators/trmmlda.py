from dataclasses import dataclass

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import Run, TopicModel
from mmtopics.estimators.mmlda import dirichlet_priors, starting_topics
from mmtopics.estimators.settings import MAX_TOPICS, choice, number, whole
from mmtopics.inference import trmmlda_cavi
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.training import Fit
from mmtopics.models import Sizes, trmmlda


@dataclass(eq=False, repr=False, kw_only=True)
class TrMMLDA(TopicModel):
    """Topic-regression multi-modal LDA: label topics are regressed on the regions' topics.

    method: "cavi", variational EM.
    n_text_topics: L; None means as many as `n_topics`.
    ridge: ρ, the precision of the Normal prior on the regression's A and μ.
    For the other settings see `TopicModel`.
    """

    method: str = choice("cavi")
    n_text_topics: int | None = whole(None, most=MAX_TOPICS)
    ridge: float = number(0.02)

    _name = "trmmlda"
    _params_type = trmmlda.Params

    def _kernel(self) -> Kernel:
        return trmmlda_cavi.kernel(trmmlda.Priors(*dirichlet_priors(self), float(self.ridge)))

    def _train(self, run: Run, corpus: Corpus) -> Fit:
        n_text_topics = self.n_text_topics or self.n_topics
        starts = {n: starting_topics(self, run, corpus, n) for n in {self.n_topics, n_text_topics}}
        start = {
            "visual_topics": starts[self.n_topics].visual_topics,
            "label_topics": starts[n_text_topics].label_topics,
        }
        sizes = Sizes.of(corpus, self.n_topics, n_text_topics)
        return run(self._kernel(), corpus, sizes, start=start)

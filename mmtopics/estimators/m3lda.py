from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jax.tree_util import Partial

from mmtopics.corpus import Corpus
from mmtopics.estimators.base import Run, TopicModel
from mmtopics.estimators.settings import choice, number, whole
from mmtopics.inference import m3lda_cavi, m3lda_gibbs, m3lda_predict
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.training import Fit
from mmtopics.models import m3lda


@dataclass(eq=False, repr=False, kw_only=True)
class M3LDA(TopicModel):
    """Multi-modal multi-instance multi-label LDA: each region and tag comes from one label.

    method: "gibbs" or "cavi" (variational EM). Prediction samples either way.
    tag_smoothing: β for each label's tags.
    label_strength: η in training: how evenly a document's labels share its regions and tags.
    topic_strength: η in prediction: the weight of the label topics. None means twice the
        regions and tags of an average training document, and at least `label_strength`.
    label_prior: ξ, what every label gets in prediction besides the topics' share.
    n_chains, burn_in, n_sweeps: prediction averages `n_sweeps` sweeps of each chain, after
        `burn_in` more.
    For the other settings see `TopicModel`.
    """

    method: str = choice("gibbs", "cavi")
    topic_smoothing: float = number(0.02)
    visual_smoothing: float = number(0.03)
    label_smoothing: float = number(0.1)
    tag_smoothing: float = number(0.03)
    label_strength: float = number(20.0)
    topic_strength: float | None = number(None, least=0)
    label_prior: float = number(0.01)
    n_chains: int = whole(16, most=1024)
    burn_in: int = whole(10, least=0, most=10**6)
    n_sweeps: int = whole(25, most=10**6)

    _name = "m3lda"
    _module: ClassVar[Any] = m3lda
    _reads_tags = True

    def _priors(self) -> m3lda.Priors:
        smoothing = self.topic_smoothing, self.visual_smoothing, self.label_smoothing
        return m3lda.Priors(*map(float, (*smoothing, self.tag_smoothing, self.label_strength)))

    def _kernel(self) -> Kernel:
        make = m3lda_cavi.kernel if self.method == "cavi" else m3lda_gibbs.kernel
        return make(self._priors())

    def _predictor(self) -> Kernel:
        eta = self.topic_strength
        if eta is None:
            eta = max(self.label_strength, 2 * self._state.items_per_document)
        # A label that training never saw has flat topics, which would attract every odd region.
        xi = self.label_prior * np.where(self._state.encoding.labels.totals > 0, 1, 1e-6)
        settings = m3lda_predict.Settings(
            float(eta), xi, self.n_sweeps, self.burn_in, self.n_chains
        )
        return self._kernel()._replace(predict=Partial(m3lda_predict.predict, settings))

    def _train(self, run: Run, corpus: Corpus) -> Fit:
        return super()._train(run, corpus[corpus.labels.row_totals() > 0])

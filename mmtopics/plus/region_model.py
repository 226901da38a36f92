"""The part of M3LDAPlus that reads regions and tags: an M3LDA, and two refits of its labels."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from mmtopics.corpus import Corpus, Counts
from mmtopics.estimators import fitting, labelling
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.m3lda import M3LDA, five_step_kernel, with_more_prior
from mmtopics.estimators.ranking import Table
from mmtopics.estimators.screening import warn_of
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.plus import calibration, detectors, region_scores
from mmtopics.plus.detectors import Linear

_SWEEPS = 15


def plain_m3lda(settings: Mapping[str, Any], fitted: Fitted) -> M3LDA:
    """The M3LDA inside an M3LDAPlus. It trains by Gibbs on words, and by CAVI on vectors."""
    method = "gibbs" if fitted.encoding.visual else "cavi"
    m3lda = M3LDA(**settings, method=method, prediction="expect", burn_in=0, n_sweeps=_SWEEPS)
    m3lda._fitted = fitted._replace(classifier=None, arrays=None, notes=None)
    return m3lda


@dataclass(frozen=True)
class RegionModel:
    """A fitted M3LDA. On continuous regions, its labels are refitted for two other purposes."""

    m3lda: M3LDA
    # They tell whether a label is anywhere in a picture.
    detectors: Linear | None = None
    # It tells which label a region has.
    scorer: Linear | None = None

    @classmethod
    def learn(
        cls, settings: Mapping[str, Any], run: Run, corpus: Corpus, fitted: Fitted
    ) -> "RegionModel":
        """Train the M3LDA and its detectors, on a corpus that `fitted` has encoded."""
        m3lda = plain_m3lda({**settings, "verbose": False}, fitted)
        m3lda._fitted = fitting.learn(m3lda, run, corpus, m3lda._state)._replace(running=None)
        if fitted.encoding.visual:
            return cls(m3lda)
        means = m3lda.params_.visual_topics / (fitted.encoding.concentration or 1) ** 0.5
        task = f"re-estimating labels{run.part}"
        return cls(m3lda, detectors.fit(means, corpus, run.seed, task, run.verbose))

    def with_scorer(self, run: Run, corpus: Corpus, levelling: float | None) -> "RegionModel":
        """Train the scorer too. `levelling` is None for visual words, which have no scorer."""
        if levelling is None:
            return self
        m3lda = self.m3lda
        means, kappa = m3lda.params_.visual_topics, m3lda._state.encoding.concentration or 1
        kernel = region_scores.kernel(means, kappa, m3lda._priors(corpus).eta, levelling)
        stage = f"re-estimating regions, levelling {levelling:g}"
        refit = run(kernel, corpus, m3lda._sizes(corpus), stage=stage, most=region_scores.PASSES)
        return replace(self, scorer=jax.device_get(refit.params))

    def arrays(self) -> dict[str, np.ndarray]:
        """The two refits, under the keys that a model's file has for them."""
        parts = {"detectors": self.detectors, "scorer": self.scorer}
        return {
            f"{name}.{field}": array
            for name, part in parts.items()
            for field, array in (part._asdict() if part else {}).items()
        }

    @classmethod
    def from_arrays(cls, m3lda: M3LDA, arrays: Mapping[str, np.ndarray]) -> "RegionModel":
        """The reverse of `arrays`."""
        parts = (
            Linear(arrays[f"{name}.weights"], arrays[f"{name}.bias"])
            for name in ("detectors", "scorer")
            if f"{name}.weights" in arrays
        )
        return cls(m3lda, *parts)

    def log_odds(self, corpus: Corpus) -> Table:
        """The log-odds of each label from the regions, beyond its frequency."""
        if self.detectors is None:
            plain = copy.copy(self.m3lda).set_params(topic_strength=None, label_prior=0.01)
            logs = np.log(plain._predict(replace(corpus, label_priors=None), items=False).shares)
        else:
            warn_of(corpus, corpus._item_totals() == 0, "with no regions or known tags")
            logs = detectors.log_odds(self.detectors, corpus)
        totals = self.m3lda.label_counts_ + 0.1
        return np.asarray(logs - np.log(totals / totals.sum()))

    def context(self, first: Table) -> np.ndarray:
        """What the label topics expect of each label, given `first` scores for all the others."""
        params, totals = self.m3lda.params_, self.m3lda.label_counts_
        return calibration.context(first, params.alpha, params.label_topics, totals)

    def label_items(
        self, corpus: Corpus, scores: Table, given: Counts | None = None, **settings: Any
    ) -> list[TopLabels]:
        """Label the regions and tags by M3LDA's five steps, with ξ from the pictures' scores."""
        m3lda = copy.copy(self.m3lda).set_params(**settings)
        steps = self.scorer and Partial(region_scores.predict, self.scorer, m3lda.concentration)
        kernel = five_step_kernel(m3lda, corpus, steps)
        corpus = with_more_prior(corpus, scores * (m3lda.classifier_strength or 0))
        return labelling.infer(kernel, m3lda._state, corpus, True, given, m3lda.verbose)[1]

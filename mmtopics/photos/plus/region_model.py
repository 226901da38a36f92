"""The part of M3LDAPlus that reads regions and tags: an M3LDA, and two refits of its labels."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from mmtopics.corpus import Corpus, Counts
from mmtopics.estimators import fitting
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.m3lda import M3LDA, five_step_kernel, with_more_prior
from mmtopics.estimators.screening import warn_of_empty
from mmtopics.inference.blocks import label_slots
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.photos.plus import calibration, detectors, foreground, mixture, region_scores
from mmtopics.photos.plus.bags import are_bags
from mmtopics.photos.plus.detectors import Linear
from mmtopics.photos.plus.foreground import Foreground
from mmtopics.photos.plus.knowledge import Lessons
from mmtopics.photos.plus.mixture import Mixture
from mmtopics.results.ranking import Table
from mmtopics.specs import labelling
from mmtopics.specs.fitted import Fitted

_SWEEPS = 15
# With a background the bound creeps up for long, and the labels no longer change.
_PASSES_WITH_BACKGROUND = 30
# The arrays of a model's file begin with these names.
_PARTS: dict[str, Any] = {
    "detectors": Linear,
    "scorer": Linear,
    "mixture": Mixture,
    "foreground": Foreground,
}


def plain_m3lda(settings: Mapping[str, Any], fitted: Fitted) -> M3LDA:
    """The M3LDA inside an M3LDAPlus. It trains by Gibbs on words, and by CAVI on vectors."""
    method = "gibbs" if fitted.encoding.visual else "cavi"
    m3lda = M3LDA(**settings, method=method, prediction="expect", burn_in=0, n_sweeps=_SWEEPS)
    if fitted.params is not None:
        m3lda.n_background = label_slots.n_background(fitted.params)
    m3lda._fitted = fitted._replace(classifier=None, arrays=None, notes=None)
    return m3lda


def trained_m3lda(settings: Mapping[str, Any], run: Run, corpus: Corpus, fitted: Fitted) -> M3LDA:
    """Train that M3LDA, on a corpus that `fitted` has encoded."""
    m3lda = plain_m3lda({**settings, "verbose": False}, fitted)
    if m3lda.n_background and not fitted.encoding.visual:
        run = replace(run, max_iter=min(run.max_iter, _PASSES_WITH_BACKGROUND))
    m3lda._fitted = fitting.learn(m3lda, run, corpus, m3lda._state)._replace(running=None)
    return m3lda


@dataclass(frozen=True)
class RegionModel:
    """A fitted M3LDA. On continuous regions, its labels are refitted for two other purposes."""

    m3lda: M3LDA
    # How common each label is; see `Knowledge.totals`.
    totals: np.ndarray
    # They tell whether a label is anywhere in a picture.
    detectors: Linear | None = None
    # One of these tells which label a region has: in pictures whose labels name everything, in
    # bags of vectors, and in pictures with a background.
    scorer: Linear | None = None
    mixture: Mixture | None = None
    foreground: Foreground | None = None

    @classmethod
    def learn(
        cls, settings: Mapping[str, Any], run: Run, lessons: Lessons, fitted: Fitted
    ) -> "RegionModel":
        """Train the M3LDA and its detectors."""
        corpus, totals, targets = lessons
        m3lda = trained_m3lda(settings, run, corpus, fitted)
        if fitted.encoding.visual:
            return cls(m3lda, totals)
        means = m3lda.params_.visual_topics[: len(totals)]
        means, task = (
            means / (fitted.encoding.concentration or 1) ** 0.5,
            f"re-estimating labels{run.part}",
        )
        return cls(
            m3lda, totals, detectors.fit(means, corpus, run.seed, task, run.verbose, targets)
        )

    def with_scorer(self, run: Run, corpus: Corpus, chosen: Mapping[str, Any]) -> "RegionModel":
        """Train whichever part labels these regions. Visual words need none."""
        m3lda, params, corpus = self.m3lda, self.m3lda.params_, corpus.labelled()
        if self.detectors is None:
            return self
        if are_bags(corpus):
            settings = {name: chosen[name] for name in mixture.CANDIDATES}
            return replace(self, mixture=mixture.fit(params, corpus, run.seed, **settings))
        if m3lda.n_background:
            return replace(self, foreground=foreground.learn(corpus, params, self.detectors))
        kappa, levelling = m3lda._state.encoding.concentration or 1, chosen["levelling"]
        kernel = region_scores.kernel(
            params.visual_topics, kappa, m3lda._priors(corpus).eta, levelling
        )
        stage = f"re-estimating regions, levelling {levelling:g}"
        refit = run(kernel, corpus, m3lda._sizes(corpus), stage=stage, most=region_scores.PASSES)
        return replace(self, scorer=jax.device_get(refit.params))

    def arrays(self) -> dict[str, np.ndarray]:
        """The refits, under the keys that a model's file has for them."""
        parts = {name: getattr(self, name) for name in _PARTS}
        return {"totals": self.totals} | {
            f"{name}.{field}": array
            for name, part in parts.items()
            for field, array in (part._asdict() if part else {}).items()
        }

    @classmethod
    def from_arrays(cls, m3lda: M3LDA, arrays: Mapping[str, np.ndarray]) -> "RegionModel":
        """The reverse of `arrays`."""
        parts = {
            name: kind._make(arrays[f"{name}.{field}"] for field in kind._fields)
            for name, kind in _PARTS.items()
            if f"{name}.{kind._fields[0]}" in arrays
        }
        return cls(m3lda, arrays.get("totals", m3lda.label_counts_), **parts)

    def log_odds(self, corpus: Corpus) -> Table:
        """The log-odds of each label from the regions, beyond its frequency."""
        if self.detectors is None:
            plain = copy.copy(self.m3lda).set_params(topic_strength=None, label_prior=0.01)
            logs = np.log(plain._predict(replace(corpus, label_priors=None), items=False).shares)
        else:
            warn_of_empty(corpus, corpus._item_totals() == 0, "with no regions or known tags")
            logs = detectors.log_odds(self.detectors, corpus)
        totals = self.totals + 0.1
        return np.asarray(logs - np.log(totals / totals.sum()))

    def context(self, first: Table) -> np.ndarray:
        """What the label topics expect of each label, given `first` scores for all the others."""
        params, totals = self.m3lda.params_, self.totals
        return calibration.context(first, params.alpha, params.label_topics, totals)

    def label_items(
        self, corpus: Corpus, scores: Table, given: Counts | None = None, **settings: Any
    ) -> list[TopLabels]:
        """Label the regions and then each modality of tags, given the pictures' scores."""
        if self.foreground is None or corpus.places is None:
            return self._by_five_steps(corpus, scores, given, settings)
        tags = self._by_five_steps(corpus, scores, given, settings)[1:] if corpus.tags else []
        if corpus.label_priors is not None:
            scores = (scores + corpus.label_priors) / (1 + corpus.label_priors)
        if given is not None:
            scores = np.where(given.row_totals()[:, None] > 0, given.presence(), scores)
        return [self.foreground.label_regions(corpus, scores), *tags]

    def _by_five_steps(
        self, corpus: Corpus, scores: Table, given: Counts | None, settings: Mapping[str, Any]
    ) -> list[TopLabels]:
        """M3LDA's own prediction, with ξ in proportion to the scores."""
        m3lda, scorer = copy.copy(self.m3lda).set_params(**settings), self.scorer or self.mixture
        steps = scorer and Partial(region_scores.predict, scorer, m3lda.concentration)
        kernel = five_step_kernel(m3lda, corpus, steps)
        corpus = with_more_prior(corpus, scores * (m3lda.classifier_strength or 0))
        return labelling.infer(kernel, m3lda._state, corpus, True, given, m3lda.verbose)[1]

"""The part of M3LDAPlus that reads regions and tags: an M3LDA, and two refits of its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from mmtopics.corpus import Corpus, Counts
from mmtopics.fitting.steps import learn
from mmtopics.inference.blocks import label_slots
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.inference.drivers.run import Run
from mmtopics.metrics import LabelTable
from mmtopics.photos.plus import calibration, detectors, foreground, mixture, region_scores
from mmtopics.photos.plus.bags import are_bags
from mmtopics.photos.plus.detectors import Linear
from mmtopics.photos.plus.foreground import Foreground
from mmtopics.photos.plus.knowledge import Lessons
from mmtopics.photos.plus.mixture import Mixture
from mmtopics.photos.plus.settings import PlusSettings
from mmtopics.results.empty import warn_of_empty
from mmtopics.settings.stock import M3LDASettings
from mmtopics.specs import labelling
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.m3lda import M3LDASpec, with_more_prior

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


def plain_m3lda(settings: PlusSettings, fitted: Fitted) -> tuple[M3LDASpec, Fitted]:
    """The M3LDA inside an M3LDAPlus. It trains by Gibbs on words, and by CAVI on vectors."""
    given, method = vars(settings).copy(), "gibbs" if fitted.encoding.visual else "cavi"
    if fitted.params is not None:
        given["n_background"] = label_slots.n_background(fitted.params)
    own = M3LDASettings(**given, method=method, prediction="expect", burn_in=0, n_sweeps=_SWEEPS)
    return M3LDASpec(own), fitted._replace(classifier=None, arrays=None, notes=None)


def trained_m3lda(
    settings: PlusSettings, run: Run, corpus: Corpus, fitted: Fitted
) -> tuple[M3LDASpec, Fitted]:
    """Train that M3LDA, on a corpus that `fitted` has encoded."""
    spec, fitted = plain_m3lda(replace(settings, verbose=False), fitted)
    if settings.n_background and not fitted.encoding.visual:
        run = replace(run, max_iter=min(run.max_iter, _PASSES_WITH_BACKGROUND))
    return spec, learn(spec, run, corpus, fitted)._replace(running=None, draws=None)


@dataclass(frozen=True)
class RegionModel:
    """A fitted M3LDA. On continuous regions, its labels are refitted for two other purposes."""

    spec: M3LDASpec
    fitted: Fitted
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
        cls, settings: PlusSettings, run: Run, lessons: Lessons, fitted: Fitted
    ) -> "RegionModel":
        """Train the M3LDA and its detectors."""
        corpus, totals, targets = lessons
        spec, fitted = trained_m3lda(settings, run, corpus, fitted)
        if fitted.encoding.visual:
            return cls(spec, fitted, totals)
        kappa, task = fitted.encoding.concentration or 1, f"re-estimating labels{run.part}"
        means = fitted.params.visual_topics[: len(totals)] / kappa**0.5
        found = detectors.fit(means, corpus, run.seed, task, run.verbose, targets)
        return cls(spec, fitted, totals, found)

    def with_scorer(self, run: Run, corpus: Corpus, chosen: Mapping[str, Any]) -> "RegionModel":
        """Train whichever part labels these regions. Visual words need none."""
        spec, params, corpus = self.spec, self.fitted.params, corpus.labelled()
        if self.detectors is None:
            return self
        if are_bags(corpus):
            settings = {name: chosen[name] for name in mixture.CANDIDATES}
            return replace(self, mixture=mixture.fit(params, corpus, run.seed, **settings))
        if spec.settings.n_background:
            return replace(self, foreground=foreground.learn(corpus, params, self.detectors))
        kappa, levelling = self.fitted.encoding.concentration or 1, chosen["levelling"]
        eta = spec.priors(corpus).eta
        kernel = region_scores.kernel(params.visual_topics, kappa, eta, levelling)
        stage = f"re-estimating regions, levelling {levelling:g}"
        refit = run(kernel, corpus, spec.sizes(corpus), stage=stage, most=region_scores.PASSES)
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
    def from_arrays(
        cls, spec: M3LDASpec, fitted: Fitted, arrays: Mapping[str, np.ndarray]
    ) -> "RegionModel":
        """The reverse of `arrays`."""
        parts = {
            name: kind._make(arrays[f"{name}.{field}"] for field in kind._fields)
            for name, kind in _PARTS.items()
            if f"{name}.{kind._fields[0]}" in arrays
        }
        return cls(spec, fitted, arrays.get("totals", fitted.encoding.labels.totals), **parts)

    def log_odds(self, corpus: Corpus) -> LabelTable:
        """The log-odds of each label from the regions, beyond its frequency."""
        if self.detectors is None:
            plain = self.spec.changed(topic_strength=None, label_prior=0.01)
            logs = np.log(plain.predict(self.fitted, replace(corpus, label_priors=None)).shares)
        else:
            warn_of_empty(corpus, corpus._item_totals() == 0, "with no regions or known tags")
            logs = detectors.log_odds(self.detectors, corpus)
        totals = self.totals + 0.1
        return np.asarray(logs - np.log(totals / totals.sum()))

    def context(self, first: LabelTable) -> np.ndarray:
        """What the label topics expect of each label, given `first` scores for all the others."""
        params, totals = self.fitted.params, self.totals
        return calibration.context(first, params.alpha, params.label_topics, totals)

    def label_items(
        self, corpus: Corpus, scores: LabelTable, given: Counts | None = None, **settings: Any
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
        self, corpus: Corpus, scores: LabelTable, given: Counts | None, settings: Mapping[str, Any]
    ) -> list[TopLabels]:
        """M3LDA's own prediction, with ξ in proportion to the scores."""
        spec, scorer = self.spec.changed(**settings), self.scorer or self.mixture
        steps = scorer and Partial(region_scores.predict, scorer, spec.settings.concentration)
        kernel = spec.five_step_kernel(self.fitted, corpus, steps)
        corpus = with_more_prior(corpus, scores * (spec.settings.classifier_strength or 0))
        return labelling.infer(kernel, self.fitted, corpus, True, given, spec.settings.verbose)[1]

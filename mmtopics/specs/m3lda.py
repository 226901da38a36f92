"""M3LDA: its priors, its optional classifier, and its five steps of prediction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from mmtopics import metrics
from mmtopics.classifiers import choice as classifiers
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import InputError, listing
from mmtopics.inference import m3lda_cavi, m3lda_collapsed, m3lda_gibbs
from mmtopics.inference.drivers import prediction
from mmtopics.inference.predictors import (
    five_steps,
    five_steps_blocked,
    five_steps_expected,
    proportions,
)
from mmtopics.inference.protocol import Kernel, Prediction
from mmtopics.metrics import LabelTable
from mmtopics.models import Sizes, m3lda
from mmtopics.settings.stock import M3LDASettings
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import Predictor, halving
from mmtopics.specs.spec import Completed, Proportions, Spec
from mmtopics.specs.stock import Kernels, MMLDASpec, StockSpec

# A label beyond these has too low a score to move the topics.
_LIKELIEST = 64
# Where the paper's form of prediction overtakes the blocked one, on held-out rows of Corel5K.
_FEW_ITEMS, _LABELS_PER_ITEM = 16, 8


@dataclass(frozen=True)
class M3LDASpec(StockSpec):
    """M3LDA."""

    settings: M3LDASettings

    name = "m3lda"
    module: ClassVar[ModuleType] = m3lda
    kernels: ClassVar[Kernels] = {
        "cavi": m3lda_cavi.kernel,
        "gibbs": m3lda_gibbs.kernel,
        "collapsed": m3lda_collapsed.kernel,
    }
    kinds = "topics", "label_mix"
    ignores: ClassVar[Mapping[str, str]] = {"extras": MMLDASpec.ignores["extras"]}
    needs_labels = True
    merges_tokens = True

    @property
    def has_classifier(self) -> bool:
        return self.settings.classifier is not None

    def select(self, corpus: Corpus) -> Corpus:
        return with_modalities(corpus, self.settings.modalities)

    def priors(self, encoded: Corpus) -> m3lda.Priors:
        own = self.settings
        eta = own.label_strength or (20 if isinstance(encoded.regions, Counts) else 1000)
        return m3lda.Priors(*self.smoothing(encoded), float(own.tag_smoothing), float(eta))

    def sizes(self, encoded: Corpus) -> Sizes:
        return super().sizes(encoded)._replace(n_background=self.settings.n_background)

    def kernel(self, encoded: Corpus, **options: Any) -> Kernel:
        return super().kernel(encoded, tag_weights=self._tag_weights(encoded))

    def _tag_weights(self, encoded: Corpus) -> tuple[float, ...] | None:
        weights = self.settings.tag_weight
        if weights is None or not encoded.tags:
            return None
        if not isinstance(weights, Mapping):
            return (float(weights) / len(encoded.tags),) * len(encoded.tags)
        if weights.keys() != encoded.tags.keys():
            raise InputError(f"tag_weight needs a weight for each of {listing(list(encoded.tags))}")
        return tuple(float(weights[name]) for name in encoded.tags)

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Train the classifier, if there is one."""
        if not self.has_classifier:
            return encoded, fitted
        if self.settings.modalities == "tags":
            raise InputError("a classifier reads the pictures, which modalities='tags' leaves out")
        labelled = in_memory(encoded).labelled()
        classifier = classifiers.fit_classifier(self.settings.classifier, labelled, fitted.seed)
        return encoded, fitted._replace(classifier=classifier)

    def _steps(self, fitted: Fitted, encoded: Corpus) -> five_steps.Settings:
        own, usual = self.settings, max(20, 2 * fitted.items_per_document)
        eta = float(usual if own.topic_strength is None else own.topic_strength)
        # A label that training never saw has flat topics, which would attract every odd region.
        xi = own.label_prior * np.where(fitted.encoding.labels.totals > 0, 1, 1e-6)
        lengths = own.n_sweeps, own.burn_in, own.n_chains
        return five_steps.Settings(eta, xi, *lengths, self._tag_weights(encoded))

    def five_step_kernel(
        self, fitted: Fitted, encoded: Corpus, steps: Callable[..., Prediction] | None = None
    ) -> Kernel:
        """The kernel that predicts with these settings: by its own five steps, or by `steps`."""
        how, has_words = self.settings.prediction, isinstance(encoded.regions, Counts)
        samples = not steps and (has_words if how == "auto" else how == "sample")
        # With few regions and many labels, drawing θ′ costs more than they do, and adds noise.
        few = min(_FEW_ITEMS, len(fitted.labels) / _LABELS_PER_ITEM)
        one_by_one = self.settings.method == "collapsed" or fitted.items_per_document <= few
        sampler = five_steps if one_by_one else five_steps_blocked
        return five_steps.with_prediction(
            self.kernel(encoded)._replace(samples_to_predict=samples),
            self.priors(encoded).eta,
            self._steps(fitted, encoded),
            steps or (sampler.predict if samples else five_steps_expected.predict),
        )

    def predictor(self, fitted: Fitted, encoded: Corpus) -> Predictor:
        kernel = self.five_step_kernel(fitted, encoded)
        if fitted.classifier is None:
            return Predictor(kernel, encoded)
        chances = classifiers.chances(fitted.classifier, fitted.encoding.for_classifier(encoded))
        strength = self.settings.classifier_strength
        strength = self._steps(fitted, encoded).eta if strength is None else strength
        return Predictor(kernel, with_more_prior(encoded, strength * chances), chances)

    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        """θ, or else θ′, which is eq. 4."""
        if kind == "topics":
            return topic_proportions(self, fitted, corpus, given_labels)
        mix, is_given = np.zeros((len(corpus), len(fitted.labels))), np.zeros(len(corpus), bool)
        if given_labels:
            is_given = self.encode(fitted, corpus).labels.row_totals() > 0
        if is_given.any():
            example = fitted.encoding.example()
            given = fitted.params, self._steps(fitted, example), self.priors(example).eta
            function = proportions.given_label_mix
            mix[is_given] = self.by_document(fitted, corpus[is_given], True, function, params=given)
        if not is_given.all():
            mix[~is_given] = self.infer(fitted, corpus[~is_given]).shares
        return mix

    def completion(self, fitted: Fitted, corpus: Corpus) -> Completed:
        """Half of the regions and tags predict all the rest."""
        given = fitted.params, self._steps(fitted, fitted.encoding.example())
        functions, halve = (proportions.completion, proportions.of_m3lda), halving(fitted)
        return dict(self.by_document(fitted, corpus, True, *functions, params=given, halve=halve))


def with_modalities(corpus: Corpus, modalities: str) -> Corpus:
    """The corpus with only what the setting `modalities` reads."""
    if modalities == "tags":
        nothing = corpus._keep_regions(np.zeros(len(corpus.repeats), bool))
        unseen: dict[str, Any] = dict.fromkeys(("picture_vectors", "codebook", "boxes", "places"))
        return replace(nothing, regions=Counts.empty(0, 1), **unseen)
    return replace(corpus, tags={}) if modalities == "visual" else corpus


def with_more_prior(corpus: Corpus, xi: LabelTable) -> Corpus:
    """The corpus with `xi` added to any label priors of its own."""
    own = 0 if corpus.label_priors is None else corpus.label_priors
    return replace(corpus, label_priors=xi + own)


def topic_proportions(
    spec: Spec, fitted: Fitted, corpus: Corpus, given_labels: bool
) -> Proportions:
    """θ, which depends on a document only through its labels.

    Where they are not given, each of its likeliest labels counts by its score.
    """
    weights = np.zeros((len(corpus), len(fitted.labels)))
    if given_labels:
        weights += spec.encode(fitted, corpus).labels.matrix.toarray()
    if (unseen := np.flatnonzero(~weights.any(1))).size:
        scores = spec.infer(fitted, corpus[unseen]).scores
        best = metrics.best_labels(scores, _LIKELIEST)
        weights[unseen[:, None], best] = np.take_along_axis(scores, best, 1)
    captions = Corpus.from_counts(Counts.of(weights, fractions=True))
    tables = fitted.params.alpha, fitted.params.label_topics
    return np.asarray(prediction.by_document(proportions.of_lda, tables, captions))

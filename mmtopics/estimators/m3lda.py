from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from jax.tree_util import Partial

from mmtopics.classifiers import choice as classifiers
from mmtopics.corpus import Corpus, Counts, sharded
from mmtopics.corpus.sharded import Documents
from mmtopics.errors import InputError, listing
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.incremental import Incremental
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Table, TagLabel
from mmtopics.estimators.settings import checked, choice, late, number, whole
from mmtopics.estimators.starting import shared_priors
from mmtopics.estimators.storage import Fitted
from mmtopics.inference import m3lda_cavi, m3lda_expected, m3lda_gibbs, m3lda_predict
from mmtopics.inference.kernel import Kernel
from mmtopics.models import m3lda


def _require_weights(value: Any, name: str) -> None:
    weights = list(value.values()) if isinstance(value, Mapping) else [value]
    fractions = all(isinstance(w, int | float | np.floating) and w >= 0 for w in weights)
    if value is not None and not (fractions and sum(weights) <= 1 + 1e-9):
        raise InputError(f"{name} must be from 0 to 1, in all if there are several, not {value!r}")


@dataclass(eq=False, repr=False, kw_only=True)
class LabelsAsTopics(TopicModel):
    """What M3LDA and M3LDAPlus share.

    tag_smoothing: β for each label's tags.
    label_strength: η in training: how evenly a document's labels share its regions and tags.
        None is 20 for words, and 1,000 for continuous regions, whose labels bleed less then.
    topic_strength: η in prediction: the weight of the label topics.
    label_prior: ξ, what every label gets in prediction besides the topics' share.
    classifier_strength: what a classifier's probability is multiplied by, to add to ξ.
    tag_weight: λ, the tags' share of a document's weight, or a dict of one for each modality.
    modalities: "all"; "visual" ignores the tags; "tags" ignores the regions.
    """

    topic_smoothing: float = number(0.02)
    visual_smoothing: float = number(0.03)
    label_smoothing: float = number(0.1)
    tag_smoothing: float = number(0.03)
    label_strength: float | None = number(None)
    topic_strength: float | None = late(number(None, least=0))
    label_prior: float = late(number(0.01))
    classifier_strength: float | None = late(number(None, least=0))
    tag_weight: float | Mapping[str, float] | None = checked(None, _require_weights)
    modalities: str = choice("all", "visual", "tags")

    _module: ClassVar[Any] = m3lda

    def _priors(self, corpus: Corpus) -> m3lda.Priors:
        eta = self.label_strength or (20 if isinstance(corpus.regions, Counts) else 1000)
        return m3lda.Priors(*shared_priors(self, corpus), float(self.tag_smoothing), float(eta))

    def _tag_weights(self, corpus: Corpus) -> tuple[float, ...] | None:
        weights = self.tag_weight
        if weights is None or not corpus.tags:
            return None
        if not isinstance(weights, Mapping):
            return (float(weights) / len(corpus.tags),) * len(corpus.tags)
        if weights.keys() != corpus.tags.keys():
            raise InputError(f"tag_weight needs a weight for each of {listing(list(corpus.tags))}")
        return tuple(float(weights[name]) for name in corpus.tags)

    def _teaching(self, corpus: Documents) -> Documents:
        return sharded.labelled(corpus)

    def _readable(self, corpus: Corpus) -> Corpus:
        if self.modalities == "tags":
            nothing = corpus._keep_regions(np.zeros(len(corpus.repeats), bool))
            unseen: dict[str, Any] = dict.fromkeys(
                ("picture_vectors", "codebook", "boxes", "places")
            )
            return replace(nothing, regions=Counts.empty(0, 1), **unseen)
        return replace(corpus, tags={}) if self.modalities == "visual" else corpus

    def _five_steps(
        self, corpus: Corpus, settings: m3lda_predict.Settings, *predict: Any
    ) -> Kernel:
        """The kernel with `predict`, a function and its first arguments, under these settings."""
        # A label that training never saw has flat topics, which would attract every odd region.
        xi = settings.xi * np.where(self._state.encoding.labels.totals > 0, 1, 1e-6)
        settings = replace(settings, xi=xi, tag_weights=self._tag_weights(corpus))
        explain = Partial(
            m3lda_predict.explain, Partial(*predict), self._priors(corpus).eta, settings
        )
        return self._kernel(corpus)._replace(predict=Partial(*predict, settings), explain=explain)

    def _eta(self) -> float:
        usual = max(20, 2 * self._state.items_per_document)
        return float(usual if self.topic_strength is None else self.topic_strength)

    def annotate_tags(
        self, corpus: Documents, *, given_labels: bool = False
    ) -> list[list[TagLabel]]:
        """The likeliest label of each known tag of each document, as in `annotate_regions`."""
        outcomes = self._outcomes(corpus, items=True, given=given_labels)
        return [own for _, found in outcomes for own in found.tags()]


def with_more_prior(corpus: Corpus, xi: Table) -> Corpus:
    return replace(
        corpus, label_priors=xi + (0 if corpus.label_priors is None else corpus.label_priors)
    )


@dataclass(eq=False, repr=False, kw_only=True)
class M3LDA(LabelsAsTopics, Incremental):
    """Multi-modal multi-instance multi-label LDA: each region and tag comes from one label.

    Without tags it is the paper's MIML-LDA, and with a classifier the paper's M3LDA+.

    method: "gibbs" is the paper's, and the default.
    classifier: "svm", or a scikit-learn classifier, to be trained for each label on the corpus's
        picture vectors or else its pooled regions.
    prediction: "sample" is the paper's five steps. "expect" takes their expectations, which is far
        faster but follows a single mode. "auto" samples words, and takes expectations for
        continuous regions.
    n_chains, burn_in, n_sweeps: sampling averages `n_sweeps` sweeps of each chain, after
        `burn_in` more.
    topic_strength: None means twice the regions and tags of an average training document, and at
        least 20.
    classifier_strength: None means `topic_strength`, as in the paper.
    tag_weight: None counts every region and tag alike.
    For the other settings see `LabelsAsTopics`, `Incremental` and `TopicModel`.
    """

    method: str = choice("gibbs", "cavi", "svi")
    classifier: Any = checked(None, classifiers.require_classifier)
    prediction: str = late(choice("auto", "sample", "expect"))
    n_chains: int = late(whole(16, most=1024))
    burn_in: int = late(whole(10, least=0, most=10**6))
    n_sweeps: int = late(whole(25, most=10**6))

    _name = "m3lda"

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = m3lda_cavi.kernel if self.method != "gibbs" else m3lda_gibbs.kernel
        return make(self._priors(corpus), self._tag_weights(corpus))

    def _learn(self, run: Run, corpus: Documents, fitted: Fitted) -> Fitted:
        if self.classifier is not None:
            if self.modalities == "tags":
                raise InputError(
                    "a classifier reads the pictures, which modalities='tags' leaves out"
                )
            classifier = classifiers.fit_classifier(
                self.classifier, sharded.whole(corpus), fitted.seed
            )
            fitted = fitted._replace(classifier=classifier)
        return super()._learn(run, corpus, fitted)

    def _predictor(self, corpus: Corpus) -> Kernel:
        words = isinstance(corpus.regions, Counts)
        samples = words if self.prediction == "auto" else self.prediction == "sample"
        lengths = self.n_sweeps, self.burn_in, self.n_chains
        settings = m3lda_predict.Settings(self._eta(), self.label_prior, *lengths)
        predict = m3lda_predict.predict if samples else m3lda_expected.predict
        return self._five_steps(corpus, settings, predict)._replace(samples_to_predict=samples)

    def _predict(self, encoded: Corpus, items: bool) -> Outcome:
        if self._state.classifier is None:
            return super()._predict(encoded, items)
        pictures = self._state.encoding.for_classifier(encoded)
        chances = classifiers.chances(self._state.classifier, pictures)
        strength = self._eta() if self.classifier_strength is None else self.classifier_strength
        outcome = super()._predict(with_more_prior(encoded, strength * chances), items)
        return outcome._replace(prior=chances)

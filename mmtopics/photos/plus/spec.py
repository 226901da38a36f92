"""M3LDAPlus with its settings fixed: how its parts make a prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize

from mmtopics.classifiers.kernel_machine import KernelMachine, Scaling, picture_features
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import warn
from mmtopics.models.m3lda import Params
from mmtopics.photos.masks import refining
from mmtopics.photos.plus import bags, calibration, novelty, rare_labels
from mmtopics.photos.plus.calibration import Evidence
from mmtopics.photos.plus.region_model import RegionModel, plain_m3lda
from mmtopics.photos.plus.settings import CHOSEN, PlusSettings
from mmtopics.results import ranking
from mmtopics.results.empty import one_warning_of_empty
from mmtopics.results.outcome import Outcome
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.m3lda import M3LDASpec, topic_proportions, with_modalities
from mmtopics.specs.spec import Completed, Proportions, Spec


@dataclass(frozen=True)
class M3LDAPlusSpec(Spec):
    """An M3LDA beside a whole-picture classifier."""

    settings: PlusSettings

    name = "m3lda+"
    features = "dinov2"
    kinds = M3LDASpec.kinds
    ignores = M3LDASpec.ignores
    needs_labels = True
    item_settings = "topic_strength", "classifier_strength", "label_prior"

    def select(self, corpus: Corpus) -> Corpus:
        """See `Spec`."""
        return with_modalities(corpus, self.settings.modalities)

    def learn_encoding(self, corpus: Documents, seed: int) -> tuple[Encoding, Documents]:
        """Bags of a user's own vectors are rescaled too."""
        n_words, concentration = self.settings.n_visual_words, self.settings.concentration
        rescaling = bags.best_rescaling(corpus, n_words, seed)
        return Encoding.learn(corpus, n_words, concentration, seed, rescaling)

    def generative(self, fitted: Fitted) -> tuple[M3LDASpec, Fitted]:
        """The M3LDA that it holds."""
        return plain_m3lda(self.settings, fitted)

    def params_type(self, encoding: Encoding) -> Any:
        """See `Spec`."""
        return Params

    def completion(self, fitted: Fitted, corpus: Corpus) -> Completed:
        """That of the M3LDA."""
        spec, fitted = self.generative(fitted)
        return spec.completion(fitted, corpus)

    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        """The label mix is the mean of the items' label probabilities, or else the shares."""
        if kind == "topics":
            return topic_proportions(self, fitted, corpus, given_labels)
        outcome = self.infer(fitted, corpus, True, given_labels)
        mix = np.zeros((len(corpus), len(outcome.item_names)))
        for best, lengths in zip(outcome.items, outcome.corpus._item_counts(), strict=True):
            rows = np.repeat(np.arange(len(mix)), lengths)[:, None]
            np.add.at(mix, (rows, best.labels), best.chances)
        return np.where(mix[:, :-1].any(1, keepdims=True), mix[:, :-1], outcome.shares)

    def signatures(self, fitted: Fitted, corpus: Corpus) -> Float[np.ndarray, "documents _"]:
        """Half of the likeness is that of the predicted labels, and half that of the pictures."""
        outcome, machine = self.infer(fitted, corpus), fitted.classifier
        assert isinstance(machine, KernelMachine)
        features = picture_features(fitted.encoding.for_classifier(outcome.corpus))
        looks = normalize(Scaling(machine.centre, machine.scale)(features))
        return np.hstack([np.sqrt(outcome.shares / 2), looks / np.sqrt(2)])

    def infer(
        self, fitted: Fitted, corpus: Corpus, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        """See `Spec`. Rare labels get only the classifier."""
        if (common := (fitted.arrays or {}).get("rare.common")) is None:
            return self._infer(fitted, corpus, items, given_labels)
        narrow = rare_labels.narrowed(fitted, common)
        labels, priors = corpus.labels, corpus.label_priors
        if given_labels:
            labels = rare_labels.only(fitted.encoding.labels.align(labels, "label"), common)
        if priors is not None and priors.shape[1] == len(fitted.labels):
            priors = priors[:, common]
        corpus = replace(corpus, labels=labels, label_priors=priors)
        return rare_labels.with_rare(self._infer(narrow, corpus, items, given_labels), fitted)

    @one_warning_of_empty()
    def _infer(self, fitted: Fitted, corpus: Corpus, items: bool, given_labels: bool) -> Outcome:
        """Score the whole pictures and, if asked, then label their regions and tags."""
        encoded, encoding = self.inputs(fitted, corpus), fitted.encoding
        machine, weights = fitted.classifier, fitted.arrays or {}
        assert isinstance(machine, KernelMachine)
        regions = RegionModel.from_arrays(*self.generative(fitted), weights)
        pictures, notes = encoding.for_classifier(encoded), fitted.notes or {}
        unfamiliar = novelty.likeness(machine, pictures) < notes["least_likeness"]
        alone = Evidence(machine.decide(pictures), regions.totals[None])
        evidence = alone._replace(regions=regions.log_odds(encoded))
        evidence = evidence._replace(context=regions.context(evidence.chances(weights["first"])))
        scores, prior = evidence.chances(weights["final"]), alone.chances(weights["alone"])
        times = float(weights.get("incompleteness", 1))
        scores, prior = (calibration.as_applying(own, times) for own in (scores, prior))
        if encoded.label_priors is not None:
            warn(
                "M3LDAPlus uses label priors for regions and tags only; M3LDA uses them throughout"
            )
        found = []
        if items:
            given = encoding.labels.align(corpus.labels, "label") if given_labels else None
            left_open = (name for name in CHOSEN if getattr(self.settings, name) is None)
            chosen = {name: notes["chosen"][name] for name in left_open}
            found = regions.label_items(encoded, scores, given, **chosen)
        shares = ranking.as_shares(scores)
        outcome = Outcome(
            encoded, encoding.labels, shares, scores, found, prior, unfamiliar=unfamiliar
        )
        return refining.with_refined_regions(outcome) if items and regions.foreground else outcome

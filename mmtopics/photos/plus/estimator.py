"""The estimator M3LDAPlus: its settings, and how its parts make a prediction."""

import copy
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from mmtopics.classifiers.kernel_machine import KernelMachine, Scaling, picture_features
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import warn
from mmtopics.estimators import fitting, m3lda
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.definition import definition_of
from mmtopics.estimators.m3lda import M3LDA
from mmtopics.estimators.screening import one_warning_of_empty
from mmtopics.estimators.settings import COMMON, Setting, whole_number, with_settings
from mmtopics.photos.masks import refining
from mmtopics.photos.plus import bags, calibration, learning, novelty, rare_labels
from mmtopics.photos.plus.calibration import Evidence
from mmtopics.photos.plus.region_model import RegionModel, plain_m3lda
from mmtopics.photos.plus.reliability import Reliability
from mmtopics.results import ranking
from mmtopics.results.outcome import Outcome

# Where one of these is None, training chooses it.
_CHOSEN = {
    "concentration": "κ, the precision of a continuous region, as a unit vector, about its label. "
    "None trains with 30, and chooses one for labelling regions.",
    "topic_strength": "η: the weight of the label topics in labelling regions and tags. None "
    "chooses it.",
    "classifier_strength": "The weight of a picture's own scores in labelling its regions and "
    "tags. None chooses it.",
    "tag_weight": "λ, the tags' share of a document's weight, or a dict with a share for each "
    "modality. None trains with all tokens alike, and chooses one for labelling regions and tags.",
}
_SETTINGS = COMMON | m3lda.SETTINGS
_SETTINGS |= {name: _SETTINGS[name]._replace(meaning=text) for name, text in _CHOSEN.items()}
_SETTINGS["n_background"] = Setting(
    "The M3LDA's background components, for what no label names. Such a region's label is \"\". "
    "0 gives every region a label, and None decides from the data.",
    whole_number(0, 1000, optional=True),
)


def _label_mix(model: "M3LDAPlus", corpus: Corpus, given_labels: bool) -> np.ndarray:
    """The mean of the regions' and tags' label probabilities. Without any, the shares."""
    outcome = model.infer(corpus, items=True, given_labels=given_labels)
    mix = np.zeros((len(corpus), len(outcome.item_names)))
    for (labels, chances), lengths in zip(
        outcome.items, outcome.corpus._item_counts(), strict=True
    ):
        np.add.at(mix, (np.repeat(np.arange(len(mix)), lengths)[:, None], labels), chances)
    return np.where(mix[:, :-1].any(1, keepdims=True), mix[:, :-1], outcome.shares)


@with_settings(_SETTINGS)
@dataclass(eq=False, repr=False)
class M3LDAPlus(Estimator):
    """The default model for photographs: an M3LDA beside a whole-picture classifier.

    A picture's scores combine the classifier with what the M3LDA finds in its regions. They are
    calibrated on training pictures that were held out, which also say how far each label can be
    trusted, and choose the settings that are left as None.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import Corpus, M3LDAPlus
        >>> corpus = Corpus.from_counts([[9, 1], [1, 9]] * 10, [["sky"], ["grass"]] * 10)
        >>> model = M3LDAPlus(n_topics=2, max_iter=5).fit(corpus)
        >>> [(one.label, one.trust) for one in model.reliability_]
        [('grass', 'high'), ('sky', 'high')]
    """

    n_topics: int = 50
    _: KW_ONLY
    max_iter: int = 500
    tol: float = 1e-4
    n_init: int = 1
    topic_smoothing: float = M3LDA.topic_smoothing
    visual_smoothing: float = M3LDA.visual_smoothing
    label_smoothing: float = M3LDA.label_smoothing
    learn_smoothing: bool = False
    n_visual_words: int | None = None
    concentration: float | None = None
    random_state: int | None = 0
    devices: int | str | None = None
    verbose: bool = False
    tag_smoothing: float = M3LDA.tag_smoothing
    label_strength: float | None = None
    topic_strength: float | None = None
    label_prior: float = M3LDA.label_prior
    classifier_strength: float | None = None
    tag_weight: float | Mapping[str, float] | None = None
    modalities: str = "all"
    n_background: int | None = None

    _definition = replace(
        definition_of(M3LDA),
        name="m3lda+",
        features="dinov2",
        rescaling=bags.best_rescaling,
        prepare=lambda _, corpus, fitted: (corpus, fitted),
        item_settings=("topic_strength", "classifier_strength", "label_prior"),
        check=None,
        proportions={"topics": m3lda.topic_proportions, "label_mix": _label_mix},
        completion=lambda model, corpus: m3lda.complete(model.m3lda_, corpus),
    )

    @property
    def m3lda_(self) -> M3LDA:
        """The fitted M3LDA that this model holds, which can also predict by itself."""
        return plain_m3lda(self._given(), self._state)

    @property
    def method_(self) -> str:
        """The method that trained the M3LDA: "gibbs" on visual words, and "cavi" on vectors."""
        return self.m3lda_.method

    @property
    def chosen_(self) -> dict[str, Any]:
        """The settings that prediction uses where none is given, and the classifier's."""
        return dict(self._note("chosen"))

    @property
    def held_out_(self) -> dict[str, Any] | None:
        """As `evaluate`, with each training document held out.

        Documents with unknown labels are left out. None if under six remain.
        """
        found: dict[str, Any] | None = copy.deepcopy(self._note("held_out"))
        return found

    @property
    def reliability_(self) -> list[Reliability]:
        """For each of `labels_`, how far held-out documents say that it can be trusted."""
        return [Reliability(**row) for row in self._note("reliability")]

    def _signatures(self, corpus: Corpus) -> np.ndarray:
        """Half of the likeness is that of the predicted labels, and half that of the pictures."""
        outcome, machine = self.infer(corpus), self._state.classifier
        assert isinstance(machine, KernelMachine)
        features = picture_features(self._state.encoding.for_classifier(outcome.corpus))
        looks = normalize(Scaling(machine.centre, machine.scale)(features))
        return np.hstack([np.sqrt(outcome.shares / 2), looks / np.sqrt(2)])

    def _note(self, name: str) -> Any:
        return (self._state.notes or {})[name]

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._settings}

    def fit(
        self, corpus: Documents, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn from a corpus, then calibrate and tune on three folds of it.

        Args:
            corpus: The training documents. Those with labels are all held in memory.
            y: Ignored, since a corpus holds its own labels. scikit-learn's tools pass it.
            checkpoint: A file to keep up to date. The same call then resumes an interrupted run.

        Returns:
            The estimator itself.
        """
        corpus, fitted = fitting.begin(
            self, corpus, resumable=checkpoint is not None, screen=learning.labelled_in_memory
        )
        saved = fitting.open_checkpoint(checkpoint, self, corpus, fitted)
        run = replace(fitting.run_for(self, fitted.seed), checkpoint=saved)
        self._fitted = learning.learn(self._given(), run, in_memory(corpus), fitted)
        return self

    def infer(
        self, corpus: Documents, *, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        """Predict once, where you want several forms of the result.

        Args:
            corpus: The documents. They are all held in memory.
            items: Label each region and tag too.
            given_labels: Where a document has labels, choose its items' from among them.

        Returns:
            The scores and shares, from which annotations and the items' labels follow.
        """
        corpus, common = in_memory(corpus), (self._state.arrays or {}).get("rare.common")
        if common is None:
            return self._infer(corpus, items, given_labels)
        narrow, priors = copy.copy(self), corpus.label_priors
        narrow._fitted = rare_labels.narrowed(self._state, common)
        labels = corpus.labels
        if given_labels:
            labels = rare_labels.only(self._state.encoding.labels.align(labels, "label"), common)
        if priors is not None and priors.shape[1] == len(self.labels_):
            priors = priors[:, common]
        corpus = replace(corpus, labels=labels, label_priors=priors)
        return rare_labels.with_rare(narrow._infer(corpus, items, given_labels), self._state)

    @one_warning_of_empty()
    def _infer(self, corpus: Corpus, items: bool, given_labels: bool) -> Outcome:
        """Score the whole pictures and, if asked, then label their regions and tags."""
        encoded, encoding = self._inputs(corpus), self._state.encoding
        machine, weights = self._state.classifier, self._state.arrays or {}
        assert isinstance(machine, KernelMachine)
        regions, pictures = (
            RegionModel.from_arrays(self.m3lda_, weights),
            encoding.for_classifier(encoded),
        )
        unfamiliar = novelty.likeness(machine, pictures) < self._note("least_likeness")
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
            left_open = (name for name in _CHOSEN if getattr(self, name) is None)
            chosen = {name: self._note("chosen")[name] for name in left_open}
            found = regions.label_items(encoded, scores, given, **chosen)
        shares = ranking.as_shares(scores)
        outcome = Outcome(
            encoded, encoding.labels, shares, scores, found, prior, unfamiliar=unfamiliar
        )
        return refining.with_refined_regions(outcome) if items and regions.foreground else outcome

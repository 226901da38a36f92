"""What one pass of prediction found, and its forms for the user."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.errors import InputError
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.metrics import LabelTable
from mmtopics.results import ranking
from mmtopics.results.ranking import Annotation, RegionLabel, TagLabel

Item = TypeVar("Item")

_TABLES = "shares", "scores", "prior"


class Outcome(NamedTuple):
    """What a model's `infer` found for some documents.

    Attributes:
        scores: Documents × labels: the probability that each label applies.
        shares: Documents × labels: the probability that each is the next word of the caption.
        prior: The scores of the whole-picture classifier alone, or None if the model has none.
        unfamiliar: Which pictures are unlike any in training, or None if the model cannot tell.
    """

    # The documents, encoded for the model.
    corpus: Corpus
    labels: Vocabulary
    shares: LabelTable
    scores: LabelTable
    # The regions, then each modality of tags. Empty unless they were asked for.
    items: Sequence[TopLabels] = ()
    # What a whole-picture classifier says by itself.
    prior: LabelTable | None = None
    # Each row's own training counts of the labels, where rows were predicted by different models.
    # None means the counts in `labels`.
    frequencies: LabelTable | None = None
    # Which pictures are unlike any in training, if the model can tell.
    unfamiliar: Bool[np.ndarray, " documents"] | None = None
    # Where the regions' labels in `items` were refined by the pixels, what they were before.
    unrefined: TopLabels | None = None

    @classmethod
    def joined(cls, parts: Iterable["Outcome"]) -> "Outcome":
        """Join the shares and scores of several outcomes, for `summary`. The corpus is dropped."""
        light = [part._replace(corpus=part.corpus[:0]) for part in parts]
        tables = {name: [getattr(part, name) for part in light] for name in _TABLES}
        found = {name: np.concatenate(own) for name, own in tables.items() if own[0] is not None}
        return light[0]._replace(**found)  # type: ignore[arg-type]

    def take(self, rows: Bool[np.ndarray, " documents"]) -> "Outcome":
        """The shares and scores of some documents, for `summary`."""
        tables = {name: getattr(self, name) for name in (*_TABLES, "frequencies")}
        some = {name: own[rows] for name, own in tables.items() if own is not None}
        return self if rows.all() else self._replace(**some)

    @property
    def item_names(self) -> tuple[str, ...]:
        """What a region or tag may be labelled: one of the labels, or "" for the background."""
        return *self.labels.words, ""

    def ranks(self, balance: float) -> LabelTable:
        """The values by which each document's labels are ranked; see `ranking.balanced`."""
        # Within a document, the score and the share rank alike.
        return ranking.balanced(self.shares, self.labels.totals, balance)

    def annotations(self, top: int = 5, balance: float = 0.0) -> list[list[Annotation]]:
        """List each document's best labels.

        Args:
            top: How many labels to give each.
            balance: Rank by share / frequency^balance.

        Returns:
            What the model's `annotate` gives.
        """
        names = self.labels.words
        return [
            [Annotation(names[j], float(self.scores[i, j]), float(self.shares[i, j])) for j in row]
            for i, row in enumerate(metrics.best_labels(self.ranks(balance), top))
        ]

    def regions(self) -> list[list[RegionLabel]]:
        """List each region's likeliest label. This needs `infer(..., items=True)`.

        Returns:
            What the model's `annotate_regions` gives.
        """
        self._require_items(1)
        (labels, chances), boxes, names = self.items[0], self.corpus.boxes, self.item_names
        places = [None] * len(labels) if boxes is None else map(tuple, boxes.tolist())
        found = zip(places, labels[:, 0], chances[:, 0].tolist(), strict=True)
        flat = [RegionLabel(box, names[label], chance) for box, label, chance in found]
        return _by_document(flat, self.corpus.region_totals())

    def tags(self) -> list[list[TagLabel]]:
        """List each tag's likeliest label. This needs `infer(..., items=True)`.

        Returns:
            What the model's `annotate_tags` gives.
        """
        self._require_items(1 + len(self.corpus.tags))
        documents: list[list[TagLabel]] = [[] for _ in self.shares]
        for (modality, counts), best in zip(self.corpus.tags.items(), self.items[1:], strict=True):
            words, names = counts.words, self.item_names
            tags = np.repeat(counts.matrix.indices, counts.matrix.data)
            found = zip(tags, best.labels[:, 0], best.chances[:, 0].tolist(), strict=True)
            flat = [TagLabel(modality, words[tag], names[label], p) for tag, label, p in found]
            for document, own in zip(
                documents, _by_document(flat, counts.row_totals()), strict=True
            ):
                document += own
        return documents

    def _require_items(self, n_modalities: int) -> None:
        if not self.items:
            raise InputError("no region or tag was labelled; call infer with items=True")
        if len(self.items) < n_modalities:
            raise InputError("the kernel's Prediction has no `tags`, so it cannot label them")

    def summary(self, truth: np.ndarray, top: int, balance: float) -> dict[str, dict[str, float]]:
        """Every metric of the model, of its prior alone if it has one, and of label frequency."""
        totals = self.labels.totals if self.frequencies is None else self.frequencies
        rivals = {"prior": self.prior, "baseline": np.broadcast_to(totals, truth.shape)}
        outcomes = {"model": self} | {
            name: self._replace(shares=ranking.as_shares(scores), scores=scores)
            for name, scores in rivals.items()
            if scores is not None
        }
        return {
            name: metrics.summary(truth, one.shares, one.scores, one.ranks(balance), top)
            for name, one in outcomes.items()
        }


def _by_document(flat: list[Item], lengths: np.ndarray) -> list[list[Item]]:
    return [flat[end - n : end] for end, n in zip(np.cumsum(lengths), lengths, strict=True)]

"""What is known of each training document's labels: present, absent or neither."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mmtopics.corpus import Corpus, Counts

Flags = Bool[np.ndarray, "documents labels"]

FEWEST_COMPLETE = 6
# Beyond this many labels that are not `fair` for each that is, the known ones alone cannot teach.
_MOST_UNFAIR = 3


class Knowledge(NamedTuple):
    """A corpus's labels as dense tables. `known` is None where no label is unknown."""

    present: Flags
    known: Flags | None = None

    @classmethod
    def of(cls, corpus: Corpus) -> "Knowledge":
        """Read the tables from a corpus."""
        if corpus.partial is None or not (unknown := corpus.unknown_labels()).any():
            return cls(corpus.labels.presence())
        return cls(corpus.labels.presence(), ~unknown)

    @property
    def complete(self) -> Bool[np.ndarray, " documents"]:
        """Which documents have no unknown label."""
        if self.known is None:
            return np.ones(len(self.present), bool)
        return np.asarray(self.known.all(1))

    @property
    def is_one_sided(self) -> bool:
        """Whether labels are mostly known where they are present, and seldom where absent."""
        if (fair := self.fair()) is None:
            return False
        return bool((self.present & ~fair).sum() > _MOST_UNFAIR * (self.present & fair).sum())

    def fair(self) -> Flags | None:
        """The known labels on which predictions can be judged. None means all.

        A review that only accepts a label hides the wrong suggestions, which flatters the model.
        """
        if self.known is None:
            return None
        has_rejections = (self.known & ~self.present)[~self.complete].any(0)
        return np.asarray(self.known & (self.complete[:, None] | has_rejections))

    def totals(self) -> Int[np.ndarray, " labels"]:
        """How common each label is. A review of one label must not make it seem the commonest."""
        everywhere, complete = self.present.sum(0), self.complete
        if self.is_one_sided or complete.sum() < FEWEST_COMPLETE:
            return np.asarray(everywhere)
        in_complete = self.present[complete].sum(0)
        return np.asarray(np.where(in_complete > 1, in_complete, everywhere))


class Lessons(NamedTuple):
    """What the region model learns from."""

    # Its labels include the unknown ones that are likelier than not.
    corpus: Corpus
    totals: Int[np.ndarray, " labels"]
    # For `detectors.fit`. None if no label is unknown.
    targets: Float[np.ndarray, "documents labels"] | None = None

    @classmethod
    def of(cls, corpus: Corpus, filled: Float[np.ndarray, "documents labels"] | None) -> "Lessons":
        """`filled` is the classifier's, with an estimate for each unknown label."""
        if filled is None:
            return cls(corpus, corpus.labels.word_totals())
        knowledge = Knowledge.of(corpus)
        likely = replace(corpus, labels=Counts.of(filled > 0.5, corpus.labels.names))
        is_taught = knowledge.is_one_sided or knowledge.known is None or knowledge.known
        return cls(likely, knowledge.totals(), np.where(is_taught, filled, -1))

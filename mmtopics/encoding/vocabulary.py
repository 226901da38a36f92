"""The words that a model knows, and putting other counts into their columns."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int
from scipy import sparse

from mmtopics.corpus import Counts
from mmtopics.corpus.joining import join_counts
from mmtopics.corpus.names import are_ids_for, name_key
from mmtopics.errors import InputError, counted, listing, warn


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words of one kind that a model knows: its labels, visual words or tags."""

    names: tuple[str, ...] | None
    # How often training saw each word.
    totals: Int[np.ndarray, " words"]

    @property
    def words(self) -> tuple[str, ...]:
        """The names, or the column numbers as text where none were given."""
        return self.names or tuple(map(str, range(len(self.totals))))

    def counting(
        self, totals: np.ndarray, names: tuple[str, ...] | None, noun: str
    ) -> "Vocabulary":
        """Add these counts to the totals. A word with a new name takes the next column."""
        if (
            noun.endswith("word")
            and self.meets_ids(names)
            and names
            and len(totals) <= len(self.totals)
        ):
            names, totals = self.names, np.pad(totals, (0, len(self.totals) - len(totals)))
        if len(totals) == len(self.totals) and (names == self.names or not (names and self.names)):
            return Vocabulary(self.names, self.totals + totals)
        both = (self.totals, self.names), (totals, names)
        joined = join_counts([Counts(sparse.csr_array(t[None]), n) for t, n in both], f"{noun}s")
        return Vocabulary(joined.names, joined.word_totals())

    def meets_ids(self, names: tuple[str, ...] | None) -> bool:
        """Whether one side has words, and the other only their ids, as bare LDA-C has."""
        ours = self.names
        return bool(ours and names and are_ids_for(names, ours) != are_ids_for(ours, names))

    def columns_for(self, counts: Counts, noun: str) -> Int[np.ndarray, " words"]:
        """This vocabulary's column for each word of `counts`, or −1 where it has none."""
        size, own = len(self.totals), np.arange(counts.n_words)
        if noun.endswith("word") and self.meets_ids(counts.names):
            return np.where(own < size, own, -1)
        if self.names is not None and counts.names is not None:
            column_of = {name_key(name): column for column, name in enumerate(self.names)}
            return np.array([column_of.get(name_key(name), -1) for name in counts.names], int)
        if counts.n_words not in (0, size):
            raise InputError(f"the corpus has {counted(counts.n_words, noun)}, the model {size:,}")
        return own

    def align(self, counts: Counts, noun: str) -> Counts:
        """Put `counts` in this vocabulary's columns, without the words that training never saw."""
        size, columns = len(self.totals), self.columns_for(counts, noun)
        known = (columns >= 0) & (self.totals[columns] > 0)
        uses = counts.word_totals()
        if (unseen := np.flatnonzero(~known & (uses > 0))).size:
            words = counts.words
            warn(
                f"ignored {counted(len(unseen), noun)} unseen in training "
                f"({counted(uses[unseen].sum(), 'use')}): {listing([words[i] for i in unseen])}"
            )
        moves = np.ones(known.sum(), np.int64), (np.flatnonzero(known), columns[known])
        moved = counts.matrix @ sparse.csr_array(moves, shape=(counts.n_words, size))
        moved.sort_indices()
        return Counts(moved, self.names)

"""What a model knows of its data, and how another corpus is put into the same terms."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.features.codebook import fingerprint, learn_codebook, nearest_words


@dataclass(frozen=True, eq=False)
class Vocabulary:
    names: tuple[str, ...] | None
    # How often training saw each word.
    totals: Int[np.ndarray, " words"]

    def align(self, counts: Counts, noun: str) -> Counts:
        """Put `counts` in this vocabulary's columns, without the words that training never saw."""
        size = len(self.totals)
        if self.names is not None and counts.names is not None:
            column_of = {name_key(name): column for column, name in enumerate(self.names)}
            columns = np.array([column_of.get(name_key(name), -1) for name in counts.names], int)
        elif counts.n_words in (0, size):
            columns = np.arange(counts.n_words)
        else:
            raise InputError(f"the corpus has {counted(counts.n_words, noun)}, the model {size:,}")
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


@dataclass(frozen=True, eq=False)
class Encoding:
    labels: Vocabulary
    visual: Vocabulary
    tags: Mapping[str, Vocabulary]
    # The k-means centres, where the model was trained on vectors.
    centres: Float[np.ndarray, "words dimensions"] | None
    codebook: str | None
    recipe: Mapping[str, Any] | None

    @classmethod
    def learn(cls, corpus: Corpus, n_visual_words: int, seed: int) -> tuple["Encoding", Corpus]:
        """The encoding of a training corpus, and that corpus in its terms."""
        centres = None
        if not isinstance(corpus.regions, Counts):
            centres = learn_codebook(corpus.regions, n_visual_words, seed)
            corpus = _quantised(corpus, centres)
        visual_totals = np.asarray(corpus.visual_counts().sum(axis=0))
        encoding = cls(
            Vocabulary(corpus.labels.names, corpus.labels.word_totals()),
            Vocabulary(corpus.words.names, visual_totals),
            {name: Vocabulary(c.names, c.word_totals()) for name, c in corpus.tags.items()},
            centres,
            corpus.codebook,
            corpus.recipe,
        )
        return encoding, corpus

    def encode(self, corpus: Corpus) -> Corpus:
        """The regions and tags in the model's terms. The labels are not read."""
        if not isinstance(corpus.regions, Counts):
            if self.centres is None:
                raise InputError("the model was trained on word counts; it cannot read pictures")
            if corpus.recipe != self.recipe:
                raise InputError(
                    f"the corpus has features {json.dumps(corpus.recipe)}, but the model was "
                    f"trained on {json.dumps(self.recipe)}"
                )
            corpus = _quantised(corpus, self.centres)
        if corpus.codebook != self.codebook or self._shares_no_name(corpus.words):
            raise InputError("the corpus was made with another codebook than the model's")
        if unused := [name for name in corpus.tags if self.tags and name not in self.tags]:
            warn(f"ignored {listing(unused)}: training saw no such modality")
        absent = Counts.empty(len(corpus))
        tags = {
            name: vocabulary.align(corpus.tags.get(name, absent), "tag")
            for name, vocabulary in self.tags.items()
        }
        regions = self.visual.align(corpus.words, "visual word")
        labels = self.labels.align(absent, "label")
        return replace(corpus, regions=regions, labels=labels, tags=tags)

    def _shares_no_name(self, words: Counts) -> bool:
        if self.visual.names is None or not words.names:
            return False
        return set(map(name_key, words.names)).isdisjoint(map(name_key, self.visual.names))


def _quantised(corpus: Corpus, centres: Float[np.ndarray, "words dimensions"]) -> Corpus:
    assert not isinstance(corpus.regions, Counts)
    words = Counts.of_ids(nearest_words(corpus.regions, centres), len(centres))
    return replace(corpus, regions=words, codebook=fingerprint(centres))

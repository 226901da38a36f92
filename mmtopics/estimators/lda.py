"""Plain LDA, which also keeps scikit-learn's transformer contract."""

import os
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_non_negative, validate_data

from mmtopics.corpus import Corpus, Counts, frames, word_lists
from mmtopics.corpus.arrays import numbers
from mmtopics.corpus.sharded import Documents, ShardedCorpus
from mmtopics.errors import InputError
from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.settings.declaring import checked, with_settings
from mmtopics.settings.stock import LDASettings
from mmtopics.specs.stock import LDASpec


@with_settings
class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator, LDASettings):  # type: ignore[misc]
    """Latent Dirichlet allocation (Blei, Ng and Jordan 2003), for text and other plain counts.

    It can take the place of scikit-learn's `LatentDirichletAllocation`. Wherever a method takes a
    corpus, it also takes a matrix, a data frame, strings, lists of words or a gensim corpus. Counts
    may be fractions, as TF-IDF weights are. It ignores labels, and learns its priors by default.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import LDA
        >>> texts = [["goal", "match", "goal"], ["vote", "law", "vote"]] * 10
        >>> model = LDA(n_topics=2).fit(texts)
        >>> best = model.transform([["law", "vote"]]).argmax()
        >>> [word for word, _ in model.topics(2)[best]]
        ['vote', 'law']
    """

    @property
    def _spec(self) -> LDASpec:
        return LDASpec(checked(LDASettings, self))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    @property
    def components_(self) -> np.ndarray:
        """Topics × words: each topic's probabilities. Unlike scikit-learn's, each row sums to 1."""
        return np.array(self.params_.visual_topics, float)

    @property
    def _n_features_out(self) -> int:
        return len(self.params_.alpha)

    def _documents(self, given: Any, training: bool = False) -> Documents:
        if isinstance(given := super()._documents(given, training), Corpus | ShardedCorpus):
            return given
        table, headings = frames.unpacked(given, "documents")
        if word_lists.lists_words(table):
            counts = Counts.of(table, None, "documents", fractions=True)
        else:
            is_first = training and not self.__sklearn_is_fitted__()
            if headings is None:
                with suppress(InputError):  # scikit-learn's tools expect its own errors for these.
                    table = table if sparse.issparse(table) else numbers(table, "X")
                # A missing count is left to `Counts`, which names its row.
                checks = {"accept_sparse": "csr", "dtype": float, "ensure_all_finite": False}
                table = validate_data(self, table, reset=is_first, **checks)
                check_non_negative(table, "LDA")
            elif is_first:  # Later, words are matched by name, in any order and number.
                self.n_features_in_ = len(headings)
                if all(isinstance(heading, str) for heading in headings):
                    self.feature_names_in_ = np.array(headings, object)
            counts = Counts.of(table if headings is None else given, None, "X", fractions=True)
        return Corpus.from_counts(Counts(sparse.csr_array(counts.matrix), counts.names))

    def fit(
        self, corpus: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn topics, starting afresh.

        Args:
            corpus: The training documents.
            y: Ignored. scikit-learn's tools pass it.
            checkpoint: A file to keep up to date. The same call then resumes an interrupted run.

        Returns:
            The estimator itself.
        """
        for name in ("_fitted", "n_features_in_", "feature_names_in_"):
            if name in vars(self):
                delattr(self, name)
        return super().fit(corpus, checkpoint=checkpoint)

    def fit_transform(self, corpus: Any, y: Any = None) -> np.ndarray:
        """Learn topics, then infer those of the same documents.

        Args:
            corpus: The training documents. A generator is read only once.
            y: Ignored. scikit-learn's tools pass it.

        Returns:
            What `transform` gives.
        """
        corpus = list(corpus) if hasattr(corpus, "__next__") else corpus
        return self.fit(corpus).transform(corpus)

    def transform(
        self, corpus: Any, *, given_labels: bool = False, kind: str = "topics"
    ) -> np.ndarray:
        """Infer each document's topic proportions θ.

        Args:
            corpus: The documents.
            given_labels: It changes nothing, since LDA ignores labels.
            kind: Only "topics".

        Returns:
            The posterior means, as documents × topics. `set_output` makes that a data frame.
        """
        return super().transform(corpus, kind=kind)

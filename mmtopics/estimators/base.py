"""What every estimator has: its settings, what it learned, and its documents' topics."""

import inspect
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from mmtopics.corpus import Corpus
from mmtopics.corpus.recipes import reading_in
from mmtopics.corpus.sharded import Documents, ShardedCorpus, in_memory, shards
from mmtopics.errors import InputError
from mmtopics.estimators import display, similarity
from mmtopics.readers.tokeniser import Tokeniser, are_texts, remembered_in
from mmtopics.results.empty import one_warning_of_empty
from mmtopics.results.retrieval import Hit
from mmtopics.settings.general import Settings
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec
from mmtopics.storage import model_file
from mmtopics.storage.checkpoints import Resuming
from mmtopics.storage.origin import Origin


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """An estimator was asked for something that only `fit` gives it."""


class Estimator(BaseEstimator, Settings, ABC):  # type: ignore[misc]
    """A model as scikit-learn's tools expect one. It inherits its constructor from its settings."""

    _fitted: Fitted

    def __setattr__(self, name: str, value: Any) -> None:
        """Settings may change here, as scikit-learn needs. A `Spec` has a frozen copy."""
        object.__setattr__(self, name, value)

    @property
    @abstractmethod
    def _spec(self) -> Spec:
        """The model with the settings as they are now. A wrong one raises InputError."""

    @abstractmethod
    def fit(
        self, corpus: Documents, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn from a corpus."""

    def _documents(self, given: Any, training: bool = False) -> Documents:
        """The user's documents as a corpus. Strings are split as the model's own texts were."""
        if isinstance(given, Corpus | ShardedCorpus) or not are_texts(given):
            documents: Documents = given
            return documents
        return (Tokeniser() if training else self.tokeniser_).corpus(given)

    def _begin_afresh(self) -> None:
        """Drop whatever a subclass keeps of an earlier fit, besides what is `Fitted`."""

    def _origin(self) -> Origin:
        kind = type(self)
        defaults = {name: own.default for name, own in inspect.signature(kind).parameters.items()}
        is_stock = "_spec" in vars(kind) and self._spec.name is not None
        return Origin(kind.__name__, is_stock, self.get_params(deep=False), defaults)

    def _resuming(self, path: str | os.PathLike[str] | None) -> Resuming | None:
        return None if path is None else Resuming(path, self._spec, self._origin())

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted

    @property
    def params_(self) -> Any:
        """The fitted parameters, as a named tuple whose fields are sites of the NumPyro model."""
        return self._state.params

    @property
    def smoothing_(self) -> dict[str, float]:
        """The β of each kind of topic as training ended. α is `params_.alpha`."""
        return dict(self._state.smoothing or {})

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba` and `label_scores`."""
        return self._state.labels

    @property
    def label_counts_(self) -> np.ndarray:
        """How often training saw each of `labels_`."""
        return self._state.encoding.labels.totals.copy()

    @property
    def tags_(self) -> dict[str, tuple[str, ...]]:
        """The tags that the model knows, for each modality that it learned from."""
        return {name: own.words for name, own in self._state.encoding.tags.items()}

    @property
    def hierarchy_(self) -> Sequence[Sequence[str]]:
        """Where labels stand among nested keywords, such as `("Animals", "dog")`.

        Sidecars get a label at that place. `mmtopics train` reads it from the archive, and you may
        set it before `save`.
        """
        return self._state.hierarchy or []

    @hierarchy_.setter
    def hierarchy_(self, keywords: Sequence[Sequence[str]]) -> None:
        if any(isinstance(levels, str) for levels in keywords):
            raise InputError("give each keyword as its levels, such as ('Animals', 'dog')")
        self._fitted = self._state._replace(hierarchy=[list(map(str, own)) for own in keywords])

    @property
    def method_(self) -> str:
        """The method that trained the model, such as "cavi" or "gibbs"."""
        spec, fitted = self._spec.generative(self._state)
        return spec.method(fitted)

    @property
    def history_(self) -> np.ndarray:
        """The training objective at each pass: a bound, or a sampler's log-likelihood."""
        return self._state.history

    @property
    def n_iter_(self) -> int:
        """The number of passes that training made."""
        return len(self._state.history)

    @property
    def converged_(self) -> bool:
        """Whether the objective levelled off before `max_iter` passes.

        For a model of your own, the sites that take gradient steps must have settled too. For a
        derived sampler, it says whether the chains have mixed.
        """
        return self._state.converged

    @property
    def features_(self) -> Any:
        """What to pass as `features` to `read_corpus`, so that it reads data as training did.

        It is None if nothing is known of that, as for a model that was fitted to arrays.
        """
        return self._state.encoding.recipe

    @property
    def tokeniser_(self) -> Tokeniser:
        """What split the model's texts or captions into words. It splits any new strings too."""
        return remembered_in(reading_in(self.features_))

    @property
    def categories_(self) -> dict[str, tuple[str, ...]]:
        """The names in each extra that holds categories. A model sees each one's place in them."""
        coding = self._state.encoding.covariates
        return {name: tuple(own) for name, own in coding.categories.items()}

    def encode(self, corpus: Documents) -> Corpus:
        """Put a corpus into the model's own terms, as the kernels and drivers need it.

        Args:
            corpus: Documents with the features that the model was trained on.

        Returns:
            The corpus in this model's visual words or vectors, tags and labels.
        """
        return self._spec.encode(self._state, in_memory(self._documents(corpus)))

    @one_warning_of_empty()
    def transform(
        self, corpus: Documents, *, given_labels: bool = False, kind: str = "topics"
    ) -> np.ndarray:
        """Infer each document's topic proportions.

        A model of your own reads its covariates, and never a response. A document with nothing
        that the model knows gets the prior, with a `DataWarning`.

        Args:
            corpus: The documents.
            given_labels: Let the documents' own labels inform the result too.
            kind: "topics" is θ. Some models also have "text_topics" or a "label_mix", as their own
                docstrings say.

        Returns:
            The posterior means, as documents × topics. Each row sums to 1.
        """
        spec, fitted, parts = self._spec, self._state, shards(self._documents(corpus))
        return np.concatenate([spec.transform(fitted, own, given_labels, kind) for own in parts])

    def fit_transform(self, corpus: Documents, y: Any = None) -> np.ndarray:
        """Learn from a corpus, then infer its documents' topics, as a `Pipeline` asks.

        Args:
            corpus: The training documents.
            y: Ignored, as in `fit`.

        Returns:
            What `transform` gives, with the labels unseen.
        """
        return self.fit(corpus).transform(corpus)

    @one_warning_of_empty()
    def similar(
        self, corpus: Documents, like: str | Sequence[str] | Corpus, top: int | None = 10
    ) -> list[Hit]:
        """Rank documents by how like some others they are. No label is read.

        The score is Σ √(p q) over two documents' topic proportions, or over their label mixes if
        the model has those. A document with nothing that the model knows is like no other. It is
        left out, with a `DataWarning`, and if `like` has only such documents the result is empty.

        Args:
            corpus: The documents to rank.
            like: The id of one of them, which is then left out; several ids; or another corpus.
                With several documents, the score is the mean over them.
            top: How many documents to return. None returns all.

        Returns:
            The documents' ids and scores from 0 to 1, best first.
        """
        return similarity.most_similar(self._spec, self._state, self._documents(corpus), like, top)

    @one_warning_of_empty()
    def held_out_likelihood(self, corpus: Documents) -> dict[str, float]:
        """Measure the model by document completion.

        Each document's tokens are dealt at random into two halves, and the first predicts the
        second. A model of your own that conditions on its labels is given them all.

        Args:
            corpus: Documents that training did not see. Words that it never saw are left out.

        Returns:
            The mean log-likelihood of a held-out token, in nats, under "regions", "labels" and
            the name of each modality of tags. The perplexity is exp of minus that.
        """
        spec, fitted, totals = self._spec, self._state, dict[str, np.ndarray]()
        for shard in shards(self._documents(corpus)):
            for name, own in spec.completion(fitted, shard).items():
                totals[name] = totals.get(name, 0) + own.sum(0, float)
        tags = {f"tags_{index}": name for index, name in enumerate(self.tags_)}
        found = {tags.get(name, name): float(logs / n) for name, (logs, n) in totals.items() if n}
        if not found:
            raise InputError("the documents have no token that the model knows to hold out")
        return found

    def perplexity(self, corpus: Documents) -> float:
        """Measure how well the model predicts words.

        Args:
            corpus: Documents that training did not see.

        Returns:
            exp of minus the words' `held_out_likelihood`. Lower is better.
        """
        return math.exp(-self.held_out_likelihood(corpus)["regions"])

    def score(self, corpus: Documents, y: Any = None) -> float:
        """Measure the model by one number, as `GridSearchCV` and `cross_val_score` ask.

        Args:
            corpus: Documents that training did not see.
            y: Ignored, as in `fit`.

        Returns:
            Minus the logarithm of `perplexity`, in nats a token. Higher is better.
        """
        return -math.log(self.perplexity(corpus))

    def topics(
        self, top: int = 10, *, modality: str | None = None, by: str = "probability"
    ) -> list[list[tuple[str, float]]]:
        """List what each topic is about.

        Args:
            top: How many words to list for each topic.
            modality: Whose words: "labels", "regions", or the name of a modality of tags. None is
                the labels, or the regions if the model has no topics over labels.
            by: "probability" lists the likeliest words. "frex" lists those that are both likely
                and rare in other topics (Bischof and Airoldi 2012), which often name it better.

        Returns:
            For each topic, its words in that order, with their probabilities.
        """
        return display.topic_table(self._state, modality).likeliest(top, by)

    # Notebooks would prefer scikit-learn's `_repr_mimebundle_` to our `_repr_html_`.
    _repr_mimebundle_ = None

    def _repr_html_(self) -> str | None:
        return display.overview(repr(self), self._state) if self.__sklearn_is_fitted__() else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and all that was learned to one file, which `load` reads.

        The file holds no code. For a model of your own, `load` needs your functions again.

        Args:
            path: The file. One that exists is replaced in a single step.
        """
        model_file.save(Path(path), self._spec, self._state, self._origin())


def spec_of(model: Estimator) -> Spec:
    """An estimator's model, with its settings as they are now."""
    return model._spec


def fitted_of(model: Estimator) -> Fitted:
    """What an estimator has learned."""
    return model._state


def as_documents(model: Estimator, given: Any, *, training: bool = False) -> Documents:
    """Documents as a corpus, from any form in which the estimator takes them."""
    return model._documents(given, training)


def title_of(model: Estimator) -> str:
    """What tables and plots call a model: a user's subclass, or else what its messages say."""
    return model._spec.title if "_spec" in vars(type(model)) else type(model).__name__

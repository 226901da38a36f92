"""What follows from predictions: annotations, search, metrics and saving."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from mmtopics import metrics
from mmtopics._utils.compiled_code import keep_compiled_code
from mmtopics._utils.machine import require_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, ShardedCorpus, in_memory, shards
from mmtopics.errors import InputError
from mmtopics.estimators import display, screening, settings, similarity
from mmtopics.estimators.screening import one_warning_of_empty
from mmtopics.photos.masks import refining
from mmtopics.photos.masks.mask_files import Mask
from mmtopics.results import evaluation, retrieval
from mmtopics.results.outcome import Outcome
from mmtopics.results.ranking import Annotation, RegionLabel, Table, TagLabel
from mmtopics.results.retrieval import Hit
from mmtopics.specs import proportions
from mmtopics.specs.fitted import Fitted
from mmtopics.storage import model_file


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """An estimator was asked for something that only `fit` gives it."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The methods that `TopicModel` and `M3LDAPlus` share. Each supplies `fit` and `infer`."""

    _settings: ClassVar[Mapping[str, settings.Setting]]
    _fitted: Fitted
    verbose: bool

    @property
    def method_(self) -> str:
        """The method that trained the model."""
        raise NotImplementedError

    def fit(
        self, corpus: Documents, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn from a corpus."""
        raise NotImplementedError

    def infer(
        self, corpus: Documents, *, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        """Predict once, for every form of the result."""
        raise NotImplementedError

    def _documents(self, given: Any, training: bool = False) -> Documents:
        """The user's documents as a corpus. Only `LDA` takes them in other forms."""
        documents: Documents = given
        return documents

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
        return self._state.encoding.labels.words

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

        For a model of your own, the sites that take gradient steps must have settled too.
        """
        return self._state.converged

    @property
    def features_(self) -> Any:
        """What to pass as `features` to `read_corpus`, so that it reads data as training did.

        It is None if nothing is known of that, as for a model that was fitted to arrays.
        """
        return self._state.encoding.recipe

    def encode(self, corpus: Documents) -> Corpus:
        """Put a corpus into the model's own terms, as the kernels and drivers need it.

        Args:
            corpus: Documents with the features that the model was trained on.

        Returns:
            The corpus in this model's visual words or vectors, tags and labels.
        """
        corpus = in_memory(self._documents(corpus))
        given = corpus.labels if self.labels_ else Counts.empty(len(corpus))
        labels = self._state.encoding.labels.align(given, "label")
        return replace(self._inputs(corpus), labels=labels)

    def _inputs(self, corpus: Corpus) -> Corpus:
        """Encode the parts of a corpus that prediction may read. That excludes its labels."""
        encoding = self._state.encoding
        settings.check(self)
        keep_compiled_code()  # Here, since not every prediction passes through a driver.
        return encoding.encode(screening.readable(self, corpus))

    def _outcomes(self, corpus: Documents, **options: bool) -> Iterator[Outcome]:
        return (self.infer(shard, **options) for shard in shards(self._documents(corpus)))

    @one_warning_of_empty()
    def predict_proba(self, corpus: Documents) -> Table:
        """Predict each label's share: the probability that it is the next word of the caption.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`. Each row sums to 1.
        """
        self._require_tables(corpus, 2)
        return np.concatenate([found.shares for found in self._outcomes(corpus)])

    @one_warning_of_empty()
    def label_scores(self, corpus: Documents) -> Table:
        """Predict each label's score: the probability that it applies to the document.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`.
        """
        self._require_tables(corpus, 2)
        return np.concatenate([found.scores for found in self._outcomes(corpus)])

    def _require_tables(self, corpus: Documents, n_tables: int) -> None:
        if isinstance(corpus, ShardedCorpus):
            needed = 8 * n_tables * len(corpus) * len(self.labels_)
            advice = "call this on each of corpus.shards(), or use annotate or search, which stream"
            require_memory(needed, "a score for every document and label", advice)

    @one_warning_of_empty()
    def annotate(
        self, corpus: Documents, top: int = 5, *, balance: float = 0.0
    ) -> list[list[Annotation]]:
        """Label each document.

        Args:
            corpus: The documents. Their own labels are not read.
            top: How many labels to give each.
            balance: Rank by share / frequency^balance. Above 0, it favours rare labels.

        Returns:
            For each document, its best labels, best first.
        """
        return [own for found in self._outcomes(corpus) for own in found.annotations(top, balance)]

    @one_warning_of_empty()
    def annotate_regions(
        self, corpus: Documents, *, given_labels: bool = False
    ) -> list[list[RegionLabel]]:
        """Label each region of each document.

        Args:
            corpus: The documents.
            given_labels: Where a document has labels, choose its regions' from among them.

        Returns:
            For each document, the likeliest label of each region, in the corpus's order.
        """
        outcomes = self._outcomes(corpus, items=True, given_labels=given_labels)
        return [own for found in outcomes for own in found.regions()]

    @one_warning_of_empty()
    def annotate_masks(self, corpus: Documents, *, given_labels: bool = False) -> list[Mask]:
        """Label each pixel of each picture, by refining its regions' labels along its edges.

        Args:
            corpus: Documents that were read from pictures, which must still be there. A video gives
                its middle frame.
            given_labels: Where a document has labels, choose its pixels' from among them.

        Returns:
            A mask for each document, at the picture's own size.
        """
        outcomes = self._outcomes(corpus, items=True, given_labels=given_labels)
        return [mask for found in outcomes for mask in refining.masks_of(found)]

    @one_warning_of_empty()
    def annotate_tags(
        self, corpus: Documents, *, given_labels: bool = False
    ) -> list[list[TagLabel]]:
        """Say which label each tag stands for. Only a model that reads tags knows any.

        Args:
            corpus: The documents.
            given_labels: Where a document has labels, choose its tags' from among them.

        Returns:
            For each document, the likeliest label of each tag that the model knows.
        """
        outcomes = self._outcomes(corpus, items=True, given_labels=given_labels)
        return [own for found in outcomes for own in found.tags()]

    @one_warning_of_empty()
    def search(self, corpus: Documents, query: str, top: int | None = None) -> list[Hit]:
        """Rank documents by the product of their scores for the labels in a query.

        Args:
            corpus: The documents. Their own labels are not read.
            query: One or more labels, such as "sunset water". Other words give a warning.
            top: How many documents to return. None returns all.

        Returns:
            The documents' ids and scores, best first.
        """
        columns = self._query_columns(query)
        scored = ((found.corpus.ids, found.scores) for found in self._outcomes(corpus))
        return retrieval.best_hits(scored, columns, top)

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
            kind: "topics" is θ: for M3LDA the proportions of its label topics, and otherwise those
                from which the regions are emitted. tr-mmLDA also has "text_topics". M3LDA also has
                "label_mix": the share of the regions and tags that each of `labels_` has.

        Returns:
            The posterior means, as documents × topics. Each row sums to 1.
        """
        _ = self._state
        found = proportions.each_shard(self, self._documents(corpus), given_labels, kind)
        return np.concatenate(list(found))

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

        The score is Σ √(p q) over two documents' topic proportions, or for M3LDA their label mixes.
        M3LDAPlus averages that of their label shares with the cosine of their picture vectors.
        A document with nothing that the model knows is like no other. It is left out, with a
        `DataWarning`, and if `like` has only such documents the result is empty.

        Args:
            corpus: The documents to rank.
            like: The id of one of them, which is then left out; several ids; or another corpus.
                With several documents, the score is the mean over them.
            top: How many documents to return. None returns all.

        Returns:
            The documents' ids and scores from 0 to 1, best first.
        """
        return similarity.most_similar(self, self._documents(corpus), like, top)

    def _signatures(self, corpus: Corpus) -> np.ndarray:
        """A unit vector for each document, whose products are the scores of `similar`."""
        return np.asarray(np.sqrt(np.asarray(self.transform(corpus))))

    @one_warning_of_empty()
    def held_out_likelihood(self, corpus: Documents) -> dict[str, float]:
        """Measure the model by document completion.

        Each document's tokens are dealt at random into two halves, and the first predicts the
        second. M3LDA reads only the first half's regions and tags. A model of your own that
        conditions on its labels is given them all.

        Args:
            corpus: Documents that training did not see. Words that it never saw are left out.

        Returns:
            The mean log-likelihood of a held-out token, in nats, under "regions", "labels" and
            the name of each modality of tags. The perplexity is exp of minus that.
        """
        _ = self._state
        return proportions.held_out_likelihood(self, self._documents(corpus))

    def score(self, corpus: Documents, y: Any = None) -> float:
        """Measure the model by one number, as `GridSearchCV` and `cross_val_score` ask.

        Args:
            corpus: Documents that training did not see.
            y: Ignored, as in `fit`.

        Returns:
            Minus the logarithm of `perplexity`, in nats a token. Higher is better.
        """
        return -math.log(self.perplexity(corpus))

    def _predicts_labels(self) -> bool:
        return bool(self.labels_)

    def retrieval_curves(self, corpus: Documents, *queries: str) -> dict[str, metrics.Curve]:
        """Measure `search`. A document is relevant to a query if it has every label in it.

        Args:
            corpus: Documents with their true labels.
            *queries: As for `search`.

        Returns:
            For each query, precision against recall.
        """
        columns = {query: self._query_columns(query) for query in queries}
        scores = self.label_scores(corpus)
        return evaluation.retrieval_curves(self._truth(corpus), scores, columns)

    def _query_columns(self, query: str) -> list[int]:
        return retrieval.columns_of(query, self.labels_, self.label_counts_)

    def _truth(self, corpus: Documents) -> np.ndarray:
        return evaluation.true_counts(corpus, self._state.encoding.labels)

    def perplexity(self, corpus: Documents) -> float:
        """Measure how well the model predicts captions or, if it predicts no labels, words.

        Args:
            corpus: Documents with their true labels.

        Returns:
            exp of minus the mean log share of those labels, or else of minus the regions'
            `held_out_likelihood`. Lower is better.
        """
        if not self._predicts_labels():
            return math.exp(-self.held_out_likelihood(corpus)["regions"])
        shares = self.predict_proba(corpus)
        return metrics.perplexity(self._truth(corpus), shares)

    @one_warning_of_empty()
    def evaluate(self, corpus: Documents, top: int = 5, *, balance: float = 0.0) -> dict[str, Any]:
        """Score the model against a corpus's own labels, beside simpler rivals.

        Args:
            corpus: Documents with their true labels. Labels that training never saw are left out.
            top: How many labels each document is given, for precision, recall and F1.
            balance: As for `annotate`.

        Returns:
            Under "model", a dict of "perplexity", "precision", "recall", "f1", "n_recalled", "map"
            and "ap". Under "baseline", the same for the labels' training frequencies, and under
            "prior" for a whole-picture classifier alone, if the model has one. The other keys
            count the documents and labels, and repeat the arguments.
        """
        self._require_tables(corpus, 8)
        return evaluation.every_metric(corpus, Outcome.joined(self._outcomes(corpus)), top, balance)

    def topics(
        self, top: int = 10, *, modality: str | None = None
    ) -> list[list[tuple[str, float]]]:
        """List what each topic is about.

        Args:
            top: How many words to list for each topic.
            modality: Whose words: "labels", "regions", or the name of a modality of tags. None is
                the labels, or the regions if the model has no topics over labels. In M3LDA, the
                topics of the regions and tags are its `labels_`.

        Returns:
            For each topic, its likeliest words with their probabilities.
        """
        _, table, names = display.topic_table(self, modality)
        best = metrics.best_labels(table, top)
        return [[(names[j], float(table[k, j])) for j in row] for k, row in enumerate(best)]

    # Notebooks would prefer scikit-learn's `_repr_mimebundle_` to our `_repr_html_`.
    _repr_mimebundle_ = None

    def _repr_html_(self) -> str | None:
        return display.overview(self, self._state) if self.__sklearn_is_fitted__() else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and all that was learned to one file, which `load` reads.

        The file holds no code. For a model of your own, `load` needs your functions again.

        Args:
            path: The file. One that exists is replaced in a single step.
        """
        model_file.save(Path(path), self)

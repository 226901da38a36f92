"""What follows from predicting labels: annotations, search and metrics."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mmtopics import metrics
from mmtopics._utils.machine import require_memory
from mmtopics.corpus.recipes import reading_in
from mmtopics.corpus.sharded import Documents, ShardedCorpus, in_memory, shards
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, title_of
from mmtopics.metrics import LabelTable
from mmtopics.results import evaluation, retrieval
from mmtopics.results.empty import one_warning_of_empty
from mmtopics.results.outcome import Outcome
from mmtopics.results.ranking import Annotation, RegionLabel, TagLabel
from mmtopics.results.retrieval import Hit

if TYPE_CHECKING:
    from mmtopics.photos.masks.mask_files import Mask


class Labeller(Estimator):
    """An estimator that labels documents. All its methods follow from one prediction, `infer`."""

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
        return self._spec.infer(
            self._state, in_memory(self._documents(corpus)), items, given_labels
        )

    def _outcomes(self, corpus: Documents, **options: bool) -> Iterator[Outcome]:
        return (self.infer(shard, **options) for shard in shards(self._documents(corpus)))

    @one_warning_of_empty()
    def predict_proba(self, corpus: Documents) -> LabelTable:
        """Predict each label's share: the probability that it is the next word of the caption.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`. Each row sums to 1.
        """
        self._require_tables(corpus, 2)
        return np.concatenate([found.shares for found in self._outcomes(corpus)])

    @one_warning_of_empty()
    def label_scores(self, corpus: Documents) -> LabelTable:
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
    def annotate_masks(self, corpus: Documents, *, given_labels: bool = False) -> list["Mask"]:
        """Label each pixel of each picture, by refining its regions' labels along its edges.

        Args:
            corpus: Documents that were read from pictures, which must still be there. A video gives
                its middle frame.
            given_labels: Where a document has labels, choose its pixels' from among them.

        Returns:
            A mask for each document, at the picture's own size.
        """
        from mmtopics.photos.masks.refining import masks_of

        outcomes = self._outcomes(corpus, items=True, given_labels=given_labels)
        return [mask for found in outcomes for mask in masks_of(found)]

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
            query: One or more labels, such as "sunset water", or a sentence that has some. Other
                words give a warning, apart from stop words.
            top: How many documents to return. None returns all.

        Returns:
            The documents' ids and scores, best first.
        """
        columns = self._query_columns(query)
        scored = ((found.corpus.ids, found.scores) for found in self._outcomes(corpus))
        return retrieval.best_hits(scored, columns, top)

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
        reading = reading_in(self.features_)
        return retrieval.columns_of(query, self.labels_, self.label_counts_, reading)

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
        if not self._spec.predicts_labels(self._state):
            return super().perplexity(corpus)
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


def as_labeller(model: Estimator) -> Labeller:
    """The same model. Raise InputError if it is of a kind that has no labels."""
    if not isinstance(model, Labeller):
        raise InputError(f"{title_of(model)} is trained without labels; use transform or topics")
    return model

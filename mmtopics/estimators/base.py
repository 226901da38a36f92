"""What all estimators do. A subclass supplies its settings, its kernel and its starting point."""

import hashlib
import os
import secrets
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.estimators import ranking, settings, storage
from mmtopics.estimators.encoding import Encoding
from mmtopics.estimators.ranking import Annotation, Hit, RegionLabel, Table
from mmtopics.estimators.settings import MAX_TOPICS, number, whole
from mmtopics.inference import prediction, training
from mmtopics.inference.checkpoint import Checkpoint
from mmtopics.inference.kernel import Kernel
from mmtopics.models import Sizes

# `training.fit` with the key, the stopping rule and the checkpoint filled in.
Run = Callable[..., training.Fit]


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    pass


@dataclass(eq=False, repr=False)
class TopicModel(BaseEstimator):  # type: ignore[misc]
    """The settings and methods that all four models have.

    n_topics: K.
    max_iter: the most passes over the data.
    tol: stop once a pass gains less than this many nats a token; 0 runs every pass.
    topic_smoothing: α, the Dirichlet prior on a document's topic proportions.
    visual_smoothing, label_smoothing: β, the Dirichlet prior on each kind of topic.
    n_visual_words: the size of the k-means codebook, when the regions are vectors.
    random_state: the seed; None picks one.
    verbose: show progress on standard error.
    """

    n_topics: int = whole(50, most=MAX_TOPICS)
    _: KW_ONLY
    max_iter: int = whole(500)
    tol: float = number(1e-4, least=0)
    topic_smoothing: float = number(0.1)
    visual_smoothing: float = number(0.3)
    label_smoothing: float = number(0.05)
    n_visual_words: int = whole(256, most=100_000)
    random_state: int | None = whole(0, least=0, most=2**32 - 1, optional=True)
    verbose: bool = False

    # The name on the command line and in saved files.
    _name: ClassVar[str]
    # The NumPyro model, with its Priors and Params.
    _module: ClassVar[Any]
    _reads_tags: ClassVar[bool] = False
    _caption_follows_regions: ClassVar[bool] = False

    def _priors(self) -> Any:
        raise NotImplementedError

    def _kernel(self) -> Kernel:
        raise NotImplementedError

    def _predictor(self) -> Kernel:
        return self._kernel()

    def _sizes(self, corpus: Corpus) -> Sizes:
        return Sizes.of(corpus, self.n_topics)

    def _train(self, run: Run, corpus: Corpus) -> training.Fit:
        return run(self._kernel(), corpus, self._sizes(corpus))

    def fit(self, corpus: Corpus, *, checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """Learn from the corpus. With a `checkpoint` file, an interrupted run resumes."""
        corpus, fitted = self._begin(corpus)
        saved = None if checkpoint is None else Checkpoint(Path(checkpoint), self._run_id(corpus))

        def run(
            kernel: Kernel, corpus: Corpus, sizes: Sizes, most: int | None = None, **options: Any
        ) -> training.Fit:
            return training.fit(
                kernel,
                corpus,
                sizes,
                jax.random.key(np.uint32(fitted.seed)),
                max_iter=min(self.max_iter, most or self.max_iter),
                tol=self.tol,
                checkpoint=saved,
                verbose=self.verbose,
                **options,
            )

        result = self._train(run, corpus)
        self._fitted = fitted._replace(
            params=jax.device_get(result.params), history=result.history, converged=result.converged
        )
        return self

    def _begin(self, corpus: Corpus) -> tuple[Corpus, storage.Fitted]:
        """The corpus in visual words, and all of the fitted state that needs no kernel."""
        settings.check(self)
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)
        encoding, corpus = Encoding.learn(self._trainable(corpus), self.n_visual_words, seed)
        lengths = corpus.labels.row_totals()
        means = float(lengths[lengths > 0].mean()), float(corpus.item_totals().mean())
        return corpus, storage.Fitted(None, encoding, np.empty(0), False, seed, *means)

    def _trainable(self, corpus: Corpus) -> Corpus:
        _require_corpus(corpus)
        labelled, seen = corpus.labels.row_totals() > 0, corpus.region_totals() > 0
        if not labelled.any():
            raise InputError("no document has a label, so there is nothing to learn")
        if not (labelled & seen).any():
            raise InputError("no document has both labels and visual words")
        _warn_of(corpus, ~labelled, "without labels, which cannot teach any")
        _warn_of(corpus, ~seen, "without visual words")
        if corpus.tags and not self._reads_tags:
            warn(f"{type(self).__name__} has no place for tags and ignores them; M3LDA uses them")
        used = {name: c for name, c in corpus.tags.items() if self._reads_tags and c.matrix.nnz}
        return replace(corpus, tags=used)

    def _run_id(self, corpus: Corpus) -> str:
        chosen = sorted({**self.get_params(), "verbose": None}.items())
        return hashlib.sha256(f"{self._name}{chosen}{corpus.digest()}".encode()).hexdigest()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _state(self) -> storage.Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted

    @property
    def params_(self) -> Any:
        """The fitted parameters, named like the sites of the NumPyro model."""
        return self._state.params

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba` and `label_scores`."""
        labels = self._state.encoding.labels
        return labels.names or tuple(map(str, range(len(labels.totals))))

    @property
    def history_(self) -> np.ndarray:
        """The training objective at each pass."""
        return self._state.history

    @property
    def n_iter_(self) -> int:
        return len(self._state.history)

    @property
    def converged_(self) -> bool:
        return self._state.converged

    @property
    def features_(self) -> Any:
        """What to pass as `features` to `read_corpus`; None if training saw no pictures."""
        return self._state.encoding.recipe

    def encode(self, corpus: Corpus) -> Corpus:
        """The corpus in this model's visual words, tags and labels."""
        labels = self._state.encoding.labels.align(corpus.labels, "label")
        return replace(self._state.encoding.encode(corpus), labels=labels)

    def _inputs(self, corpus: Corpus) -> Corpus:
        encoding = self._state.encoding
        _require_corpus(corpus)
        settings.check(self)
        return encoding.encode(corpus)

    def predict_proba(self, corpus: Corpus) -> Table:
        """p(next label word | document), as documents × labels. Rows sum to 1."""
        corpus = self._inputs(corpus)
        corpus = corpus.keep_regions(corpus.words.row_totals() > 0)
        _warn_of(corpus, corpus.item_totals() == 0, "with no known words, given the prior")
        return prediction.predict(
            self._predictor(), self.params_, corpus, seed=self._state.seed, verbose=self.verbose
        )

    def label_scores(self, corpus: Corpus) -> Table:
        """The probability that each label applies, as documents × labels."""
        return self._scores(self.predict_proba(corpus))

    def _scores(self, shares: Table) -> Table:
        return ranking.label_scores(shares, self._state.labels_per_document)

    def _ranks(self, shares: Table, balance: float) -> Table:
        # Within a document, the score and the share rank alike.
        return ranking.balanced(shares, self._state.encoding.labels.totals, balance)

    def annotate(
        self, corpus: Corpus, top: int = 5, *, balance: float = 0.0
    ) -> list[list[Annotation]]:
        """Each document's best labels. `balance` B ranks by share / frequency^B."""
        shares, names = self.predict_proba(corpus), self.labels_
        scores, best = self._scores(shares), metrics.best_labels(self._ranks(shares, balance), top)
        return [
            [Annotation(names[j], float(scores[i, j]), float(shares[i, j])) for j in columns]
            for i, columns in enumerate(best)
        ]

    def annotate_regions(self, corpus: Corpus) -> list[list[RegionLabel]]:
        """The likeliest label of each region of each document, in the corpus's order."""
        corpus, names = self._inputs(corpus), self.labels_
        labels, scores = prediction.predict_regions(
            self._predictor(), self.params_, corpus, seed=self._state.seed
        )
        boxes = [None] * len(labels) if corpus.boxes is None else map(tuple, corpus.boxes.tolist())
        rows = zip(boxes, labels[:, 0], scores[:, 0].tolist(), strict=True)
        flat = [RegionLabel(box, names[label], score) for box, label, score in rows]
        ends = np.cumsum(corpus.region_totals())
        return [flat[end - n : end] for end, n in zip(ends, corpus.region_totals(), strict=True)]

    def search(self, corpus: Corpus, query: str, top: int | None = None) -> list[Hit]:
        """Documents, best first, by the product of the scores of the query's labels."""
        columns = self._query_columns(query)
        scores = self.label_scores(corpus)[:, columns]
        logs = np.log(scores).sum(1)
        order = metrics.best_labels(logs[None], max(len(corpus), 1) if top is None else top)[0]
        return [Hit(corpus.ids[row], float(np.exp(logs[row]))) for row in order]

    def _query_columns(self, query: str) -> list[int]:
        seen = np.flatnonzero(self._state.encoding.labels.totals)
        names = self.labels_
        return ranking.query_columns(query, {name_key(names[j]): int(j) for j in seen})

    def perplexity(self, corpus: Corpus) -> float:
        """Caption perplexity of the corpus's labels, given the rest. Lower is better."""
        shares = self.predict_proba(corpus)
        truth = self._state.encoding.labels.align(corpus.labels, "label")
        return metrics.perplexity(truth.matrix.toarray(), shares)

    def evaluate(self, corpus: Corpus, top: int = 5, *, balance: float = 0.0) -> dict[str, Any]:
        """Every metric, under "model" and, for the labels' training frequencies, "baseline"."""
        shares, labels = self.predict_proba(corpus), self._state.encoding.labels
        truth = labels.align(corpus.labels, "label").matrix.toarray()

        def measure(shares: Table) -> dict[str, float]:
            return metrics.summary(
                truth, shares, self._scores(shares), self._ranks(shares, balance), top
            )

        return {
            "documents": len(corpus),
            "labels": int(truth.any(0).sum()),
            "unseen_label_uses": int(corpus.labels.matrix.sum() - truth.sum()),
            "top": top,
            "balance": balance,
            "model": measure(shares),
            "baseline": measure(np.tile(labels.totals / labels.totals.sum(), (len(corpus), 1))),
        }

    def topics(self, top: int = 10) -> list[list[tuple[str, float]]]:
        """The likeliest labels of each label topic, with their probabilities."""
        table, names = self.params_.label_topics, self.labels_
        best = metrics.best_labels(table, top)
        return [[(names[j], float(table[k, j])) for j in row] for k, row in enumerate(best)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically. `mmtopics.load` reads it."""
        storage.save(Path(path), self._name, self.get_params(), self._state)


def _require_corpus(corpus: Any) -> None:
    if not isinstance(corpus, Corpus):
        raise InputError(
            f"expected a Corpus, not {type(corpus).__name__}; "
            "make one with Corpus.from_counts or read_corpus"
        )


def _warn_of(corpus: Corpus, affected: np.ndarray, fault: str) -> None:
    if ids := [corpus.ids[row] for row in np.flatnonzero(affected)]:
        warn(f"{counted(len(ids), 'document')} {fault}: {listing(ids, 3)}")

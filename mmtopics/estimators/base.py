"""What all estimators do. A subclass supplies its settings, its kernel and its starting point."""

import os
import secrets
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from mmtopics import metrics
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.estimators import ranking, settings, storage
from mmtopics.estimators.encoding import Encoding
from mmtopics.estimators.fitting import Run, open_checkpoint
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Annotation, Hit, RegionLabel, Table
from mmtopics.estimators.settings import MAX_TOPICS, number, whole
from mmtopics.inference import prediction, smoothing, training
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.prediction import Best
from mmtopics.models import Gaussian, Sizes


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    pass


@dataclass(eq=False, repr=False)
class TopicModel(BaseEstimator):  # type: ignore[misc]
    """The settings and methods that all the models have.

    n_topics: K.
    max_iter: the most passes over the data.
    tol: stop once a pass gains less than this many nats a token; 0 runs every pass.
    n_init: how many random starts to train from. The one with the highest objective is kept.
    topic_smoothing: α, the Dirichlet prior on a document's topic proportions.
    visual_smoothing, label_smoothing: β, the prior on each kind of topic.
    learn_smoothing: learn α, one for each topic, and each Dirichlet β, starting from those.
    n_visual_words: the size of the k-means codebook for regions that are vectors; 0 keeps them
        continuous. None is 256 for SIFT, 1,000 for OpponentSIFT, and otherwise 0.
    concentration: κ, the precision of a continuous region, as a unit vector, about its topic.
    random_state: the seed; None picks one.
    verbose: show progress on standard error.
    """

    n_topics: int = whole(50, most=MAX_TOPICS)
    _: KW_ONLY
    max_iter: int = whole(500)
    tol: float = number(1e-4, least=0)
    n_init: int = whole(1, most=1000)
    topic_smoothing: float = number(0.1)
    visual_smoothing: float = number(0.3)
    label_smoothing: float = number(0.05)
    learn_smoothing: bool = False
    n_visual_words: int | None = whole(None, least=0, most=100_000)
    concentration: float | None = number(None, least=0.01, most=10_000)
    random_state: int | None = whole(0, least=0, most=2**32 - 1, optional=True)
    verbose: bool = False

    # The name on the command line and in saved files.
    _name: ClassVar[str]
    # The NumPyro model, with its Priors and Params.
    _module: ClassVar[Any]
    _default_features: ClassVar[str] = "sift"
    # Settings that change only the labels of regions and tags, which `choose` cannot score.
    _item_settings: ClassVar[tuple[str, ...]] = ()

    def _priors(self, corpus: Corpus) -> Any:
        raise NotImplementedError

    def _kernel(self, corpus: Corpus) -> Kernel:
        raise NotImplementedError

    def _predictor(self, corpus: Corpus) -> Kernel:
        return self._kernel(corpus)

    def _sizes(self, corpus: Corpus) -> Sizes:
        return Sizes.of(corpus, self.n_topics)

    def _visual_prior(self, corpus: Corpus) -> float | Gaussian:
        strength = float(self.visual_smoothing)
        return strength if isinstance(corpus.regions, Counts) else Gaussian(strength)

    def _start(self, run: Run, corpus: Corpus) -> dict[str, Any] | None:
        """Parameters to begin from, by name."""
        return None

    def _readable(self, corpus: Corpus) -> Corpus:
        """The corpus without the parts that this model does not read."""
        if corpus.label_priors is not None:
            warn(f"{type(self).__name__} has no place for label priors; M3LDA uses them")
        return replace(corpus, tags={}, label_priors=None)

    def fit(self, corpus: Corpus, *, checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """Learn from the corpus. With a `checkpoint` file, an interrupted run resumes."""
        corpus, fitted = self._begin(corpus)
        saved = open_checkpoint(checkpoint, self, corpus, fitted.seed)
        run = Run(fitted.seed, self.max_iter, self.tol, self.verbose, saved)
        self._fitted = self._learn(run, corpus, fitted)
        return self

    def _learn(self, run: Run, corpus: Corpus, fitted: storage.Fitted) -> storage.Fitted:
        kernel, sizes = self._kernel(corpus), self._sizes(corpus)
        kernel = smoothing.learning(kernel) if self.learn_smoothing else kernel

        def train(run: Run) -> training.Fit:
            return run(kernel, corpus, sizes, start=self._start(run, corpus))

        best = run.best_of(self.n_init, train)
        priors = best.state.priors._asdict()
        betas = [name for name in ("visual", "label", "tag") if name in priors]
        return fitted._replace(
            params=jax.device_get(best.params),
            history=best.history,
            converged=best.converged,
            smoothing={name: float(jax.tree.leaves(priors[name])[0]) for name in betas},
        )

    def _begin(self, corpus: Corpus) -> tuple[Corpus, storage.Fitted]:
        """The corpus in the model's terms, and all of the fitted state that needs no kernel."""
        settings.check(self)
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)
        encoding, corpus = Encoding.learn(
            self._trainable(corpus), self.n_visual_words, self.concentration, seed
        )
        lengths = corpus.labels.row_totals()
        means = float(lengths[lengths > 0].mean()), float(corpus.item_totals().mean())
        return corpus, storage.Fitted(None, encoding, np.empty(0), False, seed, *means)

    def _trainable(self, corpus: Corpus) -> Corpus:
        _require_corpus(corpus)
        read = self._readable(replace(corpus, label_priors=None))
        if corpus.tags and "tag" not in self._module.Priors._fields:
            warn(f"{type(self).__name__} has no place for tags and ignores them; M3LDA uses them")
        read = replace(read, tags={name: c for name, c in read.tags.items() if c.matrix.nnz})
        labelled = corpus.labels.row_totals() > 0
        if not labelled.any():
            raise InputError("no document has a label, so there is nothing to learn")
        if not (labelled & (read.item_totals() > 0)).any():
            raise InputError("no document has both labels and visual words or tags to explain them")
        warn_of(corpus, ~labelled, "without labels, which cannot teach any")
        if read.repeats.size:
            warn_of(corpus, read.region_totals() == 0, "without visual words")
        return read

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
    def smoothing_(self) -> dict[str, float]:
        """The β of each kind of topic as training ended. α is `params_.alpha`."""
        return dict(self._state.smoothing or {})

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba` and `label_scores`."""
        return self._state.encoding.labels.words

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
        """The corpus in this model's visual words or vectors, tags and labels."""
        labels = self._state.encoding.labels.align(corpus.labels, "label")
        return replace(self._inputs(corpus), labels=labels)

    def _inputs(self, corpus: Corpus) -> Corpus:
        encoding = self._state.encoding
        _require_corpus(corpus)
        settings.check(self)
        return encoding.encode(self._readable(corpus))

    def _apply(self, corpus: Corpus, *, items: bool = False, given: bool = False) -> Outcome:
        """Predict. With `items`, the regions and tags too, among the labels if they are `given`."""
        encoded = self._inputs(corpus)
        outcome = self._predict(encoded, items)
        if not given:
            return outcome
        encoded = replace(encoded, labels=outcome.labels.align(corpus.labels, "label"))
        labelled = encoded.labels.row_totals() > 0
        warn_of(corpus, ~labelled, "without known labels to give")
        _, explained = self._infer(encoded[labelled], items=True, given=True)
        for best, own, n in zip(outcome.items, explained, encoded.item_counts(), strict=True):
            best.labels[np.repeat(labelled, n)], best.chances[np.repeat(labelled, n)] = own
        return outcome

    def _predict(self, encoded: Corpus, items: bool) -> Outcome:
        shares, found = self._infer(encoded, items=items)
        scores = ranking.label_scores(shares, self._state.labels_per_document)
        return Outcome(encoded, self._state.encoding.labels, shares, scores, found)

    def _infer(self, encoded: Corpus, items: bool, given: bool = False) -> tuple[Table, list[Best]]:
        """The kernel's prediction. A region of only unseen words takes its document's top label."""
        known = encoded.region_sizes() > 0
        corpus = encoded.keep_regions(known)
        warn_of(corpus, corpus.item_totals() == 0, "with no known words, given the prior")
        inputs = self._predictor(corpus), self.params_, corpus
        options: dict[str, Any] = {"seed": self._state.seed, "verbose": self.verbose}
        if not items:
            return prediction.predict(*inputs, **options), []
        shares, (seen, *tags) = prediction.predict_items(*inputs, given_labels=given, **options)
        by_document = shares.argmax(1), shares.max(1)
        regions = Best(*(np.repeat(each, encoded.region_totals()) for each in by_document))
        places = np.repeat(known, encoded.repeats)
        regions.labels[places], regions.chances[places] = seen
        return shares, [regions, *tags]

    def predict_proba(self, corpus: Corpus) -> Table:
        """p(next label word | document), as documents × labels. Rows sum to 1."""
        return self._apply(corpus).shares

    def label_scores(self, corpus: Corpus) -> Table:
        """The probability that each label applies, as documents × labels."""
        return self._apply(corpus).scores

    def annotate(
        self, corpus: Corpus, top: int = 5, *, balance: float = 0.0
    ) -> list[list[Annotation]]:
        """Each document's best labels. `balance` B ranks by share / frequency^B."""
        return self._apply(corpus).annotations(top, balance)

    def annotate_regions(
        self, corpus: Corpus, *, given_labels: bool = False
    ) -> list[list[RegionLabel]]:
        """The likeliest label of each region of each document, in the corpus's order.

        With `given_labels`, a document that has labels takes its regions' from among them.
        """
        return self._apply(corpus, items=True, given=given_labels).regions()

    def search(self, corpus: Corpus, query: str, top: int | None = None) -> list[Hit]:
        """Documents, best first, by the product of the scores of the query's labels."""
        columns = self._query_columns(query)
        logs = ranking.query_logs(self.label_scores(corpus), columns)
        order = metrics.best_labels(logs[None], max(len(corpus), 1) if top is None else top)[0]
        return [Hit(corpus.ids[row], float(np.exp(logs[row]))) for row in order]

    def retrieval_curves(self, corpus: Corpus, *queries: str) -> dict[str, metrics.Curve]:
        """Precision against recall for `search`. A document is relevant if it has every label."""
        columns = {query: self._query_columns(query) for query in queries}
        scores, truth = self.label_scores(corpus), self._truth(corpus)
        relevant = {query: np.asarray(truth[:, own].all(1)) for query, own in columns.items()}
        if barren := [query for query in queries if not relevant[query].any()]:
            raise InputError(f"no document has the labels of {listing(barren)}")
        return {
            query: metrics.precision_recall(relevant[query], ranking.query_logs(scores, own))
            for query, own in columns.items()
        }

    def _query_columns(self, query: str) -> list[int]:
        seen = np.flatnonzero(self._state.encoding.labels.totals)
        names = self.labels_
        return ranking.query_columns(query, {name_key(names[j]): int(j) for j in seen})

    def _truth(self, corpus: Corpus) -> np.ndarray:
        known = self._state.encoding.labels.align(corpus.labels, "label")
        return np.asarray(known.matrix.toarray())

    def perplexity(self, corpus: Corpus) -> float:
        """Caption perplexity of the corpus's labels, given the rest. Lower is better."""
        shares = self.predict_proba(corpus)
        return metrics.perplexity(self._truth(corpus), shares)

    def evaluate(self, corpus: Corpus, top: int = 5, *, balance: float = 0.0) -> dict[str, Any]:
        """Every metric under "model", and under "baseline" for the labels' training frequencies.

        A model with a whole-picture classifier gives that alone under "prior".
        """
        return self._evaluate(corpus, self._apply(corpus), top, balance)

    def _evaluate(
        self, corpus: Corpus, outcome: Outcome, top: int, balance: float
    ) -> dict[str, Any]:
        truth = self._truth(corpus)
        return {
            "documents": len(corpus),
            "labels": int(truth.any(0).sum()),
            "unseen_label_uses": int(corpus.labels.matrix.sum() - truth.sum()),
            "top": top,
            "balance": balance,
            **outcome.summary(truth, top, balance),
        }

    def topics(self, top: int = 10) -> list[list[tuple[str, float]]]:
        """The likeliest labels of each label topic, with their probabilities."""
        table, names = self.params_.label_topics, self.labels_
        best = metrics.best_labels(table, top)
        return [[(names[j], float(table[k, j])) for j in row] for k, row in enumerate(best)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically. `mmtopics.load` reads it."""
        storage.save(Path(path), self._name, self.get_params(deep=False), self._state)


def _require_corpus(corpus: Any) -> None:
    if not isinstance(corpus, Corpus):
        raise InputError(
            f"expected a Corpus, not {type(corpus).__name__}; "
            "make one with Corpus.from_counts or read_corpus"
        )


def warn_of(corpus: Corpus, affected: np.ndarray, fault: str) -> None:
    if ids := [corpus.ids[row] for row in np.flatnonzero(affected)]:
        warn(f"{counted(len(ids), 'document')} {fault}: {listing(ids, 3)}")

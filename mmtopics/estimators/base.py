"""What all estimators do. A subclass supplies its settings, its kernel and its starting point."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from mmtopics import _query, metrics
from mmtopics._machine import require_memory
from mmtopics._query import Hit
from mmtopics.corpus import Corpus, Counts, sharded
from mmtopics.corpus.sharded import Documents, ShardedCorpus, mapped, shards, specimen
from mmtopics.errors import InputError, warn
from mmtopics.estimators import display, evaluation, labelling, ranking, settings, storage
from mmtopics.estimators.encoding import Encoding
from mmtopics.estimators.fitting import UNSAVED, Run, open_checkpoint
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Annotation, RegionLabel, Table
from mmtopics.estimators.screening import Screened, screen
from mmtopics.estimators.settings import MAX_TOPICS, checked, number, whole
from mmtopics.inference import devices, smoothing, training
from mmtopics.inference.kernel import Kernel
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
    devices: share training between this many devices, "all" of them, or all those of a
        "cluster" of hosts. None uses one, which on a CPU is all its cores.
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
    devices: int | str | None = checked(None, settings.require_devices)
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

    def _start(self, run: Run, corpus: Documents) -> dict[str, Any] | None:
        """Parameters to begin from, by name."""
        return None

    def _teaching(self, corpus: Documents) -> Documents:
        """The documents that the kernel learns from."""
        return corpus

    def _readable(self, corpus: Corpus) -> Corpus:
        """The corpus without the parts that this model does not read."""
        if corpus.label_priors is not None:
            warn(f"{type(self).__name__} has no place for label priors; M3LDA uses them")
        return replace(corpus, tags={}, label_priors=None)

    def fit(self, corpus: Documents, *, checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """Learn from the corpus. With a `checkpoint` file, an interrupted run resumes."""
        if checkpoint is not None and self.random_state is None:
            raise InputError("a run can resume only with the same seed; set random_state")
        corpus, fitted = self._begin(corpus)
        saved = open_checkpoint(checkpoint, self, corpus, fitted.seed)
        run = replace(self._run(fitted.seed), checkpoint=saved)
        self._fitted = self._learn(run, self._teaching(corpus), fitted)
        return self

    def _run(self, seed: int) -> Run:
        return Run(seed, self.max_iter, self.tol, self.verbose, devices.chosen(self.devices))

    def _learn(self, run: Run, corpus: Documents, fitted: storage.Fitted) -> storage.Fitted:
        kernel, sizes = self._kernel(like := specimen(corpus)), self._sizes(like)
        kernel = smoothing.learning(kernel) if self.learn_smoothing else kernel

        def train(run: Run) -> training.Fit:
            return run(kernel, corpus, sizes, start=self._start(run, corpus))

        best = run.best_of(self.n_init, train)
        n_documents = best.running.visited // len(best.history)
        return self._recorded(fitted, best)._replace(n_documents=n_documents)

    def _recorded(self, fitted: storage.Fitted, fit: training.Fit) -> storage.Fitted:
        priors = jax.device_get(fit.state.priors)._asdict()
        betas = [name for name in ("visual", "label", "tag") if name in priors]
        return fitted._replace(
            params=jax.device_get(fit.params),
            history=fit.history,
            converged=fit.converged,
            smoothing={name: float(jax.tree.leaves(priors[name])[0]) for name in betas},
        )

    def _begin(self, corpus: Documents) -> tuple[Documents, storage.Fitted]:
        """The corpus in the model's terms, and all of the fitted state that needs no kernel."""
        settings.check(self)
        if devices.Placement(devices.chosen(self.devices)).many_hosts and self.random_state is None:
            raise InputError("several hosts must share a seed; set random_state")
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)
        corpus, labels, items = self._screened(corpus)
        encoding, corpus = Encoding.learn(corpus, self.n_visual_words, self.concentration, seed)
        return corpus, storage.Fitted(
            None, encoding, np.empty(0), False, seed, len(corpus), labels, items
        )

    def _screened(self, corpus: Documents) -> Screened:
        if "tag" not in self._module.Priors._fields and specimen(corpus).tags:
            warn(f"{type(self).__name__} has no place for tags and ignores them; M3LDA uses them")
        return screen(mapped(corpus, lambda own: self._readable(replace(own, label_priors=None))))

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

    def encode(self, corpus: Documents) -> Corpus:
        """The corpus in this model's visual words or vectors, tags and labels."""
        corpus = sharded.whole(corpus)
        labels = self._state.encoding.labels.align(corpus.labels, "label")
        return replace(self._inputs(corpus), labels=labels)

    def _inputs(self, corpus: Corpus) -> Corpus:
        encoding = self._state.encoding
        settings.check(self)
        return encoding.encode(self._readable(corpus))

    def _apply(self, corpus: Corpus, *, items: bool = False, given: bool = False) -> Outcome:
        """Predict. With `items`, the regions and tags too, among the labels if they are `given`."""
        encoded = self._inputs(corpus)
        outcome = self._predict(encoded, items)
        if given:
            own = outcome.labels.align(corpus.labels, "label")
            explain = partial(self._infer, items=True, given=True)
            labelling.relabel_among(own, encoded, outcome.items, explain)
        return outcome

    def _predict(self, encoded: Corpus, items: bool) -> Outcome:
        shares, found = self._infer(encoded, items=items)
        scores = ranking.label_scores(shares, self._state.labels_per_document)
        return Outcome(encoded, self._state.encoding.labels, shares, scores, found)

    def _infer(self, encoded: Corpus, items: bool, given: bool = False) -> labelling.Inferred:
        kernel, seed = self._predictor(encoded), self._state.seed
        return labelling.infer(
            kernel, self.params_, encoded, items, given, seed=seed, verbose=self.verbose
        )

    def _outcomes(self, corpus: Documents, **options: bool) -> Iterator[tuple[Corpus, Outcome]]:
        return ((shard, self._apply(shard, **options)) for shard in shards(corpus))

    def predict_proba(self, corpus: Documents) -> Table:
        """p(next label word | document), as documents × labels. Rows sum to 1."""
        self._require_tables(corpus, 2)
        return np.concatenate([found.shares for _, found in self._outcomes(corpus)])

    def label_scores(self, corpus: Documents) -> Table:
        """The probability that each label applies, as documents × labels."""
        self._require_tables(corpus, 2)
        return np.concatenate([found.scores for _, found in self._outcomes(corpus)])

    def _require_tables(self, corpus: Documents, n_tables: int) -> None:
        if isinstance(corpus, ShardedCorpus):
            needed = 8 * n_tables * len(corpus) * len(self.labels_)
            advice = "call this on each of corpus.shards(), or use annotate or search, which stream"
            require_memory(needed, "a score for every document and label", advice)

    def annotate(
        self, corpus: Documents, top: int = 5, *, balance: float = 0.0
    ) -> list[list[Annotation]]:
        """Each document's best labels. `balance` B ranks by share / frequency^B."""
        outcomes = self._outcomes(corpus)
        return [best for _, found in outcomes for best in found.annotations(top, balance)]

    def annotate_regions(
        self, corpus: Documents, *, given_labels: bool = False
    ) -> list[list[RegionLabel]]:
        """The likeliest label of each region of each document, in the corpus's order.

        With `given_labels`, a document that has labels takes its regions' from among them.
        """
        outcomes = self._outcomes(corpus, items=True, given=given_labels)
        return [own for _, found in outcomes for own in found.regions()]

    def search(self, corpus: Documents, query: str, top: int | None = None) -> list[Hit]:
        """Documents, best first, by the product of the scores of the query's labels."""
        columns = self._query_columns(query)
        scored = ((shard.ids, found.scores) for shard, found in self._outcomes(corpus))
        return _query.best_hits(scored, columns, top)

    def retrieval_curves(self, corpus: Documents, *queries: str) -> dict[str, metrics.Curve]:
        """Precision against recall for `search`. A document is relevant if it has every label."""
        columns = {query: self._query_columns(query) for query in queries}
        scores = self.label_scores(corpus)
        return evaluation.retrieval_curves(self._truth(corpus), scores, columns)

    def _query_columns(self, query: str) -> list[int]:
        labels = self._state.encoding.labels
        return _query.columns_of(query, labels.words, labels.totals)

    def _truth(self, corpus: Documents) -> np.ndarray:
        return evaluation.true_counts(corpus, self._state.encoding.labels)

    def perplexity(self, corpus: Documents) -> float:
        """Caption perplexity of the corpus's labels, given the rest. Lower is better."""
        shares = self.predict_proba(corpus)
        return metrics.perplexity(self._truth(corpus), shares)

    def evaluate(self, corpus: Documents, top: int = 5, *, balance: float = 0.0) -> dict[str, Any]:
        """Every metric under "model", and under "baseline" for the labels' training frequencies.

        A model with a whole-picture classifier gives that alone under "prior".
        """
        self._require_tables(corpus, 8)
        outcome = Outcome.joined(found for _, found in self._outcomes(corpus))
        return evaluation.every_metric(corpus, outcome, top, balance)

    def topics(self, top: int = 10) -> list[list[tuple[str, float]]]:
        """The likeliest labels of each label topic, with their probabilities."""
        table, names = self.params_.label_topics, self.labels_
        best = metrics.best_labels(table, top)
        return [[(names[j], float(table[k, j])) for j in row] for k, row in enumerate(best)]

    # scikit-learn's own would win over `_repr_html_`.
    _repr_mimebundle_ = None

    def _repr_html_(self) -> str | None:
        fitted = self.__sklearn_is_fitted__()
        return display.overview(repr(self), self._state, self.topics(5)) if fitted else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically. `mmtopics.load` reads it."""
        given = self.get_params(deep=False)
        kept = {k: v for k, v in given.items() if k not in UNSAVED and not callable(v)}
        storage.save(Path(path), self._name, kept, self._state)

"""Choosing settings, such as K, L, η and λ, on training rows that are held out."""

import copy
import sys
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from mmtopics.corpus import Corpus
from mmtopics.corpus.extras import kind_of
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.corpus.twins import twin_groups
from mmtopics.errors import DataWarning, InputError, listing
from mmtopics.estimators.base import Estimator, as_documents, fitted_of, spec_of
from mmtopics.estimators.display import topic_table, topic_tables
from mmtopics.results import topic_words
from mmtopics.settings.declaring import declared

Chosen = TypeVar("Chosen", bound=Estimator)

METRICS = "perplexity", "precision", "recall", "f1", "map", "ap"
_OF_TOPICS = "coherence", "exclusivity"


class Trial(NamedTuple):
    """One combination of settings that `choose` tried.

    Attributes:
        settings: The value that each candidate setting had, by name.
        metrics: Every metric on the held-out documents, as `evaluate` gives under "model".
            A model that predicts no labels has its "perplexity", "coherence" and "exclusivity".
    """

    settings: dict[str, Any]
    metrics: dict[str, float]


class Choice(NamedTuple, Generic[Chosen]):
    """What `choose` found.

    Attributes:
        best: A copy of the estimator with the best settings, not yet fitted.
        trials: Every combination that was tried, best first.
    """

    best: Chosen
    trials: list[Trial]


def choose(
    estimator: Chosen,
    corpus: Documents,
    candidates: Mapping[str, Sequence[Any]],
    *,
    metric: str = "map",
    validation_fraction: float = 0.2,
    top: int = 5,
    balance: float = 0.0,
) -> Choice[Chosen]:
    """Try every combination of some settings, and score each on held-out documents.

    The estimator's seed draws the documents to hold out, and the rest train the models. A setting
    that only prediction reads needs no new training.

    Args:
        estimator: It supplies all the other settings, and is not changed.
        corpus: The training documents. They are all held in memory.
        candidates: The values to try for each setting, by name.
        metric: What to compare: "map", "ap", "precision", "recall", "f1" or "perplexity". The
            lowest perplexity is best, and the highest of any other. For a model that predicts no
            labels, all of those mean its `perplexity`. Any model can also be compared by its
            topics' mean "coherence", which is their NPMI in the documents that train it, or by
            their mean "exclusivity".
        validation_fraction: The share of the labelled documents to hold out.
        top: How many labels each document is given, for precision, recall and F1.
        balance: As for the estimator's `annotate`.

    Returns:
        An unfitted estimator with the best settings, and the scores of every combination.

    Examples:
        >>> from mmtopics import MMLDA, Corpus, choose
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> best, trials = choose(MMLDA(), corpus, {"n_topics": [1, 2]}, metric="perplexity")
        >>> best.n_topics, len(trials)
        (2, 2)
    """
    if not isinstance(estimator, Estimator):
        raise InputError("choose takes an estimator, such as MMLDA(), with its brackets")
    if not_lists := [name for name, own in candidates.items() if np.isscalar(own) or own is None]:
        raise InputError(f"give a list of candidates for {listing(not_lists)}")
    if metric not in (known := METRICS + _OF_TOPICS):
        raise InputError(f"metric must be one of {listing(known, 8)}, not {metric!r}")
    if unknown := sorted(candidates.keys() - estimator.get_params()):
        raise InputError(f"{type(estimator).__name__} has no setting {listing(unknown)}")
    if not all(map(len, candidates.values())):
        raise InputError("each setting needs at least one candidate")
    if unscored := sorted(candidates.keys() & set(spec_of(estimator).item_settings)):
        raise InputError(
            f"in {type(estimator).__name__}, {listing(unscored)} changes only the labels of "
            "regions and tags, so no metric can choose it"
        )
    for_prediction = {name for name, own in declared(type(estimator)).items() if own.for_prediction}
    names = sorted(candidates, key=for_prediction.__contains__)
    grid = [dict(zip(names, row, strict=True)) for row in product(*map(candidates.get, names))]  # type: ignore[arg-type]
    for tried in grid:
        spec_of(clone(estimator).set_params(**tried))
    train, test = _split(
        in_memory(as_documents(clone(estimator), corpus, training=True)),
        validation_fraction,
        estimator.random_state,
    )

    trials, trained = [], None
    with warnings.catch_warnings():
        # Warnings about the data are left to the final fit. Here, some held-out words would always
        # be reported as unseen.
        warnings.simplefilter("ignore", DataWarning)
        for tried in grid:
            for_training = {n: v for n, v in tried.items() if n not in for_prediction}
            if for_training != trained:
                model = clone(estimator).set_params(**for_training, verbose=False).fit(train)
                trained = for_training
            tuned = copy.copy(model).set_params(**tried)
            if labels := spec_of(tuned).predicts_labels(fitted_of(tuned)):
                found = tuned.evaluate(test, top, balance=balance)["model"]
            else:
                found = {"perplexity": tuned.perplexity(test)}
                metric = metric if metric in _OF_TOPICS else "perplexity"
            if metric in _OF_TOPICS or (not labels and topic_tables(fitted_of(tuned))):
                found |= _of_topics(tuned, train)
            trials.append(Trial(tried, found))
            if estimator.verbose:
                print(f"held-out {metric} {found[metric]:.4g}: {tried}", file=sys.stderr)
    trials.sort(key=lambda trial: trial.metrics[metric], reverse=metric != "perplexity")
    return Choice(clone(estimator).set_params(**trials[0].settings), trials)


def _of_topics(model: Estimator, corpus: Corpus) -> dict[str, float]:
    """The topics' mean coherence and exclusivity. Few held-out documents would show few pairs."""
    name, table, words = topic_table(fitted_of(model), None)
    counts = topic_words.counts_by_modality(model.encode(corpus))[name]
    # A vocabulary of one word has no pair.
    npmi = topic_words.coherence(table, [counts], "npmi", 10) if words[1:] else np.zeros(1)
    scores = np.nan_to_num(npmi, nan=-1), topic_words.exclusivity(table, 10)
    return {name: float(own.mean()) for name, own in zip(_OF_TOPICS, scores, strict=True)}


def _split(corpus: Corpus, share: float, seed: int | None) -> tuple[Corpus, Corpus]:
    """Split into training and validation documents. Copies of one picture stay together."""
    groups = twin_groups(corpus)
    is_labelled = (corpus.labels.row_totals() > 0) | (not corpus.labels.matrix.nnz)
    labelled = np.unique(groups[is_labelled])
    if not 0 < share < 1 or not 0 < round(share * len(labelled)) < len(labelled):
        raise InputError(f"cannot hold out {share} of {len(labelled)} labelled documents")
    chosen = np.random.default_rng(seed).permutation(labelled)[: round(share * len(labelled))]
    held = np.isin(groups, chosen)
    for own in (own for own in corpus.extras.values() if kind_of(own) == "categories"):
        held &= np.isin(own, own[~held])  # A model refuses a category that it has never seen.
    return corpus[~held], corpus[held & is_labelled]

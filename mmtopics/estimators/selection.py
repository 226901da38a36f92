"""Choosing settings, such as K, L, η and λ, on training rows that are held out."""

import copy
import sys
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.corpus.twins import twin_groups
from mmtopics.errors import DataWarning, InputError, listing
from mmtopics.estimators import settings
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.definition import definition_of

METRICS = "perplexity", "precision", "recall", "f1", "map", "ap"


class Trial(NamedTuple):
    settings: dict[str, Any]
    # Every metric, on the held-out rows.
    metrics: dict[str, float]


class Choice(NamedTuple):
    # A copy of the estimator with the best settings, not yet fitted.
    best: Estimator
    # Best first.
    trials: list[Trial]


def choose(
    estimator: Estimator,
    corpus: Documents,
    candidates: Mapping[str, Sequence[Any]],
    *,
    metric: str = "map",
    validation_fraction: float = 0.2,
    top: int = 5,
    balance: float = 0.0,
) -> Choice:
    """Try every combination of the `candidates` for some settings, by name.

    A random `validation_fraction` of the labelled documents, drawn by the estimator's seed,
    scores the models that the rest train. A setting that only prediction reads needs no new
    training.
    """
    if not isinstance(estimator, Estimator):
        raise InputError("choose takes an estimator, such as MMLDA(), with its brackets")
    if lone := [name for name, own in candidates.items() if np.isscalar(own) or own is None]:
        raise InputError(f"give a list of candidates for {listing(lone)}")
    if metric not in METRICS:
        raise InputError(f"metric must be one of {listing(METRICS, 6)}, not {metric!r}")
    if unknown := sorted(candidates.keys() - estimator.get_params()):
        raise InputError(f"{type(estimator).__name__} has no setting {listing(unknown)}")
    if unscored := sorted(candidates.keys() & set(definition_of(estimator).item_settings)):
        raise InputError(
            f"in {type(estimator).__name__}, {listing(unscored)} changes only the labels of "
            "regions and tags, so no metric can choose it"
        )
    late = settings.for_prediction(estimator)
    names = sorted(candidates, key=late.__contains__)
    grid = [dict(zip(names, row, strict=True)) for row in product(*map(candidates.get, names))]  # type: ignore[arg-type]
    if not grid:
        raise InputError("each setting needs at least one candidate")
    for tried in grid:
        settings.check(clone(estimator).set_params(**tried))
    train, test = _split(in_memory(corpus), validation_fraction, estimator.random_state)

    trials, trained = [], None
    with warnings.catch_warnings():
        # The final fit says what is wrong with the data, and some held-out words are always new.
        warnings.simplefilter("ignore", DataWarning)
        for tried in grid:
            if (early := {n: v for n, v in tried.items() if n not in late}) != trained:
                model = clone(estimator).set_params(**early, verbose=False).fit(train)
                trained = early
            result = copy.copy(model).set_params(**tried).evaluate(test, top, balance=balance)
            trials.append(Trial(tried, result["model"]))
            if estimator.verbose:
                print(f"held-out {metric} {result['model'][metric]:.4g}: {tried}", file=sys.stderr)
    trials.sort(key=lambda trial: trial.metrics[metric], reverse=metric != "perplexity")
    return Choice(clone(estimator).set_params(**trials[0].settings), trials)


def _split(corpus: Corpus, share: float, seed: int | None) -> tuple[Corpus, Corpus]:
    groups = twin_groups(corpus)
    is_labelled = corpus.labels.row_totals() > 0
    labelled = np.unique(groups[is_labelled])
    if not 0 < share < 1 or not 0 < round(share * len(labelled)) < len(labelled):
        raise InputError(f"cannot hold out {share} of {len(labelled)} labelled documents")
    chosen = np.random.default_rng(seed).permutation(labelled)[: round(share * len(labelled))]
    held = np.isin(groups, chosen)
    return corpus[~held], corpus[held & is_labelled]

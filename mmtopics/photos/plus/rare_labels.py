"""A vocabulary too large for every label to have a detector: the rarest get only the classifier.

M3LDAPlus is trained on the common labels. This adds the others to its state, and takes them out
again for prediction.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.special import expit

from mmtopics.classifiers.kernel_machine import KernelMachine
from mmtopics.classifiers.logistic import fit_logistic
from mmtopics.corpus import Corpus, Counts
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.metrics import LabelTable
from mmtopics.photos.plus import reliability
from mmtopics.photos.plus.knowledge import Knowledge
from mmtopics.photos.plus.ridge import Ridge
from mmtopics.results import ranking
from mmtopics.results.outcome import Outcome
from mmtopics.specs.fitted import Fitted

# Training holds some thirty tables of documents × common labels.
_MOST_CELLS, _FEWEST_COMMON, _MOST_COMMON = 5_000_000, 300, 2000
_BLOCK, _CALIBRATING_LABELS = 500, 100
# The prior mean of the weights on `_features`. A label with one example falls back on it.
_START = np.array([-7.0, 4.0, 1.0, 1.0])

Columns = Int[np.ndarray, " labels"]


def n_common(n_documents: int, n_labels: int) -> int:
    """How many labels get the whole model."""
    return min(n_labels, int(np.clip(_MOST_CELLS // n_documents, _FEWEST_COMMON, _MOST_COMMON)))


def common_columns(corpus: Corpus) -> Columns:
    """The labels that get the whole model, in their order."""
    commonest = np.argsort(-corpus.labels.word_totals(), kind="stable")
    return np.sort(commonest[: n_common(len(corpus), corpus.labels.n_words)])


def only(labels: Counts, columns: Columns) -> Counts:
    """The table with only these labels."""
    words = labels.words
    return Counts(labels.matrix[:, columns].sorted_indices(), tuple(words[j] for j in columns))


def narrowed(fitted: Fitted, common: Columns) -> Fitted:
    """The state of a model that knows only the common labels."""
    labels, params = fitted.encoding.labels, fitted.params
    words = labels.words
    some = Vocabulary(tuple(words[j] for j in common), labels.totals[common])
    if params is not None:
        rows = np.append(common, np.arange(len(words), len(params.visual_topics)))
        params = params._replace(
            label_topics=params.label_topics[:, common],
            visual_topics=params.visual_topics[rows],
            tag_topics=tuple(table[rows] for table in params.tag_topics),
        )
    return fitted._replace(params=params, encoding=replace(fitted.encoding, labels=some))


def extended(
    trained: Fitted, whole: Fitted, corpus: Corpus, common: Columns, ridge: Ridge
) -> Fitted:
    """Add the rare labels to the state that was `trained` on the common ones.

    A rare label that is unknown counts as absent, which it nearly always is.
    """
    labels, machine = whole.encoding.labels, ridge.machine
    rare, solve = np.setdiff1d(np.arange(len(labels.totals)), common), ridge.for_other_labels()
    of_labels = corpus.labels.matrix.astype(bool).tocsc()

    def truth(columns: Columns) -> np.ndarray:
        return np.asarray(of_labels[:, columns].toarray(), np.float32)

    # A label with one example has none when that is held out, so it says nothing of the weights.
    some = rare[labels.totals[rare] > 1]
    some = some[:: len(some) // _CALIBRATING_LABELS + 1]
    features = np.stack(_features(solve(truth(some))[2], labels.totals[some]), -1)
    cases = features.reshape(-1, len(_START))
    weights = fit_logistic(cases, truth(some).ravel(), _START, np.ones(4))
    coefficients = np.empty((len(machine.coefficients), len(rare)), np.float32)
    by_tag = np.empty((len(machine.tag_coefficients), len(rare)), np.float32)
    notes: Any = trained.notes
    rows = dict(zip(common, notes["reliability"], strict=True))
    for start in range(0, len(rare), _BLOCK):
        own = rare[block := slice(start, start + _BLOCK)]
        coefficients[:, block], by_tag[:, block], held_out = solve(truth(own))
        scores = _chances(held_out, labels.totals[own], weights)
        names, outcome = only(corpus.labels, own).words, Outcome(corpus, labels, scores, scores)
        found = reliability.measure(names, Knowledge(truth(own) > 0), outcome)
        rows |= {column: row._asdict() for column, row in zip(own, found, strict=True)}
    arrays = {"common": common, "coefficients": coefficients, "tags": by_tag, "weights": weights}
    arrays["means"] = of_labels[:, rare].sum(0) / len(corpus)
    return trained._replace(
        params=_widened(trained.params, common, len(labels.totals)),
        encoding=whole.encoding,
        arrays={**(trained.arrays or {}), **{f"rare.{name}": own for name, own in arrays.items()}},
        notes=notes | {"reliability": [rows[column] for column in sorted(rows)]},
    )


def _widened(params: Any, common: Columns, n_labels: int) -> Any:
    """M3LDA's Params for all the labels. A rare one is like an average label, in no topic."""

    def with_rows(table: np.ndarray) -> np.ndarray:
        rows = np.tile(table.mean(0), (n_labels + len(table) - len(common), 1))
        rows[common], rows[n_labels:] = table[: len(common)], table[len(common) :]
        return rows

    label_topics = np.full((len(params.alpha), n_labels), 1e-12, params.label_topics.dtype)
    label_topics[:, common] = params.label_topics
    tags = tuple(map(with_rows, params.tag_topics))
    return params._replace(
        label_topics=label_topics, visual_topics=with_rows(params.visual_topics), tag_topics=tags
    )


def _features(ridge: LabelTable, totals: np.ndarray) -> list[LabelTable]:
    frequency = np.broadcast_to(np.log(totals + 0.5), ridge.shape)
    return [np.ones_like(ridge), ridge, np.arcsinh(ridge / 0.05), frequency]


def _chances(ridge: LabelTable, totals: np.ndarray, weights: np.ndarray) -> LabelTable:
    logits = sum(w * column for w, column in zip(weights, _features(ridge, totals), strict=True))
    return np.where(totals > 0, expit(np.clip(logits, -27, 30)), 1e-12)


def with_rare(outcome: Outcome, fitted: Fitted) -> Outcome:
    """Widen the outcome of the `narrowed` model to all the labels. No region gets a rare one."""
    arrays, labels, machine = fitted.arrays or {}, fitted.encoding.labels, fitted.classifier
    assert isinstance(machine, KernelMachine)
    common = arrays["rare.common"]
    rare = np.setdiff1d(np.arange(len(labels.totals)), common)
    machine = machine._replace(
        coefficients=arrays["rare.coefficients"],
        tag_coefficients=arrays["rare.tags"],
        intercepts=arrays["rare.means"],
    )
    ridge = machine.decide(fitted.encoding.for_classifier(outcome.corpus))
    scores, prior = np.empty((2, len(ridge), len(labels.totals)))
    scores[:, rare] = prior[:, rare] = _chances(ridge, labels.totals[rare], arrays["rare.weights"])
    scores[:, common], prior[:, common] = outcome.scores, outcome.prior
    columns = np.append(common, len(labels.totals))

    def moved(best: TopLabels) -> TopLabels:
        return best._replace(labels=columns[best.labels])

    return outcome._replace(
        labels=labels,
        shares=ranking.as_shares(scores),
        scores=scores,
        prior=prior,
        items=list(map(moved, outcome.items)),
        unrefined=outcome.unrefined and moved(outcome.unrefined),
    )

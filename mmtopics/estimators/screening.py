"""Checking a training corpus before any work, and warning of documents with nothing to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, first_shard, map_shards, shards
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.estimators.definition import definition_of

# What to say of each empty document that the current call has met, by its id.
_empty: ContextVar[dict[str, str] | None] = ContextVar("empty", default=None)


class Screened(NamedTuple):
    """A training corpus that has passed `screen`, and its documents' mean lengths."""

    # Without the modalities that no document has.
    corpus: Documents
    # The mean over the documents that have any labels.
    labels_per_document: float
    items_per_document: float


def readable(estimator: Any, corpus: Corpus) -> Corpus:
    """The corpus without the parts that this model does not read."""
    definition = definition_of(estimator)
    if "label_priors" in definition.ignores and corpus.label_priors is not None:
        warn(f"{type(estimator).__name__} has no place for label priors; M3LDA uses them")
    empty: dict[str, Any] = {"tags": {}, "label_priors": None, "extras": {}}
    ignored = {part: empty[part] for part in definition.ignores}
    return definition.select(estimator, replace(corpus, **ignored))


def screened_for(estimator: Any, corpus: Documents) -> Screened:
    """Screen the parts of a training corpus that the model reads.

    Label priors are dropped, because only prediction reads them.
    """
    first, name = first_shard(corpus), type(estimator).__name__
    for part, taker in (("tags", "M3LDA"), ("extras", "a TopicModel of your own")):
        if part in definition_of(estimator).ignores and getattr(first, part):
            warn(f"{name} has no place for {part} and ignores them; {taker} uses them")
    corpus = map_shards(corpus, lambda s: readable(estimator, replace(s, label_priors=None)))
    return screen(corpus, needs_some_labels=not definition_of(estimator).learns_without_labels)


def screen(corpus: Documents, needs_some_labels: bool = True) -> Screened:
    """Warn of documents without labels or regions, and refuse a corpus with nothing to learn."""
    unlabelled: list[str] = []
    unpictured: list[str] = []
    used: set[str] = set()
    n_documents = n_labels = n_items = n_explained = n_labelled = 0
    for shard in shards(corpus):
        labels, items = shard.labels.row_totals(), shard._item_totals()
        unlabelled += _ids(shard, ~shard._is_judged())
        n_labelled += int(np.count_nonzero(labels))
        unpictured += _ids(shard, shard.region_totals() == 0)
        used |= {name for name, counts in shard.tags.items() if counts.matrix.nnz}
        n_documents, n_explained = (
            n_documents + len(shard),
            n_explained + np.sum(labels * items > 0),
        )
        n_labels, n_items = n_labels + int(labels.sum()), n_items + items.sum().item()
    if needs_some_labels and not n_labels:
        raise InputError("no document has a label, so there is nothing to learn")
    if not n_labels + n_items:
        raise InputError("no document has a word or a region, so there is nothing to learn")
    if needs_some_labels and not n_explained:
        raise InputError("no document has both labels and visual words or tags to explain them")
    if n_labels:
        _warn(unlabelled, "without labels, which cannot teach any")
    if len(unpictured) < n_documents:
        _warn(unpictured, "without visual words")
    corpus = map_shards(
        corpus, lambda s: replace(s, tags={n: s.tags[n] for n in s.tags if n in used})
    )
    return Screened(corpus, n_labels / max(n_labelled, 1), n_items / n_documents)


def warn_of(corpus: Corpus, affected: np.ndarray, fault: str) -> None:
    """Warn that the documents marked in `affected` have this fault, if there are any."""
    _warn(_ids(corpus, affected), fault)


@contextmanager
def one_warning_of_empty() -> Iterator[None]:
    """Gather the empty documents that a call meets, in any shard or step, and warn at its end.

    It also serves as a decorator.
    """
    if _empty.get() is not None:
        yield
        return
    faults: dict[str, str] = {}
    token = _empty.set(faults)
    try:
        yield
    finally:
        _empty.reset(token)
    _warn(list(faults), next(iter(faults.values()), ""))


def warn_of_empty(
    corpus: Corpus, is_empty: np.ndarray, fault: str = "with no known words, given the prior"
) -> None:
    """Warn of the documents in which a prediction has nothing to read."""
    if (faults := _empty.get()) is None:
        warn_of(corpus, is_empty, fault)
        return
    for name in _ids(corpus, is_empty):
        faults.setdefault(name, fault)


def have_no_items(encoded: Corpus) -> Bool[np.ndarray, " documents"]:
    """Which documents have neither a region nor a tag that the model knows."""
    return np.asarray(encoded._keep_regions(encoded._region_sizes() > 0)._item_totals() == 0)


def _ids(corpus: Corpus, affected: np.ndarray) -> list[str]:
    return [corpus.ids[row] for row in np.flatnonzero(affected)]


def _warn(ids: Sequence[str], fault: str) -> None:
    if ids:
        warn(f"{counted(len(ids), 'document')} {fault}: {listing(ids, 3)}")

"""Looking over a training corpus before any work: what cannot teach, and its mean lengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, mapped, shards
from mmtopics.errors import InputError, counted, listing, warn


class Screened(NamedTuple):
    # Without the modalities that no document has.
    corpus: Documents
    # Of the documents that have any.
    labels_per_document: float
    items_per_document: float


def screen(corpus: Documents) -> Screened:
    unlabelled: list[str] = []
    unpictured: list[str] = []
    used: set[str] = set()
    n_documents = n_labels = n_items = n_explained = 0
    for shard in shards(corpus):
        labels, items = shard.labels.row_totals(), shard._item_totals()
        unlabelled += _ids(shard, labels == 0)
        unpictured += _ids(shard, shard.region_totals() == 0)
        used |= {name for name, counts in shard.tags.items() if counts.matrix.nnz}
        n_documents, n_explained = (
            n_documents + len(shard),
            n_explained + np.sum(labels * items > 0),
        )
        n_labels, n_items = n_labels + int(labels.sum()), n_items + int(items.sum())
    if not n_labels:
        raise InputError("no document has a label, so there is nothing to learn")
    if not n_explained:
        raise InputError("no document has both labels and visual words or tags to explain them")
    _warn(unlabelled, "without labels, which cannot teach any")
    if len(unpictured) < n_documents:
        _warn(unpictured, "without visual words")
    corpus = mapped(corpus, lambda s: replace(s, tags={n: s.tags[n] for n in s.tags if n in used}))
    return Screened(corpus, n_labels / (n_documents - len(unlabelled)), n_items / n_documents)


def warn_of(corpus: Corpus, affected: np.ndarray, fault: str) -> None:
    _warn(_ids(corpus, affected), fault)


def _ids(corpus: Corpus, affected: np.ndarray) -> list[str]:
    return [corpus.ids[row] for row in np.flatnonzero(affected)]


def _warn(ids: Sequence[str], fault: str) -> None:
    if ids:
        warn(f"{counted(len(ids), 'document')} {fault}: {listing(ids, 3)}")

"""Checking a training corpus before any work."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmtopics.corpus.sharded import Documents, first_shard, map_shards, shards
from mmtopics.errors import InputError, warn
from mmtopics.results.empty import ids_of, warn_of
from mmtopics.specs.spec import Spec


class Screened(NamedTuple):
    """A training corpus that has passed `screen`, and its documents' mean lengths."""

    # Without the modalities that no document has.
    corpus: Documents
    # The mean over the documents that have any labels.
    labels_per_document: float
    items_per_document: float


def screened_for(spec: Spec, corpus: Documents) -> Screened:
    """Screen the parts of a training corpus that the model reads.

    Label priors are dropped, because only prediction reads them.
    """
    first = first_shard(corpus)
    for part in ("tags", "extras"):
        if (taker := spec.ignores.get(part)) and getattr(first, part):
            warn(f"{spec.title} has no place for {part} and ignores them; {taker} uses them")
    corpus = map_shards(corpus, lambda shard: spec.readable(replace(shard, label_priors=None)))
    return screen(corpus, needs_some_labels=not spec.learns_without_labels)


def screen(corpus: Documents, needs_some_labels: bool = True) -> Screened:
    """Warn of documents without labels or regions, and refuse a corpus with nothing to learn."""
    unlabelled: list[str] = []
    unpictured: list[str] = []
    used: set[str] = set()
    n_documents = n_labels = n_items = n_explained = n_labelled = 0
    for shard in shards(corpus):
        labels, items = shard.labels.row_totals(), shard._item_totals()
        unlabelled += ids_of(shard, ~shard._is_judged())
        n_labelled += int(np.count_nonzero(labels))
        unpictured += ids_of(shard, shard.region_totals() == 0)
        used |= {name for name, counts in shard.tags.items() if counts.matrix.nnz}
        n_documents += len(shard)
        n_explained += int(np.sum(labels * items > 0))
        n_labels, n_items = n_labels + int(labels.sum()), n_items + items.sum().item()
    if needs_some_labels and not n_labels:
        raise InputError("no document has a label, so there is nothing to learn")
    if not n_labels + n_items:
        raise InputError("no document has a word or a region, so there is nothing to learn")
    if needs_some_labels and not n_explained:
        raise InputError("no document has both labels and words, regions or tags to explain them")
    if n_labels:
        warn_of(unlabelled, "without labels, which cannot teach any")
    if len(unpictured) < n_documents:
        warn_of(unpictured, f"without {first_shard(corpus)._items_called()}")
    corpus = map_shards(
        corpus, lambda s: replace(s, tags={n: s.tags[n] for n in s.tags if n in used})
    )
    return Screened(corpus, n_labels / max(n_labelled, 1), n_items / n_documents)

"""`transform` and `held_out_likelihood`: how a model's definition answers them, shard by shard."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError, listing
from mmtopics.estimators.definition import definition_of
from mmtopics.estimators.screening import warn_of_empty
from mmtopics.inference.drivers import prediction
from mmtopics.inference.predictors.proportions import completion

Table = Float[np.ndarray, "documents topics"]
# For each modality and each document: the log-likelihood of its held-out tokens, and their number.
Completed = dict[str, Float[np.ndarray, "documents 2"]]


def run(
    estimator: Any,
    corpus: Corpus,
    labels: bool,
    function: Callable[..., Any],
    *options: Any,
    params: Any = None,
    labels_suffice: Any = True,
    **how: Any,
) -> Any:
    """Encode some documents, with or without their `labels`, and call `prediction.by_document`.

    `labels_suffice` says whether labels tell anything of a document that has nothing else.
    """
    encoded = estimator.encode(corpus) if labels else estimator._inputs(corpus)
    known = encoded._keep_regions(encoded._region_sizes() > 0)
    has_labels = known.labels.row_totals() > 0
    warn_of_empty(known, (known._item_totals() == 0) & ~(has_labels & labels_suffice))
    params, seed = estimator.params_ if params is None else params, estimator._state.seed
    return prediction.by_document(function, params, known, *options, seed=seed, **how)


def halving(estimator: Any, labels_too: bool = True) -> Callable[..., Any]:
    """What deals a batch's tokens into two halves, by the model's seed."""
    return partial(prediction.halves, seed=estimator._state.seed, labels_too=labels_too)


def by_function(
    function: Callable[..., Any], from_labels: Collection[str] = (), **modalities: str
) -> dict[str, Any]:
    """The `proportions` and `completion` of a definition, from a function in `predictors`.

    `modalities` says which modality's proportions each kind of them is. `from_labels` lists the
    modalities whose proportions a document's labels inform even if it has no region.
    """

    def proportions(modality: str, estimator: Any, corpus: Corpus, given_labels: bool) -> Any:
        suffice = modality in from_labels
        return run(estimator, corpus, given_labels, function, labels_suffice=suffice)[modality]

    def complete(estimator: Any, corpus: Corpus) -> Any:
        return run(estimator, corpus, True, completion, function, halve=halving(estimator))

    kinds = {kind: partial(proportions, modality) for kind, modality in modalities.items()}
    return {"proportions": kinds, "completion": complete}


def each_shard(estimator: Any, corpus: Documents, given_labels: bool, kind: str) -> Iterator[Table]:
    """The proportions of each shard's documents."""
    kinds = definition_of(estimator).proportions
    if kind not in kinds:
        raise InputError(
            f"this model's kinds of proportions are {listing(list(kinds))}, not {kind!r}"
        )
    for shard in shards(corpus):
        found = np.asarray(kinds[kind](estimator, shard, given_labels), float)
        yield found / found.sum(1, keepdims=True)


def held_out_likelihood(estimator: Any, corpus: Documents) -> dict[str, float]:
    """As `Estimator.held_out_likelihood`."""
    totals: dict[str, np.ndarray] = {}
    for shard in shards(corpus):
        for name, own in definition_of(estimator).completion(estimator, shard).items():
            totals[name] = totals.get(name, 0) + own.sum(0, float)
    tags = {f"tags_{index}": name for index, name in enumerate(estimator.tags_)}
    found = {tags.get(name, name): float(logs / n) for name, (logs, n) in totals.items() if n}
    if not found:
        raise InputError("the documents have no token that the model knows to hold out")
    return found

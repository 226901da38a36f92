"""A model's results as tidy data frames: one row for each observation."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import narwhals
import numpy as np

from mmtopics.corpus.sharded import shards
from mmtopics.errors import InputError, listing
from mmtopics.estimators.base import Estimator, as_documents
from mmtopics.estimators.labeller import as_labeller

_BACKENDS = "pandas", "polars", "pyarrow"


def as_frame(columns: dict[str, Any], backend: str | None) -> Any:
    """Some columns as a frame of this library or, for None, of the first that is installed."""
    if backend not in (None, *_BACKENDS):
        raise InputError(f"backend must be one of {listing(_BACKENDS)}, not {backend!r}")
    found: Any = next(filter(find_spec, [backend] if backend else _BACKENDS), None)
    if found is None:
        raise InputError(f"a data frame needs its library; pip install {backend or 'pandas'}")
    return narwhals.from_dict(columns, backend=found).to_native()


def _ranked(
    owners: Sequence[Any], lists: Sequence[Sequence[Any]], *headings: str
) -> dict[str, Any]:
    """Columns for ranked lists of tuples: the owner, the rank from 1, and each field."""
    each = zip(owners, lists, strict=True)
    rows = [(owner, rank, *one) for owner, own in each for rank, one in enumerate(own, 1)]
    return {heading: [row[index] for row in rows] for index, heading in enumerate(headings)}


def _ids(model: Estimator, corpus: Any) -> list[str]:
    return [name for shard in shards(as_documents(model, corpus)) for name in shard.ids]


def topic_table(
    model: Estimator,
    top: int = 10,
    *,
    modality: str | None = None,
    by: str = "probability",
    backend: str | None = None,
) -> Any:
    """List each topic's likeliest words as a data frame.

    Args:
        model: A fitted model.
        top: How many words to list for each topic.
        modality: Whose words, as for the model's `topics`.
        by: How to rank them, likewise.
        backend: "pandas", "polars" or "pyarrow". None takes the first that is installed.

    Returns:
        The columns `topic`, `rank`, `word` and `probability`.

    Examples:
        >>> from mmtopics import LDA, analysis
        >>> model = LDA(2).fit([["goal", "match"], ["vote", "law"]] * 10)
        >>> analysis.topic_table(model, top=2, backend="polars").shape
        (4, 4)
    """
    topics = model.topics(top, modality=modality, by=by)
    columns = _ranked(range(len(topics)), topics, "topic", "rank", "word", "probability")
    return as_frame(columns, backend)


def annotation_table(
    model: Estimator, corpus: Any, top: int = 5, *, balance: float = 0.0, backend: str | None = None
) -> Any:
    """Label each document, as a data frame.

    Args:
        model: A fitted model.
        corpus: The documents.
        top: How many labels to give each.
        balance: As for the model's `annotate`.
        backend: As for `topic_table`.

    Returns:
        The columns `id`, `rank`, `label`, `score` and `share`.
    """
    best = as_labeller(model).annotate(corpus, top, balance=balance)
    columns = _ranked(_ids(model, corpus), best, "id", "rank", "label", "score", "share")
    return as_frame(columns, backend)


def proportion_table(
    model: Estimator,
    corpus: Any,
    *,
    given_labels: bool = False,
    kind: str = "topics",
    backend: str | None = None,
) -> Any:
    """Infer each document's topic proportions, as a data frame.

    Args:
        model: A fitted model.
        corpus: The documents.
        given_labels: As for the model's `transform`.
        kind: Likewise.
        backend: As for `topic_table`.

    Returns:
        The columns `id`, `topic` and `proportion`. For "label_mix", `label` replaces `topic`.
    """
    corpus = as_documents(model, corpus)
    found = np.asarray(model.transform(corpus, given_labels=given_labels, kind=kind))
    n_documents, n_topics = found.shape
    heading, names = ("label", model.labels_) if kind == "label_mix" else ("topic", range(n_topics))
    columns = {
        "id": [name for name in _ids(model, corpus) for _ in names],
        heading: list(names) * n_documents,
        "proportion": found.ravel(),
    }
    return as_frame(columns, backend)

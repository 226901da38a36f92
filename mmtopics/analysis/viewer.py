"""Exporting a model to pyLDAvis (Sievert and Shirley 2014)."""

from typing import Any

import numpy as np
from scipy import sparse

from mmtopics.corpus.sharded import shards
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, as_documents, fitted_of, spec_of
from mmtopics.estimators.display import topic_table
from mmtopics.results.topic_words import counts_by_modality


def to_pyldavis(model: Estimator, corpus: Any, *, modality: str | None = None) -> Any:
    """Prepare pyLDAvis's page of topics. pyLDAvis must be installed.

    The topics keep their order, but the page numbers them from 1: its topic 1 is our topic 0.

    Args:
        model: A fitted model.
        corpus: The documents, which give each topic's size and each word's frequency.
        modality: Whose words to show, as for the model's `topics`.

    Returns:
        What `pyLDAvis.display` and `pyLDAvis.save_html` take.
    """
    try:
        import pyLDAvis
    except ModuleNotFoundError:
        raise InputError("to_pyldavis needs pyLDAvis; pip install pyLDAvis") from None
    corpus = as_documents(model, corpus)
    name, table, words = topic_table(fitted_of(model), modality)
    kinds = spec_of(model).kinds
    own_kind = "text_topics" if name == "labels" else "label_mix"
    kind = own_kind if own_kind in kinds else "topics"
    mixtures = np.asarray(model.transform(corpus, given_labels=True, kind=kind))
    table = table[: mixtures.shape[1]] if kind == "label_mix" else table  # Without any background.
    if mixtures.shape[1] != len(table) or len(table) < 2:
        raise InputError(f"pyLDAvis needs two or more topics over {name} that `transform` gives")
    counts = sparse.vstack(
        [counts_by_modality(own)[name] for own in map(model.encode, shards(corpus))]
    )
    table, lengths = table.astype(float), counts.sum(1)
    return pyLDAvis.prepare(
        table / table.sum(1, keepdims=True),
        mixtures[lengths > 0],
        lengths[lengths > 0],
        # The page puts each word into its HTML as text.
        list(words),
        counts.sum(0),
        # Its default, "pcoa", may give complex coordinates, which the page cannot hold.
        mds=lambda topics: pyLDAvis.js_PCoA(topics).real,
        sort_topics=False,
        n_jobs=1,
    )

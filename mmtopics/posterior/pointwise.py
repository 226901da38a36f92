"""What ArviZ's `loo` and `plot_ppc` need: each token's likelihood, and a draw beside it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError


class Tokens(NamedTuple):
    """The tokens to predict, and the documents from which to predict them."""

    # "labels" or "regions".
    name: str
    given: Corpus
    documents: Int[np.ndarray, " tokens"]
    words: Int[np.ndarray, " tokens"]


def tokens_of(model: Any, corpus: Corpus) -> Tokens:
    """Every label. For a model that predicts none, every second word, given the others."""
    encoded = model.encode(corpus)
    if model._predicts_labels():
        return Tokens("labels", model._inputs(corpus), *_listed(encoded.labels))
    if not isinstance(encoded.regions, Counts) or encoded.repeats.dtype.kind == "f":
        raise InputError("to be checked token by token, a model needs labels or whole word counts")
    documents, words = _listed(Counts(encoded.visual_counts()))
    order = np.lexsort((np.random.default_rng(0).random(len(words)), documents))
    seen, held = order[::2], np.sort(order[1::2])
    first_half = np.zeros((len(encoded), encoded.words.n_words), np.int32)
    np.add.at(first_half, (documents[seen], words[seen]), 1)
    given = Corpus.from_counts(
        Counts.of(first_half, encoded.words.names), codebook=encoded.codebook
    )
    return Tokens("regions", replace(given, extras=encoded.extras), documents[held], words[held])


def _listed(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    entries = counts.matrix.tocoo()
    return np.repeat(entries.row, entries.data), np.repeat(entries.col, entries.data)


def next_words(model: Any, tokens: Tokens) -> Float[np.ndarray, "documents words"]:
    """Each document's probabilities for its next token."""
    if tokens.name == "labels":
        return np.asarray(model._predict(tokens.given, items=False).shares)
    theta, topics = np.asarray(model.transform(tokens.given)), model.params_._asdict()
    if np.shape(topics.get("visual_topics"))[:1] != theta.shape[1:]:
        raise InputError("to be checked token by token, words must come from `visual_topics`")
    return np.asarray(theta @ topics["visual_topics"])


def scored_and_drawn(
    tokens: Tokens, chances: Float[np.ndarray, "documents words"], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's log-likelihood, and a word that is drawn in its place."""
    totals = np.cumsum(chances / chances.sum(1, keepdims=True))
    cells = np.searchsorted(totals, tokens.documents + rng.random(len(tokens.words)))
    drawn = np.clip(cells - tokens.documents * chances.shape[1], 0, chances.shape[1] - 1)
    return np.log(chances[tokens.documents, tokens.words]), drawn

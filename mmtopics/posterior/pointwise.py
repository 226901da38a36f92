"""What ArviZ's `loo` and `plot_ppc` need: each token's likelihood, and a draw beside it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.errors import InputError
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec


class Tokens(NamedTuple):
    """The tokens to predict, and the documents from which to predict them."""

    # "labels" or "regions".
    name: str
    given: Corpus
    documents: Int[np.ndarray, " tokens"]
    words: Int[np.ndarray, " tokens"]


def tokens_of(spec: KernelSpec, fitted: Fitted, corpus: Corpus) -> Tokens:
    """Every label. For a model that predicts none, every second word, given the others."""
    encoded = spec.encode(fitted, corpus)
    if spec.predicts_labels(fitted):
        return Tokens("labels", spec.inputs(fitted, corpus), *_listed(encoded.labels))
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
    return Tokens("regions", replace(given, extras=corpus.extras), documents[held], words[held])


def _listed(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    entries = counts.matrix.tocoo()
    return np.repeat(entries.row, entries.data), np.repeat(entries.col, entries.data)


def next_words(
    spec: KernelSpec, fitted: Fitted, tokens: Tokens
) -> Float[np.ndarray, "documents words"]:
    """Each document's probabilities for its next token."""
    if tokens.name == "labels":
        return np.asarray(spec.predict(fitted, tokens.given).shares)
    theta, topics = spec.transform(fitted, tokens.given), fitted.params._asdict()
    if np.shape(topics.get("visual_topics"))[:1] != theta.shape[1:]:
        raise InputError("to be checked token by token, words must come from `visual_topics`")
    table = topics["visual_topics"]
    return np.asarray(theta @ (table / table.sum(1, keepdims=True)))


def scored_and_drawn(
    tokens: Tokens, chances: Float[np.ndarray, "documents words"], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's log-likelihood, and a word that is drawn in its place."""
    totals = np.cumsum(chances / chances.sum(1, keepdims=True))
    cells = np.searchsorted(totals, tokens.documents + rng.random(len(tokens.words)))
    drawn = np.clip(cells - tokens.documents * chances.shape[1], 0, chances.shape[1] - 1)
    return np.log(chances[tokens.documents, tokens.words]), drawn

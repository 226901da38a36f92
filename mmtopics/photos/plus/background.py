"""Deciding, without any mask, how much of a corpus's regions its labels leave unnamed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from mmtopics.corpus import Corpus, Counts
from mmtopics.photos.plus.patches import Regressions, frames, relative

# Enough for the surroundings of photographs. One component explains too little to be used.
USUAL_COMPONENTS = 32
_MOST_DOCUMENTS = 1500
# A label names surroundings if its strongest patches lie on the border this often, beside chance.
_AS_OFTEN_AS_CHANCE = 0.95
# A component is unnamed if it says this little of the labels, beside a label's own component.
_UNINFORMATIVE = 0.05
_LEAST_UNNAMED_SHARE, _LEAST_SHARE = 0.2, 0.005


def names_surroundings(
    regressions: Regressions, weights: np.ndarray
) -> Bool[np.ndarray, " labels"]:
    """Which labels are like "sky" and "grass", and not like "cow", which keeps off the border.

    `weights` give a patch's evidence for each label.
    """
    on_border, by_chance = np.zeros((2, weights.shape[1]))
    for frame in frames(regressions.corpus):
        strongest = relative(frame.vectors @ weights[:, frame.labels]) ** 4
        on_border[frame.labels] += strongest[frame.on_border].sum(0)
        by_chance[frame.labels] += strongest.sum(0) * frame.on_border.mean()
    return np.asarray(on_border >= _AS_OFTEN_AS_CHANCE * by_chance)


def components_needed(corpus: Corpus, train: Callable[[Corpus, int], Any]) -> int:
    """How many background components suit an encoded corpus.

    `train` fits an M3LDA with some number of them, and returns its Params.
    """
    corpus = corpus.labelled()
    corpus = corpus[:: len(corpus) // (_MOST_DOCUMENTS + 1) + 1]
    if corpus.places is not None and not isinstance(corpus.regions, Counts):
        regressions = Regressions(corpus)
        surroundings = names_surroundings(regressions, regressions.of_picture_labels())
        is_named = corpus.labels.matrix @ surroundings
        return 0 if np.mean(is_named > 0) > 0.5 else USUAL_COMPONENTS
    if not corpus.offsets[-1]:
        return 0
    uses = uses_by_document(train(corpus, USUAL_COMPONENTS), corpus)
    is_unnamed = _are_uninformative(uses, corpus.labels.presence())
    shares = uses[:, corpus.labels.n_words :][:, is_unnamed].sum(0) / uses.sum()
    # A component to spare would take over some label's regions.
    return int(np.sum(shares > _LEAST_SHARE)) if shares.sum() > _LEAST_UNNAMED_SHARE else 0


def responsibilities(
    params: Any, regions: Any, labels: np.ndarray
) -> tuple[np.ndarray, Float[np.ndarray, "regions sources"]]:
    """The rows of M3LDA's topics that one document may use, and each region's share in them.

    They are its labels, then the background components. θ′ is taken to be at its prior mean.
    """
    topics, n_labels = np.asarray(params.visual_topics), params.label_topics.shape[1]
    background = np.arange(n_labels, len(topics))
    sources = np.concatenate([labels, background])
    own, counts = topics[sources], np.where(sources < n_labels, len(labels), len(background))
    if isinstance(regions, Counts):
        logs = regions.matrix @ np.log(own).T
    else:
        logs = regions.astype(np.float32) @ own.T - np.square(own).sum(1) / 2
    return sources, softmax(logs - np.log(counts, dtype=np.float32), axis=1)


def uses_by_document(params: Any, corpus: Corpus) -> Float[np.ndarray, "documents sources"]:
    """How many of each document's regions come from each label and background component."""
    uses = np.zeros((len(corpus), len(params.visual_topics)))
    for row in range(len(corpus)):
        one = corpus[np.array([row])]
        sources, shares = responsibilities(params, one.regions, one.labels.matrix.indices)
        uses[row, sources] = one.repeats @ shares
    return uses


def _are_uninformative(
    uses: Float[np.ndarray, "documents sources"], present: Bool[np.ndarray, "documents labels"]
) -> Bool[np.ndarray, " background"]:
    """Which background components occur with the labels about as often as any region does."""
    n_labels, totals = present.shape[1], uses.sum(0) + 1e-9
    usual, weights = uses.sum(1) @ present / uses.sum(), uses / totals
    # Less what chance alone gives a component that few documents use.
    noise = np.square(weights).sum(0) * (usual @ (1 - usual))
    says = np.square(weights.T @ present - usual).sum(1) - noise
    of_labels = np.average(says[:n_labels], weights=totals[:n_labels])
    return np.asarray(says[n_labels:] < _UNINFORMATIVE * of_labels)

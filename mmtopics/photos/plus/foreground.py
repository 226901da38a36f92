"""Telling labelled things from their surroundings, in photographs whose keywords name only things.

M3LDA's background components take what many labels share. They cannot take the sky that comes with
every aeroplane. What tells that from the aeroplane is shared by all things: they keep off the
border, and their patches have a look in common. One linear score, the objectness, learns that look.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, softmax

from mmtopics.corpus import Corpus, Counts
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.metrics import LabelTable, best_labels
from mmtopics.photos.plus import background
from mmtopics.photos.plus.detectors import Linear
from mmtopics.photos.plus.patches import Frame, PerPatch, Regressions, frames, relative

# More rounds wear small things away.
_ROUNDS = 2
# A patch is background unless some label has this share of the strength of its strongest patch.
_LEAST_STRENGTH, _SHARPNESS = 0.32, 8.0
# Only a picture's likeliest labels are looked for.
_LEAST_SCORE, _MOST_LABELS = 0.2, 7
# How strongly patches are drawn to the label of those with like vectors, and with like colours.
_BY_VECTOR, _BY_COLOUR, _STEPS = 3.0, 5.0, 5
# Where patches stop being alike: in cosine, and then in each column of `Corpus.places`.
_COSINE_REACH, _REACH = 0.15, np.array([7, 7, 10, 7, 7, 7], np.float32)

LabelDirections = Float[np.ndarray, "dimensions labels"]


class Foreground(NamedTuple):
    """Linear scores of a patch: for each label, and for being part of any thing."""

    evidence: LabelDirections
    # Scaled so that training patches have a variance of 1.
    objectness: Float[np.ndarray, " dimensions"]
    # Such a label, like "sky", does not ask for objectness.
    names_surroundings: Bool[np.ndarray, " labels"]

    def label_regions(self, corpus: Corpus, scores: LabelTable) -> TopLabels:
        """Label the patches of an encoded corpus, given each picture's scores."""
        n_labels, shape = scores.shape[1], (corpus.offsets[-1], _MOST_LABELS + 1)
        found = TopLabels(np.full(shape, n_labels, np.int32), np.zeros(shape, np.float32))
        likeliest = best_labels(scores, _MOST_LABELS)
        for frame in frames(corpus):
            own = scores[frame.document]
            labels = likeliest[frame.document][own[likeliest[frame.document]] >= _LEAST_SCORE]
            chances = _shares(self, [self.evidence], frame._replace(labels=labels), own[labels])
            order = np.argsort(-chances, axis=1, kind="stable")
            found.labels[frame.rows, : len(labels) + 1] = np.append(labels, n_labels)[order]
            found.chances[frame.rows, : len(labels) + 1] = np.take_along_axis(chances, order, 1)
        return found


def learn(corpus: Corpus, params: Any, detectors: Linear) -> Foreground:
    """Start from M3LDA's labels and the detectors, then refit on the patches that those label."""
    regions = corpus.regions
    assert not isinstance(regions, Counts)
    regressions, n_labels = Regressions(corpus), corpus.labels.n_words
    of_pictures = regressions.of_picture_labels()

    def by_m3lda() -> Iterator[Any]:
        for frame in frames(corpus):
            shares = background.responsibilities(params, regions[frame.rows], frame.labels)[1]
            yield frame, frame.labels, shares[:, : len(frame.labels)]

    def salient() -> Iterator[Any]:
        for frame in frames(corpus):
            named = relative(frame.vectors @ of_pictures[:, frame.labels]).max(1, initial=0)
            yield frame, [0], (named * (_inwardness(frame) - 0.5))[:, None]

    def labelled(model: Foreground, evidence: Sequence[LabelDirections]) -> Iterator[Any]:
        for frame in frames(corpus):
            shares = _shares(model, evidence, frame, np.ones(len(frame.labels)))
            shares[:, -1] = shares[:, :-1] @ ~model.names_surroundings[frame.labels]
            yield frame, np.append(frame.labels, n_labels), shares

    def standard(weights: np.ndarray) -> np.ndarray:
        deviation = np.float32(np.sqrt(weights @ regressions.squares @ weights) or 1)
        return np.asarray(weights / deviation)

    evidence = [regressions.fit(by_m3lda(), n_labels, 3e-3), np.asarray(detectors.weights).T]
    objectness = standard(regressions.fit(salient(), 1, 1e-2)[:, 0])
    # A detector looks for the thing itself. A picture's labels say more of a chair's room.
    at_border = background.names_surroundings(regressions, evidence[1])
    # Where only the detector lies at the border, M3LDA has mistaken a thing for its usual ground.
    is_mistaken = at_border & ~background.names_surroundings(regressions, of_pictures)
    evidence = [np.where(is_mistaken, of_pictures, own) for own in evidence]
    model = Foreground(evidence[0], objectness, at_border & ~is_mistaken)
    for _ in range(_ROUNDS):
        weights = regressions.fit(labelled(model, evidence), n_labels + 1, 1e-3)
        model = model._replace(evidence=weights[:, :-1], objectness=standard(weights[:, -1]))
        evidence = [model.evidence]
    return model


def _shares(
    model: Foreground, evidence: Sequence[LabelDirections], frame: Frame, scores: np.ndarray
) -> PerPatch:
    """Each patch's probability of each of the frame's labels, and then of being background."""
    is_thing = expit(2 * (frame.vectors @ model.objectness - 0.25))[:, None]
    gate = np.where(model.names_surroundings[frame.labels], 1, is_thing)
    each = [relative(gate * (frame.vectors @ own[:, frame.labels])) for own in evidence]
    logits = _SHARPNESS * np.mean(each, axis=0) + np.log(scores, dtype=np.float32)
    logits = np.pad(logits, ((0, 0), (0, 1)), constant_values=_SHARPNESS * _LEAST_STRENGTH)
    # Mean field in a Potts model, as in a dense conditional random field.
    ties = _BY_VECTOR * _like_vectors(frame, _COSINE_REACH) + _BY_COLOUR * _like_colours(frame)
    shares: PerPatch = softmax(logits, axis=1)
    for _ in range(_STEPS):
        shares = softmax(logits + ties @ shares, axis=1)
    return shares


def _like_vectors(frame: Frame, reach: float) -> Float[np.ndarray, "patches patches"]:
    """Each patch's weights on the others, which sum to 1."""
    ties = np.exp((frame.vectors @ frame.vectors.T - 1) / reach)
    np.fill_diagonal(ties, 0)
    return np.asarray(ties / (ties.sum(1, keepdims=True) + 1e-20))


def _like_colours(frame: Frame) -> Float[np.ndarray, "patches patches"]:
    """The same for nearby patches of like colour. One with few such neighbours has less in all."""
    places = (frame.places - frame.places.mean(0)) / _REACH
    halves = np.square(places).sum(1) / 2
    # Smaller values would be denormal, which is slow.
    ties = np.exp(np.maximum(places @ places.T - halves[:, None] - halves, -30))
    np.fill_diagonal(ties, 0)
    return np.asarray(ties / (ties.sum(1, keepdims=True) + 0.5))


def _inwardness(frame: Frame) -> Float[np.ndarray, " patches"]:
    """The chance that two random steps, each to a patch with a like vector, end off the border."""
    steps = _like_vectors(frame, 2 * _COSINE_REACH)
    return np.asarray(1 - steps @ (steps @ frame.on_border.astype(np.float32)))

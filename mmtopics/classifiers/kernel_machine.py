"""A whole-picture classifier as plain arrays: a Gaussian kernel on the picture, linear on tags."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from mmtopics.classifiers import random_features
from mmtopics.corpus import Corpus, Counts
from mmtopics.encoding.projection import are_usual

Rows = Float[np.ndarray, "documents dimensions"]
_BLOCK = 1024
# A scaled value is usually far below 1. Beyond this it is cut, or its square would drown the rest.
_FARTHEST = 10


def picture_features(corpus: Corpus) -> Rows:
    """One vector for each picture: its picture vector, if the corpus has those.

    Otherwise it is the mean region scaled to length 1, or for visual words the square root of each
    word's share.
    """
    if corpus.picture_vectors is not None:
        return corpus.picture_vectors.astype(np.float32)
    if isinstance(corpus.regions, Counts):
        pooled = np.sqrt(corpus.visual_counts().astype(np.float32).toarray())
    else:
        spans = zip(corpus.offsets, corpus.offsets[1:], strict=False)
        sums = [corpus.regions[start:stop].sum(0, dtype=np.float32) for start, stop in spans]
        pooled = np.reshape(sums, (len(corpus), corpus.regions.shape[1]))
    return np.asarray(pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-9))


def tag_features(corpus: Corpus) -> sparse.csr_array:
    """Which tags each document has, of every modality."""
    nothing = sparse.csr_array((len(corpus), 0))
    present = (counts.matrix.sign() for counts in corpus.tags.values())
    return sparse.hstack([nothing, *present], format="csr", dtype=np.float32)


def gaussian(
    rows: Rows, landmarks: Float[np.ndarray, "landmarks dimensions"], gamma: float
) -> Rows:
    """exp(−γ |x − landmark|²)."""
    # scikit-learn's `rbf_kernel` takes twice as long in single precision.
    exponent = rows @ landmarks.T
    exponent -= np.square(rows).sum(1)[:, None] / 2
    exponent -= np.square(landmarks).sum(1)[None] / 2
    exponent *= 2 * gamma
    return np.asarray(np.exp(exponent, out=exponent))


def blocks(n_rows: int) -> Iterator[slice]:
    """Slices that cover the rows a block at a time, to bound the memory of a kernel matrix."""
    return (slice(start, start + _BLOCK) for start in range(0, n_rows, _BLOCK))


class Scaling(NamedTuple):
    """Makes the mean squared distance between two training pictures 1."""

    centre: Float[np.ndarray, " dimensions"]
    scale: Float[np.ndarray, " dimensions"]

    @classmethod
    def learn(cls, rows: Rows, *, each: bool) -> "Scaling":
        """Learn it from training rows. With `each`, all dimensions get the same variance."""
        rows = rows[are_usual(rows)]
        # Single precision cannot hold the square of every value that it holds.
        rows = rows.astype(np.float64) if np.abs(rows).max() > 1e15 else rows
        variances = rows.var(0)
        spread = variances + 1e-3 * variances.mean() if each else np.ones_like(variances)
        spread = np.where(spread > 0, spread, 1)
        return cls(rows.mean(0), 1 / np.sqrt(spread * (2 * np.sum(variances / spread) or 1)))

    def __call__(self, rows: Rows) -> Rows:
        """Centre and scale the rows."""
        scaled = np.clip((rows - self.centre) * self.scale, -_FARTHEST, _FARTHEST)
        return np.asarray(scaled, rows.dtype)


class KernelMachine(NamedTuple):
    """A fitted SVM or kernel ridge classifier.

    With `signs`, it is linear in `random_features`, and its landmarks are means of many pictures,
    which only say what is familiar. Without, it is linear in the kernel's value at each landmark,
    and those are scaled training pictures.
    """

    centre: Float[np.ndarray, " dimensions"]
    scale: Float[np.ndarray, " dimensions"]
    gamma: Float[np.ndarray, ""]
    landmarks: Float[np.ndarray, "landmarks dimensions"]
    coefficients: Float[np.ndarray, "features labels"]
    tag_coefficients: Float[np.ndarray, "tags labels"]
    intercepts: Float[np.ndarray, " labels"]
    signs: random_features.Signs = np.zeros((0, 0, 0), np.int8)

    def decide(self, corpus: Corpus) -> Float[np.ndarray, "documents labels"]:
        """Each label's decision value: log-odds for the SVM, and a ridge score otherwise."""
        # In double precision, so that a picture's result does not depend on its place in a block.
        rows = Scaling(self.centre, self.scale)(picture_features(corpus)).astype(np.float64)
        landmarks, gamma = self.landmarks.astype(np.float64), float(self.gamma)
        found = tag_features(corpus) @ self.tag_coefficients.astype(np.float64) + self.intercepts
        for block in blocks(len(rows)):
            if self.signs.size:
                basis = random_features.features(rows[block], self.signs, gamma)
            else:
                basis = gaussian(rows[block], landmarks, gamma)
            for labels in blocks(found.shape[1]):
                found[block, labels] += basis @ self.coefficients[:, labels]
        return np.asarray(found)

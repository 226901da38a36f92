"""A corpus as frames of patches, and ridge regressions from a patch's vector to anything."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mmtopics.corpus import Corpus, Counts
from mmtopics.photos.features.clips import frames_of

PerPatch = Float[np.ndarray, "patches _"]


class Frame(NamedTuple):
    """One picture, or one frame of a video."""

    document: int
    # Its rows among the corpus's regions.
    rows: slice
    # Of length 1.
    vectors: Float[np.ndarray, "patches dimensions"]
    places: Float[np.ndarray, "patches 6"]
    labels: Int[np.ndarray, " labels"]

    @property
    def on_border(self) -> Bool[np.ndarray, " patches"]:
        """Which patches touch the picture's edge."""
        at = self.places[:, :2]
        return np.asarray(((at == at.min(0)) | (at == at.max(0))).any(1))


def frames(corpus: Corpus) -> Iterator[Frame]:
    """Yield each frame of an encoded corpus that has `places`."""
    assert corpus.places is not None
    assert not isinstance(corpus.regions, Counts)
    labels = corpus.labels.matrix
    for document, (start, stop) in enumerate(zip(corpus.offsets, corpus.offsets[1:], strict=False)):
        own = labels.indices[slice(*labels.indptr[document : document + 2])]
        for frame in frames_of(corpus.places[start:stop]):
            rows = slice(start + frame.start, start + frame.stop)
            vectors = corpus.regions[rows].astype(np.float32)
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
            yield Frame(document, rows, vectors, corpus.places[rows].astype(np.float32), own)


def relative(evidence: PerPatch) -> PerPatch:
    """Each column as a share of its strongest patch's, and 0 where it is negative."""
    return np.asarray(evidence.clip(0) / np.maximum(evidence.max(0, initial=0), 1e-6))


class Regressions:
    """Ridge regressions on the patches of a corpus, which all share its second moments."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, n_dimensions = corpus, np.shape(corpus.regions)[1]  # type: ignore[arg-type]
        self._count = max(corpus.offsets[-1], 1)
        self.squares, self._mean = np.zeros((n_dimensions,) * 2), np.zeros(n_dimensions)
        for frame in frames(corpus):
            self.squares += frame.vectors.T @ frame.vectors / self._count
            self._mean += frame.vectors.sum(0) / self._count

    def fit(
        self, cases: Iterable[tuple[Frame, np.ndarray, PerPatch]], n_targets: int, penalty: float
    ) -> Float[np.ndarray, "dimensions targets"]:
        """The weights. A case is a frame, the targets that are not 0 in it, and their values."""
        products, sums = np.zeros((len(self._mean), n_targets)), np.zeros(n_targets)
        for frame, targets, values in cases:
            products[:, targets] += frame.vectors.T @ values
            sums[targets] += values.sum(0)
        covariances = (products - np.outer(self._mean, sums)) / self._count
        ridge = self.squares + penalty * np.eye(len(self._mean))
        return np.linalg.solve(ridge, covariances).astype(np.float32)

    def of_picture_labels(self) -> Float[np.ndarray, "dimensions labels"]:
        """The weights that predict, from one patch, which labels its picture has."""
        cases = (
            (frame, frame.labels, np.ones((len(frame.vectors), len(frame.labels)), np.float32))
            for frame in frames(self.corpus)
        )
        return self.fit(cases, self.corpus.labels.n_words, 3e-3)

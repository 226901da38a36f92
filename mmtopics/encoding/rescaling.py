"""Putting the features of a user's own vectors on one scale, and pooling each bag of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics.corpus import Corpus, Counts
from mmtopics.encoding.projection import Vectors, are_usual
from mmtopics.errors import InputError

# "ranks" spreads each feature evenly, "standard" gives each the same variance, and "none" keeps
# their relative sizes.
SCALINGS = "ranks", "standard", "none"
# The weights of a bag's mean, of its largest and smallest values, and of its likeness to landmarks.
POOLINGS = {"all": (1, 1, 3), "extremes": (1, 1, 0), "mean": (1, 0, 0), "landmarks": (1, 0, 9)}
_KNOTS, _LANDMARKS, _SHARPNESS, _NEIGHBOURS = 64, 512, 3.0, 8


class Rescaling(NamedTuple):
    """A piecewise-linear map for each feature, which is flat beyond the values of training."""

    knots: Float[np.ndarray, "features knots"]
    # What each knot becomes. The mean squared length of a training vector is then 1.
    values: Float[np.ndarray, "features knots"]
    # Means of a few like training vectors, rescaled. A model keeps no single one.
    landmarks: Float[np.ndarray, "landmarks features"]
    # The factor for each of the four `pooled` tables. If all are 0, no picture vector is made.
    pooling: Float[np.ndarray, " 4"]

    @classmethod
    def learn(cls, vectors: Vectors, scaling: str, seed: int) -> "Rescaling":
        """Learn one of the `SCALINGS`, without any pooling."""
        from sklearn.neighbors import NearestNeighbors

        vectors = vectors[are_usual(vectors)].astype(np.float64)
        shares = np.linspace(0, 1, _KNOTS if scaling == "ranks" else 2)
        knots = np.quantile(vectors, shares, axis=0).T
        # Knots that tie, as a sparse feature's do, share their mean rank.
        ties = knots[:, :, None] == knots[:, None]
        values = ties @ shares / ties.sum(2) if scaling == "ranks" else knots
        mapped = _interpolated(vectors, knots, values)
        spread = mapped.std(0)
        spread = np.where(spread > 0, spread, 1) if scaling == "standard" else np.ones_like(spread)
        spread *= np.sqrt((mapped / spread).var(0).sum()) or 1
        rows = np.random.default_rng(seed).permutation(len(vectors))[:_LANDMARKS]
        scaled = ((mapped - mapped.mean(0)) / spread).astype(np.float32)
        finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(scaled))).fit(scaled)
        landmarks = scaled[finder.kneighbors(scaled[rows], return_distance=False)].mean(1)
        values = (values - mapped.mean(0)[:, None]) / spread[:, None]
        return cls(knots, values, landmarks, np.zeros(4))

    def with_pooling(self, name: str, pooled: list[Vectors]) -> "Rescaling":
        """Pool by one of the `POOLINGS`. `pooled` is what that method gave for training bags."""
        weights = np.array(POOLINGS[name])[[0, 1, 1, 2]]
        variances = np.array([table.var(0).sum() or 1 for table in pooled])
        return self._replace(pooling=np.sqrt(weights / variances))

    def pooled(self, corpus: Corpus) -> list[Vectors]:
        """Each rescaled bag's mean, largest and smallest values, and likeness to each landmark."""
        n_features, n_landmarks = self.landmarks.shape[::-1]
        tables = [np.zeros((len(corpus), n), np.float32) for n in [n_features] * 3 + [n_landmarks]]
        lengths = np.square(self.landmarks).sum(1)
        for row in np.flatnonzero(np.diff(corpus.offsets)):
            bag = np.asarray(corpus.regions[slice(*corpus.offsets[row : row + 2])])  # type: ignore[index]
            gaps = np.square(bag).sum(1)[:, None] + lengths - 2 * bag @ self.landmarks.T
            found = bag.mean(0), bag.max(0), bag.min(0), np.exp(-_SHARPNESS * gaps.min(0) / 2)
            for table, own in zip(tables, found, strict=True):
                table[row] = own
        return tables

    def joined(self, pooled: list[Vectors]) -> Vectors:
        """One picture vector for each bag, from its `pooled` tables."""
        parts = [own * factor for own, factor in zip(pooled, self.pooling, strict=True) if factor]
        return np.hstack(parts, dtype=np.float32)

    def __call__(self, corpus: Corpus) -> Corpus:
        """The corpus with its regions rescaled, and with pooled picture vectors if it pools."""
        assert not isinstance(corpus.regions, Counts)
        if corpus.regions.shape[1:] != self.knots.shape[:1]:
            raise InputError(
                f"the regions have {corpus.regions.shape[-1]} dimensions and the model has "
                f"{len(self.knots)}; use the features that the model was trained on"
            )
        regions = _interpolated(corpus.regions, self.knots, self.values, np.float32)
        corpus = replace(corpus, regions=regions)
        if not self.pooling.any():
            return corpus
        return replace(corpus, picture_vectors=self.joined(self.pooled(corpus)))


def _interpolated(
    vectors: Vectors, knots: np.ndarray, values: np.ndarray, dtype: type = np.float64
) -> Vectors:
    found: Vectors = np.empty(vectors.shape, dtype)
    for feature, pair in enumerate(zip(knots, values, strict=True)):
        found[:, feature] = np.interp(vectors[:, feature], *pair)
    return found

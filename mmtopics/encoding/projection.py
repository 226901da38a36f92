"""Projecting region vectors of any origin and scale onto a sphere around their mean.

They are rotated to their principal axes, but not whitened. Whitening lets a label claim the context
that its pictures share, such as the grass around a cow.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float16

from mmtopics.errors import InputError, counted, warn

MAX_DIMENSIONS = 384
_MAX_SAMPLE, _BLOCK = 60_000, 8192
# With fewer dimensions than this, a vector's length matters too. A constant dimension is then
# added, so that scaling onto the sphere does not lose the length.
_FEW_DIMENSIONS = 32
# A vector is an outlier beyond this many times the usual distance from the centre.
_FAR = 100
# One feature swamps the others beyond this many times their usual variance.
_SWAMPING = 100

Vectors = Float[np.ndarray, "vectors dimensions"]


def are_usual(vectors: Vectors) -> Bool[np.ndarray, " vectors"]:
    """Which vectors are not outliers. A few of those would decide the mean and the axes alone."""
    centre = np.median(vectors[:: len(vectors) // 2000 + 1], axis=0).astype(np.float64)
    distances = np.abs(vectors - centre).max(1)
    usual = np.quantile(distances, 0.75)
    return np.asarray((distances <= _FAR * usual) | (usual == 0))


def warn_of_scales(vectors: Vectors) -> None:
    """Warn of outliers, and of a feature whose scale hides all the others."""
    if not len(vectors):
        return
    sample = vectors[:: len(vectors) // _MAX_SAMPLE + 1].astype(np.float64)
    if n_far := int(np.sum(~(is_usual := are_usual(sample)))):
        warn(f"{counted(n_far, 'vector')} of extreme size; check them for mistakes")
    variances = sample[is_usual].var(0)
    varying = variances[variances > 0]
    if len(varying) > 2 and varying.max() > max(_SWAMPING * np.median(varying), varying.sum() / 4):
        warn(
            f"feature {variances.argmax()} has {varying.max() / varying.sum():.0%} of the vectors' "
            "variance, and hides most others; standardise them, or use M3LDAPlus, which does"
        )


class Projection(NamedTuple):
    """The mean and the principal axes of the training vectors. Call it to project vectors."""

    mean: Float[np.ndarray, " dimensions"]
    # Scaled so that training vectors have a mean squared length of 1.
    matrix: Float[np.ndarray, "dimensions kept"]

    @classmethod
    def learn(cls, vectors: Vectors, seed: int) -> "Projection":
        """Find the mean and up to `MAX_DIMENSIONS` principal axes of a random sample."""
        if not len(vectors):
            raise InputError("there are no regions to learn from")
        size = min(len(vectors), _MAX_SAMPLE)
        rows = np.sort(np.random.default_rng(seed).choice(len(vectors), size, replace=False))
        sample = vectors[rows].astype(np.float64)
        sample = sample[are_usual(sample)]
        mean = sample.mean(0)
        sample -= mean
        # scikit-learn's PCA gives the axes another order and other signs, and so other seeded fits.
        variances, directions = np.linalg.eigh(sample.T @ sample / len(sample))
        variances, directions = variances[-MAX_DIMENSIONS:], directions[:, -MAX_DIMENSIONS:]
        matrix = directions / (np.sqrt(max(variances.sum(), 0)) or 1)
        return cls(mean.astype(np.float32), matrix.astype(np.float32))

    def __call__(self, vectors: Vectors, length: float) -> Float16[np.ndarray, "vectors width"]:
        """Centre and rotate each vector, then scale it to this length."""
        if vectors.shape[1:] != self.mean.shape:
            raise InputError(
                f"the regions have {vectors.shape[-1]} dimensions and the model has "
                f"{len(self.mean)}; use the features that the model was trained on"
            )
        extra = int(self.matrix.shape[1] < _FEW_DIMENSIONS)
        result = np.empty((len(vectors), self.matrix.shape[1] + extra), np.float16)
        # BLAS's rounding depends on a row's position in the block. In double precision that
        # difference is lost when the result is rounded to float16.
        matrix, mean = self.matrix.astype(np.float64), self.mean.astype(np.float64)
        for start in range(0, len(vectors), _BLOCK):
            block = (vectors[start : start + _BLOCK] - mean) @ matrix
            block = np.pad(block, ((0, 0), (0, extra)), constant_values=1)
            block *= length / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-12)
            result[start : start + _BLOCK] = block
        return result

    def fingerprint(self, length: float) -> str:
        """A short hash that identifies this projection at this length."""
        content = repr(length).encode() + self.mean.tobytes() + self.matrix.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

"""Visual words: k-means centres, and the nearest centre to each vector."""

import hashlib

import numpy as np
from jaxtyping import Float, Float32, Int64

from mmtopics.errors import InputError

_MAX_SAMPLE = 60_000
# k-means++ is the slow step, so it sees fewer vectors than the iterations that follow.
_SEEDING_VECTORS_PER_WORD = 30
_MAX_ITERATIONS = 30
_DISTANCES_PER_BLOCK = 2**20
# Far above the rounding of a float64 matrix product, relative to the squared lengths.
_NEAR_TIE = 1e-9


def learn_codebook(
    vectors: Float[np.ndarray, "vectors dimensions"], n_words: int, seed: int
) -> Float32[np.ndarray, "words dimensions"]:
    """K-means centres of a bounded sample. Too few distinct vectors give fewer words."""
    from sklearn.cluster import KMeans, kmeans_plusplus
    from threadpoolctl import threadpool_limits

    if n_words < 1:
        raise InputError(f"a codebook needs at least one word, not {n_words}")
    if not len(vectors):
        raise InputError("there are no regions to learn visual words from")
    rng = np.random.default_rng(seed)
    size = min(len(vectors), max(_MAX_SAMPLE, n_words))
    points, repeats = _distinct(vectors[rng.choice(len(vectors), size, replace=False)])
    if len(points) <= n_words:
        return points
    seeding = rng.permutation(len(points))[: _SEEDING_VECTORS_PER_WORD * n_words]
    # Threads add their partial sums in the order that they finish, which changes the last bits.
    with threadpool_limits(1):
        start, _ = kmeans_plusplus(points[seeding], n_words, random_state=rng.integers(2**32))
        kmeans = KMeans(n_words, init=start, n_init=1, max_iter=_MAX_ITERATIONS, random_state=0)
        kmeans.fit(points, sample_weight=repeats)
    return np.ascontiguousarray(kmeans.cluster_centers_, np.float32)


def nearest_words(
    vectors: Float[np.ndarray, "vectors dimensions"],
    centres: Float[np.ndarray, "words centre_dimensions"],
) -> Int64[np.ndarray, " vectors"]:
    """The nearest centre to each vector. The first centre wins a tie.

    A vector's word does not depend on which other vectors are passed with it.
    """
    if vectors.shape[1] != centres.shape[1]:
        raise InputError(
            f"the regions have {vectors.shape[1]} dimensions and the codebook has "
            f"{centres.shape[1]}; use the features that the model was trained on"
        )
    words = np.empty(len(vectors), np.int64)
    precise = centres.astype(np.float64)
    step = max(1, _DISTANCES_PER_BLOCK // max(centres.shape))
    for start in range(0, len(vectors), step):
        block = slice(start, start + step)
        words[block] = _nearest(vectors[block].astype(np.float64), precise)
    return words


def fingerprint(centres: Float[np.ndarray, "words dimensions"]) -> str:
    """A short hash that identifies a codebook."""
    content = repr(centres.shape).encode() + centres.astype("<f4").tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _distinct(
    vectors: Float[np.ndarray, "vectors dimensions"],
) -> tuple[Float32[np.ndarray, "distinct dimensions"], Int64[np.ndarray, " distinct"]]:
    # Rows compare fastest as bytes. Adding zero turns -0.0 into 0.0.
    points = np.ascontiguousarray(vectors, np.float32) + np.float32(0)
    as_bytes = points.view(f"V{points[0].nbytes}").ravel()
    _, first, repeats = np.unique(as_bytes, return_index=True, return_counts=True)
    return points[first], repeats.astype(np.int64)


def _nearest(
    vectors: Float[np.ndarray, "vectors dimensions"], centres: Float[np.ndarray, "words dimensions"]
) -> Int64[np.ndarray, " vectors"]:
    from scipy.spatial.distance import cdist

    squares = np.square(centres).sum(axis=1)
    costs = vectors @ (-2 * centres.T)
    costs += squares
    words = costs.argmin(axis=1)
    # BLAS's rounding depends on a row's position in the block. So near ties are settled by
    # computing each distance on its own.
    slack = _NEAR_TIE * (np.square(vectors).sum(axis=1) + squares.max())
    tied = (costs <= (costs.min(axis=1) + slack)[:, None]).sum(axis=1) > 1
    words[tied] = cdist(vectors[tied], centres, "sqeuclidean").argmin(axis=1)
    return np.asarray(words, np.int64)

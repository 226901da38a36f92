"""Kernel ridge regression on a bounded set of landmarks (Nyström), at a cost linear in the rows.

Leaving one picture out has a closed form, which gives held-out scores for all of them at once.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from mmtopics import metrics
from mmtopics.classifiers import kernel_machine
from mmtopics.classifiers.kernel_machine import KernelMachine, Rows, Scaling, blocks
from mmtopics.corpus import Corpus
from mmtopics.corpus.twins import twin_groups, twin_rows
from mmtopics.plus.settings_search import coordinate_search

MAX_LANDMARKS = 5000
_TUNING_ROWS = 2500
# Keeps the landmarks' own kernel positive definite in single precision, duplicates and all.
_JITTER = 1e-2
# The first of each is where the search starts.
_CANDIDATES = {"gamma": (1.5, 0.75, 2.5), "penalty": (0.2, 0.6, 0.07, 2.0)}
_TAG_SCALES = 0.1, 0.03, 0.3, 1.0

Scores = Float[np.ndarray, "documents labels"]


class Ridge(NamedTuple):
    """A fitted kernel ridge classifier, with its held-out scores and chosen settings."""

    machine: KernelMachine
    # Each training picture's scores, as if it and its twins (its copies) had been left out.
    held_out: Scores
    settings: dict[str, float]
    # Each landmark's number from `twin_groups`.
    landmark_groups: Int[np.ndarray, " landmarks"]


class _Problem(NamedTuple):
    rows: Rows
    tags: sparse.csr_array
    truth: Scores
    groups: Int[np.ndarray, " documents"]


def fit_ridge(corpus: Corpus, seed: int) -> Ridge:
    """Fit the classifier, choosing its kernel width, penalty and tag scale on held-out scores."""
    features = kernel_machine.picture_features(corpus)
    scaling = Scaling.learn(features, each=corpus.picture_vectors is not None)
    tags = kernel_machine.tag_features(corpus)
    # Rare tags get more weight. The weights are scaled so that the mean squared length of a
    # picture's tag vector is 1.
    rarity = np.log1p(len(corpus) / np.maximum(tags.sum(axis=0), 1))
    rarity /= np.sqrt(np.mean(tags @ rarity**2)) or 1
    weighted = sparse.csr_array(tags * rarity[None], dtype=np.float32)
    truth = corpus.labels.presence().astype(np.float32)
    problem = _Problem(scaling(features), weighted, truth, twin_groups(corpus))

    order = np.random.default_rng(seed).permutation(len(corpus))
    sample = _Problem(*(part[order[:_TUNING_ROWS]] for part in problem))

    def quality(settings: dict[str, float]) -> float:
        scores = _solve(sample, np.arange(len(sample.rows)), **settings)[1]
        by_label = metrics.mean_average_precision(sample.truth, scores)
        return (by_label + metrics.example_average_precision(sample.truth, scores)) / 2

    candidates = _CANDIDATES | {"tag_scale": _TAG_SCALES if tags.nnz else (0.0,)}
    settings = coordinate_search(candidates, quality, least_gain=1e-3)
    landmarks = np.sort(order[:MAX_LANDMARKS])
    coefficients, held_out = _solve(problem, landmarks, **settings)
    by_tag = settings["tag_scale"] * rarity[:, None] * (weighted[landmarks].T @ coefficients)
    machine = KernelMachine(
        *(*scaling, np.array(settings["gamma"]), problem.rows[landmarks]),
        *(coefficients, by_tag.astype(np.float32), problem.truth.mean(0)),
    )
    return Ridge(machine, held_out, settings, problem.groups[landmarks])


def _solve(
    problem: _Problem,
    landmarks: Int[np.ndarray, " landmarks"],
    gamma: float,
    penalty: float,
    tag_scale: float,
) -> tuple[Float[np.ndarray, "landmarks labels"], Scores]:
    """The coefficients, and the leave-one-out scores y − (y − fit) / (1 − leverage)."""
    rows, tags, truth, groups = problem
    own_rows, own_tags, mean = rows[landmarks], tags[landmarks].T, truth.mean(0)

    def kernel(which: slice | np.ndarray) -> Rows:
        pictures = kernel_machine.gaussian(rows[which], own_rows, gamma)
        return np.asarray(pictures + tag_scale * (tags[which] @ own_tags).toarray())

    def inverse_root(matrix: np.ndarray, added: float) -> np.ndarray:
        """R with RᵀR the inverse of the matrix."""
        matrix[np.diag_indices_from(matrix)] += added
        root = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        return np.asarray(linalg.get_lapack_funcs("trtri", [root])(root, lower=1)[0], np.float32)

    whiten = inverse_root(kernel(landmarks), _JITTER)
    scatter, targets = np.zeros(whiten.shape), np.zeros((len(whiten), truth.shape[1]), np.float32)
    for block in blocks(len(rows)):
        mapped = kernel(block) @ whiten.T
        scatter += mapped.T @ mapped
        targets += mapped.T @ (truth[block] - mean)
    shrink = inverse_root(scatter, penalty)
    both, weights, held_out = shrink @ whiten, shrink @ targets, np.empty_like(truth)
    for block in blocks(len(rows)):
        mapped = kernel(block) @ both.T
        leverage = np.minimum(np.square(mapped).sum(1, keepdims=True), 0.999)
        held_out[block] = truth[block] - (truth[block] - mean - mapped @ weights) / (1 - leverage)
    for twins in twin_rows(groups):
        # Leaving out several rows at once, 1 − leverage becomes a matrix.
        mapped = kernel(twins) @ both.T
        leverages, axes = np.linalg.eigh(mapped @ mapped.T)
        residuals = axes.T @ (truth[twins] - mean - mapped @ weights)
        held_out[twins] = truth[twins] - axes @ (
            residuals / (1 - leverages.clip(max=0.999))[:, None]
        )
    return both.T @ weights, held_out

"""Kernel ridge regression on a bounded set of landmarks (Nyström), at a cost linear in the rows.

Leaving one picture out has a closed form, which gives held-out scores for all of them at once.
An unknown label is left out of its own regression. If few labels are known to be absent, unknown
ones are filled in from a first fit instead.

The final fit has the kernel of some random features. Its landmarks then add up to one weight for
each feature, so the model keeps no picture's vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import linalg, sparse

from mmtopics import metrics
from mmtopics.classifiers import kernel_machine, random_features
from mmtopics.classifiers.kernel_machine import KernelMachine, Rows, Scaling, blocks
from mmtopics.corpus import Corpus
from mmtopics.corpus.twins import twin_groups, twin_rows
from mmtopics.metrics import LabelTable
from mmtopics.photos.plus import novelty
from mmtopics.photos.plus.knowledge import FEWEST_COMPLETE, Knowledge
from mmtopics.photos.plus.settings_search import coordinate_search

MAX_LANDMARKS = 5000
# With thousands of labels there are fewer waves, to bound the table of their weights.
_MOST_WEIGHTS, _FEWEST_WAVES = 80_000_000, 2304
_TUNING_ROWS, _FEWEST_TUNING_ROWS = 2500, 30
# Keeps the landmarks' own kernel positive definite in single precision, duplicates and all.
_JITTER = 1e-2
# The first of each is where the search starts.
_CANDIDATES = {"gamma": (1.5, 0.75, 2.5), "penalty": (0.2, 0.6, 0.07, 2.0)}
_TAG_SCALES = 0.1, 0.03, 0.3, 1.0

Landmarks = Int[np.ndarray, " landmarks"]
# Gives a vector for each of some rows.
OfRows = Callable[[slice | np.ndarray], Rows]
# From more labels' truth to their coefficients, those of their tags, and their held-out scores.
Solver = Callable[[LabelTable], tuple[np.ndarray, np.ndarray, LabelTable]]


class Ridge(NamedTuple):
    """A fitted kernel ridge classifier, with its held-out scores and chosen settings."""

    machine: KernelMachine
    # Each training picture's scores, as if it and its twins (its copies) had been left out.
    held_out: LabelTable
    settings: dict[str, float]
    # A picture that is less like every landmark of the machine is unfamiliar.
    least_likeness: float
    # The labels as 0 or 1, with an estimate in place of each unknown one. None if all are known.
    filled: LabelTable | None
    for_other_labels: Callable[[], Solver]


class _Problem(NamedTuple):
    rows: Rows
    tags: sparse.csr_array
    truth: LabelTable
    groups: Int[np.ndarray, " documents"]
    # Those of the random features. None gives the Gaussian kernel itself, which is quicker to tune.
    signs: random_features.Signs | None = None

    def take(self, which: np.ndarray) -> "_Problem":
        return _Problem(self.rows[which], self.tags[which], self.truth[which], self.groups[which])


def n_waves(n_labels: int) -> int:
    """How many random features a classifier of so many labels has."""
    affordable = _MOST_WEIGHTS // max(n_labels, 1)
    return int(np.clip(affordable, _FEWEST_WAVES, random_features.MOST_WAVES))


def fit_ridge(
    corpus: Corpus,
    seed: int,
    *,
    is_pooled: bool = False,
    settings: dict[str, float] | None = None,
    waves: int = random_features.MOST_WAVES,
) -> Ridge:
    """Fit the classifier. Unless they are given, its settings are chosen on held-out scores.

    `is_pooled` says that the picture vectors come from a `Rescaling`, which has weighted them.
    """
    features = kernel_machine.picture_features(corpus)
    scaling = Scaling.learn(features, each=corpus.picture_vectors is not None and not is_pooled)
    tags, knowledge = kernel_machine.tag_features(corpus), Knowledge.of(corpus)
    # Rare tags get more weight. The weights are scaled so that the mean squared length of a
    # picture's tag vector is 1.
    rarity = np.log1p(len(corpus) / np.maximum(tags.sum(axis=0), 1))
    rarity /= np.sqrt(np.mean(tags @ rarity**2)) or 1
    weighted = sparse.csr_array(tags * rarity[None], dtype=np.float32)
    truth = knowledge.present.astype(np.float32)
    problem = _Problem(scaling(features), weighted, truth, twin_groups(corpus))

    order = np.random.default_rng(seed).permutation(len(corpus))
    complete = order[knowledge.complete[order]]
    sample = complete if len(complete) >= _FEWEST_TUNING_ROWS else order
    settings = settings or _best_settings(problem.take(sample[:_TUNING_ROWS]))
    complete_first = np.concatenate([complete, order[~knowledge.complete[order]]])
    landmarks = np.sort(complete_first[:MAX_LANDMARKS])
    signs = random_features.random_signs(features.shape[1], waves, seed)
    problem, gamma = problem._replace(signs=signs), settings["gamma"]
    coefficients, held_out, means, filled = _fit(problem, knowledge, landmarks, settings)

    def of_landmarks() -> Rows:
        return random_features.features(problem.rows[landmarks], signs, gamma)

    def by_tag(coefficients: np.ndarray) -> np.ndarray:
        found = settings["tag_scale"] * rarity[:, None] * (weighted[landmarks].T @ coefficients)
        return np.asarray(found, np.float32)

    def for_other_labels() -> Solver:
        features, back, _ = _posterior(problem, order, means, landmarks, **settings)
        mapped = np.vstack([features(block) for block in blocks(len(truth))])
        totals, by_feature = mapped.sum(0), of_landmarks().T

        def solve(more: LabelTable) -> tuple[np.ndarray, np.ndarray, LabelTable]:
            # This is mappedᵀ (more − its mean), reading only the few rows that have each label.
            weights = (sparse.csr_array(more.T) @ mapped).T - np.outer(totals, more.mean(0))
            own = back @ weights
            scores = _held_out(mapped.__getitem__, weights, more, problem.groups)
            return by_feature @ own.astype(np.float32), by_tag(own), scores

        return solve

    firsts = np.sort(np.unique(problem.groups[order], return_index=True)[1])[:MAX_LANDMARKS]
    typical, least_likeness = novelty.landmarks_of(problem.rows[order[firsts]])
    machine = KernelMachine(
        *(*scaling, np.array(gamma), typical),
        *(of_landmarks().T @ coefficients, by_tag(coefficients), means, signs),
    )
    return Ridge(machine, held_out, settings, least_likeness, filled, for_other_labels)


def held_out_quality(features: Rows, corpus: Corpus) -> float:
    """How well some pooled vectors predict a corpus's labels, under two usual settings."""
    rows, truth = Scaling.learn(features, each=False)(features), corpus.labels.presence()
    no_tags = sparse.csr_array((len(rows), 0), dtype=np.float32)
    problem = _Problem(rows, no_tags, truth.astype(np.float32), twin_groups(corpus))
    return max(_quality(problem, {"gamma": g, "penalty": 0.2, "tag_scale": 0}) for g in (0.75, 1.5))


def _quality(sample: _Problem, settings: dict[str, float]) -> float:
    scores = _solve(sample, np.arange(len(sample.rows)), **settings)[1]
    by_label = metrics.mean_average_precision(sample.truth, scores)
    return (by_label + metrics.example_average_precision(sample.truth, scores)) / 2


def _best_settings(sample: _Problem) -> dict[str, float]:
    candidates = _CANDIDATES | {"tag_scale": _TAG_SCALES if sample.tags.nnz else (0.0,)}
    return coordinate_search(candidates, lambda tried: _quality(sample, tried), least_gain=1e-3)


def _fit(
    problem: _Problem, knowledge: Knowledge, landmarks: np.ndarray, settings: dict[str, float]
) -> tuple[np.ndarray, LabelTable, np.ndarray, LabelTable | None]:
    """The coefficients, the held-out scores, the labels' means, and `Ridge.filled`."""
    truth, known = problem.truth, knowledge.known
    if known is None:
        return *_solve(problem, landmarks, **settings), truth.mean(0), None
    if knowledge.is_one_sided:
        # A first fit learns each label's share of the keywords. A picture's best label is taken
        # to be sure, and the others in proportion.
        shares = _solve(problem, landmarks, **settings)[1].clip(1e-3)
        filled = np.where(known, truth, shares / shares.max(1, keepdims=True))
        found = _solve(problem._replace(truth=filled), landmarks, **settings)
        return *found, filled.mean(0), filled
    complete = knowledge.complete
    means = (truth[complete] if complete.sum() >= FEWEST_COMPLETE else truth).mean(0)
    coefficients, held_out = _solve_where_known(problem, known, means, landmarks, **settings)
    return coefficients, held_out, means, np.where(known, truth, held_out.clip(0, 1))


def _inverse_root(matrix: np.ndarray, added: float) -> np.ndarray:
    """R with RᵀR the inverse of the matrix, after this is added to its diagonal."""
    matrix[np.diag_indices_from(matrix)] += added
    root = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.get_lapack_funcs("trtri", [root])(root, lower=1)[0], np.float32)


def _picture_kernel(problem: _Problem, landmarks: Landmarks, gamma: float) -> OfRows:
    """The function that gives the kernel between some rows and the landmarks."""
    rows, signs, own = problem.rows, problem.signs, problem.rows[landmarks]
    if signs is None:
        return lambda which: kernel_machine.gaussian(rows[which], own, gamma)
    own = random_features.features(own, signs, gamma)
    if len(landmarks) == len(rows):
        whole: Rows = own @ own.T
        return whole.__getitem__
    return lambda which: random_features.features(rows[which], signs, gamma) @ own.T


def _posterior(
    problem: _Problem,
    taught: Int[np.ndarray, " taught"],
    means: Float[np.ndarray, " labels"],
    landmarks: Landmarks,
    gamma: float,
    penalty: float,
    tag_scale: float,
) -> tuple[OfRows, np.ndarray, np.ndarray]:
    """Regress on the `taught` rows, in features for which a row's leverage is its squared length.

    Returns the function that gives some rows' features, the matrix that turns weights on those into
    coefficients on the landmarks, and the weights.
    """
    tags, truth = problem.tags, problem.truth
    of_pictures, own_tags = _picture_kernel(problem, landmarks, gamma), tags[landmarks].T

    def kernel(which: slice | np.ndarray) -> Rows:
        return np.asarray(of_pictures(which) + tag_scale * (tags[which] @ own_tags).toarray())

    whiten = _inverse_root(kernel(landmarks), _JITTER)
    scatter, targets = np.zeros(whiten.shape), np.zeros((len(whiten), truth.shape[1]), np.float32)
    for block in blocks(len(taught)):
        mapped = kernel(taught[block]) @ whiten.T
        scatter += mapped.T @ mapped
        targets += mapped.T @ (truth[taught[block]] - means)
    shrink = _inverse_root(scatter, penalty)
    both = shrink @ whiten
    return lambda which: kernel(which) @ both.T, both.T, shrink @ targets


def _one_out(residuals: LabelTable, leverages: Float[np.ndarray, " documents"]) -> LabelTable:
    """The residuals that rows would have if each were left out: r / (1 − leverage)."""
    return np.asarray(residuals / (1 - np.minimum(leverages, 0.999))[:, None])


def _all_out(
    residuals: LabelTable, leverages: Float[np.ndarray, "documents documents"]
) -> LabelTable:
    """The same for several rows that are left out at once, whose leverage is a matrix."""
    values, axes = np.linalg.eigh(leverages)
    return np.asarray(axes @ _one_out(axes.T @ residuals, values))


def _solve(
    problem: _Problem, landmarks: Landmarks, gamma: float, penalty: float, tag_scale: float
) -> tuple[Float[np.ndarray, "landmarks labels"], LabelTable]:
    """The coefficients and the held-out scores, where every label is known."""
    truth, every, means = problem.truth, np.arange(len(problem.rows)), problem.truth.mean(0)
    features, back, weights = _posterior(
        problem, every, means, landmarks, gamma, penalty, tag_scale
    )
    return back @ weights, _held_out(features, weights, truth, problem.groups)


def _held_out(
    features: OfRows, weights: np.ndarray, truth: LabelTable, groups: np.ndarray
) -> LabelTable:
    """Each row's scores, as if it and its twins had been left out."""
    held_out, means = np.empty_like(truth), truth.mean(0)
    for block in blocks(len(truth)):
        mapped = features(block)
        residuals = truth[block] - means - mapped @ weights
        held_out[block] = truth[block] - _one_out(residuals, np.vecdot(mapped, mapped))
    for twins in twin_rows(groups):
        mapped = features(twins)
        residuals = truth[twins] - means - mapped @ weights
        held_out[twins] = truth[twins] - _all_out(residuals, mapped @ mapped.T)
    return held_out


def _solve_where_known(
    problem: _Problem,
    known: Bool[np.ndarray, "documents labels"],
    means: Float[np.ndarray, " labels"],
    landmarks: Landmarks,
    **settings: float,
) -> tuple[Float[np.ndarray, "landmarks labels"], LabelTable]:
    """As `_solve`, with each label regressed on only the rows where it is known.

    All labels share the complete rows. Woodbury's identity then adds each label's further rows.
    """
    truth, complete = problem.truth, known.all(1)
    taught = np.flatnonzero(complete)
    features, back, weights = _posterior(problem, taught, means, landmarks, **settings)
    mapped = np.vstack([features(block) for block in blocks(len(truth))])
    lengths, held_out = np.vecdot(mapped, mapped), np.empty_like(truth)
    twins = twin_rows(problem.groups)
    patterns, which = np.unique(known, axis=1, return_inverse=True)
    for number, is_known in enumerate(patterns.T):
        labels, more = np.flatnonzero(which == number), mapped[is_known & ~complete]
        wanted = truth[:, labels] - means[labels]
        # With this, (I + moreᵀ more)⁻¹ = I − gainᵀ gain.
        root = linalg.qr(more, mode="r")[0][: more.shape[1]] if len(more) > more.shape[1] else more
        gain = _inverse_root(root @ root.T, 1) @ root if len(root) else root
        pull = more.T @ (wanted[is_known & ~complete] - more @ weights[:, labels])
        weights[:, labels] += pull - gain.T @ (gain @ pull)
        explained, residuals = mapped @ gain.T, wanted - mapped @ weights[:, labels]
        left_out = _one_out(residuals, is_known * (lengths - np.vecdot(explained, explained)))
        for own in (rows[is_known[rows]] for rows in twins):
            leverages = mapped[own] @ mapped[own].T - explained[own] @ explained[own].T
            left_out[own] = _all_out(residuals[own], leverages)
        held_out[:, labels] = truth[:, labels] - left_out
    return back @ weights, held_out

"""M3LDA+'s classifier as published: an SVM for each label, with Platt's probabilities."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Bool, Float

from mmtopics._utils.machine import usable_cores
from mmtopics.classifiers import kernel_machine
from mmtopics.classifiers.kernel_machine import KernelMachine, Scaling
from mmtopics.classifiers.logistic import fit_logistic
from mmtopics.corpus import Corpus
from mmtopics.corpus.twins import twin_groups
from mmtopics.errors import InputError

MAX_DOCUMENTS = 20_000
_GAMMA, _FOLDS = 2.0, 3


def fit_svms(corpus: Corpus, seed: int) -> KernelMachine:
    """Train an SVM for each label, whose decisions are log-odds. Tags are not read."""
    if len(corpus) > MAX_DOCUMENTS:
        raise InputError(
            f"the SVM holds a kernel of every pair, so it takes at most {MAX_DOCUMENTS:,} "
            "documents; M3LDAPlus (--model m3lda+) has no such limit"
        )
    features = kernel_machine.picture_features(corpus)
    scaling = Scaling.learn(features, each=corpus.picture_vectors is not None)
    rows = scaling(features)
    precise = rows.astype(np.float64)
    gram = kernel_machine.gaussian(precise, precise, _GAMMA)
    truth = corpus.labels.presence()

    held_out = np.zeros(truth.shape)
    groups = twin_groups(corpus)
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _FOLDS
    for test in (folds == fold for fold in range(_FOLDS)):
        coefficients, intercepts = _one_against_rest(gram[np.ix_(~test, ~test)], truth[~test])
        held_out[test] = gram[np.ix_(test, ~test)] @ coefficients + intercepts
    slopes, offsets = np.transpose(list(map(_platt, held_out.T, truth.T)))
    coefficients, intercepts = _one_against_rest(gram, truth)
    no_tags = np.zeros((kernel_machine.tag_features(corpus).shape[1], truth.shape[1]), np.float32)
    weights = (coefficients * slopes).astype(np.float32)
    return KernelMachine(
        *scaling, np.array(_GAMMA), rows, weights, no_tags, intercepts * slopes + offsets
    )


def _one_against_rest(
    gram: Float[np.ndarray, "documents documents"], truth: Bool[np.ndarray, "documents labels"]
) -> tuple[Float[np.ndarray, "documents labels"], Float[np.ndarray, " labels"]]:
    from sklearn import config_context
    from sklearn.svm import SVC

    coefficients, intercepts = np.zeros(truth.shape), np.where(truth.any(0), 1.0, -1.0)

    def fit(label: int) -> None:
        with config_context(assume_finite=True):
            svm = SVC(kernel="precomputed").fit(gram, truth[:, label])
        coefficients[svm.support_, label], intercepts[label] = svm.dual_coef_[0], svm.intercept_[0]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(fit, np.flatnonzero(truth.any(0) & ~truth.all(0))))
    return coefficients, intercepts


def _platt(decisions: Float[np.ndarray, " documents"], truth: np.ndarray) -> np.ndarray:
    """Platt scaling: the slope and offset that turn decisions into log-odds.

    The targets are smoothed as if each class had one more case of either kind.
    """
    targets = np.where(truth, 1 - 1 / (truth.sum() + 2), 1 / ((~truth).sum() + 2))
    features = np.column_stack([decisions, np.ones(len(truth))])
    # Too few examples could give a negative slope, so its prior is centred on a typical value.
    return fit_logistic(features, targets, np.array([5.0, 0.0]), np.array([0.1, 1e-4]))

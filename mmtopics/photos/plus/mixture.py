"""M3LDA's Gaussian labels, re-estimated with several components each and a shared covariance."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float
from scipy.special import softmax

from mmtopics.corpus import Corpus
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Data
from mmtopics.photos.plus.settings_search import coordinate_search

# "shrinkage" moves the covariance towards a sphere, which it is at 1.
CANDIDATES = {"shrinkage": (0.3, 1.0, 0.03), "components": (3, 1, 6)}
_STEPS, _SPLIT_AT, _MOST_REGIONS = 15, 5, 60_000
# Features are seldom Gaussian, so a likelihood is trusted only to this power.
_TEMPER = 0.5
# `region_scores.predict` multiplies a score by κ, which is usually this.
_USUAL_CONCENTRATION = 30


class Mixture(NamedTuple):
    """A linear score for each component of each source: the labels, then any background."""

    weights: Float[Data, "sources components dimensions"]
    bias: Float[Data, "sources components"]

    def __call__(self, x: Float[Array, "documents width dimensions"]) -> Array:
        """Each region's log-likelihood under each source, as `Linear` gives its scores."""
        flat = dot(x, jnp.reshape(self.weights, (-1, x.shape[-1])).T)
        by_component = flat.reshape(*x.shape[:2], *self.bias.shape) + self.bias[None, None]
        return log_softmax(logsumexp(by_component, -1)) / _USUAL_CONCENTRATION


def fit(params: Any, corpus: Corpus, seed: int, shrinkage: float, components: int) -> Mixture:
    """Run EM from M3LDA's responsibilities. A region takes only a source that its document has."""
    rng, corpus = np.random.default_rng(seed), _thinned(corpus, seed)
    x, n_sources = np.asarray(corpus.regions, np.float32), len(params.visual_topics)
    owner = np.repeat(np.arange(len(corpus)), np.diff(corpus.offsets))
    of_labels = corpus.labels.matrix[owner].tocsc()
    # For each source: the regions that may take it, and their shares in its components.
    members = np.split(of_labels.indices, of_labels.indptr[1:-1])
    n_labels, n_background = len(members), n_sources - len(members)
    members += [np.arange(len(x))] * n_background
    priors = np.where(np.arange(n_sources) < n_labels, 0, -np.log(max(n_background, 1)))
    means = np.asarray(params.visual_topics)[:, None]
    model, squares = Mixture(means, -np.square(means).sum(2) / 2), x.T @ x
    for step in range(_STEPS):
        shares = _e_step(model, priors, x, members)
        if step == _SPLIT_AT:
            shares = [own * rng.dirichlet(np.full(components, 0.3), len(own)) for own in shares]
        counts = np.stack([own.sum(0) for own in shares])
        sums = np.stack([own.T @ x[rows] for own, rows in zip(shares, members, strict=True)])
        model = _m_step(counts, sums, squares, shrinkage)
    return model


def _thinned(corpus: Corpus, seed: int) -> Corpus:
    """The labelled documents, each with an equal sample of its regions if there are too many."""
    corpus, rng = corpus.labelled(), np.random.default_rng(seed)
    most = max(_MOST_REGIONS // len(corpus), 8)
    kept = [rng.permutation(n) < most for n in corpus.region_totals()]
    return corpus._keep_regions(np.concatenate(kept))


def _e_step(
    model: Any, priors: np.ndarray, x: np.ndarray, members: list[np.ndarray]
) -> list[np.ndarray]:
    parts = zip(members, *model, priors, strict=True)
    logs = [x[rows] @ weights.T + bias + prior for rows, weights, bias, prior in parts]
    totals = np.full(len(x), -np.inf)
    for rows, own in zip(members, logs, strict=True):
        totals[rows] = np.logaddexp(totals[rows], np.logaddexp.reduce(own, axis=1))
    return [np.exp(own - totals[rows, None]) for rows, own in zip(members, logs, strict=True)]


def _m_step(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, shrinkage: float) -> Mixture:
    means = sums / (counts[..., None] + 0.3)
    flat, identity = means.reshape(-1, len(squares)), np.eye(len(squares))
    within = (squares - (flat.T * (counts.ravel() + 0.3)) @ flat) / max(counts.sum(), 1)
    sphere = (np.trace(within) / len(squares) + 1e-4) * identity
    weights = _TEMPER * means @ np.linalg.inv((1 - shrinkage) * within + shrinkage * sphere)
    mixing = (counts + 0.1) / (counts + 0.1).sum(1, keepdims=True)
    bias = np.log(mixing) - (weights * means).sum(2) / 2
    return Mixture(weights.astype(np.float32), bias.astype(np.float32))


def best_settings(params: Any, train: Corpus, held_out: Corpus, seed: int) -> dict[str, Any]:
    """The `CANDIDATES` under which most held-out regions take a label that their document has."""
    test = _thinned(held_out, seed)
    x, n_labels = np.asarray(test.regions, np.float32), test.labels.n_words
    allowed = np.repeat(test.labels.presence(), np.diff(test.offsets), axis=0)

    def quality(tried: dict[str, Any]) -> float:
        weights, bias = map(np.asarray, fit(params, train, seed, **tried))
        sources = zip(weights, bias, strict=True)
        logs = np.stack([np.logaddexp.reduce(x @ w.T + b, 1) for w, b in sources], 1)
        # Regions that are likely to be background have no label to be right or wrong about.
        matters = softmax(logs, axis=1)[:, :n_labels].sum(1) + 1e-9
        is_right = allowed[np.arange(len(x)), logs[:, :n_labels].argmax(1)]
        return float(np.average(is_right, weights=matters)) if len(x) else 0.0

    return coordinate_search(CANDIDATES, quality, least_gain=5e-3)

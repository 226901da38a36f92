"""M3LDA's Gaussian labels, re-estimated to tell whether each label is anywhere in a picture.

A label's log-odds are log mean_n exp(w·x_n + b): its regions' mean likelihood ratio, which one
small object can raise. w starts at the label's mean, and a Normal prior keeps it near there.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import logsumexp
from jaxtyping import Array, Float

from mmtopics._utils.progress import progress
from mmtopics.corpus import Corpus, Counts
from mmtopics.inference.blocks import emission
from mmtopics.inference.drivers.chunking import prediction_chunks
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Data, Vectors, pad

_BATCH, _EPOCHS, _LEAST_STEPS, _MOST_REGIONS = 32, 4, 200, 256
# All three are for unit vectors.
_SHARPNESS, _PRECISION, _LEARNING_RATE = 15.0, 0.07, 0.3


class Linear(NamedTuple):
    """A linear score of a region's vector for each label."""

    weights: Float[Data, "labels dimensions"]
    bias: Float[Data, " labels"]

    def __call__(self, x: Float[Array, "documents width dimensions"]) -> Array:
        """Score each region for each label: w·x + b."""
        return dot(x, self.weights.T) + self.bias[None, None]


def _log_odds(detectors: Linear, regions: Vectors) -> Float[Array, "documents labels"]:
    x = emission.values(regions)
    unit = x * jax.lax.rsqrt(jnp.maximum((x**2).sum(-1, keepdims=True), 1e-12))
    # The tiny constant is for a document without regions: its padding then counts, and since those
    # vectors are 0 its log-odds are the bias.
    share = regions.weights + 1e-30
    share /= share.sum(1, keepdims=True)
    return logsumexp(detectors(unit) + jnp.log(share)[..., None], axis=1)


@jax.jit
def _step(
    start: Linear,
    carry: tuple[Linear, Any],
    regions: Vectors,
    truth: Float[Array, "documents labels"],
    rate: Any,
    n_documents: Any,
) -> tuple[Linear, Any]:
    def loss(detectors: Linear) -> Array:
        odds, is_known = _log_odds(detectors, regions), truth >= 0
        misfit = (is_known * optax.sigmoid_binary_cross_entropy(odds, truth)).sum()
        drift = ((detectors.weights - start.weights) ** 2).sum()
        return jnp.asarray(misfit / len(truth) + _PRECISION * drift / (2 * n_documents))

    updates, moments = optax.adam(rate).update(jax.grad(loss)(carry[0]), carry[1])
    return optax.apply_updates(carry[0], updates), moments


def fit(
    unit_means: Float[np.ndarray, "labels dimensions"],
    corpus: Corpus,
    seed: int,
    task: str,
    verbose: bool,
    targets: Float[np.ndarray, "documents labels"] | None = None,
) -> Linear:
    """Train the detectors by Adam on minibatches. A long document's regions are sampled.

    `targets` replaces the corpus's labels by probabilities, with −1 for one to leave out.
    """
    rng, lengths = np.random.default_rng(seed), corpus.region_totals()
    pictured, width = np.flatnonzero(lengths), min(lengths.max(), _MOST_REGIONS)
    frequency = (corpus.labels.word_totals() + 0.1) / len(corpus)
    bias = np.log(frequency) - _SHARPNESS * np.square(unit_means).sum(1) / 2 - 2
    start = jax.tree.map(lambda a: np.asarray(a, np.float32), Linear(_SHARPNESS * unit_means, bias))
    n_steps = max(_LEAST_STEPS, _EPOCHS * len(pictured) // _BATCH) if len(pictured) else 0
    start = jax.device_put(start)
    carry = start, optax.adam(0.0).init(start)
    schedule = optax.cosine_decay_schedule(_LEARNING_RATE, n_steps or 1)
    rates = np.asarray(schedule(np.arange(n_steps)))
    truth, corpus = corpus.labels, _regions_only(corpus)
    with progress(task, n_steps, shown=verbose) as report:
        for step in range(n_steps):
            chosen = corpus[rows := rng.choice(pictured, _BATCH)]
            kept = np.concatenate([rng.permutation(n) < width for n in chosen.region_totals()])
            regions = pad(chosen._keep_regions(kept), room=np.array([width, 0, 0])).regions
            wanted = truth.take(rows).presence() if targets is None else targets[rows]
            wanted = wanted.astype(np.float32)
            carry = _step(start, carry, regions, wanted, rates[step], len(pictured))
            report(step + 1)
    return Linear(*jax.device_get(carry[0]))


def _regions_only(corpus: Corpus) -> Corpus:
    no_labels = Counts.empty(len(corpus))
    return replace(corpus, labels=no_labels, tags={}, places=None, label_priors=None)


_jitted_log_odds = jax.jit(_log_odds)


def log_odds(detectors: Linear, corpus: Corpus) -> Float[np.ndarray, "documents labels"]:
    """The log-odds that each label is somewhere in each picture."""
    found, detectors = np.empty((len(corpus), len(detectors.bias))), jax.device_put(detectors)
    for rows, batch in prediction_chunks(_regions_only(corpus), False, len(detectors.bias)):
        found[rows] = np.asarray(_jitted_log_odds(detectors, batch.regions))[: len(rows)]
    return found

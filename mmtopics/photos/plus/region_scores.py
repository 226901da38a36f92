"""M3LDA's region part, re-estimated to label regions rather than to explain them.

The M-step is a ridge regression from regions to their responsibilities, so each label learns from
the regions that are not its own too. This has no bound, and runs for a few passes only.

In prediction, scores spread between nearby patches of like colour, which draws a label back to its
object's edge. In training that would wear small objects away, a little more at each pass.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import softmax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference.blocks import emission, label_slots, lda
from mmtopics.inference.blocks.emission import Sums
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.predictors import five_steps_expected
from mmtopics.inference.predictors.five_steps import Settings, as_prediction, item_likelihoods
from mmtopics.inference.protocol import Info, Kernel, Prediction, as_arrays
from mmtopics.models.batch import Batch, Sizes, Vectors
from mmtopics.models.m3lda import Params, Priors
from mmtopics.photos.plus.detectors import Linear

PASSES = 5
# Spreading needs memory for each pair of patches, so it is skipped for longer documents.
MAX_SPREAD_REGIONS = 1024
# The distance in patches, and in each part of the colour, at which neighbours stop being alike.
_REACH = 2.5, 2.5, 8.5, 6.0, 6.0, 6.0
# Touching patches count a little whatever their colours, or an odd patch would have no neighbour.
_TOUCH, _TOUCH_REACH = 0.1, 0.7
_SPREAD, _SPREAD_STEPS, _MIX_STEPS, _RIDGE = 0.75, 5, 4, 0.1
_LEAST_EXPLAINED = 1e-3

Scores = Float[Array, "documents width choices"]


class Global(NamedTuple):
    """The kernel's global state: the scorer, κ, η, and the power that `global_step` levels by."""

    # Its output approximates a region's responsibility. Times κ, it serves as a log-likelihood.
    params: Linear
    concentration: Any
    eta: Any
    levelling: Any


class Stats(NamedTuple):
    """The regression's sufficient statistics: each label's sums, and the regions' squares."""

    by_label: Sums
    squares: Float[Array, " dimensions"]


def spread(scores: Scores, regions: Vectors) -> Scores:
    """Each patch keeps a quarter of its own scores, and takes the rest from its neighbours."""
    width = scores.shape[1]
    if regions.places is None or not 1 < width <= MAX_SPREAD_REGIONS:
        return scores
    places = jnp.asarray(regions.places, scores.dtype)
    gaps = [(column[:, :, None] - column[:, None]) ** 2 for column in jnp.unstack(places, axis=-1)]
    alike = jnp.exp(-sum(gap / (2 * reach**2) for gap, reach in zip(gaps, _REACH, strict=True)))
    touching = _TOUCH * jnp.exp(-(gaps[0] + gaps[1]) / (2 * _TOUCH_REACH**2))
    ties = jnp.where(jnp.eye(width)[None], 1e-9, (alike + touching) * regions.weights[:, None])
    ties /= ties.sum(-1, keepdims=True)

    def step(_: Array, current: Scores) -> Scores:
        return (1 - _SPREAD) * scores + _SPREAD * dot(ties, current)

    return jnp.asarray(jax.lax.fori_loop(0, _SPREAD_STEPS, step, scores))


def init_global(
    means: Array, concentration: Any, eta: Any, levelling: Any, key: PRNGKeyArray, sizes: Sizes
) -> Global:
    """Start from the scorer that reproduces the Gaussian labels' log-likelihoods."""
    start = Linear(means / concentration, -(means**2).sum(1) / (2 * concentration))
    return Global(start, *as_arrays((concentration, eta, levelling)))


def init_local(key: PRNGKeyArray, state: Global, batch: Batch) -> tuple[()]:
    """Keep no state for a document: each pass finds its responsibilities afresh."""
    return ()


def local_step(
    key: PRNGKeyArray, state: Global, local: tuple[()], batch: Batch
) -> tuple[tuple[()], Stats, Info]:
    """Share each region among its document's labels, and sum the regression's statistics."""
    regions, (weights, bias), slots = batch.regions, state.params, batch.labels
    assert isinstance(regions, Vectors)
    x = emission.values(regions)
    logs = state.concentration * (dot(x, weights[slots.ids].mT) + bias[slots.ids][:, None])
    prior = mix = label_slots.slot_prior(Priors(eta=state.eta), batch)
    for _ in range(_MIX_STEPS):
        q = softmax(logs + lda.safe_log(mix)[:, None])
        mix = prior + lda.totals(q, regions)
    by_label = emission.slot_counts(q, regions, slots, weights.shape)
    assert isinstance(by_label, Sums)
    squares = lda.totals(x**2, regions).sum(0)
    return (), Stats(by_label, squares), Info(lda.totals(q * logs, regions).sum(-1))


def global_step(key: PRNGKeyArray, state: Global, stats: Stats) -> Global:
    """Solve the ridge regression from regions to their responsibilities.

    The regions lie on their principal axes, so their covariance is taken as diagonal. On its own
    regions a label scores about its R², which is small if it is rare or varied. Its weights are
    divided by (2R²)^levelling, or common labels would take those regions.
    """
    total = jnp.maximum(stats.by_label.regions.sum(), 1)
    share, mean = stats.by_label.regions / total, stats.by_label.vectors.sum(0) / total
    variance = jnp.maximum(stats.squares / total - mean**2, 0)
    covariance = stats.by_label.vectors / total - share * mean[None]
    weights = covariance / (variance + _RIDGE * variance.mean() + 1e-6)[None]
    explained = (weights * covariance).sum(1, keepdims=True) / (share * (1 - share) + 1e-12)
    weights /= (2 * jnp.maximum(explained, _LEAST_EXPLAINED)) ** state.levelling
    return state._replace(params=Linear(weights, share[:, 0] - dot(weights, mean)))


def params(state: Global) -> Linear:
    """The scorer, which is all that this kernel learns."""
    return state.params


def predict(
    scorer: Callable[[Array], Array],
    concentration: Any,
    settings: Settings,
    keys: Key[Array, " documents"],
    params: Params,
    batch: Batch,
) -> Prediction:
    """M3LDA's five steps, with these scores for the regions' likelihoods."""
    assert isinstance(batch.regions, Vectors)
    logs = concentration * spread(scorer(emission.values(batch.regions)), batch.regions)
    likelihoods = item_likelihoods(settings, params, batch, logs)
    found = five_steps_expected.from_likelihoods(settings, params, batch, likelihoods)
    return as_prediction(params, *found)


def kernel(means: Any, concentration: float, eta: Any, levelling: float) -> Kernel:
    """A kernel that trains only the scorer. `RegionModel.label_items` does the predicting."""
    start = Partial(init_global, means, concentration, eta, levelling)
    return Kernel(start, init_local, local_step, global_step, params, predict)  # type: ignore[arg-type]

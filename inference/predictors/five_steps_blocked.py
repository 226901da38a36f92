"""M3LDA's five-step prediction, with all of a document's regions and tags drawn at once.

Eq. 5 and 6 integrate out θ′, and steps 3 and 4 integrate out θ, which ties each token to the one
before. Here both are drawn instead, as in `m3lda_gibbs`, so that a sweep is a few large operations.
Steps 1 and 2 keep the paper's stationary distribution. Steps 3 and 4 take the topics' expected
counts under the drawn θ, since step 5 reads nothing else of them.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference.blocks import label_slots
from mmtopics.inference.blocks.sweeps import UNASSIGNED, count_assignments
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import dot, stored
from mmtopics.inference.predictors.five_steps import (
    Settings,
    as_prediction,
    item_likelihoods,
    label_proportions,
    mix_prior,
)
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch
from mmtopics.models.m3lda import Params

PerChain = Float[Array, "documents chains _"]
# So many labels are written out in the compiled code.
_BLOCK = 16


class _State(NamedTuple):
    label_counts: PerChain
    topic_counts: PerChain
    # Sums since burn-in: of the counts and α′ in eq. 4, and of each item's chances ÷ likelihood.
    counts: PerChain
    priors: PerChain
    items: tuple[Float[Array, "documents _ sources"], ...]


def predict(
    settings: Settings, keys: Key[Array, " documents"], params: Params, batch: Batch
) -> Prediction:
    """Eq. 4, with each count replaced by the sum of the conditionals that it was drawn from."""
    (n_topics, n_labels), n_sources = params.label_topics.shape, len(params.visual_topics)
    likelihoods = item_likelihoods(settings, params, batch)
    by_label = [own.transpose(2, 0, 1) for own in likelihoods]
    present = [jnp.asarray(items.weights)[:, None] for items in (batch.regions, *batch.tags)]
    token_weights = [w[..., None] for w in label_slots.token_weights(settings.tag_weights, batch)]

    def step_five(topic_counts: PerChain) -> PerChain:
        of_chain = partial(mix_prior, settings, params, own_xi=batch.label_prior)
        return jax.vmap(of_chain, 1, 1)(topic_counts)

    def five_steps(sweep: Array, state: _State) -> _State:
        own_keys = jax.vmap(
            lambda key: jax.random.split(jax.random.fold_in(key, sweep), 1 + len(present)), 0, 1
        )(keys)
        prior, is_kept = step_five(state.topic_counts), sweep >= settings.burn_in
        shapes = [state.label_counts + prior, state.topic_counts + params.alpha[None, None]]
        drawn, theta = jax.vmap(_proportions)(own_keys[0], *shapes)
        # A first draw of θ′ would hide the labels of little prior weight, whatever the evidence.
        first = prior / jnp.maximum(prior.sum(-1, keepdims=True), 1e-30)
        mix = jnp.where(sweep == 0, first, drawn)
        label_counts = words = jnp.zeros_like(mix)
        counts, items = state.counts, list(state.items)
        # Steps 1 and 2: a label for each region, then for each tag.
        for m, weights in enumerate(present):
            if not weights.size:
                continue
            totals = jnp.maximum(dot(mix, likelihoods[m].mT), 1e-30)
            u = jax.vmap(partial(draws.uniform, shape=totals.shape[1:]))(own_keys[1 + m])
            own = _draw_counts(u * totals, mix, by_label[m], weights)
            words, label_counts = words + own, label_counts + token_weights[m] * own
            ratios = stored(is_kept * weights / totals)
            counts += token_weights[m] * mix * stored(dot(ratios, likelihoods[m]))
            items[m] += dot(ratios.mT, mix)
        # Steps 3 and 4: those labels are the words of an LDA document.
        ratios = words[..., :n_labels] / jnp.maximum(dot(theta, params.label_topics), 1e-30)
        topic_counts = theta * dot(ratios, params.label_topics.T)
        priors = state.priors + is_kept * step_five(topic_counts)
        return _State(label_counts, topic_counts, counts, priors, tuple(items))

    nothing = jnp.zeros((len(keys), settings.n_chains, n_sources))
    no_topics = jnp.zeros((len(keys), settings.n_chains, n_topics))
    start = _State(nothing, no_topics, nothing, nothing, tuple(map(jnp.zeros_like, likelihoods)))
    end = jax.lax.fori_loop(0, settings.burn_in + settings.n_sweeps, five_steps, start)
    items = [sums * likelihood for sums, likelihood in zip(end.items, likelihoods, strict=True)]
    items = [own / jnp.maximum(own.sum(-1, keepdims=True), 1e-30) for own in items]
    return as_prediction(params, label_proportions(end.counts.sum(1), end.priors.sum(1)), items)


def _proportions(key: PRNGKeyArray, of_labels: Array, of_topics: Array) -> tuple[Array, Array]:
    """One document's θ′ and θ, in each of its chains."""
    is_possible = of_labels > 0
    mix, theta = draws.dirichlets(key, [jnp.where(is_possible, of_labels, 1e-30), of_topics])
    return mix * is_possible, theta


def _draw_counts(
    targets: PerChain, mix: PerChain, by_label: Float[Array, "sources documents _"], weights: Array
) -> PerChain:
    """Give each item the label at which its odds, added up, reach its target. Count the labels."""
    n_blocks, flat = -(-len(by_label) // _BLOCK), (-1, targets.shape[-1])
    tables, missing = (mix.transpose(2, 0, 1), by_label), -len(by_label) % _BLOCK
    padded = (jnp.pad(table, ((0, missing), (0, 0), (0, 0))) for table in tables)
    blocks = (table.reshape(n_blocks, _BLOCK, *table.shape[1:]) for table in padded)

    # An item's one number is what is left of its target, or once that is reached, −1 − its label.
    def add_block(left: Array, block: Any) -> tuple[Array, None]:
        first, shares, likelihoods = block
        total, passed = jnp.zeros_like(left), first.astype(left.dtype)
        for share, likelihood in zip(jnp.unstack(shares), jnp.unstack(likelihoods), strict=True):
            total += share[..., None] * likelihood[:, None]
            passed += total < left
        return jnp.where(left < 0, left, jnp.where(total < left, left - total, -1 - passed)), None

    left, _ = jax.lax.scan(add_block, targets, (_BLOCK * jnp.arange(n_blocks), *blocks))
    # Rounding may leave a target unreached, and that item then sits out this sweep.
    labels = jnp.where(left < 0, -1 - left, UNASSIGNED).astype(jnp.int32).reshape(flat)
    weights = jnp.broadcast_to(weights, targets.shape).reshape(flat)
    return count_assignments(labels, weights, len(by_label)).reshape(mix.shape)

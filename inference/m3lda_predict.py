"""M3LDA's five-step prediction (section 3.3 of the paper), averaged over sweeps and chains.

It is a heuristic: α′ changes between sweeps, so the chain has no stated target unless η = 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference import draws, emission, gibbs
from mmtopics.inference.emission import dot
from mmtopics.inference.gibbs import Chain
from mmtopics.inference.kernel import Prediction
from mmtopics.models.batch import Batch
from mmtopics.models.m3lda import Params

# One row for each chain of each document.
PerLabel = Float[Array, "rows labels"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    eta: Any = 20.0
    # One number, or one for each label.
    xi: Any = 0.01
    n_sweeps: Any = 30
    burn_in: Any = 10
    n_chains: int = field(default=4, metadata={"static": True})


class _State(NamedTuple):
    labels: tuple[Chain, ...]  # v, then each g
    topics: tuple[Chain, ...]  # z for each of those labels
    label_prior: PerLabel  # α′
    # Sums since burn-in, of eq. 4's numerator and of each region's eq. 5.
    shares: PerLabel
    regions: Float[Array, "rows width labels"]


def label_prior(
    settings: Settings, params: Params, topic_counts: Float[Array, "rows topics"]
) -> PerLabel:
    """Step 5: α′ = η (φ(y) × θ) + ξ."""
    theta = topic_counts + params.alpha[None]
    expected = dot(theta / theta.sum(-1, keepdims=True), params.label_topics)
    return jnp.asarray(settings.eta * expected + jnp.reshape(settings.xi, (1, -1)))


def predict(
    settings: Settings, keys: Key[Array, " documents"], params: Params, batch: Batch
) -> Prediction:
    """Eq. 4, with each count replaced by the sum of the conditionals that it was drawn from."""
    n_chains, (n_topics, n_labels) = settings.n_chains, params.label_topics.shape
    modalities, tables = (batch.regions, *batch.tags), (params.visual_topics, *params.tag_topics)
    likelihoods = [emission.likelihood(*pair)[0] for pair in zip(tables, modalities, strict=True)]
    present = [jnp.repeat(items.weights, n_chains, axis=0) for items in modalities]

    def five_steps(sweep: Array, state: _State) -> _State:
        label_keys, topic_keys = jax.vmap(
            lambda key: jax.random.split(jax.random.fold_in(key, sweep)), out_axes=1
        )(keys)
        shares, regions = (
            jnp.where(sweep == settings.burn_in, 0, sums) for sums in (state.shares, state.regions)
        )
        # Steps 1 and 2: a label for each region (eq. 5), then for each tag (eq. 6).
        labels, expected, regions = _sweep_modalities(
            label_keys,
            present,
            state.labels,
            state.label_prior,
            lambda m, n: jnp.repeat(likelihoods[m][:, n], n_chains, axis=0),
            regions,
        )
        # Steps 3 and 4: those labels are the words of an LDA document.
        topics, _, _ = _sweep_modalities(
            topic_keys,
            present,
            state.topics,
            params.alpha[None],
            lambda m, n: params.label_topics.T[labels[m].assignments[:, n]],
        )
        prior = label_prior(settings, params, jnp.stack([c.counts for c in topics]).sum(0))
        return _State(labels, topics, prior, shares + expected + prior, regions)

    n_rows = len(keys) * n_chains
    start = _State(
        tuple(Chain.empty(weights.shape, n_labels) for weights in present),
        tuple(Chain.empty(weights.shape, n_topics) for weights in present),
        label_prior(settings, params, jnp.zeros((n_rows, n_topics))),
        jnp.zeros((n_rows, n_labels)),
        jnp.zeros((*present[0].shape, n_labels)),
    )
    end = jax.lax.fori_loop(0, settings.burn_in + settings.n_sweeps, five_steps, start)

    def pooled(sums: Array) -> Array:
        over_chains = sums.reshape(len(keys), n_chains, *sums.shape[1:]).sum(1)
        return over_chains / jnp.maximum(over_chains.sum(-1, keepdims=True), 1e-30)

    return Prediction(pooled(end.shares), pooled(end.regions))


def _sweep_modalities(
    keys: Key[Array, " documents"],
    present: Sequence[Float[Array, "rows _"]],
    chains: tuple[Chain, ...],
    prior: Float[Array, "#rows choices"],
    likelihood_at: Callable[[int, Array], Float[Array, "rows choices"]],
    kept: Any = None,
) -> tuple[tuple[Chain, ...], Float[Array, "rows choices"], Any]:
    """Redraw each modality with the others held still. `kept` sums the first one's conditionals."""
    updated, expected = list(chains), jnp.zeros_like(chains[0].counts)
    for m, weights in enumerate(present):
        rest = prior + sum(chain.counts for i, chain in enumerate(updated) if i != m)

        def conditional_at(n: Array, others: Array, m: int = m, rest: Array = rest) -> Array:
            return gibbs.conditional(others + rest, likelihood_at(m, n))

        u = _uniforms(keys, m, weights.shape)
        updated[m], counts, seen = gibbs.sweep(
            u, weights, updated[m], conditional_at, None if m else kept
        )
        expected, kept = expected + counts, kept if m else seen
    return tuple(updated), expected, kept


def _uniforms(
    keys: Key[Array, " documents"], modality: int, shape: tuple[int, ...]
) -> Float[Array, "rows width"]:
    each = shape[0] // len(keys), shape[1]

    def for_document(key: PRNGKeyArray) -> Array:
        return draws.uniform(jax.random.fold_in(key, modality), each)

    return jax.vmap(for_document)(keys).reshape(shape)

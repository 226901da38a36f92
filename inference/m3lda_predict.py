"""M3LDA's five-step prediction (section 3.3 of the paper), averaged over sweeps and chains.

It is a heuristic: α′ changes between sweeps, so the chain has no stated target unless η = 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference import emission, gibbs, label_slots
from mmtopics.inference.emission import dot
from mmtopics.inference.gibbs import Chain
from mmtopics.inference.kernel import Prediction
from mmtopics.inference.uniforms import uniform
from mmtopics.models.batch import Batch, Data, Words
from mmtopics.models.m3lda import Params, Priors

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
    tag_weights: Any = None


class _State(NamedTuple):
    labels: tuple[Chain, ...]  # v, then each g
    topics: tuple[Chain, ...]  # z for each of those labels
    label_prior: PerLabel  # α′
    # Sums since burn-in, of eq. 4's numerator and of each region's eq. 5 and tag's eq. 6.
    shares: PerLabel
    items: tuple[Float[Array, "rows _ labels"], ...]


def label_prior(
    settings: Settings,
    params: Params,
    topic_counts: Float[Array, "rows topics"],
    own_xi: Float[Data, "rows labels"] | None,
) -> PerLabel:
    """Step 5: α′ = η (φ(y) × θ) + ξ, where ξ has a common part and the document's own."""
    theta = topic_counts + params.alpha[None]
    expected = dot(theta / theta.sum(-1, keepdims=True), params.label_topics)
    xi = jnp.reshape(settings.xi, (1, -1)) + (0 if own_xi is None else own_xi)
    return jnp.asarray(settings.eta * expected + xi)


def explain(
    predict: Callable[..., Prediction],
    eta: Any,
    settings: Settings,
    keys: Key[Array, " documents"],
    params: Params,
    batch: Batch,
) -> Prediction:
    """`predict` with α′ held at its value in training: η shared among the document's labels."""
    rows, own = jnp.arange(len(keys))[:, None], jnp.zeros((len(keys), len(params.visual_topics)))
    own = own.at[rows, batch.labels.ids].add(label_slots.slot_prior(Priors(eta=eta), batch))
    return predict(
        replace(settings, eta=0.0, xi=0.0), keys, params, batch._replace(label_prior=own)
    )


def item_likelihoods(
    settings: Settings, params: Params, batch: Batch, region_logs: Array | None = None
) -> list[Float[Array, "documents _ labels"]]:
    """Up to a factor for each item. `region_logs` takes the place of the regions' own."""
    regions, *tags = zip(label_slots.word_topics(params), (batch.regions, *batch.tags), strict=True)
    of_tags = [emission.likelihood(*pair)[0] for pair in tags]
    if region_logs is None and isinstance(batch.regions, Words):
        return [emission.likelihood(*regions)[0], *of_tags]
    logs = emission.log_likelihood(*regions) if region_logs is None else region_logs
    # Beside a label that the prior rules out, all the others could underflow.
    nothing = jnp.zeros((len(logs), params.alpha.size))
    possible = label_prior(settings, params, nothing, batch.label_prior) > 0
    logs = jnp.where(possible[:, None], logs, -1e30)
    return [jnp.exp(logs - logs.max(-1, keepdims=True)), *of_tags]


def predict(
    settings: Settings, keys: Key[Array, " documents"], params: Params, batch: Batch
) -> Prediction:
    """Eq. 4, with each count replaced by the sum of the conditionals that it was drawn from."""
    n_chains, (n_topics, n_labels) = settings.n_chains, params.label_topics.shape
    likelihoods = item_likelihoods(settings, params, batch)
    present, emphases, own_xi = jax.tree.map(
        lambda leaf: jnp.repeat(leaf, n_chains, axis=0),
        (
            [items.weights for items in (batch.regions, *batch.tags)],
            label_slots.emphases(settings.tag_weights, batch),
            batch.label_prior,
        ),
    )

    def five_steps(sweep: Array, state: _State) -> _State:
        label_keys, topic_keys = jax.vmap(
            lambda key: jax.random.split(jax.random.fold_in(key, sweep)), out_axes=1
        )(keys)
        shares, items = jax.tree.map(
            lambda sums: jnp.where(sweep == settings.burn_in, 0, sums), (state.shares, state.items)
        )
        # Steps 1 and 2: a label for each region (eq. 5), then for each tag (eq. 6).
        labels, expected, items = _sweep_modalities(
            label_keys,
            present,
            state.labels,
            state.label_prior,
            lambda m, n: jnp.repeat(likelihoods[m][:, n], n_chains, axis=0),
            emphases,
            items,
        )
        # Steps 3 and 4: those labels are the words of an LDA document.
        topics, _, _ = _sweep_modalities(
            topic_keys,
            present,
            state.topics,
            params.alpha[None],
            lambda m, n: params.label_topics.T[labels[m].assignments[:, n]],
            [1] * len(present),
            [None] * len(present),
        )
        topic_counts = jnp.stack([chain.counts for chain in topics]).sum(0)
        prior = label_prior(settings, params, topic_counts, own_xi)
        return _State(labels, topics, prior, shares + expected + prior, items)

    n_rows = len(keys) * n_chains
    start = _State(
        tuple(Chain.empty(weights.shape, n_labels) for weights in present),
        tuple(Chain.empty(weights.shape, n_topics) for weights in present),
        label_prior(settings, params, jnp.zeros((n_rows, n_topics)), own_xi),
        jnp.zeros((n_rows, n_labels)),
        tuple(jnp.zeros((*weights.shape, n_labels)) for weights in present),
    )
    end = jax.lax.fori_loop(0, settings.burn_in + settings.n_sweeps, five_steps, start)

    def pooled(sums: Array) -> Array:
        over_chains = sums.reshape(len(keys), n_chains, *sums.shape[1:]).sum(1)
        return over_chains / jnp.maximum(over_chains.sum(-1, keepdims=True), 1e-30)

    regions, *tags = map(pooled, end.items)
    return Prediction(pooled(end.shares), regions, tuple(tags))


def _sweep_modalities(
    keys: Key[Array, " documents"],
    present: Sequence[Float[Array, "rows _"]],
    chains: tuple[Chain, ...],
    prior: Float[Array, "#rows choices"],
    likelihood_at: Callable[[int, Array], Float[Array, "rows choices"]],
    emphases: Sequence[Any],
    kept: Sequence[Any],
) -> tuple[tuple[Chain, ...], Float[Array, "rows choices"], Any]:
    """Redraw each modality with the others held still. `kept` sums each one's conditionals."""
    updated, expected, kept = list(chains), jnp.zeros_like(chains[0].counts), list(kept)
    for m, weights in enumerate(present):
        rest = prior + sum(emphases[i] * c.counts for i, c in enumerate(updated) if i != m)

        def conditional_at(n: Array, others: Array, m: int = m, rest: Array = rest) -> Array:
            return gibbs.conditional(emphases[m] * others + rest, likelihood_at(m, n))

        u = _uniforms(keys, m, weights.shape)
        updated[m], counts, kept[m] = gibbs.sweep(u, weights, updated[m], conditional_at, kept[m])
        expected += emphases[m] * counts
    return tuple(updated), expected, tuple(kept)


def _uniforms(
    keys: Key[Array, " documents"], modality: int, shape: tuple[int, ...]
) -> Float[Array, "rows width"]:
    each = shape[0] // len(keys), shape[1]

    def for_document(key: PRNGKeyArray) -> Array:
        return uniform(jax.random.fold_in(key, modality), each)

    return jax.vmap(for_document)(keys).reshape(shape)

"""M3LDA's five-step prediction (section 3.3 of the paper), averaged over sweeps and chains."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference import draws, emission, gibbs
from mmtopics.inference.emission import dot
from mmtopics.inference.gibbs import Chain
from mmtopics.inference.kernel import Prediction
from mmtopics.models.batch import Batch, Items
from mmtopics.models.m3lda import Params

PerLabel = Float[Array, "chains labels"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    # α′ = η (θ φ(y)) + ξ. With η = 0 the label topics play no part.
    eta: Any = 20.0
    xi: Any = 0.1
    n_sweeps: Any = 30
    burn_in: Any = 10
    n_chains: int = field(default=4, metadata={"static": True})


class _State(NamedTuple):
    labels: tuple[Chain, ...]  # v, then each g
    topics: tuple[Chain, ...]  # z for each of those labels
    label_prior: PerLabel  # α′


def predict(settings: Settings, keys: PRNGKeyArray, params: Params, batch: Batch) -> Prediction:
    """Eq. 4, with each count replaced by the sum of the conditionals that it was drawn from."""
    n_chains, n_documents = settings.n_chains, len(keys)
    n_topics, n_labels = params.label_topics.shape
    modalities: tuple[Items, ...] = (batch.regions, *batch.tags)
    likelihoods = [
        emission.likelihood(topics, items)[0]
        for topics, items in zip(
            (params.visual_topics, *params.tag_topics), modalities, strict=True
        )
    ]

    def for_chains(rows: Array) -> Array:
        return jnp.repeat(rows, n_chains, axis=0)

    present = [for_chains(jnp.asarray(items.weights)) for items in modalities]

    def uniforms(sweep: Array, stream: int, width: int) -> Float[Array, "chains width"]:
        def for_document(key: PRNGKeyArray) -> Array:
            key = jax.random.fold_in(jax.random.fold_in(key, sweep), stream)
            # Position leads, so a token's draws do not depend on how far its row is padded.
            return draws.uniform(key, (width, n_chains)).T

        return jax.vmap(for_document)(keys).reshape(-1, width)

    def label_prior(topic_counts: Array) -> PerLabel:
        """Step 5: α′ = η (φ(y) × θ) + ξ."""
        theta = topic_counts + params.alpha[None]
        theta /= theta.sum(-1, keepdims=True)
        return jnp.asarray(
            settings.eta * dot(theta, params.label_topics) + jnp.reshape(settings.xi, (1, -1))
        )

    def five_steps(sweep: Array, state: _State, kept: Array) -> tuple[_State, PerLabel, Array]:
        labels, topics, expected = list(state.labels), list(state.topics), []
        for m, weights in enumerate(present):  # Steps 1 and 2: eq. 5 and 6.
            rest = state.label_prior + sum(c.counts for i, c in enumerate(labels) if i != m)
            labels[m], counts, seen = gibbs.sweep(
                uniforms(sweep, 2 * m, weights.shape[1]),
                weights,
                labels[m],
                lambda n, others: gibbs.conditional(
                    others + rest, for_chains(likelihoods[m][:, n])
                ),  # noqa: B023
                kept if m == 0 else None,
            )
            kept = kept if seen is None else seen
            expected.append(counts)
        for m, weights in enumerate(present):  # Steps 3 and 4: LDA on the labels just drawn.
            rest = params.alpha[None] + sum(c.counts for i, c in enumerate(topics) if i != m)
            drawn = labels[m].assignments
            topics[m], _, _ = gibbs.sweep(
                uniforms(sweep, 2 * m + 1, weights.shape[1]),
                weights,
                topics[m],
                lambda n, others: gibbs.conditional(
                    others + rest, params.label_topics.T[drawn[:, n]]
                ),  # noqa: B023
            )
        prior = label_prior(jnp.asarray(sum(chain.counts for chain in topics)))
        return _State(tuple(labels), tuple(topics), prior), sum(expected) + prior, kept

    def advance(sweep: Array, carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, *sums = carry
        total, kept = (jnp.where(sweep == settings.burn_in, 0, value) for value in sums)
        state, shares, kept = five_steps(sweep, state, kept)
        return state, total + shares, kept

    n_rows = n_documents * n_chains
    start = _State(
        tuple(Chain.empty(weights.shape, n_labels) for weights in present),
        tuple(Chain.empty(weights.shape, n_topics) for weights in present),
        label_prior(jnp.zeros((n_rows, n_topics))),
    )
    sums = jnp.zeros((n_rows, n_labels)), jnp.zeros((*present[0].shape, n_labels))
    _, total, kept = jax.lax.fori_loop(
        0, settings.burn_in + settings.n_sweeps, advance, (start, *sums)
    )

    def pooled(sums: Array) -> Array:
        over_chains = sums.reshape(n_documents, n_chains, *sums.shape[1:]).sum(1)
        return over_chains / jnp.maximum(over_chains.sum(-1, keepdims=True), 1e-30)

    return Prediction(pooled(total), pooled(kept))

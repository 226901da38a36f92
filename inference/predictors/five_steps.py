"""M3LDA's five-step prediction as its paper has it, averaged over sweeps and chains.

Equation numbers are those of Nguyen, Zhan and Zhou (2013), whose section 3.3 gives the steps.
It is a heuristic: α′ changes between sweeps, so the chain has no known stationary distribution
unless η = 0.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.inference.blocks import emission, label_slots, sweeps
from mmtopics.inference.blocks.sweeps import Chain
from mmtopics.inference.numerics.arrays import dot, take
from mmtopics.inference.numerics.draws import uniform
from mmtopics.inference.protocol import Kernel, Prediction, traced
from mmtopics.models.batch import Batch, Data, Words
from mmtopics.models.m3lda import Params, Priors

# Any background components follow the labels.
PerLabel = Float[Array, "rows sources"]
# The same in the layout of a sweep.
PerChain = Float[Array, "sources chains documents"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    """The weights in step 5, and how long to sample. A kernel alone predicts with the defaults."""

    eta: Any = 20.0
    # ξ: one number, or one for each label.
    xi: Any = 0.01
    n_sweeps: int = field(default=30, metadata={"static": True})
    burn_in: int = field(default=10, metadata={"static": True})
    n_chains: int = field(default=4, metadata={"static": True})
    tag_weights: Any = None


class _State(NamedTuple):
    labels: tuple[Chain, ...]  # v, then each g
    topics: tuple[Chain, ...]  # z for each of those labels
    mix_prior: PerChain  # α′
    # Sums since burn-in: of the counts and α′ in eq. 4, and of each item's eq. 5 or eq. 6.
    counts: PerChain
    priors: PerChain
    items: tuple[Float[Array, "_ sources documents"], ...]


def label_proportions(counts: PerLabel, prior: PerLabel) -> PerLabel:
    """Eq. 4: θ′_y = (N(CLn)_y + N(TLn)_y + α′_y) / Σ_y of the same. `counts` is the first two."""
    weights = counts + prior
    return weights / jnp.maximum(weights.sum(-1, keepdims=True), 1e-30)


def region_conditional(
    other_regions: PerChain,
    tags: PerChain | int,
    prior: PerChain,
    likelihood: Float[Array, "sources 1 documents"],
) -> PerChain:
    """Eq. 5: p(v_i = y | ·) ∝ (N(CLn)_y without region i + N(TLn)_y + α′_y) Π_c φ(c)_yc^x_ic."""
    return (other_regions + (prior + tags)) * likelihood


def tag_conditional(
    other_tags: PerChain,
    regions: PerChain | int,
    prior: PerChain,
    likelihood: Float[Array, "sources 1 documents"],
) -> PerChain:
    """Eq. 6: p(g_i = y | ·) ∝ (N(TLn)_y without tag i + N(CLn)_y + α′_y) φ(t)_yt.

    Where there are several modalities of tags, `regions` counts the other modalities too.
    """
    return (other_tags + (prior + regions)) * likelihood


def mix_prior(
    settings: Settings,
    params: Params,
    topic_counts: Float[Array, "rows topics"],
    own_xi: Float[Data, "rows labels"] | None,
) -> PerLabel:
    """Step 5: α′ = η (φ(y) × θ) + ξ, where ξ has a common part and the document's own."""
    theta = topic_counts + params.alpha[None]
    expected = dot(theta / theta.sum(-1, keepdims=True), params.label_topics)
    xi = jnp.reshape(settings.xi, (1, -1)) + (0 if own_xi is None else own_xi)
    of_labels = jnp.asarray(settings.eta * expected + xi)
    if count := label_slots.n_background(params):
        return jnp.hstack([of_labels, label_slots.background_prior(of_labels, count)])
    return of_labels


def as_prediction(params: Params, mix: PerLabel, items: Sequence[Array]) -> Prediction:
    """Leave the background out of the shares, and make it one last column for the items."""
    if not label_slots.n_background(params):
        return Prediction(mix, items[0], tuple(items[1:]))
    n_labels = params.label_topics.shape[1]
    regions, *tags = (
        jnp.concatenate([own[..., :n_labels], own[..., n_labels:].sum(-1, keepdims=True)], -1)
        for own in items
    )
    shares = mix[:, :n_labels] / jnp.maximum(mix[:, :n_labels].sum(1, keepdims=True), 1e-30)
    return Prediction(shares, regions, tuple(tags))


def explain(
    predict: Callable[..., Prediction],
    eta: Any,
    settings: Settings,
    keys: Key[Array, " documents"],
    params: Params,
    batch: Batch,
) -> Prediction:
    """`predict` with α′ held at its value in training: η shared among the document's labels."""
    rows, own = jnp.arange(len(keys))[:, None], jnp.zeros((len(keys), params.label_topics.shape[1]))
    own = own.at[rows, batch.labels.ids].add(label_slots.slot_prior(Priors(eta=eta), batch))
    fixed = replace(settings, eta=0.0, xi=0.0)
    return predict(fixed, keys, params, batch._replace(label_prior=own))


def item_likelihoods(
    settings: Settings, params: Params, batch: Batch, region_logs: Array | None = None
) -> list[Float[Array, "documents _ sources"]]:
    """p(item | label) for the regions and each kind of tag, up to a factor for each item.

    If `region_logs` is given, it replaces the regions' log-likelihoods.
    """
    regions, *tags = zip(label_slots.word_topics(params), (batch.regions, *batch.tags), strict=True)
    of_tags = [emission.likelihood(*pair)[0] for pair in tags]
    if region_logs is None and isinstance(batch.regions, Words):
        return [emission.likelihood(*regions)[0], *of_tags]
    logs = emission.log_likelihood(*regions) if region_logs is None else region_logs
    # Mask the labels that the prior rules out. If one set the scale, the rest could underflow.
    nothing = jnp.zeros((len(logs), params.alpha.size))
    possible = mix_prior(settings, params, nothing, batch.label_prior) > 0
    logs = jnp.where(possible[:, None], logs, -1e30)
    return [jnp.exp(logs - logs.max(-1, keepdims=True)), *of_tags]


def predict(
    settings: Settings, keys: Key[Array, " documents"], params: Params, batch: Batch
) -> Prediction:
    """Eq. 4, with each count replaced by the sum of the conditionals that it was drawn from."""
    (n_topics, n_labels), n_sources = params.label_topics.shape, len(params.visual_topics)
    columns = settings.n_chains, len(keys)
    likelihoods = [own.transpose(1, 2, 0) for own in item_likelihoods(settings, params, batch)]
    present = [jnp.asarray(items.weights).T[:, None] for items in (batch.regions, *batch.tags)]
    token_weights = [w.T[None] for w in label_slots.token_weights(settings.tag_weights, batch)]

    def step_five(topic_counts: Float[Array, "topics chains documents"]) -> PerChain:
        def of_chain(counts: Array) -> Array:
            return mix_prior(settings, params, counts.T, batch.label_prior).T

        return jax.vmap(of_chain, 1, 1)(topic_counts)

    def five_steps(sweep: Array, state: _State) -> _State:
        label_keys, topic_keys = jax.vmap(
            lambda key: jax.random.split(jax.random.fold_in(key, sweep)), out_axes=1
        )(keys)
        counts, priors, items = jax.tree.map(
            lambda sums: jnp.where(sweep == settings.burn_in, 0, sums),
            (state.counts, state.priors, state.items),
        )

        def label_odds(m: int, n: Array, own: Array, others: Any) -> Array:
            equation = tag_conditional if m else region_conditional
            return equation(own, others, state.mix_prior, likelihoods[m][n][:, None])

        def topic_odds(m: int, n: Array, own: Array, others: Any) -> Array:
            label = labels[m].assignments[n].clip(0, n_labels - 1)
            likelihood = take(params.label_topics.ravel(), topic_starts + label[None])
            return jnp.asarray((own + (params.alpha[:, None, None] + others)) * likelihood)

        def tally(m: int, sums: Any, n: Array, chances: Array) -> Any:
            counts, items = sums[0] + token_weights[m] * chances, list(sums[1])
            items[m] = items[m].at[n].add(chances.sum(1))
            return counts, tuple(items)

        # Steps 1 and 2: a label for each region, then for each tag.
        labels, (counts, items) = _sweep_modalities(
            label_keys, present, state.labels, label_odds, token_weights, tally, (counts, items)
        )
        # Steps 3 and 4: those labels are the words of an LDA document.
        words, topics = present, state.topics
        if n_sources > n_labels:
            words, topics = _without_background(present, labels, topics, n_labels)
        topics, _ = _sweep_modalities(topic_keys, words, topics, topic_odds, [1] * len(words))
        prior = step_five(jnp.stack([chain.counts for chain in topics]).sum(0))
        return _State(labels, topics, prior, counts, priors + prior, items)

    topic_starts = n_labels * jnp.arange(n_topics, dtype=jnp.int32)[:, None, None]
    start = _State(
        tuple(Chain.empty((len(own), *columns), n_sources) for own in present),
        tuple(Chain.empty((len(own), *columns), n_topics) for own in present),
        step_five(jnp.zeros((n_topics, *columns))),
        jnp.zeros((n_sources, *columns)),
        jnp.zeros((n_sources, *columns)),
        tuple(map(jnp.zeros_like, likelihoods)),
    )
    end = jax.lax.fori_loop(0, settings.burn_in + settings.n_sweeps, five_steps, start)
    items = [sums / jnp.maximum(sums.sum(1, keepdims=True), 1e-30) for sums in end.items]
    mix = label_proportions(end.counts.sum(1).T, end.priors.sum(1).T)
    return as_prediction(params, mix, [own.transpose(2, 0, 1) for own in items])


def _without_background(
    present: Sequence[Array], labels: tuple[Chain, ...], topics: tuple[Chain, ...], n_labels: int
) -> tuple[list[Array], tuple[Chain, ...]]:
    """The weights of the items that now have a label, and the topics of only those."""
    words = [w * (own.assignments < n_labels) for w, own in zip(present, labels, strict=True)]
    return words, tuple(
        Chain.of(jnp.where(w > 0, own.assignments, sweeps.UNASSIGNED), w, len(own.counts))
        for w, own in zip(words, topics, strict=True)
    )


def with_prediction(
    kernel: Kernel, eta: Any, settings: Settings, steps: Callable[..., Prediction]
) -> Kernel:
    """An M3LDA kernel that predicts by these `steps`. `eta` is the η of training."""
    steps = traced(steps)
    return kernel._replace(
        predict=Partial(operator.call, steps, settings),
        explain=Partial(explain, steps, eta, settings),
    )


def _sweep_modalities(
    keys: Key[Array, " documents"],
    present: Sequence[Float[Array, "_ #chains documents"]],
    chains: tuple[Chain, ...],
    odds: Callable[[int, Array, Array, Any], Array],
    token_weights: Sequence[Any],
    tally: Callable[[int, Any, Array, Array], Any] = lambda m, sums, n, chances: sums,
    sums: Any = (),
) -> tuple[tuple[Chain, ...], Any]:
    """Redraw each modality with the others held fixed.

    `odds` takes the modality, the position, the counts of that modality's other tokens, and the
    counts of the other modalities. `tally` is as in `sweeps.sweep`, after the modality.
    """
    updated = list(chains)
    for m, weights in enumerate(present):
        rest = sum(token_weights[i] * c.counts for i, c in enumerate(updated) if i != m)

        def odds_at(n: Array, others: Array, m: int = m, rest: Any = rest) -> Array:
            return odds(m, n, token_weights[m] * others, rest)

        def for_document(key: PRNGKeyArray, m: int = m) -> Array:
            return uniform(jax.random.fold_in(key, m), (2, *chains[m].assignments.shape[:2]))

        u = jax.vmap(for_document, out_axes=-1)(keys)
        updated[m], sums = sweeps.sweep(u, weights, updated[m], odds_at, partial(tally, m), sums)
    return tuple(updated), sums

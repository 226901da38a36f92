"""How topics explain regions, labels and tags: the one place that knows the kinds of item."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.nn import logsumexp, softmax
from jaxtyping import Array, Float, Int, Num

from mmtopics.inference.blocks.dirichlet import TopicWeights
from mmtopics.inference.numerics.arrays import add_at, dot, row_sums, take
from mmtopics.models.batch import Bags, Data, Items, Vectors, Words

Topics = Float[Array, "topics words"]
PerTopic = Float[Array, "documents width topics"]
ItemSlots = Float[Array, "documents width slots"]


# Dense products beat gathers until the vocabulary is this many times a document's width.
DENSE_UP_TO = 24


class Sums(NamedTuple):
    """What each topic has emitted of continuous regions."""

    vectors: Topics  # Σ_n φ_nk x_n
    regions: Float[Array, "topics 1"]  # Σ_n φ_nk


# The sufficient statistics of a table of topics. For words they are counts.
TopicStats = Num[Array, "topics words"] | Sums


def _ids(items: Words | Bags) -> Int[Data, "..."]:
    """The items' words. Only a model that is generating them has none."""
    assert items.ids is not None
    return items.ids


def _cells(table_width: int, topic: Int[Data, "..."], ids: Int[Data, "..."]) -> Array:
    """Where each topic's word lies in a flattened table."""
    return jnp.asarray(topic * table_width + ids)


def values(items: Vectors) -> Float[Array, "documents width dimensions"]:
    """The regions' vectors in working precision. A batch stores them in half precision."""
    return jnp.asarray(items.values, items.weights.dtype)


def _normal(
    means: Float[Array, "#documents choices dimensions"], items: Vectors
) -> Float[Array, "documents width choices"]:
    """log Normal(x; μ, I) = x·μ − |μ|²/2 − |x|²/2 − (D/2) log 2π."""
    x = values(items)
    own = (x**2).sum(-1, keepdims=True) + x.shape[-1] * jnp.log(2 * jnp.pi)
    products = dot(x, means[0].T if len(means) == 1 else means.mT)
    return products - ((means**2).sum(-1)[:, None] + own) / 2


def log_likelihood(topics: Topics, items: Items) -> PerTopic:
    """log p(item | topic), for one copy of every item under every topic.

    Args:
        topics: Topics × words, or topics × dimensions for vectors.
        items: A batch's regions, labels, or one modality of its tags.

    Returns:
        Documents × positions × topics. Multiply it by `items.weights` before adding over positions.
    """
    if isinstance(items, Vectors):
        return _normal(topics[None], items)
    by_word = jnp.log(topics).T[_ids(items)]
    return (by_word * items.counts[..., None]).sum(-2) if isinstance(items, Bags) else by_word


def likelihood(topics: Topics, items: Items) -> tuple[PerTopic, Float[Array, "documents width"]]:
    """p(item | topic) divided by a factor for each item, and the logarithm of that factor."""
    if isinstance(items, Words):
        return topics.T[_ids(items)], jnp.zeros(items.weights.shape)
    return _rescaled(log_likelihood(topics, items))


def slot_log_likelihood(topics: Topics, items: Items, slots: Words) -> ItemSlots:
    """`log_likelihood` for only the topics that each document lists in `slots`."""
    if isinstance(items, Vectors):
        return _normal(topics[_ids(slots)], items)
    if isinstance(items, Words):
        return jnp.log(topics)[_ids(slots)[:, None], _ids(items)[..., None]]
    by_word = jnp.log(topics)[_ids(slots)[:, None, None], _ids(items)[..., None]]
    return (by_word * items.counts[..., None]).sum(-2)


def slot_likelihood(
    topics: Topics, items: Items, slots: Words
) -> tuple[ItemSlots, Float[Array, "documents width"]]:
    """`likelihood` for only the topics that each document lists in `slots`."""
    if isinstance(items, Words):
        return topics[_ids(slots)[:, None], _ids(items)[..., None]], jnp.zeros(items.weights.shape)
    logs = slot_log_likelihood(topics, items, slots)
    return _rescaled(jnp.where(slots.weights[:, None] > 0, logs, -1e30))


def slot_columns(topics: Topics, items: Items, slots: Words) -> list[Array]:
    """`slot_likelihood` as one documents × width array for each slot.

    For words each is a plain look-up, which XLA need not store.
    """
    if not isinstance(items, Words):
        return list(jnp.unstack(slot_likelihood(topics, items, slots)[0], axis=-1))
    labels = jnp.unstack(jnp.asarray(_ids(slots))[:, None], axis=-1)
    return [take(topics.ravel(), _cells(topics.shape[1], label, _ids(items))) for label in labels]


def _rescaled(logs: Float[Array, "documents width choices"]) -> tuple[Array, Array]:
    peak = logs.max(-1)
    return jnp.exp(logs - peak[..., None]), peak


def expected_counts(
    responsibilities: Float[Array, "documents _ topics"], items: Items, n_words: int
) -> TopicStats:
    """Σ_n φ_nk x_nc: how often each topic is expected to have emitted each word.

    Args:
        responsibilities: φ, as documents × positions × topics, or as documents × 1 × topics if a
            document's items share one topic.
        items: A batch's regions, labels, or one modality of its tags. Padding adds nothing.
        n_words: The size of the vocabulary, or the dimensions of a vector.

    Returns:
        Topics × words, or for vectors their weighted sums. Either adds over batches, and goes to
        `estimate_topics`.
    """
    mass = responsibilities * items.weights[..., None]
    if isinstance(items, Vectors):
        flat = mass.reshape(-1, mass.shape[-1]).T
        return Sums(dot(flat, values(items).reshape(-1, n_words)), flat.sum(1, keepdims=True))
    if isinstance(items, Bags):
        mass = mass[:, :, None] * items.counts[..., None]
    return add_at(jnp.zeros((n_words, mass.shape[-1])), _ids(items), mass).T


def slot_counts(
    responsibilities: ItemSlots, items: Items, slots: Words, shape: tuple[int, ...]
) -> TopicStats:
    """`expected_counts` for responsibilities over each document's `slots`."""
    mass, topic = responsibilities * items.weights[..., None], _ids(slots)[:, None]
    if isinstance(items, Vectors):
        return _gathered(_ids(slots), dot(mass.mT, values(items)), mass.sum(1), shape[0])
    if isinstance(items, Bags):
        mass, topic = mass[:, :, None] * items.counts[..., None], topic[:, None]
    cells = _cells(shape[1], topic, _ids(items)[..., None])
    return add_at(jnp.zeros(shape).ravel(), cells, mass).reshape(shape)


def _gathered(topic: Data, vectors: Array, count: Data, n_topics: int) -> Sums:
    return Sums(
        add_at(jnp.zeros((n_topics, vectors.shape[-1])), topic, vectors),
        add_at(jnp.zeros(n_topics), topic, count)[:, None],
    )


def counts_log_likelihood(topics: Topics, counts: TopicStats) -> Float[Array, ""]:
    """log p(the items | their topics). For vectors, up to a constant."""
    if isinstance(counts, Sums):
        return (topics * (counts.vectors - counts.regions * topics / 2)).sum()
    return row_sums(counts * jnp.log(topics)).sum()


def assigned_counts(
    topic: Int[Array, "documents width"], items: Items, n_topics: int, n_words: int
) -> TopicStats:
    """How often each topic emitted each word, given one draw of the assignments.

    Args:
        topic: Each item's topic, as documents × positions. It must be below `n_topics`.
        items: A batch's regions, labels, or one modality of its tags. Padding adds nothing.
        n_topics: The number of topics.
        n_words: The size of the vocabulary, or the dimensions of a vector.

    Returns:
        As `expected_counts`. Words are counted in integers, since float32 stops at 2²⁴.
    """
    times, topic = jnp.asarray(items.weights), jnp.maximum(topic, 0)  # Padding may be unassigned.
    if isinstance(items, Vectors):
        return _gathered(topic, values(items) * times[..., None], times, n_topics)
    if isinstance(items, Bags):
        topic, times = topic[..., None], times[..., None] * items.counts
    table, cells = jnp.zeros(n_topics * n_words, jnp.int32), _cells(n_words, topic, _ids(items))
    return add_at(table, cells, times.astype(jnp.int32)).reshape(n_topics, n_words)


# Where φ_nk ∝ weight_k p(item n | k), an E-step needs only sums over φ. Three forms give them:
#   topic_counts  Σ_n φ_nk
#   word_counts   Σ_n φ_nk x_nc, added over documents
#   log_evidence  Σ_n log Σ_k weight_k p(item n | k)


class _Dense(NamedTuple):
    """Documents as rows of word counts, so that a step is two matrix products."""

    topics: Topics
    counts: Float[Array, "documents words"]
    # Where each entry lies in the flattened counts, and its own count.
    cells: Int[Array, "documents width"]
    entries: Float[Data, "documents width"]

    def _ratios(self, weights: TopicWeights) -> Float[Array, "documents words"]:
        return self.counts / dot(weights.linear, self.topics)

    def topic_counts(self, weights: TopicWeights) -> Float[Array, "documents topics"]:
        return weights.linear * dot(self._ratios(weights), self.topics.T)

    def word_counts(self, weights: TopicWeights) -> TopicStats:
        return self.topics * dot(weights.linear.T, self._ratios(weights))

    def log_evidence(self, weights: TopicWeights) -> Float[Array, " documents"]:
        totals = take(dot(weights.linear, self.topics).ravel(), self.cells)
        return row_sums(jnp.log(totals) * self.entries)


class _Gathered(NamedTuple):
    """The columns of a large vocabulary that each document uses."""

    columns: PerTopic
    items: Words
    n_words: int

    def _totals(self, weights: TopicWeights) -> Float[Array, "documents width"]:
        return dot(self.columns, weights.linear[..., None])[..., 0]

    def topic_counts(self, weights: TopicWeights) -> Float[Array, "documents topics"]:
        ratios = self.items.weights / self._totals(weights)
        return weights.linear * dot(ratios[:, None], self.columns)[:, 0]

    def word_counts(self, weights: TopicWeights) -> TopicStats:
        phi = self.columns * weights.linear[:, None] / self._totals(weights)[..., None]
        return expected_counts(phi, self.items, self.n_words)

    def log_evidence(self, weights: TopicWeights) -> Float[Array, " documents"]:
        return jnp.sum(self.items.weights * jnp.log(self._totals(weights)), -1)


class _Logged(NamedTuple):
    """Log space, for regions whose likelihoods differ by more than a float can hold."""

    logs: PerTopic
    items: Items
    n_words: int

    def _phi(self, weights: TopicWeights) -> PerTopic:
        return softmax(self.logs + weights.log[:, None])

    def topic_counts(self, weights: TopicWeights) -> Float[Array, "documents topics"]:
        return (self._phi(weights) * self.items.weights[..., None]).sum(1)

    def word_counts(self, weights: TopicWeights) -> TopicStats:
        return expected_counts(self._phi(weights), self.items, self.n_words)

    def log_evidence(self, weights: TopicWeights) -> Float[Array, " documents"]:
        return jnp.sum(self.items.weights * logsumexp(self.logs + weights.log[:, None], -1), -1)


Evidence = _Dense | _Gathered | _Logged


def evidence(topics: Topics, items: Items) -> Evidence:
    """Prepare the items for an E-step, in whichever of the three forms is fastest for them."""
    n_documents, width = items.weights.shape
    n_words = topics.shape[1]
    if not isinstance(items, Words):
        return _Logged(log_likelihood(topics, items), items, n_words)
    if n_words > DENSE_UP_TO * width:
        return _Gathered(take(topics.T, _ids(items)), items, n_words)
    cells = _cells(n_words, jnp.arange(n_documents)[:, None], _ids(items))
    counts = add_at(jnp.zeros(n_documents * n_words), cells, items.weights)
    return _Dense(topics, counts.reshape(n_documents, n_words), cells, items.weights)

"""The steps that the four generative processes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import logsumexp
from jaxtyping import Array, Float, Int, Shaped

from mmtopics.errors import InputError
from mmtopics.models.batch import Bags, Batch, Data, Items, Vectors, Words

__all__ = [
    "assign",
    "documents",
    "draw_topics",
    "each",
    "emit",
    "emit_counts",
    "emit_from_mixture",
    "mean_choice",
]

Topics = Float[Array, "topics words"]
# One table for all documents, or a table for each.
AnyTopics = Float[Data, "*tables topics words"]
Scalar = float | Float[Array, ""]


class Gaussian(NamedTuple):
    """The `visual` prior for continuous regions: each topic's mean is Normal(0, 1/`strength`).

    Attributes:
        strength: The prior's precision. It counts as this many regions at the origin.
    """

    strength: Scalar = 1.0


# A plain number is the concentration of a symmetric Dirichlet.
TopicPrior = Scalar | Gaussian


class Emission(NamedTuple):
    """The arguments of `emit` or `emit_from_mixture`, which its site keeps for a derived kernel."""

    topics: Any
    items: Items
    topic: Any = None
    proportions: Any = None


def documents(batch: Batch) -> Any:
    """The plate of documents. Rows of padding add nothing to the density of a site inside it.

    Args:
        batch: The documents.

    Returns:
        A NumPyro plate. A site inside it has the shape documents × 1 × its event, or documents ×
        positions × its event inside `each`.
    """
    return _Documents(batch)


class _Documents(numpyro.plate):  # type: ignore[misc]
    def __init__(self, batch: Batch) -> None:
        super().__init__("documents", batch.regions.weights.shape[0], dim=-2)
        self._mask = batch.mask

    def process_message(self, message: dict[str, Any]) -> None:
        super().process_message(message)
        if message["type"] == "sample" and self._mask is not None and not _is_replaced(message):
            _mask_padding(message, self._mask[:, None])


def _is_replaced(message: dict[str, Any]) -> bool:
    """Whether `handlers.reparam` will put other sites in this one's place.

    It cannot see through a mask, and needs none: those sites get their own.
    """
    for handler in numpyro.primitives._PYRO_STACK:
        if isinstance(handler, numpyro.handlers.reparam) and not message["is_observed"]:
            config = handler.config
            if config(message) if callable(config) else config.get(message["name"]):
                return True
    return False


class _Weighted(numpyro.handlers.Messenger):  # type: ignore[misc]
    def __init__(self, weights: Float[Data, "documents width"]) -> None:
        super().__init__()
        self._weights = weights

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample":
            _mask_padding(message, self._weights)
            # A derived kernel gets equal tokens as one entry, and counts it this many times.
            message["weights"] = self._weights


def _mask_padding(message: dict[str, Any], weights: Float[Data, "documents _"]) -> None:
    """Mask a site, and note the mask so that a derived kernel can tell it from a user's own."""
    message["fn"] = message["fn"].mask(weights > 0)
    message.setdefault("padding", []).append(message["fn"])


@contextmanager
def each(name: str, weights: Float[Data, "documents width"]) -> Iterator[None]:
    """The plate of a document's regions, labels or tags. Padding adds nothing to the density.

    Use it in a `with` statement, inside `documents`.

    Args:
        name: The plate's name, which must differ from that of every site.
        weights: The items' weights, as documents × positions. 0 marks padding, and a number above
            1 stands for that many equal items. To give a site more weight, use `handlers.scale`.

    Yields:
        Nothing. A site inside the block has one value for each position of each document.
    """
    with numpyro.plate(name, weights.shape[1], dim=-1), _Weighted(weights):
        yield


def draw_topics(name: str, n_topics: int, n_words: int, prior: TopicPrior) -> Topics:
    """Draw a table of topics: distributions over words or, under a `Gaussian`, mean vectors.

    Args:
        name: The site's name.
        n_topics: The number of topics.
        n_words: The size of the vocabulary, or the dimensions of a vector.
        prior: The concentration of a symmetric Dirichlet, or a `Gaussian`.

    Returns:
        Topics × words.
    """
    if isinstance(prior, Gaussian):
        each_topic = dist.Normal(jnp.zeros((n_topics, n_words)), prior.strength**-0.5).to_event(1)
    else:
        each_topic = dist.Dirichlet(jnp.full((n_topics, n_words), prior))
    topics: Array = numpyro.sample(name, each_topic.to_event(1))
    return topics


def topic_prior(alpha: Float[Array, "#topics"] | Scalar, n_topics: int) -> Float[Array, " topics"]:
    """α, recorded as a site so that it travels with the other parameters."""
    recorded: Array = numpyro.deterministic("alpha", jnp.full(n_topics, alpha))
    return recorded


def assign(name: str, probabilities: Float[Array, "... choices"]) -> Int[Array, "..."]:
    """Draw an explicit assignment, such as each token's topic.

    The site is marked so that NUTS refuses it. Otherwise, where funsor is installed, NUTS would
    enumerate it plate by plate, which is wrong once a caption depends on all the assignments
    together.

    Args:
        name: The site's name.
        probabilities: The probability of each choice, on the last axis.

    Returns:
        The choices. Inside `documents`, they are documents × positions.
    """
    marked = {"enumerate": "sequential"}
    choice: Array = numpyro.sample(name, dist.Categorical(probabilities), infer=marked)
    return choice


def mean_choice(
    choices: Int[Array, "#documents #width"],
    weights: Float[Data, "documents width"],
    n_choices: int,
) -> Float[Array, "documents 1 choices"]:
    """z̄: the share of a document's tokens that made each choice. Padding does not count.

    Args:
        choices: What `assign` gave inside `each`.
        weights: The weights that `each` was given.
        n_choices: How many values a choice has.

    Returns:
        Documents × 1 × choices. For a document without tokens, it is 0.
    """
    counts = (jax.nn.one_hot(choices, n_choices) * weights[..., None]).sum(1, keepdims=True)
    return counts / jnp.maximum(weights.sum(1), 1)[:, None, None]


def emit(
    name: str, topics: AnyTopics, topic: Int[Array, "*_documents"], items: Items
) -> Shaped[Data, "documents width ..."]:
    """Draw or observe each item's words, or its vector, from its topic.

    Args:
        name: The site: "regions", "labels", or "tags_0" and so on.
        topics: Topics × words, from `draw_topics`. If they vary by a covariate, documents ×
            topics × words.
        topic: Each item's topic, as documents × positions, or documents × 1 if they share one.
        items: The batch's regions, labels, or one modality of its tags. If they have no values,
            they are drawn.

    Returns:
        The word ids or the vectors, whether observed or drawn.
    """
    tables = _tables(name, topics, items)
    own = tables[topic] if tables.ndim == 2 else tables[jnp.arange(len(tables))[:, None], topic]
    if isinstance(items, Vectors):
        emission = dist.Normal(own).to_event(1)
    elif isinstance(items, Bags):
        emission = _Repeated(own[..., None, :], items.counts).to_event(1)
    else:
        emission = dist.Categorical(own)
    noted = {"emission": Emission(tables, items, topic=topic)}
    observed: Array = numpyro.sample(name, emission, obs=items[0], infer=noted)
    return observed


def _tables(name: str, topics: Any, items: Items) -> Float[Array, "*documents topics words"]:
    """The topics as one table, or as one for each document, without the plate's axis of size 1."""
    tables, n_documents = jnp.asarray(topics), len(items.weights)
    leading = tables.shape[:-2]
    if tables.ndim < 2 or leading not in ((), (n_documents,), (n_documents, 1)):
        raise InputError(
            f"the site {name!r} is emitted from topics of shape {tables.shape}, in a batch of "
            f"{n_documents} documents; give topics × words, or a table for each document, as in "
            "topics[batch.extras['group']]"
        )
    return tables.reshape(leading[:1] + tables.shape[-2:])


def log_likelihoods(topics: AnyTopics, items: Items) -> Float[Array, "documents width topics"]:
    """log p(item | topic), for every topic."""
    if items[0] is None:
        raise InputError("only the form with explicit assignments can simulate")
    if topics.ndim == 3:
        alone = jax.tree.map(lambda own: own[:, None], items)
        return jax.vmap(log_likelihoods)(topics, alone)[:, 0]
    if isinstance(items, Vectors):
        values = jnp.asarray(items.values)[:, :, None]
        return jnp.asarray(dist.Normal(topics).log_prob(values).sum(-1))
    by_word = jnp.log(topics).T[items.ids]
    return (by_word * items.counts[..., None]).sum(-2) if isinstance(items, Bags) else by_word


def emit_from_mixture(
    name: str, topics: AnyTopics, proportions: Float[Array, "*documents topics"], items: Items
) -> Shaped[Data, "..."]:
    """Observe the items with their assignments summed out: Π_n Σ_k θ_k p(item n | k).

    Call it inside `documents`, and outside `each`. If the items have no values, they are drawn.

    Args:
        name: The site: "regions", "labels", or "tags_0" and so on.
        topics: Topics × words, or a table for each document, as in `emit`.
        proportions: θ, as documents × 1 × topics.
        items: The batch's regions, labels, or one modality of its tags.

    Returns:
        The word ids or the vectors, whether observed or drawn.
    """
    if items[0] is None:
        # The assignment is no site of this model, so it is drawn outside the trace.
        topic = dist.Categorical(proportions).expand(items.weights.shape).sample(numpyro.prng_key())
        with each(f"each_of_{name}", items.weights):
            return emit(name, topics, topic, items)
    topics = _tables(name, topics, items)
    by_item = logsumexp(log_likelihoods(topics, items), axis=-1, b=proportions)
    factor = dist.Unit((items.weights * by_item).sum(1, keepdims=True))
    # This is `numpyro.factor`, which has no place for a note.
    noted = {"is_auxiliary": True, "emission": Emission(topics, items, proportions=proportions)}
    numpyro.sample(name, factor, obs=factor.sample(None), infer=noted)
    return items[0]


def emit_counts(
    name: str, rates: Float[Array, "*documents words"], items: Items
) -> Shaped[Data, "..."]:
    """Observe how often a document has each word of the vocabulary, as Poisson counts.

    Call it inside `documents`, and outside `each`. If the items have no values, a document's words
    are drawn in proportion to its rates, and its length stays as it was given.

    Args:
        name: The site: "regions", "labels", or "tags_0" and so on.
        rates: Each word's expected count, as documents × 1 × words.
        items: The batch's labels, one modality of its tags, or its regions if each is one word.

    Returns:
        The word ids, whether observed or drawn.
    """
    if not isinstance(items, Words):
        raise InputError(f"the site {name!r} counts words, so each region must be one word")
    if items.ids is None:
        with each(f"each_of_{name}", items.weights):
            drawn: Array = numpyro.sample(name, dist.Categorical(rates / rates.sum(-1)[..., None]))
        return drawn
    rows, counts = jnp.arange(len(items.ids))[:, None], jnp.zeros((len(items.ids), rates.shape[-1]))
    counts = counts.at[rows, items.ids].add(items.weights)
    poisson = dist.Poisson(rates).to_event(1)
    numpyro.sample(name, poisson, obs=counts[:, None], infer={"tokens": items})
    return items.ids


def has_any(weights: Float[Data, "documents width"]) -> Array:
    """Whether each document has at least one item, as documents × 1."""
    return jnp.any(weights > 0, axis=1, keepdims=True)


class _Repeated(dist.Distribution):  # type: ignore[misc]
    """A word that occurs `counts` times in a region, each time drawn from `probs`."""

    pytree_data_fields = ("probs", "counts")

    def __init__(self, probs: Array, counts: Data) -> None:
        self.probs, self.counts = probs, counts
        super().__init__(batch_shape=counts.shape)

    @property
    def support(self) -> Any:
        return dist.constraints.integer_interval(0, self.probs.shape[-1] - 1)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Any:
        return dist.Categorical(self.probs).expand(self.batch_shape).sample(key, sample_shape)

    def log_prob(self, value: Array) -> Any:
        return self.counts * dist.Categorical(self.probs).log_prob(value)

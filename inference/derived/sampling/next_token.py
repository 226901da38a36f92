"""What a sampler's state says of a further token, whose own choices are summed out."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS
from mmtopics.inference.derived.sampling import tokens
from mmtopics.inference.derived.sampling.density import At, log_of
from mmtopics.inference.derived.sampling.factoring import Factored
from mmtopics.inference.derived.sampling.plan import Names, Tokens
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Words


def choices_beside(traced: Factored, name: str) -> Names:
    """The choices that each token of an observed site makes."""
    plate, choices = traced.sites[name].plate, traced.with_role("choice")
    return tuple(site.name for site in choices if plate and site.plate == plate)


def log_chances(at: At, name: str) -> Float[Array, "documents positions"]:
    """log p(each token of an observed site), with its own choices summed out."""
    if not (choices := choices_beside(at.traced, name)):
        return at.unweighted(name)
    step = Tokens(choices, (name,), (), None)
    if tokens.is_mixture(at, step) and isinstance(items := at.part(name, "items"), Words):
        topics, chances = at.part(name, "topics"), at.part(choices[0], "chances")
        if chances.shape[1] == 1:  # One product then serves all the positions.
            by_word = dot(chances[:, 0], topics)
            by_word /= by_word.sum(1, keepdims=True)
            return log_of(jnp.take_along_axis(by_word, jnp.asarray(items.ids), 1))
    logs = tokens.tabulated(
        at, choices, lambda own: sum(map(own.unweighted, choices), own.unweighted(name))
    )
    return jax.nn.logsumexp(logs, -1) - jnp.log(_masses(at, name, None).sum(-1))[:, None]


def shares(at: At, name: str, n_topics: int) -> Float[Array, "documents topics"]:
    """How much of an observed site's next token falls to each topic."""
    found = _masses(at, name, n_topics)
    return found / found.sum(-1, keepdims=True)


def _masses(at: At, name: str, n_topics: int | None) -> Float[Array, "documents topics"]:
    """The `shares` up to a factor. `n_topics` helps to tell which choice is the topic."""
    traced, site, choices = at.traced, at.traced.sites[name], choices_beside(at.traced, name)
    if site.kind != "emission":
        return jnp.ones((traced.n_documents, 1))
    n_rows, reads = traced.shape(site, "topics")[-2], traced.form(site, "index").reads
    # Where a covariate picks among versions of each topic, the table's rows are no topics.
    by_covariate = LABELS not in reads and any(own.startswith(EXTRA) for own in reads)
    picks = [own for own in traced.latent(reads) if own.role == "choice" and by_covariate]
    pick = max(picks, key=lambda own: own.n_choices == n_topics, default=None)
    topics, is_words = at.part(name, "topics"), isinstance(at.part(name, "items"), Words)

    if tokens.is_mixture(at, Tokens(choices, (name,), (), None)):
        chances = at.part(choices[0], "chances")[:, 0] * (topics.sum(-1) if is_words else 1)
        return jnp.broadcast_to(chances, (traced.n_documents, n_rows))

    def share(own: At) -> Array:
        row = jnp.broadcast_to(own.part(name, "index"), site.shape)[:, 0]
        chance = jnp.exp(sum((own.unweighted(one)[:, 0] for one in choices), jnp.zeros(len(row))))
        if is_words and topics.ndim == 2:  # Topics may be rates, which do not sum to 1.
            chance *= topics.sum(-1)[row]
        if pick and n_rows != n_topics:
            return chance[:, None] * jax.nn.one_hot(own.places[pick.name][:, 0], pick.n_choices)
        return chance[:, None] * jax.nn.one_hot(row, n_rows)

    return tokens.tabulated(at, choices, share).sum(-1) if choices else share(at)

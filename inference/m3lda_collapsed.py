"""The M3LDA paper's own sampler, one token at a time, as a plain reference for `m3lda_gibbs`.

θ′ and φ are integrated out, so each draw depends on the one before, across documents too. The
label-topic part is independent of it, and is plain LDA. Regions must be words.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import betaln, gammaln
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference import label_slots
from mmtopics.models.batch import Bags, Batch, Items, Sizes
from mmtopics.models.m3lda import Priors


class State(NamedTuple):
    # The label slot of each region (v), then of each tag (g).
    slots: tuple[Int[Array, "documents _"], ...]
    by_document: Int[Array, "documents slots"]  # N(CLn) + N(TLn)
    by_word: tuple[Int[Array, "labels _"], ...]  # N(CL), then each N(TL)


def _bag(items: Items, document: Array, position: Array) -> tuple[Array, Array]:
    """One item's words and their counts, which are zero on padding."""
    present = items.weights[document, position]
    ids = jnp.asarray(items[0])[document, position]
    if isinstance(items, Bags):
        return ids, jnp.asarray(present * items.counts[document, position], jnp.int32)
    return ids[None], jnp.asarray(present, jnp.int32)[None]


def _add(state: State, batch: Batch, m: int, document: Array, position: Array, sign: int) -> State:
    items, slot = label_slots.modalities(batch)[m], state.slots[m][document, position]
    words, counts = _bag(items, document, position)
    by_word = list(state.by_word)
    label = jnp.asarray(batch.labels.ids)[document, slot]
    by_word[m] = by_word[m].at[label, words].add(sign * counts)
    present = jnp.asarray(items.weights[document, position], jnp.int32)
    by_document = state.by_document.at[document, slot].add(sign * present)
    return State(state.slots, by_document, tuple(by_word))


def _log_rising(start: Array, n: Array) -> Array:
    """log Π_(j<n) (start + j). A difference of two large log Γ would be mostly rounding."""
    some = jnp.maximum(n, 1).astype(start.dtype)
    return jnp.where(n > 0, gammaln(some) - betaln(some, start), 0)


def log_conditional(
    state: State, batch: Batch, priors: Priors, m: int, document: Array, position: Array
) -> Float[Array, " slots"]:
    """Eq. 2 (m = 0) and eq. 3, up to a constant, for a state that has the item taken out.

    The rising factorials overflow, so they stay in log space. Powers in their place would
    be wrong as soon as a region repeats a word.
    """
    words, counts = _bag(label_slots.modalities(batch)[m], document, position)
    beta: Any = priors.tag if m else priors.visual
    table = state.by_word[m][jnp.asarray(batch.labels.ids)[document]] + beta
    # Where a bag lists a word twice, its second entry starts where the first ended.
    earlier = jnp.tril((words[:, None] == words[None]) * counts[None], -1).sum(1)
    each, total = table[:, words] + earlier[None], table.sum(1)
    numerator = _log_rising(each, counts[None]).sum(1)
    denominator = _log_rising(total, counts.sum())
    prior = label_slots.slot_prior(priors, batch)[document]
    return jnp.log(state.by_document[document] + prior) + numerator - denominator


def start(slots: tuple[Array, ...], batch: Batch, sizes: Sizes) -> State:
    """The counts that follow from these assignments."""
    n_words = sizes.n_visual_words, *sizes.n_tags
    tables = (jnp.zeros((sizes.n_labels, n), jnp.int32) for n in n_words)
    state = State(slots, jnp.zeros(batch.labels.weights.shape, jnp.int32), tuple(tables))
    return _visit_all(state, lambda state, m, d, n: _add(state, batch, m, d, n, 1))


def sweep(key: PRNGKeyArray, state: State, batch: Batch, priors: Priors) -> State:
    def redraw(state: State, m: int, document: Array, position: Array) -> State:
        state = _add(state, batch, m, document, position, -1)
        own_key = jax.random.fold_in(jax.random.fold_in(key, m), document)
        logits = log_conditional(state, batch, priors, m, document, position)
        drawn = jax.random.categorical(jax.random.fold_in(own_key, position), logits)
        slots = list(state.slots)
        slots[m] = slots[m].at[document, position].set(drawn.astype(slots[m].dtype))
        return _add(state._replace(slots=tuple(slots)), batch, m, document, position, 1)

    return _visit_all(state, redraw)


def _visit_all(state: State, visit: Any) -> State:
    for m, slots in enumerate(state.slots):

        def step(index: Array, state: State, m: int = m, width: int = slots.shape[1]) -> Any:
            return visit(state, m, index // width, index % width)

        state = jax.lax.fori_loop(0, slots.size, step, state)
    return state

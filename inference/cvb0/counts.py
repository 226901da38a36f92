"""The state of a fit, and what each compiled step does to all of its cells."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference.cvb0 import learning, passes
from mmtopics.inference.cvb0.passes import Prior, Rows, Shares, Tables
from mmtopics.inference.cvb0.tiles import Tiled
from mmtopics.inference.drivers.threads import ChunkThreads
from mmtopics.inference.numerics.arrays import add

Table = Float[np.ndarray, "topics words"]
# A step in the priors looks at no more entries than this, and no more entries × topics.
_SAMPLED_ENTRIES, _SAMPLED_ODDS = 2**15, 2**23
_add = jax.jit(add)


class State(NamedTuple):
    """All that a checkpoint holds. The lists have an item for each part, and change in place."""

    shares: list[list[Shares]]
    documents: list[Rows]
    words: list[Rows]
    totals: Rows
    prior: Prior
    # The words' tables, averaged over the passes that round. It is empty before those.
    means: list[Rows]

    def topic_totals(self) -> Float[np.ndarray, " topics"]:
        """Each topic's tokens, through all the modalities."""
        is_topic = np.ravel(self.prior.is_topic)
        totals = np.asarray(self.totals, float).reshape(-1, is_topic.size).sum(0)
        return np.asarray(np.maximum(totals[is_topic], 0))


class Counting:
    """The steps of a fit on one corpus."""

    def __init__(self, tiled: Tiled, key: PRNGKeyArray) -> None:
        self.tiled, self._cells = tiled, jax.device_put(tiled.cells)
        self._parts, self._threads = range(tiled.n_parts), ChunkThreads()
        keys = np.asarray(jax.random.key_data(jax.random.split(key, (tiled.n_parts,) * 2)))
        self._keys = [list(map(jax.random.wrap_key_data, row)) for row in keys]

    def _each(self, visit: Callable[[int, int], Any], turn: int) -> list[Any]:
        """Visit the cells of one diagonal at once."""
        parts = self._parts
        return list(self._threads.map(lambda i: visit(i, (i + turn) % len(parts)), parts))

    def begun(self, prior: Prior, coarser: State | None) -> State:
        """Counts for this prior's topics: at random, or from splitting those of a `coarser` fit."""
        shares: Any = (
            coarser.shares if coarser else [[None for _ in self._parts] for _ in self._parts]
        )
        n_blocks, width = prior.alpha.shape
        documents, words = (
            [jnp.zeros((n * n_blocks, width)) for _ in self._parts]
            for n in (self.tiled.n_documents, self.tiled.n_words)
        )

        def visit(i: int, j: int) -> Any:
            given = self._keys[i][j], self._cells[i][j]
            if coarser:
                shares[i][j] = passes.split(*given, shares[i][j], coarser.prior, prior)
            else:
                shares[i][j] = passes.first_shares(*given, prior)
            tables = Tables(documents[i], words[j])
            (documents[i], words[j]), totals = passes.count(given[1], shares[i][j], tables, prior)
            return totals

        totals = _add(*(_add(*self._each(visit, turn)) for turn in self._parts))
        return State(shares, documents, words, totals, prior, [])

    def passed(self, state: State, number: int, rounds: bool) -> tuple[State, float]:
        """Make one pass. Its objective is each token's log-probability, given all the others."""
        shares, documents, words, totals, prior, _ = state
        on_device, terms = jax.device_put(prior), list[Array]()

        def visit(i: int, j: int) -> Any:
            given = self._keys[i][j], number, self._cells[i][j], *shares[i][j]
            mass, (documents[i], words[j]), moved, term = passes.sweep(
                *given, Tables(documents[i], words[j]), totals, on_device, rounds
            )
            shares[i][j] = Shares(shares[i][j].blocks, mass)
            return moved, term

        for turn in self._parts:
            moved, found = zip(*self._each(visit, turn), strict=True)
            totals, terms = _add(totals, *moved), [*terms, *found]
        lengths = self.tiled.lengths
        others = np.maximum(lengths - 1, 0) + np.sum(prior.alpha, dtype=float)
        objective = np.sum(jax.device_get(terms), dtype=float) - lengths @ np.log(others)
        return state._replace(totals=totals), float(objective)

    def with_learned_prior(self, state: State, number: int) -> State:
        """Take a step in α and each β, on a sample of entries that differs with the `number`."""
        n_in_cell, prior = self._cells[0][0].weights.size, jax.device_put(state.prior)
        n_in_all = min(_SAMPLED_ENTRIES, _SAMPLED_ODDS // prior.alpha.size)
        n_entries = min(n_in_cell, max(n_in_all // len(self._parts) ** 2, 64))
        first = number * n_entries % (n_in_cell - n_entries + 1)

        def of_part(i: int) -> tuple[Any, Array]:
            def of_cell(j: int) -> Any:
                own = (
                    self._cells[i][j],
                    state.shares[i][j],
                    Tables(state.documents[i], state.words[j]),
                )
                return learning.owed(first, n_entries, *own, state.totals, prior)

            return _add(*map(of_cell, self._parts)), learning.uses(state.documents[i], prior.alpha)

        found = self._threads.map(of_part, self._parts)
        sums = jax.device_get(_add(*found))
        return state._replace(prior=learning.updated(state.prior, *sums))

    def averaged(self, state: State, weight: float) -> State:
        """Move the means this far towards the words' tables."""
        means = state.means or [jnp.zeros_like(own) for own in state.words]

        def of_part(j: int) -> Any:
            return passes.averaged(means[j], state.words[j], weight)

        return state._replace(means=list(self._threads.map(of_part, self._parts)))

    def word_counts(self, state: State) -> list[Table]:
        """For each modality, how often each topic has each word."""
        tiled, is_topic = self.tiled, np.ravel(state.prior.is_topic)
        counts = np.empty((len(tiled.word_rows), is_topic.sum()), state.totals.dtype)
        for j, table in enumerate(state.means or state.words):
            own = np.flatnonzero(tiled.word_parts == j)
            rows = np.asarray(table).reshape(tiled.n_words, -1)[tiled.word_rows[own]]
            counts[own] = rows.compress(is_topic, axis=1)
        # Rounding keeps each word's total only on average.
        np.maximum(counts, 0, out=counts)
        counts *= (tiled.word_totals / np.maximum(counts.sum(1), 1e-30))[:, None]
        return [own.T for own in np.split(counts, np.cumsum(tiled.vocabularies)[:-1])]

"""The compiled steps, each over one cell of entries.

Topics lie in blocks, side by side in memory, and an entry has a share in only a few blocks. Every
table has a row for each of its owners and each block. With few topics there is just one block.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mmtopics.inference.cvb0.tiles import Cell
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import add_at, row_sums, stored, take
from mmtopics.models.batch import Data

# A topic is split into a block of so many, and an entry keeps so many blocks.
BLOCK = KEPT = 8
# How far a step overshoots, from 0 to 1. This much needs a third of the passes.
_OVERSHOOT = 0.8
TINY = 1e-30
# XLA would share each tile between the cores, which are busy with cells of their own.
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}

# A row for each owner and block, and a column for each topic of a block.
Rows = Float[Array, "_ _"]


class Shares(NamedTuple):
    """Each entry's blocks, and its count spread over their topics."""

    blocks: Int[Array, "tiles entries kept"]
    mass: Float[Array, "tiles entries_kept block"]


class Tables(NamedTuple):
    """The topic counts of one part of the documents, and of one part of the words."""

    documents: Rows
    words: Rows


class Prior(NamedTuple):
    """The priors, on the host or on the device.

    α is blocks × places, and 0 where a place holds no topic. Each modality has a β, and a number of
    words.
    """

    alpha: Float[Data, "blocks block"]
    beta: Float[Data, " modalities"]
    vocabularies: Float[Data, " modalities"]

    @property
    def is_topic(self) -> Bool[Data, "blocks block"]:
        """Which places hold a topic."""
        return self.alpha > 0


def _rows_in_table(
    owners: Int[Array, "*entries"], blocks: Int[Array, "*entries kept"], n: int
) -> Array:
    """The row of each entry's blocks, in a table that has `n` rows for each owner."""
    return (owners[..., None] * n + blocks).reshape(*owners.shape[:-1], -1)


def positive(values: Array) -> Array:
    """Like `jnp.maximum` with 0, without its slow care for NaN."""
    return jnp.where(values > 0, values, 0)


def _tile(array: Data, number: Array) -> Array:
    found: Array = jax.lax.dynamic_index_in_dim(
        array, number, 0, False, allow_negative_indices=False
    )
    return found


@partial(jax.jit, compiler_options=ONE_CORE)
def first_shares(key: PRNGKeyArray, cell: Cell, prior: Prior) -> Shares:
    """Spread each entry at random over the one block."""
    mass = _at_random(key, jnp.asarray(cell.weights), jnp.asarray(prior.is_topic)[None])
    return Shares(jnp.zeros((*cell.weights.shape, 1), jnp.int32), mass)


@partial(jax.jit, compiler_options=ONE_CORE)
def split(key: PRNGKeyArray, cell: Cell, shares: Shares, coarser: Prior, prior: Prior) -> Shares:
    """Turn each entry's likeliest topics into blocks of the new `prior`, and fill them."""
    (n_tiles, n_entries), width = cell.weights.shape, shares.mass.shape[-1]
    mass, places = jax.lax.top_k(shares.mass.reshape(n_tiles * n_entries, -1), KEPT)
    old_blocks = jnp.take_along_axis(shares.blocks.reshape(len(mass), -1), places // width, 1)
    topics = take(jnp.cumsum(coarser.is_topic.ravel()) - 1, old_blocks * width + places % width)
    mass *= cell.weights.reshape(-1, 1) / (mass.sum(1, keepdims=True) + TINY)
    is_topic = take(jnp.asarray(prior.is_topic), topics.reshape(n_tiles, -1))
    spread = _at_random(key, mass.reshape(n_tiles, -1), is_topic)
    return Shares(topics.reshape(n_tiles, n_entries, KEPT), spread)


def _at_random(key: PRNGKeyArray, amounts: Float[Array, "tiles rows"], is_topic: Array) -> Array:
    odds = is_topic / draws.uniform(key, (*amounts.shape, is_topic.shape[-1]))
    return odds * (amounts / (row_sums(odds) + TINY))[..., None]


@partial(jax.jit, donate_argnames="tables", compiler_options=ONE_CORE)
def count(cell: Cell, shares: Shares, tables: Tables, prior: Prior) -> tuple[Tables, Rows]:
    """Add a cell's shares to the tables, and give their total for each modality and topic."""
    n_blocks, width = prior.alpha.shape
    totals = jnp.zeros((len(prior.beta) * n_blocks, width))
    *both, totals = (
        add_at(table, _rows_in_table(jnp.asarray(owners), shares.blocks, n_blocks), shares.mass)
        for table, owners in zip((*tables, totals), cell[:3], strict=True)
    )
    return Tables(*both), totals


@partial(
    jax.jit,
    static_argnames="rounds",
    donate_argnames=("mass", "tables"),
    compiler_options=ONE_CORE,
)
def sweep(
    key: PRNGKeyArray,
    number: Int[Array, ""],
    cell: Cell,
    blocks: Int[Array, "tiles entries kept"],
    mass: Float[Array, "tiles entries_kept block"],
    tables: Tables,
    totals: Rows,
    prior: Prior,
    rounds: bool,
) -> tuple[Array, Tables, Rows, Float[Array, ""]]:
    """Update a cell, tile after tile: φ_k ∝ (N_k − φ_k + α_k) (N_kw − φ_k + β) / Σ_w (N_kw + β).

    If it `rounds`, each share becomes a whole number of tokens, at random. Otherwise it overshoots.

    Returns:
        The new mass and tables, the change in the totals, and the sum over the tokens of log Σ_k.
    """
    (n_tiles, n_entries, n_kept), (n_blocks, width) = blocks.shape, prior.alpha.shape
    shape, (alphas, betas, vocabularies) = (n_entries, n_kept * width), map(jnp.asarray, prior)
    smoothed = totals + jnp.repeat(betas * vocabularies, n_blocks)[:, None]
    least = jnp.repeat(betas, n_blocks)[:, None]
    if rounds:
        u = 1 - draws.uniform(jax.random.fold_in(key, number), (n_tiles, sum(shape)))
        noise = u[:, :n_entries], u[:, n_entries:]

    def rows_of(tile: Array) -> list[Array]:
        return [_rows_in_table(_tile(own, tile), _tile(blocks, tile), n_blocks) for own in cell[:3]]

    def new_mass(tile: Array, old: Array, counts: tuple[Rows, ...]) -> tuple[Array, Array]:
        weights, beta = _tile(cell.weights, tile), take(betas, _tile(cell.modalities, tile))
        per_token = stored(1 / jnp.maximum(smoothed + counts[2], least))
        in_document, in_topic, per_token = (
            take(table, rows).reshape(shape)
            for table, rows in zip((*counts[:2], per_token), rows_of(tile), strict=True)
        )
        alpha = alphas
        if n_blocks > 1:
            alpha = take(alpha, _tile(blocks, tile).ravel()).reshape(shape)
        own = old * stored(1 / jnp.maximum(weights, 1))[:, None]
        in_document = positive(in_document - own) + alpha
        in_topic = positive(in_topic - own) + stored(beta)[:, None]
        odds = stored(in_document * in_topic * per_token)
        sums = row_sums(odds) + TINY
        if rounds:
            by_entry, by_topic = (_tile(own, tile) for own in noise)
            shift = by_entry[:, None] + by_topic[None]
            shift = jnp.where(shift >= 1, shift - 1, shift)
            tokens = odds * (jnp.maximum(weights, 1) / sums)[:, None]
            return jnp.floor(tokens + shift) * stored(jnp.minimum(weights, 1))[:, None], sums
        aim = odds * (weights / sums)[:, None]
        beyond = aim * aim / ((1 - _OVERSHOOT) * aim + _OVERSHOOT * old + TINY)
        return beyond * (weights / (row_sums(beyond) + TINY))[:, None], sums

    def written(tile: Array, mass: Array, counts: tuple[Rows, ...], change: Array) -> Any:
        change = change.reshape(-1, width)
        moved = _tile(mass, tile) + change
        mass = jax.lax.dynamic_update_index_in_dim(
            mass, moved, tile, 0, allow_negative_indices=False
        )
        return mass, tuple(map(partial(add_at, amounts=change), counts, rows_of(tile)))

    # A turn first writes what the turn before found. If it wrote after reading, XLA would copy
    # the tables at every turn.
    def turn(carry: Any, tile: Array) -> tuple[Any, Array]:
        mass, counts = written(jnp.maximum(tile - 1, 0), *carry)
        old = _tile(mass, tile).reshape(shape)
        new, sums = new_mass(tile, old, counts)
        return (mass, counts, new - old), sums

    start = mass, (*tables, jnp.zeros_like(totals)), jnp.zeros(shape)
    end, sums = jax.lax.scan(turn, start, jnp.arange(n_tiles, dtype=jnp.int32))
    mass, (*both, moved) = written(jnp.int32(n_tiles - 1), *end)
    return mass, Tables(*both), moved, row_sums(jnp.log(sums) * cell.weights).sum()


@partial(jax.jit, donate_argnames="mean")
def averaged(mean: Rows, table: Rows, weight: Float[Array, ""]) -> Rows:
    """Move a mean this far towards a table."""
    return mean + weight * (table - mean)

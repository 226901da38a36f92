"""The collapsed heuristic's layout and compiled steps."""

from itertools import pairwise

import jax
import numpy as np
import pytest
from scipy import sparse

from mmtopics.inference.cvb0 import learning, passes, schedule, tiles
from mmtopics.inference.cvb0.counts import Counting

KEY = jax.random.key(0)
BETAS = np.array([0.2, 0.1])


def tables_of(seed, n_documents=14, sizes=(30, 5), rate=0.5):
    rng = np.random.default_rng(seed)
    return [sparse.csr_array(rng.poisson(rate, (n_documents, n))) for n in sizes]


def begun(tables, n_topics):
    tiled, state = tiles.Tiled(tables, np.random.default_rng(0)), None
    counting = Counting(tiled, KEY)
    for level in schedule.levels(n_topics):
        layout = schedule.places(np.ones(level.shape[0]), level)
        alpha = layout * np.linspace(0.1, 0.5, layout.size).reshape(layout.shape)
        state = counting.begun(passes.Prior(alpha, BETAS, tiled.vocabularies * 1.0), state)
    return tiled, counting, state


def spread(shares, n_blocks):
    """Each entry's mass in every place."""
    blocks = np.array(shares.blocks).reshape(-1, shares.blocks.shape[-1])
    mass = np.array(shares.mass).reshape(*blocks.shape, -1)
    whole = np.zeros((len(blocks), n_blocks, mass.shape[-1]))
    np.add.at(whole, (np.arange(len(blocks))[:, None], blocks), mass)
    return whole.reshape(len(blocks), -1)


@pytest.mark.parametrize("seed", range(6))
def test_cells_hold_every_entry_once(seed, monkeypatch):
    monkeypatch.setattr(tiles, "_FEWEST_IN_CELL", 4)
    tables = tables_of(seed, 1 + 7 * seed, (1 + 9 * seed, 3))
    tiled = tiles.Tiled(tables, np.random.default_rng(0))
    found = np.zeros((tiled.n_parts, tiled.n_documents, tiled.n_parts, tiled.n_words))
    for i, j in np.ndindex(tiled.n_parts, tiled.n_parts):
        cell = tiled.cells[i][j]
        np.add.at(found, (i, cell.documents, j, cell.words), cell.weights)
    rows = found[:, :, tiled.word_parts, tiled.word_rows].reshape(-1, sum(tiled.vocabularies))
    given = sparse.hstack(tables).toarray()
    assert sorted(map(tuple, rows[rows.any(1)])) == sorted(map(tuple, given[given.any(1)]))


def test_every_number_of_topics_has_a_layout():
    rng = np.random.default_rng(0)
    for n_topics in [*range(1, 600), *range(600, 10_001, 47)]:
        levels = schedule.levels(n_topics)
        layouts = [schedule.places(rng.poisson(1, own.shape[0]) ** 4.0, own) for own in levels]
        assert layouts[-1].sum() == n_topics
        assert layouts[0].size <= 64
        for coarse, fine in pairwise(layouts):
            assert len(fine) == coarse.sum() >= passes.KEPT
            assert fine.any(1).all()


def test_a_topic_gets_children_in_proportion_to_its_tokens():
    found = schedule.places(np.array([100.0, 0, 290, 5000, 210]), schedule.Level(15, (5, 8)))
    assert found.sum(1).tolist() == [1, 1, 3, 8, 2]


@pytest.mark.parametrize("n_topics", [5, 70])
def test_a_sweep_leaves_each_token_out_of_its_own_counts(n_topics, float64):
    tiled, _, state = begun(tables_of(0), n_topics)
    cell, shares, alpha = tiled.cells[0][1], state.shares[0][1], state.prior.alpha.ravel()
    n_blocks, width = state.prior.alpha.shape
    mass = spread(shares, n_blocks).reshape(*cell.weights.shape, -1)
    kept = np.eye(n_blocks)[np.array(shares.blocks)].sum(2).repeat(width, -1)
    tables = state.documents[0], state.words[1], state.totals
    documents, words, totals = (np.array(own).reshape(-1, alpha.size) for own in tables)
    given = KEY, 0, cell, *shares, passes.Tables(*tables[:2]), state.totals, state.prior
    new_mass, new_tables, _, objective = passes.sweep(*given, False)

    expected = 0
    for tile, (d, w, m, count) in enumerate(zip(*cell, strict=True)):
        own, beta = mass[tile] / np.maximum(count, 1)[:, None], BETAS[m, None]
        odds = kept[tile] * (documents[d] - own + alpha) * (words[w] - own + beta)
        odds /= totals[m] + beta * tiled.vocabularies[m, None]
        expected += count @ np.log(odds.sum(1))
        aim = count[:, None] * odds / odds.sum(1, keepdims=True)
        beyond = aim**2 / (0.2 * aim + 0.8 * mass[tile] + 1e-30)
        change = count[:, None] * beyond / (beyond.sum(1, keepdims=True) + 1e-30) - mass[tile]
        for table, rows in ((documents, d), (words, w), (totals, m)):
            np.add.at(table, rows, change)
        mass[tile] += change
    found = spread(shares._replace(mass=new_mass), n_blocks)
    np.testing.assert_allclose(found, mass.reshape(found.shape), atol=1e-9)
    for table, plain in zip(new_tables, (documents, words), strict=True):
        np.testing.assert_allclose(np.ravel(table), plain.ravel(), atol=1e-9)
    np.testing.assert_allclose(objective, expected)


def test_rounding_gives_whole_tokens_with_the_right_mean(float64):
    tiled, _, state = begun(tables_of(1), 5)
    cell, shares = tiled.cells[0][0], jax.device_get(state.shares[0][0])
    tables = jax.device_get(passes.Tables(state.documents[0], state.words[0]))

    def first_tile(number):
        own = jax.tree.map(jax.numpy.array, (*shares, tables))
        return np.array(
            passes.sweep(KEY, number, cell, *own, state.totals, state.prior, True)[0][0]
        )

    drawn = np.array(list(map(first_tile, range(1500))))
    np.testing.assert_allclose(drawn, drawn.round(), atol=1e-9)
    d, w, m, count = (own[0] for own in cell)
    own, beta = shares.mass[0] / count[:, None], BETAS[m, None]
    odds = (tables.documents[d] - own + state.prior.alpha) * (tables.words[w] - own + beta)
    odds /= np.array(state.totals)[m] + beta * tiled.vocabularies[m, None]
    # A mean's standard error is at most 0.013.
    np.testing.assert_allclose(drawn.mean(0), odds * (count / odds.sum(1))[:, None], atol=0.055)


def test_what_the_priors_are_owed_is_the_slope_of_the_tokens_probability(float64):
    tiled, _, state = begun(tables_of(2), 70)
    cell, shares, prior = tiled.cells[1][0], state.shares[1][0], state.prior
    tables = passes.Tables(state.documents[1], state.words[0])
    debts = learning.owed(0, cell.weights.size, cell, shares, tables, state.totals, prior)
    d, w, m, count = (own.ravel() for own in cell)
    own = spread(shares, len(prior.alpha)) / np.maximum(count, 1)[:, None]
    documents, words, totals = (np.reshape(t, (-1, own.shape[1])) for t in (*tables, state.totals))

    def log_probability(log_scales):
        scales = jax.numpy.exp(log_scales)
        theta = documents[d] - own + scales[0] * prior.alpha.reshape(1, -1)
        beta = (scales[1:] * BETAS)[m, None]
        topics = (words[w] - own + beta) / (totals[m] + beta * tiled.vocabularies[m, None])
        return count @ jax.numpy.log((theta * topics).sum(1) / theta.sum(1))

    slope = jax.jit(jax.grad(log_probability))(np.zeros(3))
    np.testing.assert_allclose(debts.found - debts.expected, slope, atol=1e-8)


@pytest.mark.parametrize("n_topics", [5, 70])
def test_the_tables_stay_the_sums_of_the_shares(n_topics, float64):
    tiled, counting, state = begun(tables := tables_of(0), n_topics)
    for number in range(4):
        state, _ = counting.passed(state, number, rounds=number == 3)
    n_blocks, n_places = len(state.prior.alpha), state.prior.alpha.size
    words, totals = np.zeros((2, tiled.n_words, n_places)), np.zeros((2, n_places))
    for i, j in np.ndindex(2, 2):
        cell, mass = tiled.cells[i][j], spread(state.shares[i][j], n_blocks)
        np.add.at(words[j], cell.words.ravel(), mass)
        np.add.at(totals, cell.modalities.ravel(), mass)
    np.testing.assert_allclose(np.ravel(state.words), words.ravel(), atol=1e-9)
    np.testing.assert_allclose(np.ravel(state.totals), totals.ravel(), atol=1e-9)
    assert not totals[:, state.prior.alpha.ravel() == 0].any()
    for counts, table in zip(counting.word_counts(state), tables, strict=True):
        assert counts.shape == (n_topics, table.shape[1])

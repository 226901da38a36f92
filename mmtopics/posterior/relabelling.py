"""Giving the topics of all chains the numbers that they have in the first."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# By site, an array whose first axis is the chains.
ByChain = Mapping[str, np.ndarray]
# An order for each axis of a site.
Orders = tuple[np.ndarray, ...]

# Two topics are the same one if Σ √(p q) over their words is at least this.
_LEAST_SIMILARITY = 0.75


def matched(draws: ByChain, means: ByChain) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The draws, and each chain's means, with the topics renumbered.

    Nothing says which of a site's axes count topics, so each site takes the orders that bring it
    nearest to the first chain's. A model need not be symmetric in its topics. So a chain is
    renumbered only if all its sites can be, and then agree with the first's.
    """
    draws, means = dict(draws), dict(means)
    for chain in range(1, len(next(iter(means.values())))):
        tables = (own for name, own in means.items() if own.ndim == 3 and _is_topics(name, own))
        orders = [order_of(own[0], own[chain]) for own in tables]
        if not (orders := [own for own in orders if (own != np.arange(len(own))).any()]):
            continue
        if any(_cannot_be_ordered(own[0], len(one)) for own in means.values() for one in orders):
            continue
        best = {name: _nearest(own[0], own[chain], orders) for name, own in means.items()}
        if all(_agrees(own[0], _ordered(own[chain], best[name])) for name, own in draws.items()):
            for arrays, name in product((draws, means), best):
                arrays[name] = np.array(arrays[name])
                arrays[name][chain] = _ordered(arrays[name][chain], best[name])
    return draws, means


def chains_like(best: int, means: ByChain) -> np.ndarray:
    """Whether each chain has found the same topics as this one, under the same numbers."""
    found = np.ones(len(next(iter(means.values()))), bool)
    for own in (own for own in means.values() if own.ndim > 2 and _has_shares(own)):
        similarities = np.sqrt(own * own[best]).sum(-1).reshape(len(own), -1)
        found &= similarities.min(1) >= _LEAST_SIMILARITY
    return found


def _has_shares(table: np.ndarray) -> bool:
    return bool(table.size and table.min() >= 0 and np.allclose(table.sum(-1), 1, atol=1e-3))


def _is_topics(name: str, table: np.ndarray) -> bool:
    return "topics" in name or _has_shares(table)


def order_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each row of one table of topics, the matching row of another."""
    is_positive = min(first.min(initial=0), second.min(initial=0)) >= 0
    distances = cdist(*(np.sqrt(own) if is_positive else own for own in (first, second)))
    return np.asarray(linear_sum_assignment(distances)[1])


def _cannot_be_ordered(site: np.ndarray, n_topics: int) -> bool:
    """Whether a site looks like contrasts between the topics, or a Cholesky factor over them."""
    if n_topics in site.shape:
        return site.shape[-2:] == (n_topics, n_topics) and not np.triu(site, 1).any()
    # An axis of size 1 is common, so with two topics only a vector is taken for a contrast.
    return n_topics - 1 in site.shape and (n_topics > 2 or site.ndim == 1)


def _ordered(array: np.ndarray, orders: Orders) -> np.ndarray:
    for axis, order in enumerate(orders, -len(orders)):
        array = np.take(array, order, axis)
    return array


def _nearest(first: np.ndarray, own: np.ndarray, orders: Sequence[np.ndarray]) -> Orders:
    ways = ([*(one for one in orders if len(one) == n), np.arange(n)] for n in own.shape)
    return min(product(*ways), key=lambda way: float(np.square(_ordered(own, way) - first).sum()))


def _agrees(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two chains' means differ by less than their draws do."""
    gaps = np.square(first.mean(0) - second.mean(0)).sum()
    return bool(gaps <= first.var(0).sum() + second.var(0).sum() + 1e-10)

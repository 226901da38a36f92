"""Exact sums and integrals over one tiny document, from nothing but a NumPyro model's density.

Each local site gets a grid: every value of a discrete site, or quadrature nodes for a continuous
one. Each term of the density is tabulated over the few sites that it depends on, and a sum over
the joint is then a tensor contraction.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from jaxtyping import Array
from numpyro.distributions import biject_to, constraints

from mmtopics.errors import InputError
from mmtopics.inference.checks.subject import Sites, Subject, cast, rows
from mmtopics.inference.numerics.distributions import core_of
from mmtopics.inference.reference import dependence

_MOST_CELLS = 10**7
# Far below any term that matters, and keeps 0 × log 0 finite.
_FLOOR = -1e4


class Grid(NamedTuple):
    """The values over which a site is summed, with the logs of their quadrature weights."""

    values: Any
    log_weights: Any

    @classmethod
    def at(cls, value: Array) -> "Grid":
        """A grid that holds a site at one value."""
        return cls(value[None], jnp.zeros(1))


class LogFactor(NamedTuple):
    """Logarithms, with one axis for each of the sites."""

    sites: tuple[str, ...]
    logs: Array


def is_discrete(grid: Grid) -> bool:
    """Whether the grid lists assignments, and not quadrature nodes."""
    return bool(jnp.issubdtype(grid.values.dtype, jnp.integer))


def local_grids(subject: Subject) -> dict[str, Grid]:
    """A grid for each local site of a single document. Call this while tracing, in float64."""
    values, batch = cast(subject.example)
    local = rows(subject.local_sites(values), slice(1))
    sites = subject.sites({**values, **local}, rows(batch, slice(1)))
    return {name: _grid(name, sites[name]["fn"], value.shape) for name, value in local.items()}


def _grid(name: str, distribution: Any, shape: tuple[int, ...]) -> Grid:
    """The values at which a site is summed or integrated, with the logarithms of their weights."""
    support = distribution.support
    if support.is_discrete:
        choices = range(len(distribution.enumerate_support(False)))
        _require_small(name, len(choices) ** prod(shape))
        values = np.array(list(product(choices, repeat=prod(shape))), np.int32)
        return Grid(jnp.reshape(values, (-1, *shape)), jnp.zeros(len(values)))

    # On a smooth integrand that dies away, the trapezoid rule converges exponentially.
    transform = biject_to(support)
    if core_of(support) is constraints.real:
        nodes = np.linspace(-18, 18, 121)
        weights = np.full(len(nodes), 0.3)
    else:  # In log or logit coordinates the tails are long, so the nodes spread out.
        steps = np.linspace(-3.5, 3.5, 71)
        nodes, weights = 2 * np.sinh(steps), 0.2 * np.cosh(steps)
    free_shape = transform.inverse_shape(shape)
    _require_small(name, len(nodes) ** prod(free_shape))
    index = np.array(list(product(range(len(nodes)), repeat=prod(free_shape))))
    free = jnp.reshape(nodes[index], (-1, *free_shape))
    values = transform(free)
    jacobian = transform.log_abs_det_jacobian(free, values).reshape(len(free), -1).sum(1)
    return Grid(values, np.log(weights)[index].sum(1) + jacobian)


def _require_small(name: str, n_cells: int) -> None:
    if n_cells > _MOST_CELLS:
        raise InputError(
            f"site {name!r} needs a table of {n_cells:,} cells, and the limit is "
            f"{_MOST_CELLS:,}; check the kernel with fewer topics"
        )


def log_density(site: Any) -> Array:
    """A site's total log density, with a floor that keeps each term finite."""
    return jnp.maximum(site["fn"].log_prob(site["value"]), _FLOOR).sum()


def log_total(site: Any) -> Array:
    """For each token of a discrete site, the log of its total mass: 0, or more if it is masked."""
    each = site["fn"].log_prob(site["fn"].enumerate_support(False))
    return logsumexp(jnp.broadcast_to(each, (len(each), *site["value"].shape)), axis=0)


def proper_log_density(site: Any) -> Array:
    """`log_density`, with masked assignments uniform, so that summing over them changes nothing."""
    latent_choice = not site["is_observed"] and site["fn"].support.is_discrete
    return log_density(site) - (log_total(site).sum() if latent_choice else 0)


def tabulate(terms: Callable[[Sites], Sites], grids: Mapping[str, Grid]) -> dict[str, LogFactor]:
    """Each of the scalars that `terms` returns, over the grids of the sites that it reads."""
    anywhere = {name: grid.values[len(grid.values) // 2] for name, grid in grids.items()}
    terms = jax.jit(terms)  # Traced once, however many tables there are.
    sources = dependence.reads(
        lambda: terms({name: dependence.marked(name, own) for name, own in anywhere.items()})
    )
    reads = {name: tuple(sorted(sites)) for name, sites in sources.items()}
    tables: dict[str, LogFactor] = {}
    for sites in dict.fromkeys(reads.values()):
        names = [name for name in reads if reads[name] == sites]
        _require_small(names[0], prod(len(grids[site].values) for site in sites))

        def at(*values: Array, sites: Any = sites, names: Any = names) -> Sites:
            found = terms({**anywhere, **dict(zip(sites, values, strict=True))})
            return {name: found[name] for name in names}

        mapped: Callable[..., Sites] = at
        for axis in reversed(range(len(sites))):
            mapped = jax.vmap(mapped, [0 if i == axis else None for i in range(len(sites))])
        found = mapped(*(grids[site].values for site in sites))
        tables |= {name: LogFactor(sites, found[name]) for name in names}
    return tables


def joint(
    subject: Subject, parameters: Sites, document: Any, grids: Mapping[str, Grid]
) -> list[LogFactor]:
    """The factors of p(local sites, document | parameters), with the quadrature weights."""

    def terms(values: Sites) -> Sites:
        sites = subject.sites({**parameters, **values}, document)
        return {name: proper_log_density(site) for name, site in subject.local_sites(sites).items()}

    weights = [LogFactor((name,), grid.log_weights) for name, grid in grids.items()]
    return [*tabulate(terms, grids).values(), *weights]


def log_sum(factors: Iterable[LogFactor], keep: Sequence[str] = ()) -> Array:
    """log Σ Π exp(factor), over every site but those to `keep`."""
    axes: dict[str, int] = {}
    operands, scale = [], jnp.zeros(())
    for sites, logs in factors:
        scale += logs.max()
        operands += [jnp.exp(logs - logs.max()), [axes.setdefault(s, len(axes)) for s in sites]]
    return jnp.log(jnp.einsum(*operands, [axes[site] for site in keep])) + scale


def expectation(table: LogFactor, log_q: Mapping[str, Array]) -> Array:
    """The mean of a table when its sites are independent, with log probabilities `log_q`."""
    value = table.logs
    for site in reversed(table.sites):
        value = value @ jnp.exp(log_q[site])
    return value


def each_document(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply a function of one-document batches to each row of the trees."""
    return jax.vmap(lambda *row: function(*rows(row, None)))(*trees)

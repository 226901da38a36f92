"""Checks of a sampler's local step against the exact posterior of tiny documents."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import one_hot, softmax
from jaxtyping import Array, Float

from mmtopics.errors import InputError, listing
from mmtopics.inference.checks import tables
from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.significance import chi_square_z, largest_z, paired_z
from mmtopics.inference.checks.subject import Sites, Subject, cast, rows
from mmtopics.inference.checks.tables import Grid
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.protocol import Conditional
from mmtopics.models.batch import Batch

_EXACT = 1e-6
_CHAINS = 20_000


def _real_tokens(subject: Subject, values: Sites, batch: Batch) -> dict[str, Array]:
    """For each discrete site, which entries the model does not mask."""
    sites = subject.local_sites(subject.sites(values, batch))
    choices = {n: s for n, s in sites.items() if n in values and s["fn"].support.is_discrete}
    return {name: tables.log_total(site) < 0.1 for name, site in choices.items()}


def _ratios(
    subject: Subject, conditional: Conditional, values: Sites, batch: Batch
) -> Float[Array, "documents width choices"]:
    """The joint with one token at each of its values and all else as it is, normalised."""
    site, grids = conditional.site, tables.local_grids(subject)
    parameters = subject.parameters(values)
    every = grids[site].values[:, 0]

    def one(local: Sites, document: Batch) -> Array:
        free = (site, *conditional.integrated)
        held = {name: grids[name] if name in free else Grid.at(local[name]) for name in grids}
        joint = softmax(tables.log_sum(tables.joint(subject, parameters, document, held), [site]))
        differs = every != local[site]
        others_same = differs.sum(1, keepdims=True) - differs == 0
        n_choices = round(len(every) ** (1 / every.shape[1]))
        mass = ((joint[:, None] * others_same)[..., None] * one_hot(every, n_choices)).sum(0)
        return jnp.asarray(mass / mass.sum(-1, keepdims=True))

    return jnp.asarray(tables.each_document(one, subject.local_sites(values), batch))


def check_conditionals(subject: Subject) -> list[Result]:
    """Compare each declared conditional with the one that the model's joint density gives."""
    sampler = subject.sampler

    def errors(values: Sites, batch: Batch) -> dict[str, Array]:
        state, local = subject.state(values), sampler.from_sites(values, batch)
        real, found = _real_tokens(subject, values, batch), {}
        declared = {conditional.site for conditional in sampler.conditionals}
        if missing := sorted(real.keys() & sampler.to_sites(local, batch).keys() - declared):
            raise InputError(f"the sampler declares no conditional for {listing(missing)}")
        for conditional in sampler.conditionals:
            if conditional.site in values:
                expected = _ratios(subject, conditional, values, batch)
                error = jnp.abs(conditional.function(state, local, batch) - expected).max(-1)
                found[conditional.site] = jnp.where(real[conditional.site], error, 0).max()
        return found

    with jax.enable_x64():
        found = jax.device_get(compiled(errors)(*cast(subject.example)))
    return [worst_of("conditionals", found, _EXACT, "largest in")]


def _posterior(subject: Subject, values: Sites, batch: Batch) -> Any:
    """Each document's p(assignments), and p(assignments, site) for each continuous site."""
    grids = tables.local_grids(subject)
    discrete = [name for name in sorted(grids) if tables.is_discrete(grids[name])]
    parameters = subject.parameters(values)

    def one(document: Batch) -> Any:
        factors = tables.joint(subject, parameters, document, grids)
        with_site = {
            name: tables.log_sum(factors, [*discrete, name]).reshape(-1, len(grid.values))
            for name, grid in grids.items()
            if name not in discrete
        }
        marginal = softmax(tables.log_sum(factors, discrete).ravel())
        return marginal, {name: softmax(logs, axis=None) for name, logs in with_site.items()}

    nodes = {name: grid.values for name, grid in grids.items()}
    return nodes, _real_tokens(subject, values, batch), tables.each_document(one, batch)


def _draw_exactly(
    rng: np.random.Generator, nodes: Sites, discrete: list[str], marginal: Any, with_site: Sites
) -> Sites:
    """Chains of one document. Continuous sites are independent given the assignments."""
    counts = rng.multinomial(_CHAINS, marginal)
    cells = np.repeat(np.arange(len(marginal)), counts)
    indices = np.unravel_index(cells, [len(nodes[name]) for name in discrete])
    index = dict(zip(discrete, indices, strict=True))
    for name, table in with_site.items():
        given = ((table[cell], counts[cell]) for cell in np.flatnonzero(counts))
        index[name] = np.concatenate([rng.choice(len(p), n, p=p / p.sum()) for p, n in given])
    return {name: nodes[name][chosen, 0] for name, chosen in index.items()}


def check_invariance(subject: Subject) -> list[Result]:
    """Start many chains at the exact posterior, sweep once, and check that it still holds."""
    sampler, rng = subject.sampler, np.random.default_rng(subject.seed)
    with jax.enable_x64():
        exact = compiled(lambda *example: _posterior(subject, *example))(*cast(subject.example))
        nodes, real, posteriors = jax.device_get(exact)
    discrete = sorted(real)

    @compiled
    def sweep(key: Any, values: Sites, sites: Sites, batch: Batch) -> tuple[Sites, Sites]:
        local = sampler.from_sites(sites, batch)
        moved, _, _ = subject.kernel.local_step(key, subject.state(values), local, batch)
        return sampler.to_sites(local, batch), sampler.to_sites(moved, batch)

    scores: Sites = {}
    values, batch = subject.example
    for row in range(subject.n_documents):
        marginal, with_site = rows(posteriors, row)
        start = _draw_exactly(rng, nodes, discrete, marginal, with_site)
        copies = rows(batch, np.full(_CHAINS, row))
        before, end = jax.device_get(sweep(subject.key(10 + row), *cast((values, start, copies))))

        index = np.indices([len(nodes[name]) for name in discrete]).reshape(len(discrete), -1)
        every = np.hstack([nodes[n][i, 0] for n, i in zip(discrete, index, strict=True)])
        counted = np.concatenate([real[name][row] for name in discrete])
        place_values = counted * np.cumprod([1, *(every.max(0)[:-1] + 1)], dtype=np.int64)
        seen = np.hstack([end[name] for name in discrete]) @ place_values
        cells = every @ place_values
        scores[f"assignments of document {row}"] = chi_square_z(seen, cells, marginal)
        for name in sorted(with_site.keys() & end.keys()):
            scores[f"{name} of document {row}"] = paired_z(before[name], end[name])
    return [largest_z("invariance", scores)]

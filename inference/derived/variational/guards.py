"""Faults that only numbers can show, sought on a few real documents before training.

A kernel sees documents in chunks, with equal tokens merged, and sums each token's choices out by
itself. A model whose density changes with any of that would be fitted wrongly.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from mmtopics._utils.made_once import made_once
from mmtopics.inference.derived.analysis import fields, refusals
from mmtopics.inference.derived.families.family import Weight
from mmtopics.inference.derived.reading.sites import Part, Site, refuse
from mmtopics.inference.derived.reading.tracing import Run, Traced, Values, without_padding
from mmtopics.inference.derived.variational import documents
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.likelihood import Likelihood
from mmtopics.inference.derived.variational.terms import Tabulated
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch, Sizes

_WIDTH, _TOLERANCE = 3, 1e-3


def require_sound(derivation: Derivation, sizes: Sizes, batch: Batch) -> None:
    """Raise InputError if the derived density is not the model's on these few documents."""
    refusals.require_whole_vocabularies(derivation.on(), sizes)
    spelled_out, merged = _layouts(batch)

    def faults(
        spelled_out: Batch, merged: Batch, free_spread: Array
    ) -> dict[str, Mapping[str, Array]]:
        # Parameters far from their even start, so that a fault changes the result.
        parameters = derivation.parameters
        state = parameters.start(jax.random.key(0), 0.7, free_spread)
        values = parameters.values(state.exact, state.free)
        plain = Likelihood(derivation.on(spelled_out), values, spelled_out, form="tables")
        first = _densities(plain)
        second = _densities(Likelihood(derivation.on(merged), values, merged))
        n_shared = len(merged.labels.weights) - 2
        return {
            "finite": {name: ~jnp.isfinite(own).all() for name, own in first.items()},
            "weights": {
                site.name: ~jnp.isin(plain.run.part(site, "positions"), jnp.arange(2)).all()
                for site in plain.traced.with_role("observed")
                if "positions" in site.parts
            },
            "tokens": _entangled(derivation, plain, values, spelled_out),
            "layout": {n: _differ(first[n][..., -n_shared:], second[n][..., 2:]) for n in first},
        }

    # A coefficient of a date in seconds can bear only a tiny part of that noise.
    program = made_once(derivation, None, "guards", lambda: compiled(faults))
    for free_spread in (*(0.3 / 30**power for power in range(9)), 0.0):
        found = jax.device_get(program(spelled_out, merged, free_spread))
        if not any(found["finite"].values()):
            break
    for kind in ("finite", "weights", "tokens", "layout"):
        for name in (name for name in derivation.on().sites if found[kind].get(name)):
            refuse(name, *refusals.FAULTS[kind])


def unfit_documents(
    derivation: Derivation, keys: Array, params: Any, batch: Batch
) -> dict[str, Bool[Array, " documents"]]:
    """For each site, the documents on which its density is not finite."""
    batch, values = without_padding(batch), fields.from_params(derivation.on(), params)
    found = _densities(Likelihood(derivation.on(batch), values, batch))
    return {n: ~jnp.isfinite(own).reshape(-1, own.shape[-1]).all(0) for n, own in found.items()}


def _layouts(batch: Batch) -> tuple[Batch, Batch]:
    """The same documents twice, each with every token doubled.

    The first has an entry for each token. The second merges them, has padding, and replaces the
    first document by two copies of the last.
    """

    def both(items: Any) -> tuple[Any, Any]:
        short = jax.tree.map(lambda own: np.asarray(own)[:, :_WIDTH], items)
        short = short._replace(weights=np.minimum(short.weights, 1))
        wider = jax.tree.map(lambda own: np.concatenate([own, 0 * own[:, :2]], axis=1), short)
        doubled = jax.tree.map(lambda own: np.repeat(own, 2, axis=1), short)
        return doubled, wider._replace(weights=2 * wider.weights)

    first, second = (
        batch._replace(regions=regions, labels=labels, tags=tuple(tags))
        for regions, labels, *tags in zip(
            *map(both, (batch.regions, batch.labels, *batch.tags)), strict=True
        )
    )
    rows = np.arange(len(batch.labels.weights))
    kept = np.concatenate([rows[-1:], rows[-1:], rows[1:] if len(rows) > 1 else rows])
    return first, jax.tree.map(lambda own: np.asarray(own)[kept], second)


def _centres(likelihood: Likelihood) -> dict[str, Array]:
    local = documents.at_prior(likelihood, jnp.zeros(likelihood.traced.n_documents, int))
    return {
        site.name: likelihood.families[site.name].centre(likelihood.run, site, local.q[site.name])
        for site in likelihood.locals
    }


def _densities(likelihood: Likelihood) -> dict[str, Array]:
    """Each term and each prior at the priors' means, with the documents on the last axis."""
    centres, zeros = _centres(likelihood), jnp.zeros(likelihood.traced.n_documents)
    weights = {name: Weight(own, zeros) for name, own in centres.items()}
    found = {
        name: (term.weights * term.logs(weights, centres)).sum(-1)
        for name, term in likelihood.terms.items()
    }
    for site in likelihood.locals:
        own = likelihood.families[site.name].probe(likelihood.run.given(centres), site).array
        found[site.name] = own + jnp.expand_dims(zeros, range(own.ndim - 1))
    return found


def _differ(first: Array, second: Array) -> Array:
    return ~jnp.isclose(first, second, _TOLERANCE / 10, _TOLERANCE).all()


def _entangled(
    derivation: Derivation, plain: Likelihood, parameters: Values, batch: Batch
) -> dict[str, Array]:
    """Whether each site's table differs from the model's own density, at random choices."""
    traced, rng = plain.traced, np.random.default_rng(0)
    choices = [site for site in traced.with_role("choice") if site.kind != "implied"]
    if not choices:
        return {}
    picks = {site.name: rng.integers(site.n_choices, size=site.shape) for site in choices}
    centres = _centres(plain)
    whole = Traced(derivation.model, batch, None)
    actual = whole.start({**parameters, **centres, **jax.tree.map(jnp.asarray, picks)}, batch)
    found = {}
    for term in plain.terms.values():
        assert isinstance(term, Tabulated)
        for site in term.group.sites:
            parts = [own for own in site.parts if own in ("index", "chances", "log_prob", "mask")]
            errors = [
                _lookup_differs(plain.run.given(centres), actual, site, part, picks, term.weights)
                for part in parts
            ]
            found[site.name] = jnp.any(jnp.array(errors))
    return found


def _lookup_differs(
    tabulating: Run, actual: Run, site: Site, part: Part, picks: Values, weights: Array
) -> Array:
    names, table = tabulating.table(site, part)
    table = jnp.broadcast_to(
        table, (*table.shape[: len(names)], *weights.shape, *table.shape[len(names) + 2 :])
    )
    looked_up = table[(*(picks[name] for name in names), *np.indices(weights.shape))]
    wanted = jnp.broadcast_to(actual.part(actual.traced.sites[site.name], part), looked_up.shape)
    is_real = jnp.expand_dims(weights > 0, range(2, looked_up.ndim))
    return _differ(*(jnp.where(is_real, own, 0).astype(float) for own in (looked_up, wanted)))

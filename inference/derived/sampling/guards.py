"""Faults that only numbers can show, sought on a few real documents before sampling.

A sampler sees documents in padded chunks. A model whose density changes with a document's
neighbours, or with its padding, would be sampled wrongly.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mmtopics._utils.made_once import made_once
from mmtopics.inference.derived.analysis import refusals
from mmtopics.inference.derived.reading.sites import refuse
from mmtopics.inference.derived.sampling import documents
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.sampler import ModelSampler, promoting
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch, Sizes

_WIDTH, _TOLERANCE = 3, 1e-3


def require_sound(sampler: ModelSampler, sizes: Sizes, batch: Batch) -> None:
    """Raise InputError if the sampler's density is not the model's on these few documents."""
    refusals.require_whole_vocabularies(sampler.model.on(), sizes)
    first = _resized(batch, [0, 0, 0])
    # A site with an entry for each place in a list of labels, say, would change with the padding.
    wider = (_resized(batch, more) for more in ([2, 2, 2], [2, 0, 2], [0, 2, 0], [0, 0, 0]))
    second = next(own for own in wider if _shapes(sampler, own) == _shapes(sampler, first))
    second = jax.tree.map(lambda own: own[_other_rows(batch)], second)

    # A coefficient of a date in seconds can bear only a tiny part of that noise.
    program = made_once(sampler, None, _faults, lambda: compiled(partial(_faults, sampler)))
    for spread in (*(0.5 / 30**power for power in range(9)), 0.0):
        found = jax.device_get(program(first, second, spread))
        if not any(found["finite"].values()):
            break
    for kind in ("finite", "weights", "layout"):
        for site in sampler.model.on().latent([n for n, is_so in found[kind].items() if is_so]):
            if kind == "weights" and site.kind == "implied":
                fault = "is a mixture under handlers.scale, so that its tokens can have no topics"
                refuse(site.name.removeprefix("topic of "), fault, "scale only a parts.emit")
            refuse(site.name, *refusals.FAULTS[kind])


@promoting
def _faults(
    sampler: ModelSampler, first: Batch, second: Batch, spread: Array
) -> dict[str, dict[str, Array]]:
    """For each kind of fault and each site, whether the two layouts show it."""
    rows = _other_rows(first)
    key, plan = jax.random.key(0), sampler.plan
    shared = _disturbed(key, sampler.first_shared({}).places, spread)
    at = documents.first_state(plan, key, At.of(sampler.model.on(first), shared, first))
    traced = sampler.model.on(second)
    at = at.moved(
        _disturbed(
            key,
            {site.name: at.places[site.name] for site in at.traced.with_role("local")},
            spread,
        )
    )
    moved = {name: own[rows] for name, own in documents.own_places(at).items()}
    for site in traced.with_role("choice"):
        moved[site.name] = jnp.pad(
            moved[site.name], ((0, 0), (0, site.shape[1] - moved[site.name].shape[1]))
        )
    other = At.of(traced, {**shared, **moved}, second)
    names = [name for name, site in plan.sites.items() if site.in_documents]
    logs = {name: at.total([name]) for name in names}
    return {
        "finite": {name: ~jnp.isfinite(own).all() for name, own in logs.items()},
        "weights": {
            name: ~jnp.isin(at.part(name, "positions"), jnp.arange(2)).all()
            for name in names
            if "positions" in plan.sites[name].parts
        },
        "layout": {
            name: ~jnp.isclose(own[rows], other.total([name]), _TOLERANCE / 10, _TOLERANCE).all()
            for name, own in logs.items()
        },
    }


def _other_rows(batch: Batch) -> np.ndarray:
    """The documents without the first, and with the last twice more."""
    return np.append(np.arange(len(batch.labels.weights))[1:], [-1, -1])


def _disturbed(key: Any, places: Any, spread: Array) -> dict[str, Array]:
    """Places far from their even start, so that a fault changes the result."""
    return {
        name: own + spread * jax.random.normal(jax.random.fold_in(key, number), own.shape)
        for number, (name, own) in enumerate(places.items())
    }


def _resized(batch: Batch, more: list[int]) -> Batch:
    """The first few regions, labels and tags, each followed by so much padding."""

    def resized(items: Any, n_more: int) -> Any:
        short = jax.tree.map(lambda own: np.asarray(own)[:, :_WIDTH], items)
        return jax.tree.map(lambda own: np.hstack([own, *[0 * own[:, :1]] * n_more]), short)

    regions, labels = map(resized, (batch.regions, batch.labels), more)
    tags = tuple(resized(own, more[2]) for own in batch.tags)
    return batch._replace(regions=regions, labels=labels, tags=tags)


def _shapes(sampler: ModelSampler, batch: Batch) -> list[tuple[int, ...]]:
    return [site.shape for site in sampler.model.on(batch).with_role("local")]

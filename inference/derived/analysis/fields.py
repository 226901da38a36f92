"""The shared sites as `params_` shows them: a named tuple, with what follows from them alone."""

import keyword
from collections import namedtuple
from functools import cache
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.reading.sites import Site, from_pair, to_pair
from mmtopics.inference.derived.reading.tracing import Values
from mmtopics.models.simulation import as_sites


def is_field_name(name: str) -> bool:
    """Whether a named tuple can have a field of this name."""
    return name.isidentifier() and not name.startswith("_") and not keyword.iskeyword(name)


@cache
def params_type(fields: tuple[str, ...]) -> Any:
    """A named tuple with these fields, which can be pickled although no module defines it."""

    def reduce(params: Any) -> tuple[Any, ...]:
        return _params, (fields, tuple(params))

    return type("Params", (namedtuple("Params", fields),), {"__reduce__": reduce, "__slots__": ()})


def _params(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return params_type(fields)._make(values)


def as_params(traced: Analysed, values: Values) -> Any:
    """The shared sites at these values, and the deterministic sites that follow from them."""
    shared, run = {site.name for site in traced.with_role("parameter")}, traced.start(values)

    def follows(site: Site) -> bool:
        is_shared = traced.form(site, "value").reads <= shared
        return is_shared and len(site.parts["value"].nodes) == 1 and is_field_name(site.name)

    found = {
        site.name: from_pair(site, values[site.name])
        if site.name in shared
        else run.part(site, "value")
        for site in traced.with_role("parameter", "deterministic")
        if site.name in shared or follows(site)
    }
    return params_type(tuple(found))(**found)


def from_params(traced: Analysed, params: Any) -> dict[str, Array]:
    """The values behind a result of `as_params`."""
    given, sites = as_sites(params), traced.with_role("parameter")
    return {site.name: to_pair(site, jnp.asarray(given[site.name], float)) for site in sites}

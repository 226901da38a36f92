"""Summing a model's assignments out, so that NUTS and SVI can run on it.

Every token is given the same assignment at once, for each choice in turn. That tabulates each
token's density, provided that it depends on no other token's assignment. `require_summable` tests
that condition. If a whole document has an assignment too, its tokens' assignments are summed
out first, once for each value of the document's.
"""

import operator
import re
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax.nn import logsumexp
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions import MaskedDistribution
from numpyro.infer import init_to_uniform

from mmtopics.errors import InputError, listing
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.models.probing import Model

Sites = dict[str, Any]
# A site belongs to the plate of tokens around it, or else to one of these two.
_DOCUMENT, _CORPUS = "(document)", "(corpus)"
_MOST_COMBINATIONS = 20_000
_ADVICE = "give TopicModel a summed_model, or use fit_gibbs with a sampler"


def summed(model: Model) -> Model:
    """The same model with only its continuous sites left."""
    return partial(_summed, model)


class _DeclareOnly(handlers.Messenger):  # type: ignore[misc]
    """Lets inference see only a model's continuous sites, and none of their densities."""

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "deterministic" and message.get("cond_indep_stack"):
            message["stop"] = True
        # NUTS adds each site's Jacobian as a factor of this name, which must keep its density.
        elif message["type"] == "sample" and not re.fullmatch("_.+_log_det", message["name"]):
            if message["is_observed"] or _is_assignment(message):
                message["stop"] = True
            else:
                message["fn"] = message["fn"].mask(False)


def _summed(model: Model, *arguments: Any) -> None:
    with _DeclareOnly():
        sites = _sample_sites(handlers.substitute(model, substitute_fn=_first_choice), arguments)
    with handlers.block():
        tables = _tables(model, arguments, sites)
    corpus = tables.pop(_CORPUS, jnp.zeros(())).sum()
    numpyro.factor("joint", corpus + _documents(tables).sum())


def by_document(model: Model, arguments: tuple[Any, ...]) -> Float[Array, " documents"]:
    """Each document's log density, for a model whose continuous sites all have their values."""
    first = handlers.substitute(model, substitute_fn=_first_choice)
    tables = _tables(model, arguments, _sample_sites(first, arguments))
    return _documents({group: own for group, own in tables.items() if group != _CORPUS})


def _documents(tables: dict[str, Array]) -> Float[Array, " documents"]:
    by_document_choice = sum(logsumexp(table, axis=1).sum(-1) for table in tables.values())
    return logsumexp(by_document_choice, axis=0)


def _first_choice(site: Any) -> Any:
    return _choice(site, 0) if _is_assignment(site) else None


def require_summable(model: Model, arguments: tuple[Any, ...]) -> None:
    """Raise InputError unless the tables give the model's own density at random assignments."""

    def errors(key: Any) -> dict[str, Array]:
        spread = handlers.substitute(handlers.seed(model, key), substitute_fn=init_to_uniform)
        sites = _sample_sites(spread, arguments)
        found = {}
        for group, table in _tables(model, arguments, sites).items():
            free = _assignments(sites, group)
            row = jnp.zeros(table.shape[2:], int)
            for site in free.values():
                choices = _choices(site)
                row = row * len(choices) + jnp.searchsorted(choices, site["value"])
            flat = table.reshape(-1, *table.shape[2:])
            looked_up = jnp.take_along_axis(flat, row[None], axis=0)[0]
            actual = _log_density(sites, group)
            found[group] = jnp.max(jnp.abs(looked_up - actual) / (1 + jnp.abs(actual)))
        return found

    for group, error in jax.jit(errors)(jax.random.key(0)).items():
        if error > 1e-3:
            raise InputError(
                f"the assignments cannot be summed out token by token: a site in the plate "
                f"{group!r} depends on those of other tokens; {_ADVICE}"
            )


def _tables(
    model: Model, arguments: tuple[Any, ...], sites: Sites
) -> dict[str, Float[Array, "document_choices token_choices *positions"]]:
    """For each group of sites, its log density under every combination of the assignments."""
    held = {name: site["value"] for name, site in sites.items() if not site["is_observed"]}
    held |= {name: _choice(site, 0) for name, site in sites.items() if _is_assignment(site)}
    n_document_choices = prod(len(_choices(s)) for s in _assignments(sites, _DOCUMENT).values())
    tables = {}
    for group in dict.fromkeys(map(_group, sites.values())):
        free = _assignments(sites, group)
        counts = [len(_choices(site)) for site in free.values()]
        if prod(counts) > _MOST_COMBINATIONS:
            raise InputError(f"{listing(list(free))} have too many values to sum out; {_ADVICE}")

        def log_density(numbers: Array, free: Sites = free, group: str = group) -> Array:
            chosen = {n: _choice(s, numbers[i]) for i, (n, s) in enumerate(free.items())}
            fixed = handlers.substitute(model, held | chosen)
            return _log_density(_sample_sites(fixed, arguments), group)

        table = jax.vmap(log_density)(jnp.array(list(product(*map(range, counts))), int))
        leading = 1 if group == _CORPUS else n_document_choices
        tables[group] = table.reshape(leading, -1, *table.shape[1:])
    return tables


def _sample_sites(model: Any, arguments: tuple[Any, ...]) -> Sites:
    trace = handlers.trace(model).get_trace(*arguments)
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def _log_density(sites: Sites, group: str) -> Array:
    """Documents × positions, or one number for the sites outside the plate of documents."""
    logs = [
        site["fn"].log_prob(site["value"]) * (1 if site["scale"] is None else site["scale"])
        - _log_total(site)
        for site in sites.values()
        if _group(site) == group
    ]
    return jnp.asarray(sum(map(jnp.sum, logs) if group == _CORPUS else logs))


def _log_total(site: Any) -> Any:
    """A masked assignment has a density of 1 at each value. Divided by this, it sums to 1."""
    if not _is_assignment(site):
        return 0
    masks = (one._mask for one in layers_of(site["fn"]) if isinstance(one, MaskedDistribution))
    return jnp.where(reduce(operator.and_, masks, True), 0, jnp.log(len(_choices(site))))


def _group(site: Any) -> str:
    plates = {frame.dim: frame.name for frame in site["cond_indep_stack"]}
    return str(plates.get(-1, _DOCUMENT)) if plates.get(-2) == "documents" else _CORPUS


def _is_assignment(site: Any) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete


def _assignments(sites: Sites, group: str) -> Sites:
    """The assignments on which a group's sites may depend: the document's first, then its own."""
    groups = () if group == _CORPUS else (_DOCUMENT, group)
    found = {n: s for n, s in sites.items() if _is_assignment(s)}
    return {n: s for own in groups for n, s in found.items() if _group(s) == own}


def _choices(site: Any) -> Array:
    if _group(site) == _CORPUS or site["fn"].event_shape or not site["fn"].has_enumerate_support:
        raise InputError(
            f"the discrete site {site['name']!r} is not one choice for a document or a token, so "
            f"it cannot be summed out; {_ADVICE}"
        )
    return jnp.ravel(site["fn"].enumerate_support(False))


def _choice(site: Any, number: Any) -> Array:
    return jnp.broadcast_to(_choices(site)[number], site["fn"].batch_shape)

"""Checks of a variational kernel against the bound that the NumPyro model and guide define."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.distributions import biject_to

from mmtopics.inference.checks import tables
from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.subject import (
    N_SHAPES,
    Sites,
    Subject,
    cast,
    rows,
    sample_sites,
)
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.protocol import Support, Update, Variational
from mmtopics.models.batch import Batch
from mmtopics.models.simulation import as_sites

# Quadrature and float64 rounding stay well below this.
_EXACT = 1e-6
# In float64, a guide's log of 0 is below this. Vectors can rightly make q as small as e⁻¹⁰⁰.
_NO_CHANCE = -600.0


def plain_form(subject: Subject) -> Variational:
    """The kernel's `Variational` part, which it must have."""
    assert subject.kernel.variational is not None
    return subject.kernel.variational


def supports(updates: Any) -> dict[str, Support]:
    """The support of every field that some updates set."""
    return {field: support for update in updates for field, support in update.fields.items()}


def no_shift(tree: Any, fields: Mapping[str, Support]) -> Sites:
    """Zero shifts for these fields, in the form that `shifted` takes."""
    return {field: jax.tree.map(jnp.zeros_like, getattr(tree, field)) for field in fields}


def shifted(tree: Any, shifts: Sites, fields: Mapping[str, Support]) -> Any:
    """Move each field in unconstrained coordinates. Entries that are 0, as padding is, stay 0."""

    def move(support: Support, value: Array, shift: Array) -> Array:
        if support == "real":
            return value + shift
        moved = value * jnp.exp(shift)
        if support == "positive":
            return moved
        total = moved.sum(-1, keepdims=True)
        return moved / jnp.where(total > 0, total, 1)

    return tree._replace(
        **{
            field: jax.tree.map(
                lambda *a, s=support: move(s, *a), getattr(tree, field), shifts[field]
            )
            for field, support in fields.items()
        }
    )


def parameter_sites(subject: Subject, params: Any) -> Sites:
    """The parameters that the model draws, by site name."""
    return {name: as_sites(params)[name] for name in subject.parameter_names}


def log_prior(subject: Subject, parameters: Sites) -> Array:
    """The model's density of the parameters, in unconstrained coordinates."""
    values, batch = cast(subject.example)
    sites, total = subject.sites({**values, **parameters}, batch), jnp.zeros(())
    for name, value in parameters.items():
        transform = biject_to(sites[name]["fn"].support)
        jacobian = transform.log_abs_det_jacobian(transform.inv(value), value)
        total += sites[name]["fn"].log_prob(value).sum() + jacobian.sum()
    return total


def model_bounds(subject: Subject, parameters: Sites, local: Any, batch: Batch) -> Array:
    """E_q[log p − log q − slack] for each document, using none of the kernel's formulae."""
    plain, grids = plain_form(subject), tables.local_grids(subject)

    def one(local: Any, document: Batch) -> Array:
        def terms(values: Sites) -> Sites:
            model = subject.sites({**parameters, **values}, document)
            guide = sample_sites(plain.guide, values, local, document)
            found = {
                f"p {n}": tables.log_density(s) for n, s in model.items() if n not in parameters
            }
            found |= {f"q {n}": -tables.log_density(site) for n, site in guide.items()}
            found |= {n: tables.proper_log_density(site) for n, site in guide.items()}
            if plain.slack is not None:
                # Only a loss counts, so a slack cannot excuse a bound that is too high.
                found["- slack"] = -jnp.maximum(plain.slack(values, local, document).sum(), 0)
            return found

        found = tables.tabulate(terms, grids)
        log_q = {name: found.pop(name).logs + grid.log_weights for name, grid in grids.items()}
        return jnp.stack([tables.expectation(table, log_q) for table in found.values()]).sum()

    bounds: Array = tables.each_document(one, local, batch)
    return bounds


def apply(update: Update, state: Any, local: Any, batch: Batch, repeats: int) -> Any:
    """Run one update of the E-step `repeats` times."""
    return jax.lax.fori_loop(0, repeats, lambda _, old: update.function(state, old, batch), local)


def jittered(tree: Any, fields: Mapping[str, Support], seed: int) -> Any:
    """Move each field by a little random noise, within its support."""
    rng = np.random.default_rng(seed)
    noise = jax.tree.map(lambda zero: zero + rng.normal(0, 0.3, zero.shape), no_shift(tree, fields))
    return shifted(tree, noise, fields)


def _ruled_out(subject: Subject, local: Any, batch: Batch) -> dict[str, Array]:
    """For each discrete site, whether q gives no chance to a value that the model allows."""
    example = cast(subject.example[0])
    values = example | rows(subject.local_sites(example), slice(N_SHAPES))
    model = subject.sites(values, batch)
    guide = sample_sites(plain_form(subject).guide, values, local, batch)
    found = {}
    for name, site in guide.items():
        if site["fn"].support.is_discrete:
            choices = site["fn"].enumerate_support(False)
            log_p, log_q = (each["fn"].log_prob(choices) for each in (model[name], site))
            found[name] = jnp.any((log_q < _NO_CHANCE) & (log_p > _NO_CHANCE))
    return found


def stages(subject: Subject, batch: Batch) -> list[tuple[Any, Any]]:
    """The Global and Local after each update in turn, from a start that is optimal in nothing."""
    plain = plain_form(subject)
    state = subject.state(cast(subject.example[0]))
    local = plain.init_local(subject.key(2), state, batch)
    moved, found = jittered(local, fields := supports(plain.updates), subject.seed), []
    # Positive fields only grow: a Dirichlet parameter much below α is beyond the quadrature.
    grown = {
        name: jax.tree.map(jnp.maximum, getattr(moved, name), getattr(local, name))
        for name, support in fields.items()
        if support == "positive"
    }
    local = moved._replace(**grown)
    for update in plain.updates:
        local = apply(update, state, local, batch, update.repeats)
        found.append((state, local))
    stats = plain.statistics(state, local, batch)
    for update in plain.global_updates:
        state = update.function(state, stats)
        found.append((state, local))
    return found


def check_bound(subject: Subject) -> list[Result]:
    """Check that the kernel's bound is the model's, and is below the evidence.

    Also check that each update leaves a gradient of zero in the fields that it sets.
    """
    kernel, plain = subject.kernel, plain_form(subject)
    local_fields, global_fields = supports(plain.updates), supports(plain.global_updates)

    def measure(state: Any, local: Any, batch: Batch) -> Any:
        params = kernel.params(state)

        def objective(shifts: Any) -> tuple[Array, Any]:
            parameters = parameter_sites(subject, shifted(params, shifts[1], global_fields))
            bounds = model_bounds(
                subject, parameters, shifted(local, shifts[0], local_fields), batch
            )
            terms = jnp.append(bounds, log_prior(subject, parameters))
            return terms.sum(), terms

        origin = no_shift(local, local_fields), no_shift(params, global_fields)
        gradients, reference = jax.grad(objective, has_aux=True)(origin)
        written = jnp.append(plain.bound(state, local, batch), kernel.prior_term(state))
        return written, reference, gradients

    def evidence(state: Any, batch: Batch) -> Any:
        parameters, grids = (
            parameter_sites(subject, kernel.params(state)),
            tables.local_grids(subject),
        )
        return tables.each_document(
            lambda document: tables.log_sum(tables.joint(subject, parameters, document, grids)),
            batch,
        )

    def run(batch: Batch) -> Any:
        found = stages(subject, batch)
        return found, _ruled_out(subject, found[-1][1], batch)

    with jax.enable_x64():
        batch = cast(rows(subject.example[1], slice(N_SHAPES)))
        states, ruled_out = compiled(run)(batch)
        measure, evidence = compiled(measure), compiled(evidence)
        measured = jax.device_get([measure(*stage, batch) for stage in states])
        evidences = np.array([evidence(state, batch) for state, _ in states])

    written, reference = (np.array([stage[part] for stage in measured]) for part in (0, 1))
    slopes = {}
    for index, update in enumerate([*plain.updates, *plain.global_updates]):
        gradients = measured[index][2][index >= len(plain.updates)]
        for field in update.fields:
            leaves = [np.abs(leaf).max() for leaf in jax.tree.leaves(gradients[field])]
            slopes[field] = np.max(leaves, initial=0)
    # In these coordinates the gradient also vanishes where a probability has been set to 0.
    slopes |= {f"q({site}), which is 0": np.inf for site, found in ruled_out.items() if found}
    steepest = list(slopes)[np.argmax(list(slopes.values()))]
    gaps = evidences - written[:, :-1]
    return [
        Result("bound", np.abs(written - reference).max(), _EXACT, "nats from the model's own"),
        Result("evidence", np.maximum(-gaps.min(), 0), _EXACT, f"{gaps.mean():.2f} nats under it"),
        Result("gradients", slopes[steepest], _EXACT, f"largest in {steepest}"),
    ]

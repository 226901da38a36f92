"""Which of a model's free sites each of its sites reads, by following the traced operations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

Names = frozenset[str]


def marked(name: str, value: Any) -> Any:
    """The same value, which `reads` will follow under this name."""
    return checkpoint_name(value, name)


def reads(function: Callable[[], dict[Any, Any]]) -> dict[Any, Names]:
    """For each tree that a function returns: the `marked` values from which it is computed."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    found = jax.tree.unflatten(jax.tree.structure(shapes), _follow(traced.jaxpr, []))
    return {key: frozenset().union(*jax.tree.leaves(tree)) for key, tree in found.items()}


def indexed_out_of_range(function: Callable[[], None]) -> Names:
    """The `marked` values behind each array that is indexed past its end. JAX would clip there."""
    traced = jax.make_jaxpr(function)()
    unchecked = jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS
    steps = [step for step in traced.eqns if step.primitive.name == "gather"]
    steps = [step for step in steps if step.params["mode"] is unchecked]
    arrays, indices = ([step.invars[place] for step in steps] for place in (0, 1))
    behind = _follow(traced.jaxpr.replace(outvars=arrays), [])
    program = ClosedJaxpr(traced.jaxpr.replace(outvars=indices), traced.consts)
    found: set[str] = set()
    for step, names, starts in zip(steps, behind, jax.jit(jaxpr_as_fun(program))(), strict=True):
        room = np.subtract(step.invars[0].aval.shape, step.params["slice_sizes"])
        last = room[list(step.params["dimension_numbers"].start_index_map)]
        if np.any((np.asarray(starts) < 0) | (np.asarray(starts) > last)):
            found |= names
    return frozenset(found)


def _follow(program: Any, inputs: Sequence[Names]) -> list[Names]:
    known = dict(zip(program.invars, inputs, strict=True))

    def names_of(atom: Any) -> Names:
        return frozenset() if isinstance(atom, Literal) else known.get(atom, frozenset())

    for step in program.eqns:
        given = [names_of(atom) for atom in step.invars]
        if step.primitive.name == "name":
            results = [given[0] | {step.params["name"]}]
        elif step.primitive.name == "jit":
            results = _follow(step.params["jaxpr"].jaxpr, given)
        else:
            results = [frozenset().union(*given)] * len(step.outvars)
        known.update(zip(step.outvars, results, strict=True))
    return [names_of(atom) for atom in program.outvars]

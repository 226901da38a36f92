"""Proving that an array reads each token's choice only at that token's own position.

The tokens can then all be drawn at once. An operation that is not listed counts against it.
"""

from collections.abc import Sequence
from typing import Any

from mmtopics.inference.derived.reading.program import Program, Step

# The axis of an array along which entry n reads only the choice at position n. None if it has none.
Axis = int | None

_ENTRY_BY_ENTRY = frozenset(
    [
        "abs",
        "add",
        "add_any",
        "and",
        "atan2",
        "ceil",
        "clamp",
        "convert_element_type",
        "copy",
        "cos",
        "digamma",
        "div",
        "eq",
        "erf",
        "erfc",
        "exp",
        "exp2",
        "expm1",
        "floor",
        "ge",
        "gt",
        "integer_pow",
        "is_finite",
        "le",
        "lgamma",
        "log",
        "log1p",
        "log2",
        "logistic",
        "lt",
        "max",
        "min",
        "mul",
        "ne",
        "neg",
        "not",
        "or",
        "pow",
        "rem",
        "round",
        "rsqrt",
        "select_n",
        "sign",
        "sin",
        "sqrt",
        "square",
        "stop_gradient",
        "sub",
        "tanh",
        "xor",
    ]
)


def axes_of_positions(program: Program, choice: int) -> dict[int, Axis]:
    """The `Axis` of each node that follows from a choice, whose own positions are on axis 1."""
    found: dict[int, Axis] = {choice: 1}
    for step in program.steps:
        if given := {at: found[node] for at, node in enumerate(step.inputs) if node in found}:
            axes = {
                None if axis is None else _passed_on(step.equation, at, axis)
                for at, axis in given.items()
            }
            found |= dict.fromkeys(step.outputs, axes.pop() if len(axes) == 1 else None)
    return found


def summed_axes(step: Step, axes: dict[int, Axis]) -> Sequence[int] | None:
    """If a step adds up one term for each position, where those lie in each of its operands."""
    name, settings = step.equation.primitive.name, step.equation.params
    ways = []
    if name == "reduce_sum":
        ways = [(axis,) for axis in settings["axes"]]
    elif name == "dot_general":
        ways = list(zip(*settings["dimension_numbers"][0], strict=True))
    given = {at: axes[node] for at, node in enumerate(step.inputs) if node in axes}
    fitting = (way for way in ways if all(way[at] == axis for at, axis in given.items()))
    return next(fitting, None) if given else None


def _passed_on(equation: Any, operand: int, axis: int) -> Axis:
    """Where an axis of one operand lies in the result."""
    name, settings = equation.primitive.name, equation.params
    before, after = equation.invars[operand].aval.shape, equation.outvars[0].aval.shape
    if _is_entry_by_entry(equation):
        return axis
    match name:
        case "broadcast_in_dim":
            return int(settings["broadcast_dimensions"][axis])
        case "transpose":
            return int(settings["permutation"].index(axis))
        case "reshape" if settings["dimensions"] is None:
            return axis if before[: axis + 1] == after[: axis + 1] else None
        case "squeeze":
            return _without(settings["dimensions"], axis)
        case "argmax" | "argmin" | "reduce_and" | "reduce_max" | "reduce_min" | "reduce_or":
            return _without(settings["axes"], axis)
        case "reduce_prod" | "reduce_sum":
            return _without(settings["axes"], axis)
        case "concatenate" | "slice" | "split":
            return axis if before[axis] == after[axis] else None
        case "cumprod" | "cumsum" | "stack":
            return axis if settings["axis"] > axis else None
        case "dot_general":
            return _through_product(equation, operand, axis)
        case "gather":
            return _through_lookup(equation, operand, axis)
    return None


def _is_entry_by_entry(equation: Any) -> bool:
    inner = equation.params.get("call_jaxpr") or equation.params.get("jaxpr")
    if equation.primitive.name in ("custom_jvp_call", "jit"):
        # A number that is spread over an array mixes no positions.
        steps = (own for own in inner.eqns if any(atom.aval.shape for atom in own.invars))
        return all(map(_is_entry_by_entry, steps))
    return equation.primitive.name in _ENTRY_BY_ENTRY


def _without(removed: Sequence[int], axis: int) -> Axis:
    return None if axis in removed else axis - sum(other < axis for other in removed)


def _through_product(equation: Any, operand: int, axis: int) -> Axis:
    """The result has the shared axes, then the left operand's own, then the right one's."""
    summed, shared = equation.params["dimension_numbers"]
    if axis in shared[operand]:
        return int(shared[operand].index(axis))
    own = _without([*summed[operand], *shared[operand]], axis)
    n_before = equation.invars[0].aval.ndim - len(summed[0]) if operand else len(shared[0])
    return None if own is None else int(n_before + own)


def _through_lookup(equation: Any, operand: int, axis: int) -> Axis:
    """The result has the axes of the indices, but for their last, among those of the slices."""
    numbers, table = equation.params["dimension_numbers"], equation.invars[0].aval
    of_indices = [a for a in range(equation.outvars[0].aval.ndim) if a not in numbers.offset_dims]
    if operand == 1:
        return of_indices[axis] if axis < len(of_indices) else None
    if axis in (batching := numbers.operand_batching_dims):
        return of_indices[int(numbers.start_indices_batching_dims[batching.index(axis)])]
    within = _without([*numbers.collapsed_slice_dims, *batching], axis)
    is_whole = equation.params["slice_sizes"][axis] == table.shape[axis]
    return int(numbers.offset_dims[within]) if is_whole and within is not None else None

"""A traced JAX function as a flat list of operations, of which any part can be run by itself.

A kernel needs one site's parameters at a time, with different values in different places. Running
only the operations behind those is cheap, and needs none of NumPyro's handlers, which threads
cannot share.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from mmtopics._utils.precision import to_keep

# These move the entries of their first operand about, and change none.
REARRANGING = frozenset(
    {"broadcast_in_dim", "copy", "dynamic_slice", "gather", "reshape", "rev", "slice", "split"}
    | {"squeeze", "tile", "transpose", "unstack"}
)
_REDUCING = {"reduce_max", "reduce_sum"}
KEEPING_ORDER = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze"}


class Step(NamedTuple):
    """One operation. Each array in a program has a number, called its node."""

    equation: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Output(NamedTuple):
    """Where a tree of arrays lies in a program."""

    structure: Any
    nodes: tuple[int, ...]


class Program:
    """The operations of a function from a list of arrays to a list of arrays.

    For each input s whose index is in `paired`, the program gets a second input that takes the
    place of 1 − s. A Beta variable can then be treated as a Dirichlet of two.
    """

    def __init__(
        self, function: Callable[..., Any], inputs: Sequence[Any], paired: Iterable[int] = ()
    ) -> None:
        self._numbers = count()
        # It is applied to the operand of each sum or maximum of floats, and must change no value.
        self.before_reducing: Callable[[Any], Any] = lambda operand: operand
        self.steps: list[Step] = []
        self.constants: dict[int, Any] = {}
        # Each node's shape and dtype.
        self.types: dict[int, Any] = {}
        self.traced = to_keep(jax.make_jaxpr(function)(*inputs))
        self.inputs = list(map(self.new_input, self.traced.in_avals))
        self.complements = {
            self.inputs[index]: self.new_input(self.traced.in_avals[index]) for index in paired
        }
        self.outputs = self._inline(self.traced, self.inputs)

    def new_input(self, like: Any) -> int:
        """A node that no step computes, with the shape and dtype of `like`."""
        self.types[node := next(self._numbers)] = jax.ShapeDtypeStruct(like.shape, like.dtype)
        return node

    def extend(self, function: Callable[..., Any], *nodes: int) -> int:
        """Add the operations of a function of some nodes, and return its result's node."""
        traced = jax.make_jaxpr(function)(*map(self.types.__getitem__, nodes))
        return self._inline(traced, nodes)[0]

    def _inline(self, closed: Any, inputs: Sequence[int]) -> list[int]:
        nodes = dict(zip(closed.jaxpr.invars, inputs, strict=True))
        nodes |= zip(closed.jaxpr.constvars, map(self._constant, closed.consts), strict=True)

        def node(atom: Any) -> int:
            return self._constant(atom.val) if isinstance(atom, Literal) else nodes[atom]

        for equation in closed.jaxpr.eqns:
            results = self._add(equation, tuple(map(node, equation.invars)))
            nodes |= zip(equation.outvars, results, strict=True)
        return list(map(node, closed.jaxpr.outvars))

    def _constant(self, value: Any) -> int:
        self.constants[node := self.new_input(jax.typeof(value))] = value
        return node

    def _add(self, equation: Any, inputs: tuple[int, ...]) -> Sequence[int]:
        name = equation.primitive.name
        if name == "jit":
            return self._inline(equation.params["jaxpr"], inputs)
        # From jax 0.12 a softmax has a derivative of its own, which would hide what it does.
        if name == "custom_jvp_call":
            inner = equation.params["call_jaxpr"]
            if inner.jaxpr.debug_info.func_name == "_softmax":
                return self._inline(inner, inputs)
        if name == "sub" and inputs[1] in self.complements and self._is_one(inputs[0]):
            return [self.complements[inputs[1]]]
        outputs = self._step(equation, inputs)
        if name in REARRANGING and inputs[0] in self.complements:
            others = self._step(equation, (self.complements[inputs[0]], *inputs[1:]))
            self.complements |= zip(outputs, others, strict=True)
        return outputs

    def _step(self, equation: Any, inputs: tuple[int, ...]) -> tuple[int, ...]:
        outputs = tuple(self.new_input(variable.aval) for variable in equation.outvars)
        self.steps.append(Step(equation, inputs, outputs))
        return outputs

    def _is_one(self, node: int) -> bool:
        return node in self.constants and np.asarray(self.constants[node]).tolist() == 1

    def after(self, node: int) -> set[int]:
        """The node, and all that are computed from it."""
        found = {node}
        for step in self.steps:
            if not found.isdisjoint(step.inputs):
                found.update(step.outputs)
        return found

    def source(self, node: int) -> tuple[int, Step | None]:
        """The node whose entries this one holds in the same order, and the step that made that."""
        step = next((step for step in self.steps if node in step.outputs), None)
        if step and step.equation.primitive.name in KEEPING_ORDER:
            before, after = self.types[step.inputs[0]], self.types[node]
            if before.size == after.size and before.dtype == after.dtype:
                return self.source(step.inputs[0])
        return node, step

    def recipe(self, node: int) -> Any:
        """How a node is computed. Two nodes with equal recipes always have equal values."""
        if node in self.constants:
            constant = np.asarray(self.constants[node])
            return constant.shape, constant.dtype, constant.tobytes()
        for equation, inputs, outputs in self.steps:
            if node in outputs:
                how = equation.primitive, str(equation.params), outputs.index(node)
                return *how, *map(self.recipe, inputs)
        return node

    def run(self, known: Mapping[int, Any], wanted: Iterable[int]) -> dict[int, Any]:
        """Add to the `known` values every one on the way to the `wanted` that follows from them."""
        values, needed, steps = {**self.constants, **known}, set(wanted), []
        for step in reversed(self.steps):
            if any(node in needed and node not in values for node in step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        for equation, inputs, outputs in reversed(steps):
            if all(node in values for node in inputs):
                primitive = equation.primitive
                settings = primitive.get_bind_params(equation.params)
                operands = [values[node] for node in inputs]
                if primitive.name in _REDUCING and self.types[inputs[0]].dtype.kind == "f":
                    operands = [self.before_reducing(*operands)]
                found = primitive.bind(*operands, **settings)
                values |= zip(
                    outputs, found if primitive.multiple_results else [found], strict=True
                )
        return values

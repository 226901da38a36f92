"""How each array of a program depends on the program's inputs.

A site has an exact update only where it enters through sums and products with
coefficients that are not negative. That is proved here from the operations alone, so it holds for
all data. An operation that is not listed counts against it.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mmtopics.inference.derived.reading.program import REARRANGING, Program

Powers = frozenset[int]

# For each operation, the operands whose entries reach its result. The others are indices.
_SELECTING = {
    **dict.fromkeys((*REARRANGING, "convert_element_type"), slice(1)),
    **dict.fromkeys(("concatenate", "stack", "pad"), slice(None)),
    "select_n": slice(1, None),
    "dynamic_update_slice": slice(2),
    "scatter": slice(0, 3, 2),
}
_ADDING = {
    **dict.fromkeys(("add", "add_any", "reduce_sum", "cumsum"), slice(None)),
    "scatter-add": slice(0, 3, 2),
}
_NEVER_NEGATIVE = {"abs", "exp", "exp2", "iota", "logistic", "sqrt", "square"}
_KEEPING_SIGN = {"max", "min", "pow", "reduce_max", "reduce_min", "integer_pow"}
_FLAT = {"ceil", "floor", "round", "sign", "stop_gradient"}


class Form(NamedTuple):
    """What is known of one array."""

    # The inputs that it depends on, by name.
    reads: frozenset[str] = frozenset()
    # Those from which a gradient can reach it.
    smooth: frozenset[str] = frozenset()
    # Those in which it is a polynomial, each with the total powers that its terms may have.
    powers: Mapping[str, Powers] = {}
    # Those whose entries it only copies.
    copies: frozenset[str] = frozenset()
    # Whether a coefficient may be negative.
    signed: bool = False
    is_zero: bool = False
    # Those in which it adds up terms that may differ in sign.
    mixed: frozenset[str] = frozenset()
    # Those in which it adds up any terms. In any other, a polynomial is a single product.
    summed: frozenset[str] = frozenset()

    @classmethod
    def of_input(cls, name: str, signed: bool) -> "Form":
        """The form of the input itself."""
        own = frozenset({name})
        return cls(own, own, {name: frozenset({1})}, own, signed)

    def is_conjugate_in(self, name: str) -> bool:
        """Whether these probabilities are a polynomial in a Dirichlet site, with no negative term.

        Linear ones are, since each coefficient is a probability at a corner of the simplex.
        """
        return name in self.powers and (not self.signed or self.powers[name] == {1})


def forms_of(program: Program, inputs: Mapping[int, Form]) -> dict[int, Form]:
    """The form of every node, from those of the inputs."""
    forms = dict(inputs) | {node: _constant(value) for node, value in program.constants.items()}
    for step in program.steps:
        found = _result(step.equation, [forms[node] for node in step.inputs])
        for node, variable in zip(step.outputs, step.equation.outvars, strict=True):
            kind = variable.aval.dtype
            whole = Form(
                found.reads, signed=found.signed and kind != np.bool_, is_zero=found.is_zero
            )
            forms[node] = found if jnp.issubdtype(kind, jnp.floating) else whole
    return forms


def joined(forms: Iterable[Form]) -> Form:
    """The form of an array whose entries come from any of these."""
    forms = list(forms)
    reads = frozenset[str]().union(*(form.reads for form in forms))
    nonzero = [form for form in forms if not form.is_zero]
    return Form(
        reads,
        frozenset[str]().union(*(form.smooth for form in forms)),
        {
            name: Powers().union(*(_powers(form, name) for form in nonzero))
            for name in _polynomial_in(forms)
        },
        frozenset(n for n in reads if all(n in form.copies for form in forms if n in form.reads)),
        any(form.signed for form in forms),
        not nonzero,
        frozenset[str]().union(*(form.mixed for form in forms)),
        frozenset[str]().union(*(form.summed for form in forms)),
    )


def _constant(value: Any) -> Form:
    if not jnp.issubdtype(jnp.result_type(value), jnp.number):
        return Form()
    array = np.asarray(value)
    return Form(signed=bool((array < 0).any()), is_zero=not array.any())


def _result(equation: Any, operands: Sequence[Form]) -> Form:
    name = equation.primitive.name
    if name in _SELECTING or name in _ADDING:
        places = range(len(operands))[(_SELECTING | _ADDING)[name]]
        found = joined(operands[place] for place in places)
        found = found if name in _SELECTING else _added(found)
        indices = joined(one for place, one in enumerate(operands) if place not in places)
        return _also_reading(found, indices.reads)
    if name == "neg":
        return operands[0]._replace(copies=frozenset(), signed=True)
    if name in ("mul", "dot_general"):
        return _product(*operands) if name == "mul" else _added(_product(*operands))
    if name == "div":
        return _product(operands[0], operands[1]._replace(powers={}))
    if name == "square" or (name == "integer_pow" and 0 < equation.params["y"] < 9):
        return reduce(_product, [operands[0]] * equation.params.get("y", 2))
    whole = joined(operands)._replace(copies=frozenset(), is_zero=False)
    if name in ("cumprod", "reduce_prod"):
        # Only whether a polynomial has one power, or several, is ever used.
        return whole._replace(powers=dict.fromkeys(whole.powers, frozenset({0, 1, 2})))
    signed = whole.signed if name in _KEEPING_SIGN else name not in _NEVER_NEGATIVE
    return Form(whole.reads, frozenset() if name in _FLAT else whole.smooth, signed=signed)


def _added(terms: Form) -> Form:
    mixed = terms.reads if terms.signed else terms.mixed
    return terms._replace(copies=frozenset(), mixed=mixed, summed=terms.reads)


def _product(left: Form, right: Form) -> Form:
    powers = {
        name: frozenset(a + b for a in _powers(left, name) for b in _powers(right, name))
        for name in _polynomial_in([left, right])
    }
    return joined([left, right])._replace(powers=powers, copies=frozenset(), is_zero=False)


def _also_reading(form: Form, names: frozenset[str]) -> Form:
    powers = {name: own for name, own in form.powers.items() if name not in names}
    return form._replace(reads=form.reads | names, powers=powers, copies=form.copies - names)


def _powers(form: Form, name: str) -> Powers:
    return form.powers.get(name, frozenset({0}))


def _polynomial_in(forms: Sequence[Form]) -> set[str]:
    names = {name for form in forms for name in form.powers}
    return {n for n in names if all(n in form.powers for form in forms if n in form.reads)}

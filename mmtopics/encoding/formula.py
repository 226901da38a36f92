"""Reading a formula such as "treated * party + bs(date, df=5)". Nothing in it is ever run."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mmtopics.errors import InputError

# Each function that a formula may call, with its settings in order, and their defaults.
_FUNCTIONS: dict[str, dict[str, int]] = {
    "C": {},
    "bs": {"df": 5, "degree": 3},
    "s": {"df": 10, "degree": 3},  # As R's stm has it.
    "poly": {"degree": 2},
    "log": {},
    "sqrt": {},
    "scale": {},
    "center": {},
}
_QUOTED = re.compile("`([^`]*)`")
_LONGEST, _MOST_DF, _MOST_DEGREE, _MOST_PRODUCTS = 2000, 100, 5, 12


class Factor(NamedTuple):
    """A covariate, or a function of one."""

    covariate: str
    # "" for the covariate as it is.
    function: str = ""
    df: int = 0
    degree: int = 0


# The product of its factors.
Term = tuple[Factor, ...]


def terms_of(formula: str) -> list[Term]:
    """A formula's terms, without the intercept."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    # Each * may double the terms, and each power multiply them.
    if len(formula) > _LONGEST or len(re.findall(r"[*^]", formula)) > _MOST_PRODUCTS:
        raise InputError(
            f"prevalence may have {_LONGEST:,} characters, and * or ^ {_MOST_PRODUCTS} times"
        )
    if re.search(r"(\*\*|\^)\s*(\d\d|[5-9])", formula):
        raise InputError("in prevalence, a power of a sum may be at most 4")
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"prevalence {formula!r} is no formula: {reason} Put a name with spaces in `backticks`"
        ) from None
    if not isinstance(parsed, Sequence):
        raise InputError("prevalence has no left side and no |; write it as in 'treated * party'")
    each = [[own for own in term.factors if own.eval_method.value != "literal"] for term in parsed]
    if all(each):
        raise InputError("every topic has an intercept, so leave the 0 or -1 out of prevalence")
    return [
        tuple(Factor(f.expr) if f.eval_method.value == "lookup" else _called(f.expr) for f in term)
        for term in each
        if term
    ]


def covariates_in(formula: str) -> list[str]:
    """The covariates that a formula names, in order."""
    return list(dict.fromkeys(own.covariate for term in terms_of(formula) for own in term))


def _called(text: str) -> Factor:
    """The factor that a call of one of the `_FUNCTIONS` means."""
    quoted = _QUOTED.findall(text)
    call = ast.parse(_QUOTED.sub("quoted", text), mode="eval").body
    name = ast.unparse(call.func).removeprefix("np.") if isinstance(call, ast.Call) else ""
    if not (isinstance(call, ast.Call) and name in _FUNCTIONS and call.args):
        raise InputError(
            f"prevalence cannot compute {text!r}; it knows only {', '.join(_FUNCTIONS)} of one "
            "covariate, so add anything else as a column of its own"
        )
    (first, *others), defaults = call.args, _FUNCTIONS[name]
    covariate = ast.unparse(first)
    given = dict(zip(defaults, others, strict=False)) | {k.arg: k.value for k in call.keywords}
    values: dict[Any, Any] = {key: getattr(own, "value", None) for key, own in given.items()}
    is_plain = all(part.isidentifier() for part in covariate.split(".")) and len(quoted) < 2
    are_whole = all(type(own) is int and key in defaults for key, own in values.items())
    if not (is_plain and are_whole and len(others) <= len(defaults)):
        example = ", ".join(["x", *(f"{key}={own}" for key, own in defaults.items())])
        raise InputError(f"prevalence cannot compute {text!r}; write it as in {name}({example})")
    function = {"s": "bs", "scale": "", "center": ""}.get(name, name)
    found = Factor(quoted[0] if quoted else covariate, function, **defaults | values)
    is_spline_sound = function != "bs" or found.degree <= found.df <= _MOST_DF
    if defaults and not (1 <= found.degree <= _MOST_DEGREE and is_spline_sound):
        raise InputError(
            f"in {text!r}, the degree must be from 1 to {_MOST_DEGREE}, and any df from that "
            f"to {_MOST_DF}"
        )
    return found

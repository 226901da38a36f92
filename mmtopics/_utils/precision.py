"""Running a user's model in float32 and in float64, in one process.

JAX remembers its own copy of a NumPy array for as long as any trace holds that copy, and hands it
out again in the other precision. A model that closes over such an array would then fail.
"""

import gc
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

_latest: list[bool] = []


def forget_other_precision() -> None:
    """If the precision has changed since the last call, free the traces that are garbage."""
    if _latest != (now := [jax.config.values["jax_enable_x64"]]):
        if _latest:
            gc.collect()
        _latest[:] = now


def to_keep(traced: ClosedJaxpr) -> ClosedJaxpr:
    """The same trace with its own copies of the NumPy arrays."""
    copies = [np.array(own) if isinstance(own, np.ndarray) else own for own in traced.consts]
    return ClosedJaxpr(traced.jaxpr, copies)


def with_own_constants(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, inside a trace that will be kept."""
    forget_other_precision()
    traced, shapes = jax.make_jaxpr(lambda: function(*arguments), return_shape=True)()
    return jax.tree.unflatten(jax.tree.structure(shapes), jaxpr_as_fun(to_keep(traced))())

"""The drivers fill a chunk with empty documents, which must count for nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.subject import Sites, Subject, cast, rows
from mmtopics.inference.numerics.arrays import by_name, compiled
from mmtopics.models.batch import Batch

_ROUNDING = 1e-5


def check_padding(subject: Subject) -> list[Result]:
    """Check that a row of padding adds nothing to the Stats or to the objective."""
    kernel, key = subject.kernel, subject.key(9)

    def added(values: Sites, empty: Batch) -> Any:
        state = subject.state(values)
        _, stats, info = kernel.local_step(key, state, kernel.init_local(key, state, empty), empty)
        return {"Stats": stats, "objective": info.objective}

    values, batch = cast(subject.example)
    found = compiled(added)(values, jax.tree.map(jnp.zeros_like, rows(batch, slice(1))))
    sizes = {name: np.abs(leaf).max() for name, leaf in by_name(found).items()}
    return [worst_of("padding", sizes, _ROUNDING, "largest in")]

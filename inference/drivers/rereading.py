"""Letting a kernel's `Ascent` read the documents again, with their Locals as they are."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import jax
from jax.tree_util import Partial
from jaxtyping import PRNGKeyArray

from mmtopics.inference.drivers.chunk_store import ChunkStore
from mmtopics.inference.numerics.arrays import add
from mmtopics.inference.protocol import Sample, traced
from mmtopics.models.batch import Batch


def sample_of(
    store: ChunkStore,
    locals_: Mapping[int, Any] | Sequence[Any],
    indices: Sequence[int],
    n_documents: int,
    rate: float = 1.0,
) -> Sample:
    """These chunks, as a sample of a corpus of so many documents. `locals_` has each by index."""
    share = sum(store.lengths[index] for index in indices) / n_documents

    def total(function: Callable[..., Any], given: Any) -> Any:
        step = Partial(_as_local_step, traced(function))
        kernel = store.on_devices(store.kernel._replace(local_step=step))
        given = store.place.shared(given)

        def visit(index: int) -> Any:
            local = store.fetch(locals_[index], store.local_type(index))
            return _visit(kernel.local_step, 1 / share, given, local, store.batch(index))

        return reduce(add, store.threads.map(visit, indices))

    return Sample(total, n_documents, share, rate, is_noisy=share < 1)


@jax.jit
def _as_local_step(function: Callable[..., Any], key: PRNGKeyArray, *given: Any) -> Any:
    """In this form, the function's documents can be split between devices."""
    return (), function(*given), ()


@jax.jit
def _visit(step: Callable[..., Any], scale: Any, given: Any, local: Any, batch: Batch) -> Any:
    return jax.tree.map(lambda own: own * scale, step(jax.random.key(0), given, local, batch)[1])

"""Running chunks on all of a CPU's cores. XLA splits only some operations between them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from mmtopics._utils.machine import usable_cores
from mmtopics.inference.numerics import loops

# More threads than this would only wait for Python's global interpreter lock.
_MOST_THREADS = 16
_LAPACK = {value for name, value in vars(jax.lax.linalg).items() if name.endswith("_p")}


def calls_lapack(traced: Any) -> bool:
    """Whether a traced program calls LAPACK.

    Such programs must run one at a time, or each would wait for threads that the others hold.
    """
    program = getattr(traced, "jaxpr", traced)
    if not hasattr(program, "eqns"):
        return False
    return any(
        step.primitive in _LAPACK or any(map(calls_lapack, jax.tree.leaves(step.params)))
        for step in program.eqns
    )


class ChunkThreads:
    """A pool of threads for chunks. Off the CPU, it has one for each of `n_devices`."""

    def __init__(self, *, in_turn: bool = False, n_devices: int = 1) -> None:
        on_cpu = 1 if in_turn else min(usable_cores(), _MOST_THREADS)
        self.count = on_cpu if loops.on_cpu() else n_devices
        self._pool = ThreadPoolExecutor(self.count, "mmtopics")

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Yield the results in the items' order, so no sum depends on the number of cores."""
        if self.count == 1:
            yield from map(function, items)
            return
        # JAX keeps these settings for each thread, so they are copied to the workers.
        x64, promotion, device = (
            getattr(jax.config, f"jax_{name}")
            for name in ("enable_x64", "numpy_rank_promotion", "default_device")
        )

        def finish(item: Any) -> Any:
            with jax.enable_x64(x64), jax.numpy_rank_promotion(promotion):  # noqa: SIM117
                with jax.default_device(device):
                    return jax.block_until_ready(function(item))

        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(self._pool.submit(finish, item))
            if len(pending) >= 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

"""Running chunks on all of a CPU's cores. XLA splits only some operations between them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from mmtopics._utils.machine import usable_cores

# Beyond this, the threads wait on the interpreter.
_MOST = 16
_LAPACK = {value for name, value in vars(jax.lax.linalg).items() if name.endswith("_p")}


def calls_lapack(traced: Any) -> bool:
    """Such programs must run in turn: each waits for the threads that the others hold."""
    program = getattr(traced, "jaxpr", traced)
    if not hasattr(program, "eqns"):
        return False
    return any(
        step.primitive in _LAPACK or any(map(calls_lapack, jax.tree.leaves(step.params)))
        for step in program.eqns
    )


class ChunkThreads:
    """Results come back in order, so no sum depends on the number of cores."""

    def __init__(self, *, in_turn: bool = False) -> None:
        on_cpu = jax.default_backend() == "cpu"
        self.count = min(usable_cores(), _MOST) if on_cpu and not in_turn else 1
        self._pool = ThreadPoolExecutor(self.count, "mmtopics")

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        if self.count == 1:
            yield from map(work, items)
            return
        # These settings belong to the thread that made them.
        x64, promotion, device = (
            getattr(jax.config, f"jax_{name}")
            for name in ("enable_x64", "numpy_rank_promotion", "default_device")
        )

        def finish(item: Any) -> Any:
            with jax.enable_x64(x64), jax.numpy_rank_promotion(promotion):  # noqa: SIM117
                with jax.default_device(device):
                    return jax.block_until_ready(work(item))

        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(self._pool.submit(finish, item))
            if len(pending) >= 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

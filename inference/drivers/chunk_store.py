"""Keeping a run's chunks and Locals: on the devices if they fit, and otherwise off them.

A run whose chunks do not fit is streamed: each chunk is copied to the devices when it is needed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from mmtopics._utils.machine import require_memory
from mmtopics._utils.temporary import TemporaryList, narrowest_integers
from mmtopics.corpus.counts import MAX_COUNT
from mmtopics.corpus.sharded import Documents, ShardedCorpus, first_shard
from mmtopics.errors import InputError
from mmtopics.inference.drivers import compiling
from mmtopics.inference.drivers.chunking import plan_chunks
from mmtopics.inference.drivers.devices import Placement, sharded
from mmtopics.inference.drivers.threads import ChunkThreads, calls_lapack
from mmtopics.inference.numerics import loops
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models.batch import Batch, Sizes, pad

# A corpus is put on disk to save memory, so on a CPU it is streamed beyond this many bytes.
_MOST_RESIDENT_FROM_DISK = 2**29
_FEWER_TOPICS = "use fewer topics (n_topics, --topics) or a smaller vocabulary"


@partial(jax.jit, static_argnums=2)
def init_global(function: Callable[..., Any], key: PRNGKeyArray, sizes: Sizes) -> Any:
    """Call a kernel's `init_global`, compiled once for each `sizes`."""
    return function(key, sizes)


@jax.jit
def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that `traced` has wrapped, compiled."""
    return function(*arguments)


def stats_type(kernel: Kernel, state: Any, batch: Batch) -> Any:
    """The shapes of the kernel's Stats, without running it."""
    key = jax.random.key(0)
    local = call.eval_shape(traced(kernel.init_local), key, state, batch)
    return call.eval_shape(traced(kernel.local_step), key, state, local, batch)[1]


class ChunkStore:
    """The padded chunks of one training run, and the threads that process them.

    `lower` gives the driver's own program for one chunk, from the types of the Global, a Local and
    a batch. `also` gives its global step, from the types of the Global and the Stats, to compile
    at the same time. Give a `batch_size` for the stochastic driver, which keeps no Locals.
    """

    def __init__(
        self,
        kernel: Kernel,
        corpus: Documents,
        sizes: Sizes,
        place: Placement,
        lower: Callable[[Kernel, Any, Any, Batch], Any],
        also: Callable[[Any, Any], Any] | None = None,
        *,
        batch_size: int | None = None,
        coarse: bool = False,
        seed: int = 0,
    ) -> None:
        compiling.before_compiling()
        self.place = place
        self.kernel = self.on_devices(kernel)
        self.plan = plan_chunks(
            kernel, corpus, sizes, n_devices=place.count, batch_size=batch_size, coarse=coarse
        )
        if kernel.samples and self.plan.n_tokens > MAX_COUNT:
            raise InputError(
                f"a sampler counts at most {MAX_COUNT:,} tokens, not {self.plan.n_tokens:,}; "
                "use method='svi'"
            )
        self._corpus, self._rng = corpus, np.random.default_rng(seed) if batch_size else None

        key, nothing = jax.random.key(0), first_shard(corpus)[:0]
        state = init_global.eval_shape(traced(kernel.init_global), key, sizes)
        rows = [
            pad(nothing, merge=self.plan.merge, rows=1, room=s.widths) for s in self.plan.shapes
        ]

        def types(shape: int, n_rows: int) -> tuple[Any, Batch]:
            batch = compiling.with_rows(rows[shape], n_rows)
            return call.eval_shape(traced(kernel.init_local), key, state, batch), batch

        first = types(0, self.plan.shapes[0].n_rows)
        self.stats_type = stats_type(kernel, state, first[1])
        programs = (
            (traced(kernel.init_local), key, state, first[1]),
            (traced(kernel.local_step), key, state, *first),
        )
        may_share = place.devices is None and len(self.plan.contents()) > 1
        in_turn = not may_share or any(calls_lapack(call.trace(*each)) for each in programs)
        self.threads = ChunkThreads(in_turn=in_turn)
        # The chunks under way each hold their own Stats, and a step has a few copies of its own.
        self._tables = _bytes(state) * (6 + 3 * self.threads.count)
        require_memory(self._tables, "the topics", _FEWER_TOPICS, place.memory())

        def program(shape: int, n_rows: int) -> Any:
            own = place.typed(state, split=False), *place.typed(types(shape, n_rows), split=True)
            return lower(self.kernel, *own)

        if also and not place.devices:
            first_state = init_global.lower(traced(kernel.init_global), key, sizes)
            compiling.in_background(first_state, also(state, self.stats_type))
        self._fit_to_memory(program)
        self._shapes, self.lengths = zip(*self.plan.contents(), strict=True)
        self._local_types, self._batch_types = zip(
            *(types(index, own.n_rows) for index, own in enumerate(self.plan.shapes)), strict=True
        )
        self.streamed = self._must_stream(sizes, keeps_locals=not batch_size)

    def _fit_to_memory(self, program: Callable[[int, int], Any]) -> None:
        """Compile a step for each shape, and give fewer rows to any that needs too much memory."""
        shapes, is_whole = self.plan.shapes, self.kernel.couples_documents
        budget = self.place.memory() / (2 * self.threads.count)
        advice = "use method='gibbs'" if is_whole else f"{_FEWER_TOPICS}, or split long documents"
        for index, own in enumerate(shapes):
            n_rows = compiling.rows_that_fit(
                lambda n_rows, index=index: program(index, n_rows).compile(),  # type: ignore[misc]
                own.n_rows,
                own.n_rows if is_whole else self.place.count,
                budget,
                advice,
            )
            shapes[index] = own._replace(n_documents=min(own.n_documents, n_rows), n_rows=n_rows)

    def on_devices(self, kernel: Kernel) -> Kernel:
        """The kernel, with each chunk's documents split between the run's devices."""
        return sharded(kernel, self.place.devices) if self.place.devices else kernel

    def __len__(self) -> int:
        return len(self._shapes)

    def local_type(self, index: int) -> Any:
        """The shapes and dtypes of a chunk's Local."""
        return self._local_types[self._shapes[index]]

    def batch(self, index: int) -> Batch:
        """One chunk, on the devices. Call `pad_all` first."""
        return self.fetch(self._batches[index], self._batch_types[self._shapes[index]])  # type: ignore[no-any-return]

    def keep(self, tree: Any) -> Any:
        """A Local as it is kept between passes: compacted if the run is streamed."""
        return self.compact(tree) if self.streamed else tree

    def compact(self, tree: Any) -> Any:
        """Copy a tree to the host, where an assignment needs only a byte or two."""
        return jax.tree.map(narrowest_integers, self.place.to_host(tree))

    def fetch(self, kept: Any, types: Any) -> Any:
        """Bring the result of `keep` or `compact` back to the devices, in its own dtypes."""
        if not isinstance(next(iter(jax.tree.leaves(kept)), None), np.ndarray):
            return kept
        return self.place.split(jax.tree.map(lambda a, t: a.astype(t.dtype), kept, types))

    def pad_all(self) -> None:
        """Build the chunks that `batch` returns. A run that is already finished skips this."""
        batches = self.plan.batches(self._corpus, self._rng)
        self._batches: Any = (
            TemporaryList(map(self.compact, batches))
            if self.streamed
            else list(map(self.place.split, batches))
        )

    def _must_stream(self, sizes: Sizes, keeps_locals: bool) -> bool:
        """Whether the chunks are too large for the devices. Raise if streaming cannot help."""
        uses = np.bincount(self._shapes, minlength=len(self._local_types))
        resident = uses @ [_bytes(batch) for batch in self._batch_types]
        resident += keeps_locals * uses @ [_bytes(local) for local in self._local_types]
        budget = (self.place.memory() - self._tables) * self.place.count / 3
        if isinstance(self._corpus, ShardedCorpus) and loops.on_cpu():
            budget = min(budget, _MOST_RESIDENT_FROM_DISK)
        if resident > budget and keeps_locals:
            integer_bytes = 1 if sizes.n_topics < 128 else 2
            compact = uses @ [_bytes(local, integer_bytes) for local in self._local_types]
            # A checkpoint holds the last copy, and writing it makes another.
            advice = "use method='svi' (--method svi), which keeps nothing for a document"
            what = "the documents' latent variables"
            require_memory(3.0 * int(compact), what, advice, self.place.host_memory())
        return bool(resident > budget)


def _bytes(tree: Any, integer_bytes: int = 4) -> int:
    each = ((a.size, a.dtype) for a in jax.tree.leaves(tree))
    return int(sum(n * (integer_bytes if kind.kind == "i" else kind.itemsize) for n, kind in each))

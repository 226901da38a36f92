"""The driver of a derived sampler: several chains, each on a thread or a device of its own."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from mmtopics._utils.machine import require_memory
from mmtopics._utils.progress import progress
from mmtopics.corpus.sharded import Documents, first_shard
from mmtopics.errors import InputError, listing
from mmtopics.inference.drivers import compiling
from mmtopics.inference.drivers.checkpoint import watching
from mmtopics.inference.drivers.chunking import ChunkPlan, entries, plan_chunks
from mmtopics.inference.drivers.devices import Placement
from mmtopics.inference.drivers.keeping import MOST_BYTES, Keeper, Kept
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.threads import ChunkThreads, calls_lapack
from mmtopics.inference.numerics import loops
from mmtopics.inference.protocol import Kernel, Stage
from mmtopics.models.batch import Sizes

# On a small corpus, a pass takes several sweeps, so as to visit about this many tokens × topics.
_CELLS_FOR_A_PASS, _MOST_SWEEPS = 2**20, 6
_SETTLING_SWEEPS, _PASSES_AT_ONCE, _PASSES_AHEAD, _MOST_CELLS = 16, 10, 9, 2**24
# Shares of the warm-up. Without a start, hyperparameters wait until the first, and at the second
# all chains go on from the best. At each of the others, the steps measure their curvature.
# With a start that has only topics, they wait twice as long, or a chain may give up a topic.
_SEPARATING, _SEARCHING, _RETUNING = 0.15, 0.5, (0, 0.05, 0.2, 0.5)
_STAGE = "sampling"


@runtime_checkable
class Sweeper(Protocol):
    """What the driver needs of a sampler. `ModelSampler` explains each member."""

    stacked: Any
    begin: Any
    advance: Any

    @property
    def cells_for_a_document(self) -> int:
        """It limits the rows of a chunk."""

    def retuned(self, chain: Any, data: Any, later: Iterable[Any]) -> Any:
        """The chain with its steps tuned anew."""


class Lengths(NamedTuple):
    """How long to sample."""

    n_chains: int
    # Both count passes.
    n_warmup: int
    n_draws: int
    # The sweeps in a pass. None takes several on a small corpus.
    thinning: int | None = None
    most_bytes: int = MOST_BYTES


class Drawn(NamedTuple):
    """What the chains found."""

    kept: Kept
    # By site, each chain's mean of what the sampler gave to average, over all its draws.
    means: Mapping[str, np.ndarray]
    # The chains' mean log-likelihood at each pass.
    history: Float[np.ndarray, " passes"]


def sample(
    sampler: Sweeper,
    kernel: Kernel,
    corpus: Documents,
    sizes: Sizes,
    run: Run,
    lengths: Lengths,
    start: Mapping[str, Any] | None = None,
    how_much_longer: Callable[[Kept, bool], int] = lambda kept, is_small: 1,
) -> Drawn:
    """Warm the chains up, and draw from them.

    Args:
        sampler: The steps.
        kernel: The same as a `Kernel`, by which the chunks are sized.
        corpus: The documents. They are all held in memory.
        sizes: The numbers of topics and of words.
        run: The seed, the devices and the checkpoint.
        lengths: How long to sample.
        start: Values of the shared sites, from which all chains begin. Without them, each searches
            by itself for a while, and all go on from the best. So they number their topics alike.
            They also join if the start has only some sites, and the corpus has labels or tags.
        how_much_longer: It judges the draws, and is told whether the corpus is small. Above 1,
            they become warm-up, and the chains draw again with that many times the sweeps.
    """
    compiling.before_compiling()
    plan = _chunks(sampler, kernel, corpus, sizes, lengths)
    n_cells = max(plan.n_tokens * sizes.n_topics, 1)
    n_sweeps = int(np.clip(_CELLS_FOR_A_PASS // n_cells, 1, _MOST_SWEEPS))
    chains = _Chains(sampler, plan, corpus, run, lengths, start, n_sweeps)
    n_passes, checkpoint = lengths.n_warmup + lengths.n_draws, run.checkpoint
    # Every host of a cluster runs all the chains, and the first saves them.
    place = Placement(run.devices)
    history, ended = list[float](), False
    if checkpoint:
        saved, history, ended = checkpoint.resume(_STAGE, "chains", chains.state, place)
        chains.state = saved or chains.state
    with (
        progress(_STAGE, n_passes, shown=run.verbose and not ended) as report,
        watching(checkpoint),
    ):
        while not ended:
            history += chains.go_on(len(history))
            report(len(history))
            if len(history) == n_passes:
                factor = 1 if chains.longer > 1 else how_much_longer(chains.kept(), n_sweeps > 1)
                if not (ended := factor == 1):
                    chains.longer, history = factor, history[: lengths.n_warmup]
            if checkpoint and (ended or checkpoint.due(place)):
                checkpoint.save(
                    _STAGE, {"chains": place.to_host(chains.state)}, history, ended, place
                )
    means = {name: total / lengths.n_draws for name, total in chains.totals.items()}
    return Drawn(chains.kept(), means, np.array(history))


def _chunks(
    sampler: Sweeper, kernel: Kernel, corpus: Documents, sizes: Sizes, lengths: Lengths
) -> ChunkPlan:
    plan = plan_chunks(kernel._replace(couples_documents=False), corpus, sizes)
    most = max(_MOST_CELLS // sampler.cells_for_a_document, 1)
    for index, shape in enumerate(plan.shapes):
        n_rows = min(shape.n_rows, most)
        plan.shapes[index] = shape._replace(n_documents=n_rows, n_rows=n_rows)
    cells = sum(
        n * (int(entries(plan.shapes[own].widths)) + 4 * sizes.n_topics)
        for own, n in plan.contents()
    )
    advice = 'use method="svi" (--method svi), which keeps nothing for a document'
    require_memory(4.0 * cells * (4 + 3 * lengths.n_chains), "the chains", advice)
    return plan


def stacked(sampler: Sweeper, plan: ChunkPlan, corpus: Documents) -> tuple[Any, ...]:
    """The chunks of each shape, as one array with a leading axis."""
    groups: dict[int, list[Any]] = {}
    for (shape, _), batch in zip(plan.contents(), plan.batches(corpus, None), strict=True):
        groups.setdefault(shape, []).append(batch)
    return tuple(
        sampler.stacked(jax.tree.map(lambda *own: np.stack(own), *own)) for own in groups.values()
    )


class _Chains:
    """The chains' states and draws."""

    def __init__(
        self,
        sampler: Sweeper,
        plan: ChunkPlan,
        corpus: Documents,
        run: Run,
        lengths: Lengths,
        start: Mapping[str, Any] | None,
        n_sweeps: int,
    ) -> None:
        self._sampler, self._lengths, self._searches = sampler, lengths, start is None
        self._thinning = lengths.thinning or n_sweeps
        data = stacked(sampler, plan, corpus)
        # In a cluster, each host runs all the chains on its own devices, and finds the same.
        local = [own for own in run.devices or () if own in jax.local_devices()] or [None]
        self._devices = [local[number % len(local)] for number in range(lengths.n_chains)]
        copies = {device: jax.device_put(data, device) for device in self._devices}
        self._data = [copies[device] for device in self._devices]
        keys = jax.random.split(jax.random.fold_in(run.key, 2**31), (lengths.n_chains, 2))
        self._keys: Sequence[PRNGKeyArray] = list(keys[:, 0])
        self._chains = [
            sampler.begin(key, dict(start or {}), own)
            for key, own in zip(keys[:, 1], self._data, strict=True)
        ]
        first = sampler.advance.trace(self._chains[0], self._data[0], self._keys[0], 0, 1, 0)
        self._threads = ChunkThreads(in_turn=calls_lapack(first), n_devices=len(copies))
        like = first.out_info[1]
        self._has_only_topics = start is not None and start.keys() != like.keys()
        # Where only labels or tags tell two topics apart, each chain numbers them by itself.
        shard = first_shard(corpus)
        has_captions = shard.labels.n_words > 1 or bool(shard.tags)
        self._joins = self._searches or (self._has_only_topics and has_captions)
        self._keeper = Keeper(like, lengths.n_chains, lengths.n_draws, lengths.most_bytes)
        self.totals = {n: np.zeros((lengths.n_chains, *own.shape)) for n, own in like.items()}
        self._latest, self.longer = np.zeros(lengths.n_chains), 1

    @property
    def state(self) -> Any:
        """All that a checkpoint must hold."""
        return self._chains, self._keeper.arrays, self.totals, self._latest, np.asarray(self.longer)

    @state.setter
    def state(self, saved: Any) -> None:
        chains, *arrays, longer = saved
        self._chains = list(map(jax.device_put, chains, self._devices))
        self._keeper.arrays, self.totals, self._latest = jax.tree.map(np.array, arrays)
        self.longer = int(longer)

    def kept(self) -> Kept:
        """The draws so far."""
        return self._keeper.kept(0, self._lengths.n_draws)

    def _pass_at(self, share: float) -> int:
        return int(share * self._lengths.n_warmup)

    def go_on(self, first: int) -> list[float]:
        """Make a few passes from the one with this number. Return their mean log-likelihoods."""
        n_warmup, retuning = self._lengths.n_warmup, list(map(self._pass_at, _RETUNING))
        ends = *retuning, n_warmup + self._lengths.n_draws, first + _PASSES_AT_ONCE
        numbers = range(first, min(end for end in ends if end > first))
        everyone = range(len(self._chains))
        if first == 0:  # In turn, so that the sweep is compiled only once.
            for chain in everyone:
                self._advance(chain, 2**30, _SETTLING_SWEEPS, Stage.SETTLING)
        elif self._joins and first == self._pass_at(_SEARCHING):
            best = self._chains[self._latest.argmax()]
            self._chains = [jax.device_put(best, device) for device in self._devices]

        def passes(chain: int) -> list[float]:
            if first in retuning:
                given = self._chains[chain], self._data[chain]
                later = self._looking_ahead(chain) if first == retuning[-1] else ()
                self._chains[chain] = self._sampler.retuned(*given, later)
            return [self._pass(chain, number) for number in numbers]

        logs = np.array(list(self._threads.map(passes, everyone)))
        self._latest = logs.mean(1)
        return list(map(float, logs.mean(0)))

    def _looking_ahead(self, chain: int) -> Iterator[Any]:
        """The chain's state after each of a few more passes, which are made only when asked for."""
        for number in range(1, _PASSES_AHEAD + 1):
            self._advance(chain, 2**30 + number, self._thinning, Stage.WARMING)
            yield self._chains[chain]

    def _pass(self, chain: int, number: int) -> float:
        drawn, n_sweeps = number - self._lengths.n_warmup, self._thinning * self.longer
        stage = Stage.DRAWING if drawn >= 0 else Stage.WARMING
        if self._searches and number < self._pass_at(_SEARCHING):
            stage = Stage.SEPARATING if number < self._pass_at(_SEPARATING) else stage
            n_sweeps *= 2
        elif self._has_only_topics and number < self._pass_at(2 * _SEPARATING):
            stage = Stage.SEPARATING
        elif drawn < 0 and not (self._searches or self._lengths.thinning):
            n_sweeps = -(-n_sweeps // 4)  # The start has done most of the warming up.
        # Draws that are taken again need new random numbers.
        draw, averaged, logs = self._advance(
            chain, number + (self.longer > 1) * self._lengths.n_draws, n_sweeps, stage
        )
        if drawn >= 0:
            self._keeper.add(chain, drawn, draw, logs)
            for name, total in self.totals.items():
                total[chain] = np.asarray(averaged[name]) + (total[chain] if drawn else 0)
        return logs

    def _advance(
        self, chain: int, number: int, n_sweeps: int, stage: Stage
    ) -> tuple[Any, Any, float]:
        given = self._data[chain], self._keys[chain], number
        for last in [n_sweeps] if loops.on_cpu() else range(1, n_sweeps + 1):
            self._chains[chain], draw, averaged, logs = self._sampler.advance(
                self._chains[chain], *given, last, int(stage)
            )
        logs = {name: float(own) for name, own in logs.items()}
        if unfit := [name for name, own in logs.items() if not np.isfinite(own)]:
            raise InputError(
                f"the site {listing(unfit)} has no finite density; look for a value outside its "
                "distribution's support, or for a covariate that needs rescaling"
            )
        return draw, averaged, sum(logs.values())

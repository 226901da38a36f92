"""A model's sampler: starting a chain, sweeping it, and reading its draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from math import prod
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray

from mmtopics.inference.derived.analysis import fields, structure
from mmtopics.inference.derived.analysis.refusals import require_topic_model
from mmtopics.inference.derived.families import sampled_family
from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.reading.sites import Site, refuse, to_pair
from mmtopics.inference.derived.reading.tracing import without_padding
from mmtopics.inference.derived.sampling import documents, hamiltonian, shared, standardising
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.factoring import FactoredModel
from mmtopics.inference.derived.sampling.hamiltonian import Tuning
from mmtopics.inference.derived.sampling.plan import Plan
from mmtopics.inference.derived.sampling.shared import Chunks, Whole, over_chunks
from mmtopics.inference.numerics import loops
from mmtopics.inference.protocol import Stage
from mmtopics.models.batch import Batch
from mmtopics.models.simulation import as_sites

Data = Sequence[Chunks]
Function = TypeVar("Function", bound=Callable[..., Any])


def promoting(function: Function) -> Function:
    """Let a function broadcast arrays of different ranks, as a model's code and NumPyro's do."""

    @wraps(function)
    def allowed(*given: Any, **named: Any) -> Any:
        with jax.numpy_rank_promotion("allow"):
            return function(*given, **named)

    return cast(Function, allowed)


class Chain(NamedTuple):
    """All that a chain holds. Checkpoints use these names."""

    # The places of the shared sites and, for each shape of chunk, of the documents' own.
    shared: Arrays
    documents: Sequence[Arrays]
    # For each block of shared sites, and for each shape of chunk.
    tunings: Sequence[Tuning | None]
    own_tunings: Sequence[Tuning | None]


class ModelSampler:
    """The sampler of a model. One that none can be derived for raises InputError.

    Args:
        model: The NumPyro model, as a function of the batch alone.
        example: A batch with the same modalities and extras as those that it will be given.
    """

    def __init__(self, model: Callable[[Batch], Any], example: Batch) -> None:
        self.model = FactoredModel(model, example)
        require_topic_model(traced := self.model.on())
        for site in traced.with_role("choice", "observed"):
            for other in traced.latent(traced.form(site, "scale").reads):
                refuse(
                    site.name, f"is under a handlers.scale that reads {other.name!r}", "fix that"
                )
        self.plan = Plan(traced)
        carried = (name for block in self.plan.blocks for name in block.carried)
        self._non_centred = tuple(
            name
            for name in carried
            if not self.plan.sites[name].in_documents and not self.plan.reads[name]
        )
        self.tables = tuple(
            site.name
            for site in traced.with_role("observed")
            if site.kind == "emission" and len(traced.shape(site, "topics")) == 2
            if traced.is_shared(traced.form(site, "topics"))
        )
        self.begin, self.advance = jax.jit(self._begin), jax.jit(self._advance)
        self.stacked, self._curvatures = jax.jit(self._stacked), jax.jit(self._curvatures_of)

    @property
    def cells_for_a_document(self) -> int:
        """The size of any table that a document holds, however few its tokens are."""
        traced = self.model.on()
        observed = [site for site in traced.with_role("observed") if site.name not in self.tables]
        shapes = (traced.shape(s, p) for s in observed for p in ("topics", "mean") if p in s.parts)
        return max((prod(shape[1:]) for shape in shapes), default=1)

    def _stacked(self, batches: Batch) -> Chunks:
        """A stack of padded batches, as the sweeps take it."""
        return Chunks(jax.vmap(without_padding)(batches), jnp.asarray(batches.mask))

    def places(self, values: Mapping[str, Any], at: At) -> At:
        """The state with these sites at the given values, which are as NumPyro has them."""
        for site in at.traced.latent(values.keys() & at.traced.nodes.keys()):
            own = jnp.asarray(values[site.name], float if site.is_continuous else int)
            if site.is_continuous:
                own = sampled_family(site).place_of(at.run, site, to_pair(site, own))
            at = at.moved({site.name: own})
        return at

    def values(self, at: At) -> dict[str, Array]:
        """The value of each continuous site that has a place, as a traced model takes it."""
        sites = (site for site in at.traced.latent(at.places) if site.is_continuous)
        return {s.name: sampled_family(s).value_at(at.run, s, at.places[s.name]) for s in sites}

    def first_shared(self, start: Mapping[str, Any]) -> At:
        """The shared sites at the values of a `start`, or else in the middle of their priors."""
        at = At.of(self.model.on(), {})
        for site in at.traced.with_role("parameter"):
            if site.name in start:
                at = self.places({site.name: start[site.name]}, at)
            else:
                at = at.moved({site.name: sampled_family(site).first_place(at.run, site)})
        return at

    def params(self, places: Arrays) -> Any:
        """The shared sites as a named tuple, with the deterministic sites that follow from them."""
        return fields.as_params(self.model.on(), self.values(At.of(self.model.on(), places)))

    @promoting
    def _begin(self, key: PRNGKeyArray, start: Mapping[str, Any], data: Data) -> Chain:
        outside = self.first_shared(start)
        whole = Whole(self.model, self.plan, data, outside.places, (), {})

        def begin(key: PRNGKeyArray, chunk: Chunks) -> tuple[Any, None]:
            at = documents.first_state(self.plan, key, whole.at(chunk, {}))
            return (documents.own_places(at), documents.first_tuning(self.plan, at)), None

        own, tunings = zip(*over_chunks(begin, _keys(key, data), data)[0], strict=True)
        of_blocks = tuple(shared.first_tuning(outside, block) for block in self.plan.blocks)
        chain = Chain(dict(outside.places), own, of_blocks, tunings)
        # Without weak types, one program serves every sweep.
        return jax.tree.map(lambda own: jnp.asarray(own, own.dtype), chain)  # type: ignore[no-any-return]

    def _whole(self, chain: Chain, data: Data) -> Whole:
        """The chain's state, with its tokens counted."""
        whole = Whole(self.model, self.plan, data, chain.shared, chain.documents, {})

        def count(chunk: Chunks, own: Arrays) -> tuple[None, Any]:
            at = whole.at(chunk, own)
            return None, {name: at.emission_counts(name, chunk.real) for name in self.tables}

        return whole._replace(tables=over_chunks(count, data, chain.documents)[1])

    def sweep(self, key: PRNGKeyArray, chain: Chain, data: Data, stage: Int[Array, ""]) -> Chain:
        """Move every site once. Afterwards some of the documents' are stale; see `documents`."""
        own_key, exact_key, *block_keys = jax.random.split(key, 2 + len(self.plan.blocks))
        before, is_tuning = (
            Whole(self.model, self.plan, data, chain.shared, (), {}),
            stage < Stage.DRAWING,
        )

        def of_chunk(
            key: PRNGKeyArray, chunk: Chunks, own: Arrays, tuning: Any
        ) -> tuple[Any, None]:
            at, tuning = documents.sweep(self.plan, key, before.at(chunk, own), tuning, is_tuning)
            return (documents.own_places(at), tuning), None

        def of_shared(chain: Chain) -> Chain:
            whole, tunings = self._whole(chain, data), []
            for key, block, tuning in zip(block_keys, self.plan.blocks, chain.tunings, strict=True):
                whole, tuned = shared.moved(key, whole, block, tuning, stage)
                tunings.append(tuned)
            whole = shared.redrawn(exact_key, whole)
            return Chain(whole.shared, whole.documents, tuple(tunings), chain.own_tunings)

        given = _keys(own_key, data), data, chain.documents, chain.own_tunings
        own, tunings = zip(*over_chunks(of_chunk, *given)[0], strict=True)
        chain = chain._replace(documents=own, own_tunings=tunings)
        return loops.only_if(stage != Stage.SETTLING, lambda: of_shared(chain), chain)

    @promoting
    def _advance(
        self, chain: Chain, data: Data, key: PRNGKeyArray, number: Any, n_sweeps: Any, stage: Any
    ) -> tuple[Chain, Arrays, Arrays, dict[str, Float[Array, ""]]]:
        """The chain after a pass; its draw; what to average; and each site's log-likelihood.

        An accelerator makes only the last of the sweeps, so it must be called for each in turn.
        """
        key = jax.random.fold_in(key, number)

        def sweep(index: Array, chain: Chain) -> Chain:
            return self.sweep(jax.random.fold_in(key, index), chain, data, jnp.asarray(stage))

        if loops.on_cpu():
            chain = jax.lax.fori_loop(0, n_sweeps, sweep, chain)
        else:
            chain = sweep(n_sweeps - 1, chain)
        whole = Whole(self.model, self.plan, data, chain.shared, chain.documents, {})

        def measure(chunk: Chunks, own: Arrays) -> tuple[None, Any]:
            found = documents.log_likelihoods(self.plan, whole.at(chunk, own))
            return None, {name: (logs * chunk.real).sum() for name, logs in found.items()}

        logs = over_chunks(measure, data, chain.documents)[1]
        draw, outside = as_sites(self.params(chain.shared)), At.of(self.model.on(), chain.shared)
        return chain, draw, draw | standardising.kept(outside, self._non_centred), logs

    @promoting
    def from_averages(self, params: Any) -> Any:
        """The parameters at which to predict, from the means of what `advance` gave to average.

        The mean of a spread times that of its raw effects is not the effects' mean. So their
        product was averaged, and the raw effects are now what gives that product.
        """
        products = {name: jnp.asarray(getattr(params, name)) for name in self._non_centred}
        if not products:
            return params
        at = standardising.restored(self.first_shared(as_sites(params)), products)[0]
        return params._replace(**{name: np.asarray(at.places[name]) for name in products})

    @promoting
    def _curvatures_of(self, chain: Chain, data: Data) -> list[Any]:
        whole = self._whole(chain, data)
        return [
            shared.Step(whole, own).curvature() if own.dense else None for own in self.plan.blocks
        ]

    def _typical(self, states: Iterable[Chain]) -> Arrays:
        """The shared effects and their spreads, from the state whose spreads are most usual."""
        for block in self.plan.blocks:
            effects = [name for name in block.carried if not self.plan.sites[name].in_documents]
            if not effects:
                continue
            spreads = block.dense + block.diagonal
            if seen := [{n: own.shared[n] for n in (*spreads, *effects)} for own in states]:
                rows = np.vstack([hamiltonian.as_rows(own, spreads, 1) for own in seen])
                return seen[int(np.abs(rows - np.median(rows, 0)).max(1).argmin())]
        return {}

    def retuned(self, chain: Chain, data: Data, later: Iterable[Chain] = ()) -> Chain:
        """The chain with each block's steps shaped by the curvature where it now stands.

        A learned spread of shared effects may be passing close to 0, where their steps would come
        out far too short. So those sites are taken from a typical one of the `later` states.
        """
        if not any(block.dense for block in self.plan.blocks):
            return chain
        tunings, typical = [], chain._replace(shared={**chain.shared, **self._typical(later)})
        for tuning, found in zip(chain.tunings, self._curvatures(typical, data), strict=True):
            if tuning and found:
                root = hamiltonian.root_of(*map(np.asarray, found)).astype(tuning.root.dtype)
                tuning = tuning._replace(root=tuning.root.at[:].set(root))
            tunings.append(tuning)
        return chain._replace(tunings=tuple(tunings))

    @property
    def treatments(self) -> dict[str, str]:
        """What is done with each site, in words."""
        traced = self.model.on()
        responses = structure.hidden_sites(traced, labels_too=False)
        return {
            name: "observed" + "; a response" * (name in responses)
            if site.role == "observed"
            else f"{_owner(site)}; {self._step_of(site)}"
            for name, site in self.plan.sites.items()
            if not name.startswith("total of ")
        }

    def _step_of(self, site: Site) -> str:
        plan, name = self.plan, site.name
        if site.kind == "param":
            return "held at its variational estimate"
        if any(step.later and name in step.choices for step in plan.tokens):
            return "Metropolis steps, one token at a time"
        if name in plan.proposed:
            return "conjugate proposals, each accepted by the other sites"
        is_stepped = name in plan.shared_stepped + plan.local_stepped
        step = "Hamiltonian steps" if is_stepped else "exact draws"
        if any(name in block.carried for block in plan.blocks):
            return f"{step}, and moved with its prior"
        return step + ", and integrated out of its tokens' draws" * any(
            name == own.theta for own in plan.tokens
        )


def _owner(site: Site) -> str:
    if site.role == "choice" and site.plate:
        return "for each token"
    return "for each document" if site.in_documents else "shared"


def _keys(key: PRNGKeyArray, data: Data) -> list[Key[Array, " _"]]:
    """A key for each chunk."""
    return [
        jax.random.split(jax.random.fold_in(key, n), len(own.real)) for n, own in enumerate(data)
    ]

"""A derived sampler in the terms of the `Kernel` protocol, for prediction and for the checks.

Its shared sites are judged on all the documents at once, so the whole sweep is its local step, and
its Stats are the new shared sites. Its steps are `untuned`, so that they are valid from any state.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.reading.sites import from_pair
from mmtopics.inference.derived.sampling import documents, hamiltonian, tokens
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.predictions import Predictions
from mmtopics.inference.derived.sampling.sampler import Chain, ModelSampler, promoting
from mmtopics.inference.derived.sampling.shared import Chunks
from mmtopics.inference.numerics import draws
from mmtopics.inference.protocol import Info, Kernel, Sampler, Stage
from mmtopics.models.batch import Batch


def kernel_of(sampler: ModelSampler, predictions: Predictions) -> Kernel:
    """The kernel. Its Global holds the shared sites' places, and its Local the others' values."""
    plan, model = sampler.plan, sampler.model
    own_names = [n for n, s in plan.sites.items() if s.in_documents and s.role != "observed"]
    own_names = [name for name in own_names if plan.sites[name].kind != "implied"]

    def values_of(at: At) -> Arrays:
        values = {**at.places, **sampler.values(at)}
        return {name: from_pair(at.traced.sites[name], values[name]) for name in own_names}

    @promoting
    def from_sites(sites: Mapping[str, Array], batch: Batch) -> Arrays:
        """A value that is too small for the sampler to give is raised to its least."""
        return values_of(sampler.places(sites, At.of(model.on(batch), {}, batch)))

    @promoting
    def init_local(key: PRNGKeyArray, state: Arrays, batch: Batch) -> Arrays:
        return values_of(documents.first_state(plan, key, At.of(model.on(batch), state, batch)))

    @promoting
    def local_step(key: PRNGKeyArray, state: Arrays, local: Arrays, batch: Batch) -> Any:
        first_key, size_key, sweep_key, last_key = jax.random.split(key, 4)
        at = sampler.places(local, At.of(model.on(batch), state, batch))
        for number, step in enumerate(plan.tokens):
            if plan.sites[step.choices[0]].kind == "implied":  # A Local holds only the model's own.
                odds = tokens.odds_of(at, step)
                u = draws.uniform(jax.random.fold_in(first_key, number), odds.shape[:2])
                at = at.moved(tokens.combination(at, step.choices, draws.categorical(u, odds)))
        tuning = documents.first_tuning(plan, at)
        tuning = tuning and hamiltonian.untuned(size_key, tuning.precision.shape, 0)
        real = jnp.ones(at.traced.n_documents) if batch.mask is None else jnp.asarray(batch.mask)
        given = Chunks(batch, real), documents.own_places(at), tuning
        data, own, tunings = ((jax.tree.map(lambda a: jnp.asarray(a)[None], one),) for one in given)
        chain = Chain(state, own, (None,) * len(plan.blocks), tunings)
        chain = sampler.sweep(sweep_key, chain, data, jnp.asarray(Stage.DRAWING))
        at = at.moved({**chain.shared, **jax.tree.map(lambda a: a[0], chain.documents[0])})
        at = documents.redrawn(plan, last_key, at, [*filter(plan.integrates_out, plan.local_exact)])
        logs: Array = real * sum(documents.log_likelihoods(plan, at).values())
        return values_of(at), chain.shared, Info(logs)

    @promoting
    def with_params(state: Arrays, values: Mapping[str, Any]) -> Arrays:
        return sampler.places(values, At.of(model.on(), state)).places

    return Kernel(
        promoting(lambda key, sizes: sampler.first_shared({}).places),
        init_local,
        local_step,
        lambda key, state, stats: stats,
        params := promoting(sampler.params),
        predictions.predict,
        with_params=with_params,
        samples=True,
        samples_to_predict=True,
        sampler=Sampler(
            lambda local, batch: dict(local),
            from_sites,
            (),
            params,
        ),
        couples_documents=True,
    )

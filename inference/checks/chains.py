"""Checks of a whole sampler, its draws of the parameters included: Geweke's test, and NUTS."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.significance import largest_z, paired_z
from mmtopics.inference.checks.subject import N_REPLICATES, Sites, Subject, cast, rows
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.reference import numpyro_fits
from mmtopics.inference.reference.target import Target, precisely
from mmtopics.models.batch import Batch
from mmtopics.models.simulation import as_sites

_GEWEKE_BATCHES, _GEWEKE_SWEEPS = 128, 6
_BURN_IN, _THINNING, _DRAWS_PER_CHAIN = 100, 8, 64
_NUTS_CHAINS, _NUTS_WARMUP = 4, 300
_R_HAT, _LONGER = 1.05, 5
# A quantity with less spread than this is a constant.
_CONSTANT = 1e-5


class Chains:
    """Many independent chains of one sampler, compiled once for both checks."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.sampler = subject, subject.sampler
        # A derived sampler's steps are not tuned here, so it gets more sweeps in which to mix.
        self.slowness = _LONGER if subject.is_derived else 1

    def _sweep(self, key: PRNGKeyArray, sites: Sites, batch: Batch) -> Sites:
        """Run one sweep. A site that is integrated out keeps its old value, which no word reads."""
        kernel, state = self.subject.kernel, self.subject.state(sites)
        local_key, global_key = jax.random.split(key)
        local = self.sampler.from_sites(sites, batch)
        local, stats, _ = kernel.local_step(local_key, state, local, batch)
        drawn = as_sites(self.sampler.draw(kernel.global_step(global_key, state, stats)))
        moved = sites | drawn | self.sampler.to_sites(local, batch)
        return {name: moved[name].astype(value.dtype) for name, value in sites.items()}

    @cached_property
    def advance(self) -> Any:
        """Sweep every chain `n` times. With `redraw`, new words are drawn after each sweep."""

        def advance(key: PRNGKeyArray, sites: Sites, batch: Batch, n: Array, redraw: Array) -> Any:
            def step(index: Array, carry: Any) -> Any:
                sweep_key, data_key = jax.random.split(jax.random.fold_in(key, index))
                sites = self._sweep(sweep_key, *carry)
                fresh = self.subject.draw(data_key, sites)[1]
                return sites, jax.tree.map(lambda *a: jnp.where(redraw, *a), fresh, carry[1])

            return jax.lax.fori_loop(0, n, step, (sites, batch))

        def all_chains(key: PRNGKeyArray, *rest: Any) -> Any:
            keys = jax.random.split(key, N_REPLICATES)
            return jax.vmap(advance, (0, 0, 0, None, None))(keys, *rest)

        return compiled(all_chains)

    def check_geweke(self, n_batches: int = _GEWEKE_BATCHES, redraw: bool = True) -> list[Result]:
        """Chains that start at the model's joint must keep it, as sweeps and new data alternate.

        Without `redraw` the data stay, which shows faults in how assignments follow the words.
        """
        subject = self.subject

        def describe(sites: Sites, batch: Batch) -> tuple[Sites, Sites]:
            held = self.sampler.to_sites(self.sampler.from_sites(sites, batch), batch)
            parameters = subject.parameters(as_sites(self.sampler.draw(subject.state(sites))))
            densities = subject.log_densities(cast(subject.example[0]) | parameters | held, batch)
            features = parameters | {f"density of {name}": v for name, v in densities.items()}
            drawn = {name: v for name, v in (parameters | held).items() if name in densities}
            return features, drawn

        ends, describe_all = [], compiled(jax.vmap(describe))
        for index in range(n_batches):
            start = subject.draw_replicates(subject.key(1000 + index))
            end = self.advance(subject.key(2000 + index), *start, _GEWEKE_SWEEPS, redraw)
            ends.append(jax.device_get((describe_all(*start), describe_all(*end))))
        (before, first), (after, last) = jax.tree.map(lambda *parts: np.concatenate(parts), *ends)
        # A sampler that never moved would pass Geweke's test, so check that it moves.
        still = {n: (first[n] == last[n]).reshape(len(last[n]), -1).all(1).mean() for n in first}
        stillest = max(still, key=still.__getitem__)
        return [
            largest_z("geweke", {name: paired_z(before[name], after[name]) for name in before}),
            Result("movement", still[stillest], 0.5, f"share of chains that kept their {stillest}"),
        ]

    def check_nuts(self) -> list[Result]:
        """Compare posterior means with NUTS's, for quantities that ignore the topics' order."""
        subject = self.subject
        values, batch = cast(subject.example)

        def ours(thinning: int) -> Sites:
            sites, _ = subject.draw_replicates(subject.key(5))
            chains, found = (sites, rows(rows(batch, None), np.zeros(N_REPLICATES, int))), []
            for index in range(_DRAWS_PER_CHAIN):
                n_sweeps = thinning * (_THINNING if index else _BURN_IN)
                chains = self.advance(subject.key(3000 + index), *chains, n_sweeps, False)
                found.append(subject.parameters(chains[0]))
            return dict(jax.tree.map(lambda *draws: np.stack(draws, 1), *found))

        def nuts(thinning: int) -> Sites:
            assert subject.summed_model is not None
            arguments = jax.device_get(batch), subject.sizes, subject.priors
            with precisely(), jax.default_device(_host()):
                draws = numpyro_fits.nuts(
                    Target(subject.summed_model, arguments, little_data=True),
                    subject.key(6),
                    n_chains=_NUTS_CHAINS,
                    n_warmup=_NUTS_WARMUP * thinning,
                    n_draws=N_REPLICATES * _DRAWS_PER_CHAIN // _NUTS_CHAINS,
                    thinning=thinning,
                    jit=compiled,
                ).draws
            return dict(cast({n: draws[n] for n in subject.parameter_names}))

        def quantities(key: PRNGKeyArray, parameters: Sites) -> Array:
            keys = jax.random.split(key, subject.n_documents)
            if subject.is_derived:  # It may predict no labels, and has a least probability.
                parameters = subject.parameters(
                    as_sites(self.sampler.draw(subject.state(parameters)))
                )
                found = [
                    jnp.array([own.min(), own.mean(), own.max()]) for own in parameters.values()
                ]
            else:
                found = [subject.kernel.predict(keys, subject.params(parameters), batch).labels]
            densities = subject.log_densities(values | parameters, batch)
            return jnp.append(jnp.array(found), jnp.stack([densities[name] for name in parameters]))

        measure = compiled(jax.vmap(quantities))

        def summary(draws: Sites, purpose: int, n_chains: int) -> np.ndarray:
            flat = jax.tree.map(lambda a: np.reshape(a, (-1, *a.shape[2:])), draws)
            keys = jax.random.split(subject.key(purpose), N_REPLICATES * _DRAWS_PER_CHAIN)
            found = np.asarray(measure(keys, flat), float)
            return found.reshape(n_chains, -1, found.shape[1])

        gibbs = summary(ours(self.slowness), 7, N_REPLICATES)
        theirs = summary(nuts(1), 8, _NUTS_CHAINS)
        # If the reference has not mixed, that is no fault of the kernel's.
        if split_gelman_rubin(theirs[..., theirs.std((0, 1)) >= _CONSTANT]).max() > _R_HAT:
            theirs = summary(nuts(_LONGER), 8, _NUTS_CHAINS)
        return _compare(gibbs, theirs)


def _host() -> Any:
    """The CPU, unless JAX is told not to use it. A GPU would wait for it at every step of NUTS."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def _compare(*samplers: np.ndarray) -> list[Result]:
    """Each is chains × draws × quantities."""
    varies = np.any([~(draws.std((0, 1)) < _CONSTANT) for draws in samplers], axis=0)
    gibbs, nuts = (draws[..., varies] for draws in samplers)
    sizes = [np.minimum(effective_sample_size(d), d[..., 0].size) for d in (gibbs, nuts)]
    error = np.sqrt(gibbs.var((0, 1)) / sizes[0] + nuts.var((0, 1)) / sizes[1])
    agreement = largest_z("nuts", {"": np.abs(gibbs.mean((0, 1)) - nuts.mean((0, 1))) / error})
    r_hats = [split_gelman_rubin(draws).max() for draws in (gibbs, nuts)]
    note = f"|z|; least ESS {sizes[0].min():.0f} (Gibbs), {sizes[1].min():.0f} (NUTS)"
    return [
        agreement._replace(note=note),
        Result("r-hat", np.max(r_hats), _R_HAT, "{:.3f} (Gibbs), {:.3f} (NUTS)".format(*r_hats)),
    ]

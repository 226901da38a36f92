"""Comparing coordinate ascent with NumPyro's SVI, from the same start and in the same family."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer import ELBO, SVI

from mmtopics.inference.checks import bounds
from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.significance import z_limit
from mmtopics.inference.checks.subject import N_SHAPES, Subject, cast, rows
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch

_PARTICLES, _STEPS, _MEASURING_STEPS = 16, 1500, 200
_PASSES = 300
_PREDICTIONS = 0.02


class _ScoreFunctionELBO(ELBO):  # type: ignore[misc]
    """The ELBO, with a score-function gradient that has a leave-one-out baseline.

    NumPyro's own losses enumerate assignments with funsor, or score them with no baseline.

    Here each document's draws are scored against that document's other particles.
    """

    can_infer_discrete = True

    def __init__(self, particle: Any) -> None:
        super().__init__(_PARTICLES)
        self._particle = particle

    def loss(self, rng_key: PRNGKeyArray, param_map: Any, *_: Any, **__: Any) -> Any:
        keys = jax.random.split(rng_key, _PARTICLES)
        log_p, log_q, log_prior = jax.vmap(self._particle, (0, None))(keys, param_map)
        ratio = stop_gradient(log_p - log_q)
        advantage = (ratio - ratio.mean(0)) * _PARTICLES / (_PARTICLES - 1)
        score = advantage * (log_q - stop_gradient(log_q))
        return -(log_p - stop_gradient(log_q) + score).mean(0).sum() - log_prior.mean()


def _svi(subject: Subject, params: Any, local: Any, batch: Batch) -> tuple[Any, Array]:
    """SVI's parameters, and independent estimates of its bound."""
    around = bounds.Neighbourhood(subject.plain, local, params)

    def declare() -> None:
        numpyro.param("shifts", around.origin())

    def particle(key: PRNGKeyArray, learned: Any) -> tuple[Array, Array, Array]:
        q, moved = around.at(learned["shifts"])
        parameters = bounds.parameter_sites(subject, moved)
        log_p, log_q = bounds.particle(subject, parameters, q, batch, key)
        return log_p, log_q, bounds.log_prior(subject, parameters)

    # The last steps do not move, and so measure the bound where SVI ended.
    schedule = optax.cosine_decay_schedule(0.05, _STEPS)
    svi = SVI(lambda: None, declare, optax.adam(schedule), _ScoreFunctionELBO(particle))
    start, n_steps = svi.init(subject.key(4)), _STEPS + _MEASURING_STEPS
    end, losses = jax.lax.scan(lambda state, _: svi.update(state), start, length=n_steps)
    return around.at(svi.get_params(end)["shifts"])[1], -losses[_STEPS:]


def check_svi(subject: Subject) -> list[Result]:
    """Check that SVI finds no better bound than the kernel does, and predicts the same."""
    kernel, plain, key = subject.kernel, subject.plain, subject.key(3)

    def both(values: Any, batch: Batch) -> Any:
        state = subject.state(values)

        def one_pass(carry: Any, _: None) -> Any:
            state, local = carry
            local, stats, info = kernel.local_step(key, state, local, batch)
            objective = info.objective.sum() + kernel.prior_term(state)
            return (kernel.global_step(key, state, stats), local), objective

        def run(start: Any, _: None) -> Any:
            (state, local), history = jax.lax.scan(one_pass, start, length=_PASSES)
            near = bounds.jittered(kernel.params(state), fields, subject.seed)
            return (kernel.with_params(state, near._asdict()), local), (start, state, history[-1])

        # The bound has several optima. A first run finds one, and both methods start near it.
        fields = bounds.supports(plain.global_updates)
        runs = jax.lax.scan(run, (state, kernel.init_local(key, state, batch)), length=2)[1]
        (state, tuned), end, ours = rows(runs, 1)
        local = plain.init_local(key, state, batch)
        local = local._replace(**{n: v for n, v in tuned._asdict().items() if n in local._fields})
        for update in plain.updates:
            local = update.function(state, local, batch)
        svi, estimates = _svi(subject, kernel.params(state), local, batch)

        # Copies of the documents average away the noise of a kernel that samples to predict.
        copies = rows(batch, np.tile(np.arange(N_SHAPES), 32 if kernel.samples_to_predict else 1))
        keys = jax.random.split(key, len(copies.labels.weights))
        pair = jax.tree.map(lambda *leaves: jnp.stack(leaves), kernel.params(end), svi)
        shares = jax.lax.map(lambda params: kernel.predict(keys, params, copies).labels, pair)
        return ours, estimates, shares.reshape(2, -1, N_SHAPES, shares.shape[-1]).mean(1)

    ours, estimates, shares = jax.device_get(compiled(both)(*cast(subject.example)))
    theirs, error = estimates.mean(), estimates.std(ddof=1) / np.sqrt(len(estimates))
    # One-sided: SVI stops a little short of the optimum, and "bound" catches a bound too high.
    excess = np.maximum(theirs - ours, 0) / error
    note = f"ours {ours:.2f}, SVI {theirs:.2f} ± {error:.2f}"
    difference = np.abs(shares[0] - shares[1]).max()
    return [
        Result("svi bound", excess, z_limit(1, len(estimates) - 1), note),
        Result("svi predictions", difference, _PREDICTIONS, "in probability"),
    ]

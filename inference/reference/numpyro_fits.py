"""NumPyro's own NUTS and SVI on a `Target`. Call them under `precisely`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from jaxtyping import Bool, Float, PRNGKeyArray
from numpyro.infer import NUTS, SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal

from mmtopics.errors import InputError
from mmtopics.inference.reference.sites import refuse
from mmtopics.inference.reference.target import Latent, Params, Target

Draws = dict[str, np.ndarray]

_MOST_PACE = 0.25


class Drawn(NamedTuple):
    """What NUTS or SVI found."""

    # Chains × draws of each of the target's `values`.
    draws: Draws
    log_likelihood: Float[np.ndarray, "chains draws"]
    by_document: Float[np.ndarray, "chains draws documents"]
    # For NUTS: which trajectories diverged, and which were cut short at the greatest depth.
    diverging: Bool[np.ndarray, "chains draws"] | None = None
    cut_short: Bool[np.ndarray, "chains draws"] | None = None
    # For SVI: whether it stopped on its way to the optimum.
    is_moving: bool = False


def nuts(
    target: Target,
    key: PRNGKeyArray,
    *,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
    target_accept_prob: float = 0.95,
    max_tree_depth: int = 10,
    thinning: int = 1,
    how_much_longer: Callable[[Drawn], int] = lambda drawn: 1,
    jit: Callable[..., Any] = jax.jit,
) -> Drawn:
    """Run NUTS, one chain after another, with `thinning` steps for each draw.

    `how_much_longer` judges the draws. Above 1, they are dropped, and the chains draw again with
    that many times the steps.
    """
    for name in target.params:
        fault = "is a numpyro.param, which NUTS cannot learn"
        refuse(name, fault, "give it a prior with numpyro.sample, or use fit_svi")
    sampler = NUTS(
        potential_fn=jax.jit(lambda latent: -target.log_density(latent, jnp.zeros(0))),
        target_accept_prob=target_accept_prob,
        max_tree_depth=max_tree_depth,
    )
    step, states = jit(lambda state: sampler.sample(state, (), {})), []
    for chain_key in jax.random.split(key, n_chains):
        start_key, steps_key = jax.random.split(chain_key)
        state = sampler.init(steps_key, n_warmup, target.start(start_key)[0], (), {})
        # Without weak types, the first step's program serves all the others.
        state = jax.tree.map(lambda own: jnp.asarray(own, jnp.asarray(own).dtype), state)
        for _ in range(n_warmup):
            state = step(state)
        states.append(state)

    def draw(n_steps_apart: int) -> Drawn:
        kept = []
        for chain, _ in np.ndindex(n_chains, n_draws):
            for _ in range(n_steps_apart):
                states[chain] = state = step(states[chain])
            kept.append(jax.device_get((state.z, state.diverging, state.num_steps)))
        latent, diverging, n_steps = (
            np.reshape(own, (n_chains, n_draws, *own[0].shape)) for own in zip(*kept, strict=True)
        )
        drawn = _measured(target, jnp.asarray(latent), jnp.zeros(0))
        return drawn._replace(diverging=diverging, cut_short=n_steps >= 2**max_tree_depth - 1)

    factor = how_much_longer(first := draw(thinning))
    return first if factor == 1 else draw(thinning * factor)


def svi(
    target: Target, key: PRNGKeyArray, *, n_steps: int, learning_rate: float, n_draws: int
) -> Drawn:
    """A diagonal Normal guide in the target's coordinates, by Adam on a cosine schedule."""
    start_key, fit_key, draw_key = jax.random.split(key, 3)
    first_latent, first_params = target.start(start_key)
    log_density = jax.jit(target.log_density)

    def model() -> None:
        flat = dist.ImproperUniform(dist.constraints.real_vector, (), first_latent.shape)
        latent, params = numpyro.sample("latent", flat), numpyro.param("params", first_params)
        numpyro.factor("density", log_density(latent, params))

    guide = AutoNormal(model, init_loc_fn=init_to_value(values={"latent": first_latent}))
    rates, half = optax.cosine_decay_schedule(learning_rate, n_steps), n_steps // 2
    fit = SVI(model, guide, optax.adam(rates), Trace_ELBO())

    def step(states: Any, index: Any) -> Any:
        state, loss = fit.stable_update(states[0])
        return (state, jax.lax.cond(index == half, lambda: states[0], lambda: states[1])), loss

    @jax.jit
    def run() -> Any:
        states, losses = jax.lax.scan(step, (fit.init(fit_key),) * 2, jnp.arange(n_steps))
        learned, halfway = map(fit.get_params, states)
        draws = guide.sample_posterior(draw_key, learned, sample_shape=(1, n_draws))
        ends = [
            jnp.append(guide.median(own)["latent"], own["params"]) for own in (learned, halfway)
        ]
        # Adam moves a coordinate by about its rate at each step, if that is far from its optimum.
        pace = jnp.abs(ends[0] - ends[1]).max() / rates(jnp.arange(half, n_steps)).sum()
        return draws["latent"], learned["params"], losses, pace

    latent, params, losses, pace = run()
    # `stable_update` skips such a step, so the guide would seem fitted where it only stood still.
    if np.mean(~np.isfinite(losses[half:])) > 0.5:
        raise InputError(
            "SVI's objective or its gradient was not finite in most steps; lower learning_rate, "
            "standardise covariates and responses, or give the parameters narrower priors"
        )
    return _measured(target, latent, params)._replace(is_moving=bool(pace > _MOST_PACE))


def _measured(target: Target, latent: Float[jax.Array, "chains draws _"], params: Params) -> Drawn:
    def measure(own: Latent) -> Any:
        return target.values(own, params), *target.log_likelihoods(own, params)

    # One draw at a time, since each makes a table of tokens × topics.
    each_chain = jax.jit(lambda chains: jax.lax.map(lambda own: jax.lax.map(measure, own), chains))
    return Drawn(*jax.device_get(each_chain(latent)))

"""NumPyro's own NUTS and SVI on a summed model. Both return chains × draws of every latent site."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray
from numpyro.infer import NUTS, SVI, Trace_ELBO, init_to_uniform
from numpyro.infer.autoguide import AutoNormal

from mmtopics.models.probing import Model

Draws = dict[str, np.ndarray]


def nuts(
    model: Model,
    arguments: tuple[Any, ...],
    key: PRNGKeyArray,
    *,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
    jit: Callable[..., Any] = jax.jit,
) -> Draws:
    """Run NUTS, one chain after another. The extra site `diverging` marks divergent draws."""
    sampler = NUTS(model, target_accept_prob=0.9)

    # `MCMC` would set each chain up operation by operation; as one program it compiles once.
    def chain(key: PRNGKeyArray) -> Any:
        def step(state: Any, _: None) -> Any:
            state = sampler.sample(state, arguments, {})
            return state, (state.z, state.diverging)

        start = sampler.init(key, n_warmup, None, arguments, {})
        _, kept = jax.lax.scan(step, start, length=n_warmup + n_draws)
        free, diverging = jax.tree.map(lambda draws: draws[n_warmup:], kept)
        return jax.vmap(sampler.postprocess_fn(arguments, {}))(free) | {"diverging": diverging}

    run = jit(chain)
    chains = [run(key) for key in jax.random.split(key, n_chains)]
    return {name: np.stack([draws[name] for draws in chains]) for name in chains[0]}


def svi(
    model: Model,
    arguments: tuple[Any, ...],
    key: PRNGKeyArray,
    *,
    n_steps: int,
    learning_rate: float,
    n_draws: int,
) -> Draws:
    """A diagonal Normal guide in unconstrained coordinates, by Adam on a cosine schedule."""
    guide = AutoNormal(model, init_loc_fn=init_to_uniform(radius=0.5))
    adam = optax.adam(optax.cosine_decay_schedule(learning_rate, n_steps))
    fit = SVI(model, guide, adam, Trace_ELBO())

    @jax.jit
    def run(fit_key: PRNGKeyArray, draw_key: PRNGKeyArray) -> Any:
        end, _ = jax.lax.scan(
            lambda state, _: fit.stable_update(state, *arguments),
            fit.init(fit_key, *arguments),
            length=n_steps,
        )
        params = fit.get_params(end)
        return guide.sample_posterior(draw_key, params, *arguments, sample_shape=(1, n_draws))

    return dict(jax.device_get(run(*jax.random.split(key))))

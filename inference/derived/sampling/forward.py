"""Running a model forward from a sampler's state, to draw the sites that the state lacks."""

from collections.abc import Collection
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers

from mmtopics.inference.derived.reading.sites import OBSERVED, from_pair, to_pair
from mmtopics.inference.derived.reading.tracing import run_under
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.sampler import ModelSampler
from mmtopics.models.batch import Batch


class _Forward(handlers.Messenger):  # type: ignore[misc]
    """Gives some sites their values. The model draws its other latent sites, and a response."""

    def __init__(self, values: dict[str, Array], response: str, means: Collection[str]) -> None:
        super().__init__()
        self.values, self._response, self._means = values, (response, response + OBSERVED), means

    def process_message(self, message: dict[str, Any]) -> None:
        if (
            message["type"] == "sample"
            and message["name"] in self._response
            and message["is_observed"]
        ):
            message.update(value=None, is_observed=False)
        elif message["type"] in ("sample", "param") and message["name"] in self.values:
            message["value"] = self.values[message["name"]]
        elif message["type"] == "sample" and message["name"] in self._means:
            message["value"] = jnp.broadcast_to(message["fn"].mean, message["fn"].shape())

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample":
            self.values[message["name"]] = message["value"]


def completed(
    sampler: ModelSampler,
    key: PRNGKeyArray,
    at: At,
    batch: Batch,
    response: str = "",
    means: Collection[str] = (),
) -> tuple[At, Any]:
    """The state with the sites that it lacks drawn from their priors, and all the values.

    A `response` is drawn too. The sites among the `means` take their priors' means instead.
    """
    continuous = {n: from_pair(at.traced.sites[n], v) for n, v in sampler.values(at).items()}
    forward = _Forward({**at.places, **continuous}, response, means)
    run_under(forward, sampler.model.model, batch, key)
    new = at.traced.latent(forward.values.keys() & at.traced.nodes.keys() - at.places.keys())
    at = at.moved({site.name: forward.values[site.name] for site in new if site.role == "choice"})
    return at.given(
        {s.name: to_pair(s, forward.values[s.name]) for s in new if s.is_continuous}
    ), forward.values

"""One site of a model: where it stands, and the arrays that define its density."""

from typing import Any, Literal, NamedTuple, NoReturn

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array

from mmtopics.errors import InputError

# A parameter is shared by all documents, and a local belongs to one. Both are continuous. A choice
# is a discrete latent variable, such as a token's topic. The values that an `obs_mask` leaves out
# are missing: as long as nothing reads them, they integrate to 1.
Role = Literal["parameter", "local", "choice", "observed", "missing", "deterministic"]
# An emission comes from `parts.emit`. A choice is implied if `emit_from_mixture` sums it out.
Kind = Literal["plain", "param", "factor", "emission", "implied"]

SAMPLE_IT = 'use fit with method="gibbs", which samples it'
WRITE_A_KERNEL = "or give TopicModel a kernel= of your own"
# With an `obs_mask`, NumPyro makes two sites with these endings, and joins them in a third.
OBSERVED, UNOBSERVED = "_observed", "_unobserved"


class Argument(NamedTuple):
    """A parameter of a continuous latent site's distribution, by NumPyro's name for it."""

    name: str


Part = (
    Literal[
        "log_prob",
        "value",
        "mean",
        # What handlers of the user's own did to its density.
        "mask",
        "scale",
        # The weights that `parts.each` was given, and how often each position counts.
        "positions",
        "weights",
        # Whether the observed value lies in the distribution's support.
        "possible",
        # Of a continuous latent site: its constraint; about how far it may lie from its mean; and
        # the parameters of its prior, other than a location or a rate.
        "support",
        "width",
        "spread",
        # The probability of each value of a choice or a category, and of the one observed.
        "chances",
        "chance",
        # Of an emission: the table, the row of it, and what is emitted.
        "topics",
        "index",
        "items",
        # Of `parts.emit_counts`: the words that it counts.
        "tokens",
    ]
    | Argument
)
Parts = dict[Part, Any]


class Site(NamedTuple):
    """One site, with the `parts` that apply to it: arrays or, once traced, places in a program."""

    name: str
    role: Role
    shape: tuple[int, ...]
    in_documents: bool
    # The plate of positions that it stands in, inside that of the documents.
    plate: str | None
    parts: Parts
    kind: Kind = "plain"
    # Its distribution's class. None if a mask within its event makes its density another.
    distribution: type | None = None
    # How many values a choice has. For missing values, 1 if they are whole numbers.
    n_choices: int = 0
    signed: bool = True
    # Whether it is observed, and counts how often something happened.
    is_count: bool = False

    @property
    def is_continuous(self) -> bool:
        """Whether it is a continuous latent variable, or a param."""
        return self.role in ("parameter", "local")

    @property
    def is_paired(self) -> bool:
        """Whether its value s is held as the pair (s, 1 − s), as a Dirichlet of two would be."""
        return self.distribution is dist.Beta and self.is_continuous


class NeedsSamplerError(InputError):
    """A model has no variational kernel, for a reason that does not hinder a sampler."""


def refuse(site: str, fault: str, way_on: str) -> NoReturn:
    """Refuse to derive a kernel, naming the site and what the user can do."""
    kind = NeedsSamplerError if way_on == SAMPLE_IT else InputError
    raise kind(f"no kernel can be derived: the site {site!r} {fault}; {way_on}")


def to_pair(site: Site, value: Array) -> Array:
    """A site's value as a traced model takes it."""
    return jnp.stack([value, 1 - value], -1) if site.is_paired else value


def from_pair(site: Site, value: Array) -> Array:
    """A site's value as NumPyro has it."""
    return value[..., 0] if site.is_paired else value

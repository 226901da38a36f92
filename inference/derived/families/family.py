"""What a back end may ask of a family of distributions.

Every `Family` gives a document's site its q. An `Exact` one also updates a shared site in closed
form, and a `Conjugate` one does that for a document's site too. A `Run` that a method is given has
the values of all the sites that it needs.

A sampler holds each site as a *place*: real numbers from which its value follows. Where values may
be too small for a float, the place is their logarithm.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.reading.sites import Part, Site
from mmtopics.inference.derived.reading.tracing import ByChoices, Run

ByDocument = Float[Array, " documents"]
Arrays = Mapping[str, Array]
Number = Float[Array, ""]
# A tree of arrays that have the documents first.
Q = Any
# How a conjugate site enters a log density: in a product within its logarithm, or linearly.
Entry = Literal["product", "linear"]
# The gradient, at a value of the site, of all the log densities that it enters in one way.
Slope = Callable[[Entry, Array], Array]

# No drawn probability or rate is less, so that a word always has a topic that can explain it.
LEAST_VALUE = 1e-30
# A concentration of 0 rules an entry out. This does as much, and keeps every formula finite.
LEAST_CONCENTRATION = 1e-8
# How far a Gamma's shape is raised before it is drawn, which leaves errors near 1e-3.
BOOSTS = 3


class Weight(NamedTuple):
    """What stands in for a site where it is conjugate: `value` × exp `log_scale`."""

    value: Array
    log_scale: ByDocument
    # What stands in for it in a linear term of a log density, if it may have any.
    mean: Array | None = None


class Family(ABC):
    """A kind of continuous site, with the q that a document gives it."""

    # What `treatments_` calls that q.
    q_name: str
    # Whether a log density that reads the site may have a term that is linear in it.
    has_linear_terms = False
    # A sampler goes by the distribution alone, and gives a site the first family that lists it.
    distributions: tuple[type, ...] = ()

    @abstractmethod
    def value_at(self, run: Run, site: Site, place: Array) -> Array:
        """The site's value at a place."""

    @abstractmethod
    def place_of(self, run: Run, site: Site, value: Array) -> Array:
        """The place of a value."""

    @abstractmethod
    def first_place(self, run: Run, site: Site) -> Array:
        """A place in the middle of the prior."""

    @abstractmethod
    def log_density(self, run: Run, site: Site, place: Array) -> Array:
        """The prior's log density of the place, as terms to add up."""

    def entry(self, traced: Analysed, reader: Site, name: str) -> Entry | None:
        """How the site enters a reader's density, given all the choices. None is not conjugate."""
        return None

    @abstractmethod
    def takes(self, traced: Analysed, site: Site) -> bool:
        """Whether this family serves the site, given how the rest of the model reads it."""

    def prior_parts(self, site: Site) -> tuple[Part, ...]:
        """The parts of the site that the other methods compute."""
        return ("log_prob",)

    def expected_log(self, reader: Site, at_values: Run, at_means: Run) -> ByChoices | None:
        """A reader's log density, with its linear terms `at_means`. None if it has none."""
        return None

    @abstractmethod
    def first_q(self, run: Run, site: Site) -> Q:
        """A q that is like the prior."""

    @abstractmethod
    def centre(self, run: Run, site: Site, q: Q) -> Array:
        """A typical value under q."""

    @abstractmethod
    def noise_shape(self, q: Q) -> tuple[int, ...]:
        """That of one document's noise: a row of Normal numbers, then any of log-uniform ones."""

    @abstractmethod
    def draw(self, run: Run, site: Site, q: Q, noise: Array) -> tuple[Array, ByDocument]:
        """A draw that is a smooth function of q, and the log Jacobian that the bound needs."""

    @abstractmethod
    def guide(self, run: Run, site: Site, q: Q) -> Any:
        """q as a NumPyro distribution, from which the checks draw."""

    @abstractmethod
    def prior_term(self, run: Run, site: Site, q: Q, shift: Array | None) -> ByChoices:
        """Each document's log prior − log q. See `Conjugate` for the `shift`."""

    @abstractmethod
    def probe(self, run: Run, site: Site) -> ByChoices:
        """A number for each document, which is finite if its prior is valid."""

    @abstractmethod
    def direction(self, q: Q, gradient: Q, counted: Array | None) -> Q:
        """A natural-gradient step, from the gradients in q, if it is drawn, and in a shift."""

    @abstractmethod
    def moved(self, q: Q, step: Q, velocity: Any) -> tuple[Q, Any]:
        """q after part of such a step, and the velocity for the next."""

    def at_rest(self, q: Q) -> Any:
        """The velocity before the first step."""
        return ()


class Exact(Family):
    """A family whose shared sites have a mode in closed form, given two sums over the documents.

    Those are the `counts` and `sums`. They follow from the bound's gradient in the site and, if it
    `needs_copy`, in a copy of it that only some terms read.
    """

    # What `treatments_` says of the update.
    update_name: str
    needs_copy = False
    # Whether `log_prior` can integrate the site out, so that the prior's spread may be learned.
    integrates_out = False

    @abstractmethod
    def start(self, run: Run, site: Site, key: PRNGKeyArray, spread: float) -> Array:
        """The prior's mean, with this much noise to tell topics apart."""

    @abstractmethod
    def log_prior(self, run: Run, site: Site, value: Array, counts: Array | None) -> Number:
        """Its density in NumPyro's unconstrained coordinates, or else that of the `counts`."""

    @abstractmethod
    def statistics(self, value: Array, by_value: Array, by_copy: Any) -> tuple[Array, Array | None]:
        """The counts and any sums, from those gradients."""

    @abstractmethod
    def gradient(self, value: Array, counts: Array, sums: Any) -> Array:
        """The whole gradient that the statistics stand for, by which they are checked."""

    @abstractmethod
    def update(self, run: Run, site: Site, counts: Array, sums: Any) -> Array:
        """The mode."""

    @abstractmethod
    def posterior_draw(self, key: PRNGKeyArray, run: Run, site: Site, slope: Slope) -> Array:
        """A place, drawn from the prior times the densities that have an `entry`."""

    def log_marginal(self, run: Run, site: Site, counts: Array) -> Array:
        """If it `integrates_out`: the log probability of the counts, as terms to add up.

        A shared site may leave out terms that depend on the counts alone.
        """
        raise NotImplementedError


class Conjugate(Exact):
    """A family whose q is one array of natural parameters, in the shape of the prior's.

    The bound reads the site through a `Weight`, which `shifted` moves by a shift of 0. The gradient
    in that shift is the best q: the prior's parameters plus the expected statistics.
    """

    @abstractmethod
    def is_conjugate(self, traced: Analysed, reader: Site, name: str) -> bool:
        """Whether a reader's density needs only the weight of the site with this name."""

    @abstractmethod
    def natural(self, run: Run, site: Site) -> ByChoices:
        """The prior's parameters, which broadcast against q."""

    @abstractmethod
    def q_shape(self, site: Site) -> tuple[int, ...]:
        """The shape of q."""

    @abstractmethod
    def divergence(self, q: Array, prior: Array) -> ByDocument:
        """KL(q ‖ prior)."""

    @abstractmethod
    def mean_weight(self, q: Array) -> Weight:
        """E[x]."""

    @abstractmethod
    def mean_field_weight(self, q: Array, *, rescale: bool) -> Weight:
        """exp E[log x]. With `rescale`, each document's factor may be kept apart."""

    @abstractmethod
    def shifted(self, weight: Weight, shift: Array) -> Weight:
        """The weight as a function of the shift."""

    def prior(self, run: Run, site: Site) -> ByChoices:
        """`natural`, kept above 0."""
        choices, parameters = self.natural(run, site)
        return ByChoices(choices, jnp.maximum(parameters, LEAST_CONCENTRATION))

    def shared_prior(self, run: Run, site: Site) -> Array:
        """The same with a value for each entry, where it reads no choice that is still open."""
        return jnp.broadcast_to(self.prior(run, site).array, self.q_shape(site))

    def value_at(self, run: Run, site: Site, place: Array) -> Array:
        return jnp.maximum(jnp.exp(place), LEAST_VALUE)

    def place_of(self, run: Run, site: Site, value: Array) -> Array:
        return jnp.log(jnp.maximum(value, np.finfo(value.dtype).tiny))

    def first_place(self, run: Run, site: Site) -> Array:
        return jnp.log(self.mean_weight(self.shared_prior(run, site)[None]).value[0])

    def first_q(self, run: Run, site: Site) -> Array:
        return jnp.broadcast_to(self.prior(run, site).mean(), self.q_shape(site))

    def centre(self, run: Run, site: Site, q: Array) -> Array:
        return self.mean_weight(q).value

    def prior_term(self, run: Run, site: Site, q: Array, shift: Array | None) -> ByChoices:
        """q moves by the gradient in the shift, so its only other one is through the draws."""
        held = jax.lax.stop_gradient(q)

        def term(prior: Array) -> ByDocument:
            divergence = self.divergence(held, prior)
            return -divergence if shift is None else by_document(prior * shift) - divergence

        return self.prior(run, site).map(term)

    def probe(self, run: Run, site: Site) -> ByChoices:
        """A parameter that is negative would otherwise pass for 0."""
        return self.natural(run, site).map(lambda own: 0 * by_document(jnp.sqrt(own)))

    def direction(self, q: Array, gradient: Array | None, counted: Any) -> Array:
        return jnp.asarray(counted - q)

    def moved(self, q: Array, step: Array, velocity: Any) -> tuple[Array, Any]:
        return jnp.maximum(q + step, q / 5), velocity


def by_document(array: Array) -> ByDocument:
    """Sum over every axis but the first."""
    return array.reshape(len(array), -1).sum(1)


def like_rows(values: Array, array: Array) -> Array:
    """Give one value for each document the axes that it needs to broadcast against the array."""
    return jnp.expand_dims(values, range(1, array.ndim))


def paired(first: ArrayLike, second: ArrayLike) -> Array:
    """Two parameters on a new last axis."""
    return jnp.stack(jnp.broadcast_arrays(first, second), -1)


def smooth_log_gamma(shape: Array, noise: Array) -> Array:
    """The log of a draw from Gamma(shape) that is a smooth function of it, and needs no loop.

    Gamma(a) is Gamma(a + 1) U^(1/a), and for a large shape it is nearly the cube of a Normal
    (Wilson and Hilferty 1931).
    """
    raised = shape + BOOSTS
    root = jnp.maximum(1 - 1 / (9 * raised) + noise[0] / (3 * jnp.sqrt(raised)), 1e-3)
    logs = sum(noise[1 + boost] / (shape + boost) for boost in range(BOOSTS))
    return jnp.log(raised * root**3) + logs

"""Summing a model's discrete choices out, so that NUTS and SVI can run on it.

A site's density is tabulated by giving every entry of a choice the same value at once, for each
value in turn. That is right if each entry of the density reads only the entries of the choices that
broadcast to it, which `Sum.checked` tests. The choices are then summed out from the innermost
to the outermost: the tokens', the documents', and those that all documents share.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.errors import InputError, listing
from mmtopics.inference.reference import coordinates, dependence, sites
from mmtopics.inference.reference.sites import Site, Sites, is_choice, refuse
from mmtopics.models.probing import Model

Values = Mapping[str, Any]
Shape = tuple[int, ...]

# In place of −∞, through which a sum has no gradient.
IMPOSSIBLE = -1e30
_MOST_COMBINATIONS, _N_TRIALS = 20_000, 16
_ADVICE = "give TopicModel a summed_model, or use fit_gibbs with a sampler"


class _Choice(NamedTuple):
    shape: Shape
    values: np.ndarray


class _Table(NamedTuple):
    """A log density with an axis for each of its choices, and then the axes of their entries."""

    choices: tuple[str, ...]
    logs: Float[Array, "..."]


class Sum:
    """How to sum one model's choices out, on one batch.

    Attributes:
        reads: For each site, the free sites from which its density is computed. For a
            deterministic site or a param, those from which its value is.
        discrete: The names of the discrete latent sites.
    """

    def __init__(self, model: Model, arguments: tuple[Any, ...]) -> None:
        self._run: Callable[..., Sites] = partial(sites.run, model, arguments)
        self._choices: dict[str, _Choice] = {}
        self._is_compact = False
        self.discrete: set[str] = set()
        traced: Sites = {}

        def parts() -> dict[tuple[str, str], Any]:
            traced.update(self._run(marked_value))
            found = {}
            for name, site in traced.items():
                is_sample = site["type"] == "sample"
                found[name, "own"] = sites.log_prob(site) if is_sample else site["value"]
                if is_sample and site["is_free"]:
                    found[name, "mask"] = sites.is_counted(site)
                    found[name, "support"] = jax.tree.leaves(sites.base_of(site).support)
                if is_choice(site):
                    self.discrete.add(name)
                    if (values := _values_of(site)) is not None:
                        self._choices[name] = _Choice(sites.shape_of(site), values)
            return found

        reads = dependence.reads(parts)
        self.reads = {name: reads[name, "own"] for name in traced}
        self._densities = [name for name, site in traced.items() if site["type"] == "sample"]
        for name in [name for name in self._densities if traced[name]["is_free"]]:
            if latent := sorted(reads[name, "mask"]):
                fault = f"is latent, and has a mask that depends on {latent[0]!r}"
                refuse(name, fault, "mask it only by data, and select its value with jnp.where")
            if chosen := sorted(reads[name, "support"] & self.discrete):
                fault = f"has limits that depend on the discrete site {chosen[0]!r}"
                refuse(name, fault, "draw it within fixed limits, and rescale its value")
        for name in sorted(self.discrete - self._choices.keys()):
            self._leave_out(traced[name])

    def _leave_out(self, site: Site) -> None:
        """A discrete site that nothing reads sums to 1, as a missing count does."""
        self._densities.remove(name := site["name"])
        if site["scale"] is not None or any(name in self.reads[own] for own in self._densities):
            fault = "is discrete, but no single choice among a few values, so cannot be summed out"
            refuse(name, fault, f"draw it from a Categorical, {_ADVICE}")

    def _choices_of(self, name: str) -> tuple[str, ...]:
        return tuple(choice for choice in self._choices if choice in self.reads[name])

    def _entries(self, choices: Collection[str], reader: str) -> Shape:
        """The shape of the innermost of some choices, to which the others must broadcast."""
        shapes = [self._choices[name].shape for name in choices]
        if prod(len(self._choices[name].values) for name in choices) > _MOST_COMBINATIONS:
            raise InputError(f"{listing(list(choices))} have too many values to sum out; {_ADVICE}")
        with suppress(ValueError):
            if prod(whole := np.broadcast_shapes(*shapes)) == max(map(prod, shapes)):
                return whole
        raise _Entangled(reader, choices)

    def _at(self, values: Values) -> Sites:
        return self._run(lambda s: values[s["name"]] if s["name"] in values else some_value(s))

    def _by_entry(self, site: Site, logs: Values) -> Float[Array, "..."]:
        """A site's log density, with one number for each entry of the choices that it reads."""
        name, choices = site["name"], self._choices_of(site["name"])
        found = sites.log_prob(site, logs.get(name))
        if name in self._choices:
            # A masked choice has a density of 1 at each value. Divided by this, it sums to 1.
            found -= jnp.where(sites.is_counted(site), 0, np.log(len(self._choices[name].values)))
        entries = self._entries(choices, name)
        if jnp.shape(found := _summed_to(found, entries, 0)) != entries:
            raise _Entangled(name, choices)
        return jnp.maximum(found, IMPOSSIBLE)

    def _tables(self, values: Values, logs: Values) -> dict[str, _Table]:
        """The table of each site that reads a choice."""
        tables = {}
        for choices in filter(None, dict.fromkeys(map(self._choices_of, self._densities))):
            readers = [name for name in self._densities if self._choices_of(name) == choices]
            self._entries(choices, readers[0])
            options = [self._choices[name].values for name in choices]

            def at(row: Array, choices: Any = choices, readers: Any = readers) -> dict[str, Array]:
                chosen = {}
                for name, value in zip(choices, row, strict=True):
                    shape = self._choices[name].shape
                    chosen[name] = jnp.full((1,) * len(shape) if self._is_compact else shape, value)
                found = self._at({**values, **chosen})
                return {name: self._by_entry(found[name], logs) for name in readers}

            for name, own in jax.vmap(at)(jnp.array(list(product(*options)))).items():
                tables[name] = _Table(choices, own.reshape(*map(len, options), *own.shape[1:]))
        return tables

    def terms(
        self, values: Values, logs: Values, keep: Callable[[Site], bool] = lambda _: True
    ) -> dict[str, Float[Array, "..."]]:
        """Arrays whose entries add up to the log density with the choices summed out.

        Args:
            values: The value of each continuous latent site and each param.
            logs: For any of them, the `logs` that `sites.log_prob` takes.
            keep: Whether to count a site that reads no choice.

        Returns:
            One array for each site that reads no choice, and one for each group of choices that
            depend on each other, under the name of the outermost.
        """
        found, by_name = self._at(values), self._tables(values, logs)
        plain = [name for name in self._densities if name not in by_name and keep(found[name])]
        terms = {name: sites.log_prob(found[name], logs.get(name)) for name in plain}
        tables = list(by_name.values())
        # Among equals the last goes first, so that a chain of choices never makes a large table.
        for name in sorted(self._choices, key=lambda own: prod(self._choices[own].shape))[::-1]:
            table = self._without(name, [one for one in tables if name in one.choices])
            tables = [one for one in tables if name not in one.choices]
            if table.choices:
                tables.append(table)
            else:
                terms[name] = table.logs
        return terms

    def _without(self, name: str, tables: list[_Table]) -> _Table:
        """Multiply the tables that hold a choice, and sum it out."""
        choices = [own for own in self._choices if any(own in one.choices for one in tables)]
        entries, joint = self._entries(choices, name), jnp.zeros(())
        for table in tables:
            axes = [
                len(self._choices[own].values) if own in table.choices else 1 for own in choices
            ]
            joint += table.logs.reshape(*axes, *entries)
        logs, others = logsumexp(joint, choices.index(name)), [c for c in choices if c != name]
        if others:
            logs = _summed_to(logs, self._entries(others, name), len(others))
        return _Table(tuple(others), logs)

    def checked(self) -> "Sum":
        """Raise InputError unless the tables give each site's density at random choices."""
        if not self._choices:
            return self
        # Tables are far cheaper from one value that broadcasts, but some code needs whole arrays.
        with suppress(IndexError, TypeError, ValueError):
            self._is_compact = True
            self._require_right_tables()
            return self
        self._is_compact = False
        self._require_right_tables()
        return self

    def _require_right_tables(self) -> None:
        keys = jax.random.split(jax.random.key(0), _N_TRIALS)
        errors = jax.jit(lambda: jax.lax.map(self._errors, keys))()
        for name in filter(errors.__contains__, self._densities):
            if np.isnan(errors[name]).any():
                fault = "has a density that is not a number at some values of the latent sites"
                refuse(name, fault, "keep its distribution's parameters within their limits")
            if errors[name].max() > np.sqrt(np.finfo(errors[name].dtype).eps):
                raise _Entangled(name, self._choices_of(name))
        jax.eval_shape(lambda: self.terms({}, {}))

    def _errors(self, key: PRNGKeyArray) -> dict[str, Float[Array, ""]]:
        numbers: dict[str, Array] = {}

        def random_value(site: Site) -> Any:
            nonlocal key
            key, own, usual, rate, odd = jax.random.split(key, 5)
            if not is_choice(site):
                return coordinates.point(site, coordinates.start(site, own, 2.0)).value
            if site["name"] not in self._choices:
                return some_value(site)
            # From nearly all alike to all at random, since a site may read only an `any` or `max`.
            shape, values = self._choices[site["name"]]
            numbers[site["name"]] = jnp.where(
                jax.random.uniform(odd, shape) < 2 * jax.random.uniform(rate) ** 2,
                jax.random.randint(own, shape, 0, len(values)),
                jax.random.randint(usual, (), 0, len(values)),
            )
            return jnp.asarray(values)[numbers[site["name"]]]

        found, errors = self._run(random_value), {}
        held = {n: s["value"] for n, s in found.items() if s["is_free"] and not is_choice(s)}
        for name, table in self._tables(held, {}).items():
            actual = self._by_entry(found[name], {})
            chosen = (numbers[own] for own in table.choices)
            place = *chosen, *jnp.indices(actual.shape, sparse=True)
            gaps = jnp.abs(table.logs[place] - actual) / (1 + jnp.abs(actual))
            # `max` may skip a NaN.
            errors[name] = jnp.where(jnp.isnan(table.logs.sum() + gaps.sum()), jnp.nan, gaps.max())
        return errors


class _Entangled(InputError):
    def __init__(self, name: str, choices: Collection[str]) -> None:
        super().__init__(
            f"the site {name!r} ties together the values of {listing(list(choices))} for several "
            "tokens or documents, so they cannot be summed out token by token; let it read only "
            f"its own, inside their plate, {_ADVICE}"
        )


def _summed_to(logs: Array, shape: Shape, n_leading: int) -> Array:
    """Undo broadcasting from `shape`, by summing. The leading axes stay."""
    logs = logs.sum(tuple(range(n_leading, logs.ndim - len(shape))))
    missing = n_leading + len(shape) - logs.ndim
    logs = jnp.expand_dims(logs, tuple(range(n_leading, n_leading + missing)))
    ones = tuple(n_leading + axis for axis, size in enumerate(shape) if size == 1)
    return logs.sum(ones, keepdims=True)


def _values_of(site: Site) -> np.ndarray | None:
    """The values that each entry of a choice can take, or None if they cannot be listed."""
    if site["fn"].has_enumerate_support and not site["fn"].event_shape:
        with suppress(NotImplementedError, TypeError), jax.ensure_compile_time_eval():
            return np.ravel(np.asarray(sites.base_of(site).enumerate_support(False)))
    return None


def some_value(site: Site) -> Any:
    """A value that a free site may take."""
    if not is_choice(site):
        return coordinates.point(site, coordinates.start(site, jax.random.key(0), 0.0)).value
    return jnp.asarray(site["fn"].support.feasible_like(jnp.zeros(sites.shape_of(site), int)), int)


def marked_value(site: Site) -> Any:
    """`some_value`, for `dependence` to follow."""
    return dependence.marked(site["name"], some_value(site))


def of_documents(terms: Values, n_documents: int) -> Float[Array, " documents"]:
    """Each document's part of those `Sum.terms` that have an axis of documents."""
    own = [term for term in terms.values() if term.shape[-2:-1] == (n_documents,)]
    each = (_summed_to(term, (n_documents, 1), 0)[:, 0] for term in own)
    return sum(each, jnp.zeros(n_documents))


def by_document(model: Model, arguments: tuple[Any, ...]) -> Float[Array, " documents"]:
    """Each document's log density, for a model whose continuous sites all have their values."""
    terms = Sum(model, arguments).terms({}, {}, sites.in_documents)
    return of_documents(terms, len(arguments[0].regions.weights))

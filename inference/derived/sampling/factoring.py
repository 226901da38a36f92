"""A traced model in which every choice has a value for each token, and no token's topic is hidden.

A mixture has no conjugate draws until each token is given a topic. So that choice is added wherever
the model sums it out: in `emit_from_mixture`, and in words or counts that follow `theta @ topics`.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from mmtopics.inference.derived.analysis import spreads
from mmtopics.inference.derived.analysis.analysed import Analysed, AnalysedModel
from mmtopics.inference.derived.reading.program import Output, Step
from mmtopics.inference.derived.reading.sites import Parts, Site
from mmtopics.inference.numerics.arrays import stored
from mmtopics.models.batch import Batch


def _one_array(node: int) -> Output:
    return Output(jax.tree.structure(0), (node,))


class Factored(Analysed):
    """A trace whose `sites` have the added choices. Those are inputs, as any other choice is."""

    def __init__(self, model: Callable[[Batch], Any], batch: Batch) -> None:
        super().__init__(model, batch, None)
        self._after_choice = {}  # A sampler has a value for each choice, so it tabulates none.
        self.program.before_reducing = lambda operand: stored(jnp.asarray(operand))
        sites = [new for site in self.sites.values() for new in self._as_emission(site)]
        self.sites = {site.name: site for site in sites}
        for site in (site for site in sites if site.kind == "emission"):
            if "index" not in site.parts:
                self._add_choice(site)
            self._share_tables(site)

    @cached_property
    def multipliers(self) -> dict[str, tuple[int, int]]:
        """See `spreads.multipliers`."""
        return spreads.multipliers(self)

    def is_copy(self, output: Output, name: str) -> bool:
        """Whether an array is the value of a latent site, unchanged."""
        node, types = output.nodes[0], self.program.types
        is_same = self.program.source(node)[0] == self.nodes[name]
        return is_same and types[node].shape == types[self.nodes[name]].shape

    def _shape(self, node: int) -> tuple[int, ...]:
        return tuple(self.program.types[node].shape)

    def _as_emission(self, site: Site) -> Iterator[Site]:
        """Rewrite words that are observed from a row of a table, or from a mixture of its rows."""
        is_counted = "tokens" in site.parts
        if not (is_counted or (site.role == "observed" and {"items", "chances"} <= {*site.parts})):
            yield site
            return
        chances = site.parts["mean" if is_counted else "chances"].nodes[0]
        step, items = (
            self.program.source(chances)[1],
            site.parts["tokens" if is_counted else "items"],
        )
        parts: Parts = {n: site.parts[n] for n in site.parts if n in ("mask", "scale", "possible")}
        parts |= {"items": items, "weights": _one_array(items.nodes[1])}
        emission = site._replace(kind="emission", parts=parts, shape=self._shape(items.nodes[1]))
        if step and not is_counted and self._looks_up_rows(step, 2):
            index = self.program.extend(
                lambda rows: rows.reshape(self._shape(chances)[:2]), step.inputs[1]
            )
            parts |= {"topics": _one_array(step.inputs[0]), "index": _one_array(index)}
            yield emission
        elif (
            step and not is_counted and self._mixes_rows(step) and self._is_one_hot(step.inputs[0])
        ):
            index = self.program.extend(
                lambda own: own.argmax(-1).reshape(self._shape(chances)[:2]), step.inputs[0]
            )
            parts |= {"topics": _one_array(step.inputs[1]), "index": _one_array(index)}
            yield emission
        elif step and self._mixes_rows(step) and "scale" not in parts:
            parts["topics"], name = _one_array(step.inputs[1]), f"topic of {site.name}"
            shape = *self._shape(chances)[:2], -1
            shares = self.program.extend(lambda shares: shares.reshape(shape), step.inputs[0])
            emission = emission._replace(plate=site.plate or f"tokens of {site.name}")
            choice = Site(name, "choice", emission.shape, True, emission.plate, {}, "implied")
            n_topics = self._shape(shares)[-1]
            yield choice._replace(parts={"chances": _one_array(shares)}, n_choices=n_topics)
            yield emission
            if is_counted:
                yield self._total_rate(site, shares, step.inputs[1])
        else:
            yield site

    def _total_rate(self, site: Site, shares: int, topics: int) -> Site:
        """What is left of a Poisson density, once each token has its own term: minus the rates."""
        dirichlets = (own for own in self.sites.values() if own.distribution is dist.Dirichlet)
        if any(
            own.is_continuous and self.is_copy(_one_array(topics), own.name) for own in dirichlets
        ):
            total = self.program.extend(lambda own: jnp.negative(own.sum(-1)), shares)
        else:
            total = self.program.extend(
                lambda own, rows: -(own * rows.sum(-1)[None, None]).sum(-1), shares, topics
            )
        parts: Parts = {n: site.parts[n] for n in site.parts if n in ("mask", "value")}
        parts["log_prob"] = _one_array(total)
        return site._replace(name=f"total of {site.name}", kind="factor", parts=parts)

    def _looks_up_rows(self, step: Step, rank: int) -> bool:
        """Whether a step is `table[index]`, for a table with so many axes."""
        if step.equation.primitive.name != "gather":
            return False
        settings, shape = step.equation.params, self._shape(step.inputs[0])
        numbers, n_axes = settings["dimension_numbers"], len(self._shape(step.outputs[0]))
        is_plain = numbers.start_index_map == numbers.collapsed_slice_dims == (0,)
        is_last = numbers.offset_dims == tuple(range(n_axes - rank + 1, n_axes))
        is_whole = len(shape) == rank and settings["slice_sizes"] == (1, *shape[1:])
        return bool(is_plain and is_last and is_whole)

    def _mixes_rows(self, step: Step) -> bool:
        """Whether a step is `shares @ table`."""
        if step.equation.primitive.name != "dot_general":
            return False
        left, right = map(self._shape, step.inputs)
        is_plain = step.equation.params["dimension_numbers"] == (((len(left) - 1,), (0,)), ((), ()))
        return bool(is_plain and len(right) == 2)

    def _is_one_hot(self, shares: int) -> bool:
        """Whether shares are each 0 or 1. They sum to 1, so they only pick a row."""
        step = self.program.source(shares)[1]
        is_cast = step is not None and step.equation.primitive.name == "convert_element_type"
        return bool(step and is_cast and self.program.types[step.inputs[0]].dtype == bool)

    def _add_choice(self, site: Site) -> None:
        choice = self.sites[f"topic of {site.name}"]
        like = jax.ShapeDtypeStruct(choice.shape, jnp.result_type(int))
        self.nodes[choice.name] = node = self.program.new_input(like)
        site.parts["index"], choice.parts["positions"] = _one_array(node), site.parts["weights"]
        if "mask" not in site.parts:
            return
        mask, chances = site.parts["mask"].nodes[0], choice.parts["chances"].nodes[0]
        if not any(mask in self.program.after(own) for own in self.nodes.values()):
            choice.parts["mask"] = site.parts["mask"]
            return
        # A masked choice would count once for each of its values, and so favour being masked.
        evened = self.program.extend(
            lambda mask, own: jnp.where(mask[..., None], own, 1 / choice.n_choices), mask, chances
        )
        choice.parts["chances"] = _one_array(evened)

    def _share_tables(self, site: Site) -> None:
        """Read `topics[group]` from one long table, so that no document holds a copy."""
        shape, step = (
            self.shape(site, "topics"),
            self.program.source(site.parts["topics"].nodes[0])[1],
        )
        if len(shape) == 2 or not step or not self._looks_up_rows(step, 3):
            return
        tables, group = step.inputs
        if self._shape(tables)[1:] == shape[1:]:
            table = self.program.extend(lambda own: own.reshape(-1, shape[-1]), tables)
            index = self.program.extend(
                lambda group, topic: group.reshape(-1, 1) * shape[1] + topic,
                *(group, site.parts["index"].nodes[0]),
            )
            site.parts.update({"topics": _one_array(table), "index": _one_array(index)})


class FactoredModel(AnalysedModel):
    """A model whose traces are `Factored`."""

    def _second_try(self, error: Exception) -> Analysed:
        raise error

    def _analyse(self, layout: Any, precision: Any, *types: jax.ShapeDtypeStruct) -> Analysed:
        return Factored(self.model, jax.tree.unflatten(layout, types))

    def on(self, batch: Batch | None = None) -> Factored:
        """The model traced on a batch of these shapes, or else on the example's."""
        traced = super().on(batch)
        assert isinstance(traced, Factored)
        return traced

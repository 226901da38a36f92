"""What a sampler says of new documents, for a model that has no variational kernel.

Each document runs a short chain of its own, without the sites that are to be predicted. Whatever
only those sites read is then drawn from its prior. So a result depends on the document and its key
alone.
"""

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS
from mmtopics.inference.derived.reading.sites import OBSERVED, Part, Site
from mmtopics.inference.derived.reading.tracing import without_padding
from mmtopics.inference.derived.sampling import documents, next_token, tokens
from mmtopics.inference.derived.sampling.averaging import InLogs, mean_over
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.forward import completed
from mmtopics.inference.derived.sampling.plan import Plan
from mmtopics.inference.derived.sampling.sampler import ModelSampler, promoting
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch, Sizes, with_every_label
from mmtopics.models.simulation import as_sites

Keys = Key[Array, " documents"]
# `(key, plan, state, batch) ->` arrays with one row, for the one document of that batch.
Measure = Callable[[PRNGKeyArray, Plan, At, Batch], Any]

_WARM_UP, _N_KEPT, _N_FOR_INTERVALS, _N_FOR_REGIONS = 32, 96, 24, 16
_N_FORWARD = 16


class Predictions:
    """The predictions of one model. Each method that takes keys is a function for a driver."""

    def __init__(self, sampler: ModelSampler, sizes: Sizes) -> None:
        self._sampler, self._sizes, self._traced = sampler, sizes, (traced := sampler.model.on())
        self._responses = structure.hidden_sites(traced, labels_too=False)
        self._unseen = structure.hidden_sites(traced, labels_too=True)
        self._plan = cache(partial(Plan, traced, predicts=True))
        self.reads_labels = LABELS in self._sampler.plan.ancestors(
            self._plan(self._responses).sites
        )
        self.conditions_on_labels = LABELS in self._sampler.plan.ancestors(
            self._plan(self._unseen).sites
        )

    @promoting
    def _draws(
        self,
        keys: Keys,
        params: Any,
        batches: tuple[Batch, ...],
        given_labels: bool,
        measure: Callable[..., Any],
        more: Collection[str] = (),
        n_kept: int = _N_KEPT,
        averaged: bool = True,
    ) -> Any:
        """The mean of a `Measure` over each document's chain, or else each of its values.

        The chain runs on the first batch, and the measure is also given any others. `more` are
        further inputs that it reads.
        """
        sampler, plan = self._sampler, self._plan(self._responses if given_labels else self._unseen)
        shared = sampler.first_shared(as_sites(params)).places
        reads = self._sampler.plan.ancestors([*plan.sites, *more])
        batches = tuple(without_padding(sampler.model.with_extras(own, reads)) for own in batches)
        if not given_labels:  # The model's priors are then those of a document that has a caption.
            batches = tuple(with_every_label(own, self._sizes.n_labels) for own in batches)

        def of_document(key: PRNGKeyArray, batch: Batch, *others: Batch) -> Any:
            outside, (key, first_key) = (
                At.of(sampler.model.on(batch), shared, batch),
                jax.random.split(key),
            )

            def sweep(state: Any, number: Array) -> tuple[Any, Any]:
                at, tuning = outside.moved(state[0]), state[1]
                at, tuning = documents.sweep(
                    plan, jax.random.fold_in(key, number), at, tuning, number < _WARM_UP
                )
                return (documents.own_places(at), tuning), documents.own_places(at)

            def measured(own: Any, key: PRNGKeyArray) -> Any:
                found = measure(key, plan, outside.moved(own), batch, *others)
                return jax.tree.map(lambda own: own[0], found)

            at = documents.first_state(plan, first_key, outside)
            start = documents.own_places(at), documents.first_tuning(plan, at)
            states = jax.lax.scan(sweep, start, jnp.arange(_WARM_UP + n_kept))[1]
            kept = (
                jax.tree.map(lambda own: own[_WARM_UP:], states),
                jax.random.split(first_key, n_kept),
            )
            if not averaged:
                return jax.lax.map(lambda own: measured(*own), kept)
            return mean_over(measured, kept)

        return jax.vmap(of_document)(keys, *jax.tree.map(lambda own: own[:, None], batches))

    def _refreshed(self, key: PRNGKeyArray, plan: Plan, at: At) -> At:
        """The state with no stale site. A token's chances are linear in θ, so its mean serves."""
        thetas = self._sampler.plan.thetas
        at = documents.redrawn(
            plan, jax.random.fold_in(key, 1), at, set(plan.local_exact) - {*thetas}
        )
        return documents.at_means(plan, at, thetas)

    def _require_labels(self, given_labels: bool) -> None:
        if self.conditions_on_labels and not given_labels:
            raise InputError("the model conditions on its labels; pass given_labels=True")

    def transform(
        self, keys: Keys, params: Any, batch: Batch, given_labels: bool
    ) -> Float[Array, "documents topics"]:
        """The proportions from which the regions are emitted."""
        self._require_labels(given_labels)
        if getattr(self._traced.sites.get("regions"), "kind", None) != "emission":
            return self.predictive_mean(keys, params, batch, given_labels, "theta")

        def measure(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            return next_token.shares(
                self._refreshed(key, plan, at), "regions", self._sizes.n_topics
            )

        return jnp.asarray(self._draws(keys, params, (batch,), given_labels, measure))

    def _target(self, name: str, part_of_response: Part) -> tuple[Site, frozenset[str]]:
        """A site with one value for each document, and the inputs that it reads."""
        traced = self._traced

        def reads_of(site: Site) -> frozenset[str]:
            part = part_of_response if site.role == "observed" else "value"
            return traced.form(site, part).reads | (
                {site.name} if site.role != "observed" else set()
            )

        def is_known(site: Site) -> bool:
            if site.role == "deterministic":
                return len(site.parts["value"].nodes) == 1 and not traced.is_shared(
                    traced.form(site, "value")
                )
            has_part = site.role != "observed" or (
                part_of_response in site.parts and site.kind == "plain"
            )
            return site.in_documents and not site.plate and site.role != "missing" and has_part

        known = [own for own, site in traced.sites.items() if is_known(site)]
        if name not in known:
            raise InputError(
                f"{name!r} is no site with one value for each document; the model's are "
                f"{listing(known, 10) or 'none'}"
            )
        site = traced.sites[name]
        observed = structure.observed_data(traced, site) if site.role == "observed" else frozenset()
        reads = (
            reads_of(site)
            if part_of_response == "mean" or not observed
            else self._sampler.plan.reads[name] - observed
        )
        if observed & self._sampler.plan.ancestors([*self._plan(self._responses).sites, *reads]):
            raise InputError(f"the model computes with the values of {name!r}, so needs them given")
        return site, reads

    def predictive_mean(
        self, keys: Keys, params: Any, batch: Batch, given_labels: bool, name: str
    ) -> Float[Array, "documents *event"]:
        """The mean of a response, of a latent variable, or of a deterministic site."""
        self._require_labels(given_labels)
        site, reads = self._target(name, "mean")

        def measure(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            draw_key, forward_key = jax.random.split(key)
            if name in plan.local_exact and plan.integrates_out(name):
                at = documents.at_means(plan, at, [name])
            else:
                at = documents.redrawn(plan, draw_key, at, plan.local_exact)
            at, values = completed(self._sampler, forward_key, at, batch)
            if site.role == "choice":
                return jax.nn.one_hot(values[name], site.n_choices)
            found = (
                values[name]
                if site.role == "local"
                else at.part(name, "mean" if site.role == "observed" else "value")
            )
            return jnp.broadcast_to(found, (1, *found.shape[1:])).astype(float)

        found = self._draws(keys, params, (batch,), given_labels, measure, reads)
        return jnp.asarray(found[:, 0] if found.shape[1:2] == (1,) else found)

    def predictive_draws(
        self, keys: Keys, params: Any, batch: Batch, given_labels: bool, name: str
    ) -> Float[Array, "documents draws *event"]:
        """A few draws of such a site. Those of a response have its noise."""
        self._require_labels(given_labels)
        site, reads = self._target(name, "log_prob")

        def measure(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            draw_key, forward_key = jax.random.split(key)
            at = documents.redrawn(plan, draw_key, at, plan.local_exact)
            at, values = completed(self._sampler, forward_key, at, batch, name)
            if site.role == "deterministic":
                return jnp.asarray(at.part(name, "value"), float)
            return jnp.asarray(values.get(name + OBSERVED, values.get(name)), float)

        found = self._draws(
            keys, params, (batch,), given_labels, measure, reads, _N_FOR_INTERVALS, False
        )
        return jnp.asarray(found[:, :, 0] if found.shape[2:3] == (1,) else found)

    def held_out(
        self, keys: Keys, params: Any, batch: Batch, rest: Batch
    ) -> dict[str, Float[Array, "documents 2"]]:
        """For each modality: the log-likelihood of the `rest` given the batch, and its tokens."""
        hidden = self._unseen if self.conditions_on_labels else self._responses
        observed = (site for site in self._traced.with_role("observed") if site.name not in hidden)
        names = [site.name for site in observed if "weights" in site.parts]

        def swapped(batch: Batch, rest: Batch, name: str) -> Batch:
            """Only this modality changes, since its tokens may depend on the others' choices."""
            data = structure.observed_data(self._traced, self._traced.sites[name])
            fields = (own.removeprefix("batch.") for own in data if not own.startswith(EXTRA))
            return batch._replace(**{field: getattr(rest, field) for field in fields})

        def measure(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch, rest: Batch) -> Any:
            places, found = self._refreshed(key, plan, at).places, {}
            for name in names:
                other = At.of(at.traced, places, swapped(batch, rest, name))
                logs = next_token.log_chances(other, name)
                found[name] = (
                    InLogs(logs),
                    jnp.broadcast_to(other.part(name, "weights"), logs.shape),
                )
            return found

        found = self._draws(keys, params, (batch, rest), True, measure)
        return {
            name: jnp.stack(
                [jnp.where(weights > 0, weights * own.logs, 0).sum(1), weights.sum(1)], 1
            )
            for name, (own, weights) in found.items()
        }

    def why_no_labels(self) -> str | None:
        """Why the model cannot label documents, or None if it can."""
        if self.conditions_on_labels:
            return "the model conditions on its labels, and has no variational kernel"
        site = self._traced.sites.get("labels")
        return (
            None
            if site and "weights" in site.parts
            else "the model emits no site 'labels' in a plate of tokens"
        )

    def why_no_regions(self) -> str | None:
        """Why the model cannot label regions, although it labels documents. None if it can."""
        if self.why_no_labels() or self._step_of_regions():
            return None
        return "the model's labels do not depend on one choice of topic that each region makes"

    def _step_of_regions(self) -> Any:
        steps = (own for own in self._plan(self._unseen).tokens if "regions" in own.own)
        return next((own for own in steps if not own.choices[1:]), None)

    def predict(self, keys: Keys, params: Any, batch: Batch) -> Prediction:
        """See `Kernel`. A region's shares are those of a document whose regions are all like it."""
        reads, step = self._sampler.plan.ancestors(["labels"]), self._step_of_regions()

        def shares(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            at, _ = completed(self._sampler, key, self._refreshed(key, plan, at), batch)
            found = jnp.exp(next_token.log_chances(at, "labels")) + 1e-30
            return found / found.sum(1, keepdims=True)

        def mean_shares(key: PRNGKeyArray, *given: Any) -> Array:
            """A rare label owes its share to rare draws of a document's sites, so they get many."""
            drawn = self._traced.latent(reads - {*self._sampler.plan.thetas})
            n_draws = _N_FORWARD if any(site.role == "local" for site in drawn) else 1
            return jax.vmap(lambda key: shares(key, *given))(jax.random.split(key, n_draws)).mean(0)

        def by_region(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            odds = tokens.odds_of(self._refreshed(key, plan, at), step) + 1e-37
            by_topic = tokens.tabulated(at, step.choices, lambda own: shares(key, plan, own, batch))
            return dot(odds / odds.sum(-1, keepdims=True), by_topic.mT)

        labels = self._draws(keys, params, (batch,), False, mean_shares, reads)
        if step is None:
            return Prediction(labels, labels[:, None])
        return Prediction(
            labels, self._draws(keys, params, (batch,), False, by_region, reads, _N_FOR_REGIONS)
        )

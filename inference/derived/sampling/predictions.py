"""What a sampler says of new documents, for a model that has no variational kernel.

Each document runs a short chain of its own, without the sites that are to be predicted. Whatever
only those sites read is then drawn from its prior. So a result depends on the document and its key
alone.
"""

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray
from numpyro import handlers

from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS
from mmtopics.inference.derived.reading.sites import OBSERVED, Part, Site, from_pair, to_pair
from mmtopics.inference.derived.reading.tracing import run_under, without_padding
from mmtopics.inference.derived.sampling import documents, tokens
from mmtopics.inference.derived.sampling.density import At, log_of
from mmtopics.inference.derived.sampling.plan import Names, Plan, Tokens
from mmtopics.inference.derived.sampling.sampler import ModelSampler, promoting
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch, Sizes, Words, with_every_label
from mmtopics.models.simulation import as_sites

Keys = Key[Array, " documents"]
# `(key, plan, state, batch) ->` arrays with one row, for the one document of that batch.
Measure = Callable[[PRNGKeyArray, Plan, At, Batch], Any]

_WARM_UP, _N_KEPT, _N_FOR_INTERVALS, _N_FOR_REGIONS = 32, 96, 24, 16
_N_FORWARD = 16


class _Forward(handlers.Messenger):  # type: ignore[misc]
    """Gives some sites their values. The model draws its other latent sites, and a response."""

    def __init__(self, values: dict[str, Array], response: str) -> None:
        super().__init__()
        self.values, self._response = values, (response, response + OBSERVED)

    def process_message(self, message: dict[str, Any]) -> None:
        if (
            message["type"] == "sample"
            and message["name"] in self._response
            and message["is_observed"]
        ):
            message.update(value=None, is_observed=False)
        elif message["type"] in ("sample", "param") and message["name"] in self.values:
            message["value"] = self.values[message["name"]]

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample":
            self.values[message["name"]] = message["value"]


class Predictions:
    """The predictions of one model. Each method that takes keys is a function for a driver."""

    def __init__(self, sampler: ModelSampler, sizes: Sizes) -> None:
        self._sampler, self._sizes, self._traced = sampler, sizes, (traced := sampler.model.on())
        self._responses = structure.hidden_sites(traced, labels_too=False)
        self._unseen = structure.hidden_sites(traced, labels_too=True)
        self._plan = cache(partial(Plan, traced, predicts=True))
        self.reads_labels = LABELS in self._reads(self._plan(self._responses).sites)
        self.conditions_on_labels = LABELS in self._reads(self._plan(self._unseen).sites)

    def _reads(self, names: Collection[str]) -> frozenset[str]:
        """All that these sites read, directly or through others."""
        found = set(names)
        for name, reads in reversed(self._sampler.plan.reads.items()):
            found |= reads if name in found else set()
        return frozenset(found)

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
        reads = self._reads([*plan.sites, *more])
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
            return _mean(measured, kept)

        return jax.vmap(of_document)(keys, *jax.tree.map(lambda own: own[:, None], batches))

    def _refreshed(self, key: PRNGKeyArray, plan: Plan, at: At) -> At:
        """The state with no stale site. A token's chances are linear in θ, so its mean serves."""
        thetas = self._sampler.plan.thetas
        at = documents.redrawn(
            plan, jax.random.fold_in(key, 1), at, set(plan.local_exact) - {*thetas}
        )
        return documents.at_means(plan, at, thetas)

    def _completed(
        self, key: PRNGKeyArray, at: At, batch: Batch, response: str = ""
    ) -> tuple[At, Any]:
        """The state with the sites that it lacks drawn from their priors, and all the values."""
        continuous = {
            n: from_pair(at.traced.sites[n], v) for n, v in self._sampler.values(at).items()
        }
        forward = _Forward({**at.places, **continuous}, response)
        run_under(forward, self._sampler.model.model, batch, key)
        new = at.traced.latent(forward.values.keys() & at.traced.nodes.keys() - at.places.keys())
        at = at.moved(
            {site.name: forward.values[site.name] for site in new if site.role == "choice"}
        )
        return at.given(
            {s.name: to_pair(s, forward.values[s.name]) for s in new if s.is_continuous}
        ), forward.values

    def _choices_beside(self, name: str) -> Names:
        """The choices that each token of an observed site makes."""
        plate, choices = self._traced.sites[name].plate, self._traced.with_role("choice")
        return tuple(site.name for site in choices if plate and site.plate == plate)

    def _token_chances(self, at: At, name: str) -> Float[Array, "documents positions"]:
        """log p(each token of an observed site), with its own choices summed out."""
        if not (choices := self._choices_beside(name)):
            return at.unweighted(name)
        step = Tokens(choices, (name,), (), None)
        if tokens.is_mixture(at, step) and isinstance(items := at.part(name, "items"), Words):
            topics, chances = at.part(name, "topics"), at.part(choices[0], "chances")
            if chances.shape[1] == 1:  # One product then serves all the positions.
                by_word = dot(chances[:, 0], topics)
                by_word /= by_word.sum(1, keepdims=True)
                return log_of(jnp.take_along_axis(by_word, jnp.asarray(items.ids), 1))
        logs = tokens.tabulated(
            at, choices, lambda own: sum(map(own.unweighted, choices), own.unweighted(name))
        )
        return (
            jax.nn.logsumexp(logs, -1)
            - jnp.log(self._shares(at, name, normalised=False).sum(-1))[:, None]
        )

    def _shares(
        self, at: At, name: str, normalised: bool = True
    ) -> Float[Array, "documents topics"]:
        """How much of an observed site's next token falls to each topic."""
        traced, site, choices = at.traced, at.traced.sites[name], self._choices_beside(name)
        if site.kind != "emission":
            return jnp.ones((traced.n_documents, 1))
        n_rows, reads = traced.shape(site, "topics")[-2], traced.form(site, "index").reads
        # Where a covariate picks among versions of each topic, the table's rows are no topics.
        by_covariate = LABELS not in reads and any(own.startswith(EXTRA) for own in reads)
        picks = [own for own in traced.latent(reads) if own.role == "choice" and by_covariate]
        pick = max(picks, key=lambda own: own.n_choices == self._sizes.n_topics, default=None)
        topics, is_words = at.part(name, "topics"), isinstance(at.part(name, "items"), Words)

        def share(own: At) -> Array:
            row = jnp.broadcast_to(own.part(name, "index"), site.shape)[:, 0]
            chance = jnp.exp(
                sum((own.unweighted(one)[:, 0] for one in choices), jnp.zeros(len(row)))
            )
            if is_words and topics.ndim == 2:  # Topics may be rates, which do not sum to 1.
                chance *= topics.sum(-1)[row]
            if pick and n_rows != self._sizes.n_topics:
                return chance[:, None] * jax.nn.one_hot(own.places[pick.name][:, 0], pick.n_choices)
            return chance[:, None] * jax.nn.one_hot(row, n_rows)

        found = tokens.tabulated(at, choices, share).sum(-1) if choices else share(at)
        return found / found.sum(-1, keepdims=True) if normalised else found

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
            return self._shares(self._refreshed(key, plan, at), "regions")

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
        if observed & self._reads([*self._plan(self._responses).sites, *reads]):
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
            at, values = self._completed(forward_key, at, batch)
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
            at, values = self._completed(forward_key, at, batch, name)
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
                logs = self._token_chances(other, name)
                found[name] = (
                    _InLogs(logs),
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
        reads, step = self._reads(["labels"]), self._step_of_regions()

        def shares(key: PRNGKeyArray, plan: Plan, at: At, batch: Batch) -> Array:
            at, _ = self._completed(key, self._refreshed(key, plan, at), batch)
            found = jnp.exp(self._token_chances(at, "labels")) + 1e-30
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


class _InLogs(NamedTuple):
    """Logarithms of probabilities. It is the probabilities that are averaged."""

    logs: Array


def _mean(function: Callable[..., Any], arguments: Any) -> Any:
    """The mean of a function's results over the first axis of its arguments, one at a time."""
    n_draws, function = len(jax.tree.leaves(arguments)[0]), jax.jit(function)

    def each(on_logs: Callable[..., Array], on_others: Callable[..., Array], *trees: Any) -> Any:
        def one(*own: Any) -> Any:
            if isinstance(own[0], _InLogs):
                return _InLogs(on_logs(*(one.logs for one in own)))
            return on_others(*own)

        return jax.tree.map(one, *trees, is_leaf=lambda own: isinstance(own, _InLogs))

    def step(total: Any, own: Any) -> tuple[Any, None]:
        return each(jnp.logaddexp, jnp.add, total, function(*own)), None

    like = function.eval_shape(*jax.tree.map(lambda own: own[0], arguments))
    start = each(partial(jnp.full_like, fill_value=-jnp.inf), jnp.zeros_like, like)
    total = jax.lax.scan(step, start, arguments)[0]
    return each(lambda own: own - jnp.log(n_draws), lambda own: own / n_draws, total)

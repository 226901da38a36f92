"""Checks of a derived kernel, against densities that NumPyro itself computes from the model.

They need no quadrature, so they suit sites of any size.
"""

from collections.abc import Mapping
from functools import cached_property, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import digamma
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers

from mmtopics.inference.checks import bounds, precision, predictions
from mmtopics.inference.checks.long_documents import long_batch
from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.significance import z_limit
from mmtopics.inference.checks.subject import (
    N_SHAPES,
    Sites,
    Subject,
    by_document,
    cast,
    rows,
    sample_sites,
)
from mmtopics.inference.derived.families.dirichlet import Dirichlet
from mmtopics.inference.derived.families.family import LEAST_CONCENTRATION, paired
from mmtopics.inference.derived.reading.program import Program
from mmtopics.inference.derived.variational import documents
from mmtopics.inference.derived.variational.groups import drawn_sites, groups_of
from mmtopics.inference.derived.variational.likelihood import Likelihood, Local
from mmtopics.inference.derived.variational.slopes import Objective
from mmtopics.inference.numerics.arrays import by_name, compiled
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.inference.reference import summing
from mmtopics.models.batch import Batch

_EXACT, _AGREEMENT = 1e-6, 1e-3
_E_STEPS, _PASSES, _PARTICLES = 400, 60, 4096
# A tiny concentration's weight would round to 0, where the model's logarithm has no gradient.
_LEAST_LOG_WEIGHT = -200.0


class _MeanField(handlers.Messenger):  # type: ignore[misc]
    """Gives each conjugate local site its stand-in value, and −KL(q ‖ prior) as its density.

    What is linear in a Gamma site is taken at its mean instead.
    """

    def __init__(self, model: Any, q: Mapping[str, Array], values: Sites, means: Sites) -> None:
        super().__init__(model)
        self._q, self._values, self._means = q, values, means

    def __call__(self, *arguments: Any) -> Any:
        self._arguments, self._seen = arguments, Sites()
        return super().__call__(*arguments)

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] in ("sample", "param"):
            self._seen[message["name"]] = message["value"]

    def _at_means(self, name: str) -> Any:
        with handlers.block():
            values = self._seen | self._means
            return sample_sites(self.fn, values, *self._arguments, key=jax.random.key(0))[name][
                "fn"
            ]

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample":
            return
        name, whole = message["name"], message["fn"]
        *layers, base = layers_of(whole)
        if isinstance(base, dist.BernoulliProbs) and not whole.event_dim:
            # NumPyro would take log(1 − p) in one step, where no stand-in can replace 1 − p.
            either = dist.Categorical(jnp.stack([1 - base.probs, base.probs], -1))
            masks = [one._mask for one in layers if isinstance(one, dist.MaskedDistribution)]
            message["fn"] = reduce(dist.MaskedDistribution, masks, either.expand(whole.batch_shape))
            if message["value"] is not None:
                message["value"] = message["value"].astype(int)
        is_factor = isinstance(base, dist.Unit) and "emission" not in message["infer"]
        if self._means and (is_factor or isinstance(base, dist.Poisson)):
            # A Poisson's log density at 0 is its linear term, and a factor has no other.
            value, nothing = message["value"], jnp.zeros_like(message["value"])
            linear = self._at_means(name).log_prob(nothing) - whole.log_prob(nothing)
            message["fn"] = dist.Delta(value, whole.log_prob(value) + linear, whole.event_dim)
        if name in self._q:
            divergence = _divergence(self._q[name], base)
            loss = divergence.reshape(*whole.batch_shape, -1).sum(-1)
            message["value"] = value = self._values[name]
            message["fn"] = dist.Delta(value, -loss, whole.event_dim)


def _divergence(q: Array, prior: Any) -> Any:
    if isinstance(prior, dist.Gamma | dist.Exponential):
        prior = dist.Gamma(getattr(prior, "concentration", 1.0), prior.rate)
        return dist.kl_divergence(dist.Gamma(q[..., 0], q[..., 1]), prior)
    is_beta = isinstance(prior, dist.Beta)
    alpha = paired(prior.concentration1, prior.concentration0) if is_beta else prior.concentration
    prior = dist.Dirichlet(jnp.maximum(alpha, LEAST_CONCENTRATION))
    return dist.kl_divergence(dist.Dirichlet(q), prior)


class DerivedChecks:
    """The checks of the kernel that is derived from a subject's model."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._kernel, self._derived = subject, subject.kernel, subject.derived
        self._derivation = subject.derived.derivation
        traced = self._derivation.on()
        self.has_draws = bool(drawn_sites(traced, groups_of(traced)))

    def _summed(self, model: Any, values: Sites, batch: Batch) -> Array:
        arguments = batch, self._subject.sizes, self._subject.priors
        return summing.by_document(handlers.substitute(model, values), arguments)

    def _mean_field(self, parameters: Sites, q: Mapping[str, Array], batch: Batch) -> Array:
        """The model's density at exp E[log x] with its choices summed out, less the divergences."""
        sites = self._derivation.on().sites
        rates = [name for name in q if sites[name].distribution not in (dist.Dirichlet, dist.Beta)]
        logs = [
            digamma(own[..., 0]) - jnp.log(own[..., 1])
            if name in rates
            else digamma(own) - digamma(own.sum(-1, keepdims=True))
            for name, own in q.items()
        ]
        weights = [jnp.exp(jnp.maximum(own, _LEAST_LOG_WEIGHT)) for own in logs]
        pairs = [index for index, name in enumerate(q) if sites[name].is_paired]
        values = [w[..., 0] if index in pairs else w for index, w in enumerate(weights)]
        others, layout = jax.tree.flatten((parameters, dict(q), batch))

        def density(*inputs: Array) -> list[Array]:
            shared, own, documents = jax.tree.unflatten(layout, inputs[len(values) :])
            means = {name: own[name][..., 0] / own[name][..., 1] for name in rates}
            model = _MeanField(self._subject.model, own, dict(zip(q, inputs, strict=False)), means)
            return [self._summed(model, shared, documents)]

        program = Program(density, [*values, *others], pairs)
        known = dict(zip(program.inputs, [*values, *others], strict=True))
        known |= {program.complements[program.inputs[i]]: weights[i][..., 1] for i in pairs}
        return jnp.asarray(program.run(known, program.outputs)[program.outputs[0]])

    def _converged(self, batch: Batch) -> tuple[Any, Local, Any, Array]:
        """The example's Global, with the Local, Stats and bounds at the end of an E-step."""
        kernel, key = self._kernel, self._subject.key(3)
        state = self._subject.state(cast(self._subject.example[0]))

        def step(local: Local, _: None) -> Any:
            local, stats, info = kernel.local_step(key, state, local, batch)
            return local, (stats, info.objective)

        n_steps = _E_STEPS // 20 if self.has_draws else _E_STEPS
        local, found = jax.lax.scan(step, kernel.init_local(key, state, batch), length=n_steps)
        return state, local, *rows(found, -1)

    @cached_property
    def _e_step(self) -> Any:
        return compiled(self._converged)

    def _exact_errors(self, batch: Batch, state: Any, local: Local, stats: Any, ours: Array) -> Any:
        """The errors of the bound, and of the gradients in q and in each parameter."""
        subject, shared = self._subject, self._derivation.parameters

        def sites_at(exact: Any, free: Any) -> Sites:
            moved = state._replace(exact=exact, free=free)
            return bounds.parameter_sites(subject, shared.params(moved))

        def total(shifts: Any, exact: Any, free: Any) -> tuple[Array, Array]:
            q = {name: own * jnp.exp(shifts[name]) for name, own in local.q.items()}
            found = self._mean_field(sites_at(exact, free), q, batch)
            return found.sum(), found

        zeros = jax.tree.map(jnp.zeros_like, local.q)
        (slopes, by_exact, by_free), theirs = jax.grad(total, (0, 1, 2), has_aux=True)(
            zeros, state.exact, state.free
        )
        gradients = Objective(self._derivation).slopes(state, local, batch).gradients
        slopes |= {name: own - gradients[name] for name, own in by_free.items()}
        for name, family in self._derivation.treatments.exact.items():
            value = state.exact[name]
            error = by_exact[name] - family.gradient(
                value, stats.counts[name], stats.sums.get(name)
            )
            if isinstance(family, Dirichlet):  # Only a gradient along the simplex means anything.
                error = value * (error - (value * error).sum(-1, keepdims=True))
            slopes[name] = error
        prior = bounds.log_prior(subject, sites_at(state.exact, state.free))
        gaps = jnp.append(ours - theirs, self._kernel.prior_term(state) - prior)
        return jnp.abs(gaps).max(), jax.tree.map(lambda own: jnp.abs(own).max(), slopes)

    def _log_ratios(self, batch: Batch, state: Any, local: Local) -> tuple[Array, Array]:
        """log p − log q at NumPyro's own draws from q, and the kernel's bound from many draws."""
        shared = self._derivation.parameters
        values = shared.values(state.exact, state.free)
        likelihood = Likelihood(self._derivation.on(batch), values, batch)
        parameters = bounds.parameter_sites(self._subject, shared.params(state))

        def guide() -> None:
            for site in likelihood.locals:
                family = likelihood.families[site.name]
                numpyro.sample(site.name, family.guide(likelihood.run, site, local.q[site.name]))

        def particle(key: PRNGKeyArray) -> Array:
            drawn = sample_sites(guide, {}, key=key)
            own = {name: site["value"] for name, site in drawn.items()}
            log_p = self._summed(self._subject.model, parameters | own, batch)
            return log_p - by_document(drawn.values()) if drawn else log_p

        ratios = jax.vmap(particle)(jax.random.split(self._subject.key(23), _PARTICLES))
        return ratios, likelihood.bound(local, documents.noise_of(likelihood, local, _PARTICLES))

    def _under_the_models(self, check: str, batch: Batch, state: Any, local: Local) -> Result:
        ratios, ours = jax.device_get(compiled(self._log_ratios)(batch, state, local))
        gaps = ratios.mean(0) - ours
        # Both are estimates, with about the same error.
        error = ratios.std(0) * np.sqrt(2 / _PARTICLES) + _AGREEMENT
        note = f"|z| above the model's bound; {gaps.mean():.2f} nats under it"
        return Result(check, np.maximum(-gaps / error, 0).max(), z_limit(len(gaps)), note)

    def _exactly(self, batch: Batch, ends: Any) -> tuple[float, float, str]:
        gap, slopes = jax.device_get(compiled(self._exact_errors)(batch, *ends))
        steepest = list(slopes)[np.argmax(list(slopes.values()))]
        return float(gap), float(slopes[steepest]), f"largest in {steepest}"

    def check_bound(self) -> list[Result]:
        """Check that the bound is one. If it needs no draws, check its value and updates too."""
        with jax.enable_x64():
            batch = cast(rows(self._subject.example[1], slice(N_SHAPES)))
            ends = self._e_step(batch)
            found = [self._under_the_models("evidence", batch, *ends[:2])]
            if self.has_draws:
                return found
            gap, slope, note = self._exactly(batch, ends)
        exact = Result("bound", gap, _EXACT, "nats from the model's own")
        return [exact, *found, Result("gradients", slope, _EXACT, note)]

    def check_long(self) -> list[Result]:
        """The same on long documents, and that merging their repeated words changes nothing."""
        batch = long_batch(self._subject)
        with jax.enable_x64():
            ends = self._e_step(cast(batch))
            if self.has_draws:
                long = self._under_the_models("long documents", cast(batch), *ends[:2])
            else:
                gap, slope, note = self._exactly(cast(batch), ends)
                note = note if slope > gap else "largest in the bound"
                long = Result("long documents", np.maximum(gap, slope), _EXACT, note)
            # A model may give each place in its list of labels a variable of its own.
            merged = self._e_step(cast(precision.merged(batch, labels_too=False)))
        return [long, _alike("repeated words", ends[2:], merged[2:], "merged, and apart")]

    def check_precision(self) -> list[Result]:
        """Check float32 against float64, and that exact updates never lower the bound."""
        batch = rows(self._subject.example[1], slice(N_SHAPES))
        with jax.enable_x64():
            exact = jax.device_get(self._e_step(cast(batch))[2:])
        with jax.enable_x64(False):
            found = [_alike("float32", exact, self._e_step(cast(batch))[2:], "in bounds and Stats")]
            if self._derived.is_conjugate:
                found.append(
                    precision.ascent(compiled(self._history)(cast(self._subject.example[1])))
                )
        return found

    def _history(self, batch: Batch) -> Array:
        kernel, key = self._kernel, self._subject.key(3)

        def one_pass(carry: Any, _: None) -> Any:
            state, local = carry
            local, stats, info = kernel.local_step(key, state, local, batch)
            objective = info.objective.sum() + kernel.prior_term(state)
            return (kernel.global_step(key, state, stats), local), objective

        state = kernel.init_global(key, self._subject.sizes)
        start = state, kernel.init_local(key, state, batch)
        return jnp.asarray(jax.lax.scan(one_pass, start, length=_PASSES)[1])

    @property
    def labels_unproved(self) -> bool:
        """Whether the model predicts labels by a rule that its density does not give."""
        return self._derived.predictions.conditions_on_labels

    def check_predictions(self) -> list[Result]:
        """Compare the means of the responses, the labels and the local sites with the model's."""
        subject, derived = self._subject, self._derived
        batch, given = predictions.documents_for(subject), self.labels_unproved
        hidden = derived.predictions.responses if given else derived.predictions.unseen
        traced = self._derivation.on()
        names = [site.name for site in traced.with_role("local") if not site.plate]
        names += [
            n for n in hidden if not traced.sites[n].plate and "mean" in traced.sites[n].parts
        ]

        def means(values: Sites, batch: Batch) -> dict[str, Array]:
            params = subject.params(values)
            keys = jax.random.split(subject.key(21), len(batch.labels.weights))
            mean = partial(derived.predictions.predictive_mean, keys, params, batch, given)
            return {name: mean(name) for name in names}

        found, ours = [], dict(jax.device_get(compiled(means)(*cast((subject.example[0], batch)))))
        if derived.labels.why_no_labels() is None:
            valid, shares = predictions.predicted(subject, batch)
            found, ours = [valid], ours | ({} if given else {"labels": shares})
        if ours:
            exact = predictions.posterior_means(subject, batch, hidden, ours)
            found.append(predictions.agreement(ours, exact))
        return found


def _alike(check: str, first: Any, second: Any, note: str) -> Result:
    pairs = zip(*(by_name(jax.device_get(own)).values() for own in (first, second)), strict=True)
    error = np.max([np.abs(a - b).max() / max(np.abs(a).max(), 1) for a, b in pairs])
    return Result(check, error, _AGREEMENT, note)

"""Deriving a variational `Kernel` or a sampler from a NumPyro model."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property, partial
from math import prod
from typing import Any

import jax
import numpy as np

from mmtopics._utils.made_once import made_once
from mmtopics.corpus import Corpus
from mmtopics.inference.derived.analysis import fields, structure
from mmtopics.inference.derived.analysis.analysed import TAGS
from mmtopics.inference.derived.analysis.indices import Indices
from mmtopics.inference.derived.reading.sites import refuse
from mmtopics.inference.derived.sampling import as_kernel
from mmtopics.inference.derived.sampling import guards as sampling_guards
from mmtopics.inference.derived.sampling.predictions import Predictions as SampledPredictions
from mmtopics.inference.derived.sampling.prior_shares import PriorShares
from mmtopics.inference.derived.sampling.sampler import ModelSampler
from mmtopics.inference.derived.variational import documents, guards, treatments
from mmtopics.inference.derived.variational.ascent import Climber
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.groups import drawn_sites, groups_of
from mmtopics.inference.derived.variational.labels import Labels
from mmtopics.inference.derived.variational.parameters import Stats
from mmtopics.inference.derived.variational.plain import Plain, as_plain
from mmtopics.inference.derived.variational.predictions import Predictions
from mmtopics.inference.derived.variational.steps import Training
from mmtopics.inference.derived.variational.terms import is_mixture
from mmtopics.inference.protocol import Ascent, Kernel
from mmtopics.models import probing
from mmtopics.models.batch import Batch, Sizes, pad
from mmtopics.models.probing import Model


class Derived:
    """A derived kernel, with what else follows from its model."""

    def __init__(self, derivation: Derivation, sizes: Sizes) -> None:
        self.derivation, self._sizes = derivation, sizes
        self.predictions = Predictions(derivation, sizes)
        self.labels, training = Labels(self.predictions), Training(derivation)
        self.unfit_documents = partial(guards.unfit_documents, derivation)
        self.indices = Indices(derivation)
        self._found_sound: set[str] = set()
        climber = Climber(derivation) if derivation.treatments.stepped else None
        # `parameters` is looked up at each trace, since it depends on the precision.
        self.kernel = Kernel(
            lambda key, sizes: derivation.parameters.start(key),
            training.init_local,
            training.local_step,
            lambda key, state, stats: derivation.parameters.update(state, stats),
            lambda state: derivation.parameters.params(state),
            self.labels.predict,
            lambda state: derivation.parameters.log_prior(state.exact, state.free),
            with_params=lambda state, values: derivation.parameters.with_params(state, values),
            explain=self.labels.explain,
            settled_local=training.settled_local,
            n_choices=self._cells_for_a_token(),
            pending_gain=(lambda state: state.optimiser.pending_gain) if climber else None,
            ascent=Ascent(climber.begin, climber.step) if climber else None,
        )

    def _cells_for_a_token(self) -> int:
        traced, most = self.derivation.on(), 1
        for group in groups_of(traced):
            by_document = prod(traced.sites[name].n_choices for name in traced.document_choices)
            n_draws = documents.N_DRAWS if group.drawn else 1
            tables = [traced.shape(s, "topics")[-2] for s in group.observed if "topics" in s.parts]
            if is_mixture(traced, group):
                most = max(most, *tables, by_document * n_draws)
            elif group.choices or tables:
                by_token = prod(site.n_choices for site in group.choices)
                most = max(most, *tables, by_document * by_token * n_draws)
        return most

    @property
    def treatments(self) -> dict[str, str]:
        """What is done with each site, in words."""
        return treatments.describe(self.derivation.on(), self.derivation.treatments)

    @property
    def is_conjugate(self) -> bool:
        """Whether every update is exact."""
        traced = self.derivation.on()
        drawn = drawn_sites(traced, groups_of(traced))
        return not (drawn or self.derivation.treatments.stepped)

    @cached_property
    def plain(self) -> Plain | None:
        """The model's parts, if it is plain mmLDA or LDA."""
        return as_plain(self.derivation, self._sizes) if self.is_conjugate else None

    def from_plain(self, topics: Sequence[Any], counts: Sequence[Any]) -> tuple[Any, Stats]:
        """A plain model's Params and Stats, from tables for the regions and for the labels."""
        assert self.plain is not None
        sites = {field: own.topics for field, own in self.plain.modalities.items()}

        def by_site(tables: Sequence[Any]) -> dict[str, Any]:
            by_field = dict(zip(("regions", "labels"), tables, strict=True))
            return {site: by_field[field] for field, site in sites.items()}

        params = fields.as_params(self.derivation.on(), jax.device_put(by_site(topics)))
        return params, Stats(by_site(counts), {})

    @property
    def shared_sites(self) -> list[str]:
        """The names of the latent sites that all documents share."""
        return [site.name for site in self.derivation.on().with_role("parameter")]

    @property
    def reads_tags(self) -> bool:
        """Whether the model reads any modality of tags."""
        return TAGS in structure.inputs_read(self.derivation.on(), ())

    def require_sound(self, few: Corpus) -> None:
        """Run the guards on a few documents, unless they have passed already."""
        if (identity := few._digest()) not in self._found_sound:
            guards.require_sound(self.derivation, self._sizes, pad(few, merge=True))
            self._found_sound.add(identity)


class Sampled:
    """A derived sampler, with what else follows from its model. Its members are as in `Derived`."""

    def __init__(self, sampler: ModelSampler, sizes: Sizes) -> None:
        self.sampler, self._sizes = sampler, sizes
        self.predictions = self.labels = SampledPredictions(sampler, sizes)
        self.kernel = as_kernel.kernel_of(sampler, self.predictions)
        self.indices, self.treatments = Indices(sampler.model), sampler.treatments
        self.params = [name for name, site in sampler.plan.sites.items() if site.kind == "param"]
        self.reads_tokens_together = any(step.later for step in sampler.plan.tokens)
        self.reads_tags = TAGS in structure.inputs_read(sampler.model.on(), ())
        self._found_sound: set[str] = set()

    def require_sound(self, few: Corpus) -> None:
        """Run the guards on a few documents, unless they have passed already."""
        if (identity := few._digest()) not in self._found_sound:
            sampling_guards.require_sound(self.sampler, self._sizes, pad(few))
            self._found_sound.add(identity)

    @cached_property
    def prior_shares(self) -> PriorShares:
        """What effects on the topics' shares are computed from."""
        return PriorShares(self.sampler, self._sizes.n_topics)

    def require_no_params(self) -> None:
        """Raise InputError if the model has a param, which only a variational fit can learn."""
        for name in self.params:
            fault = "is a numpyro.param, which a sampler cannot learn"
            refuse(name, fault, "give it a prior with numpyro.sample")


def some_documents(corpus: Corpus) -> Corpus:
    """A few documents for the guards, with several regions and a label if any have."""
    fullness = np.minimum(corpus.region_totals(), 3) + (corpus.labels.row_totals() > 0)
    return corpus[np.argsort(-fullness, kind="stable")[:4]]


def example_of(corpus: Corpus) -> Batch:
    """A small batch with the corpus's modalities and extras. Its sizes all differ."""
    return pad(corpus[:0], rows=5, room=np.array([3, 0, 2, *[4] * len(corpus.tags)]))


def derive(model: Model, sizes: Sizes, priors: Any, example: Batch) -> Derived:
    """Derive a kernel for batches with the modalities and extras of the `example`.

    A model that computes just what a recent one did gets that one's kernel, already compiled.
    """
    frozen = deepcopy(priors)  # A later change to a dict of priors must not reach a later trace.
    with probing.explained(model):
        derivation = Derivation(lambda batch: probing.call(model, batch, sizes, frozen), example)
    details = sizes, derivation.digest()
    return made_once(model, None, details, partial(Derived, derivation, sizes))


def derive_sampler(model: Model, sizes: Sizes, priors: Any, example: Batch) -> Sampled:
    """As `derive`, for the sampling back end."""
    frozen = deepcopy(priors)
    with probing.explained(model):
        sampler = ModelSampler(lambda batch: probing.call(model, batch, sizes, frozen), example)
    details = "sampler", sizes, sampler.model.digest()
    return made_once(model, None, details, partial(Sampled, sampler, sizes))

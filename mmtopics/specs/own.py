"""What holds for any model of a user's own, whichever kernel trains it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import jax
import numpy as np

from mmtopics._utils.made_once import made_once
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.recipes import suited_codebook
from mmtopics.corpus.sharded import Documents, first_shard, map_shards
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError, warn
from mmtopics.inference.derived.kernel import Derived, Sampled, derive, derive_sampler, example_of
from mmtopics.inference.drivers.chunk_store import call
from mmtopics.inference.protocol import traced
from mmtopics.models import Batch, Gaussian, pad, probing
from mmtopics.models.probing import Model
from mmtopics.settings.general import OwnSettings
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec, halving
from mmtopics.specs.spec import Completed, Proportions

# For a model that takes only words, where the features suggest no size.
_USUAL_CODEBOOK = 256
# The note in a model's file which says that it has no variational kernel.
NO_KERNEL = "predicts by sampling"

Made = TypeVar("Made")


def has_no_kernel(fitted: Fitted) -> bool:
    """Whether the model has no variational kernel, so that its sampler predicts too."""
    return NO_KERNEL in (fitted.notes or {})


def name_of(function: Any) -> str:
    """What a user calls their function or class."""
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


@dataclass(frozen=True)
class OwnSpec(KernelSpec):
    """A user's NumPyro function. Its expectations are derived from it, where they can be."""

    settings: OwnSettings
    # It is new for each fit, since a function that the user's code calls may have been redefined.
    occasion: object

    learns_without_labels = True

    @property
    def title(self) -> str:
        return name_of(self.model)

    @property
    def model(self) -> Model:
        return self.settings.model

    @property
    def summed_model(self) -> Model | None:
        return self.settings.summed_model

    def priors(self, encoded: Corpus) -> Any:
        return self.settings.priors

    def with_smoothing(self, betas: Mapping[str, float]) -> Self:
        priors = self.settings.priors
        new = {n: beta for n, beta in betas.items() if not isinstance(getattr(priors, n), Gaussian)}
        return self.changed(priors=priors._replace(**new)) if new else self

    def learn_encoding(self, corpus: Documents, seed: int) -> tuple[Encoding, Documents]:
        """The model itself says whether vectors become words."""
        own, first = self.settings, first_shard(corpus)
        n_words, as_given = own.n_visual_words, False
        if not (n_words or isinstance(first.regions, Counts)):
            if not self.takes_vectors(first):
                usual = suited_codebook(first.recipe) or _USUAL_CODEBOOK
                n_words = usual if n_words is None else 0
            else:
                # A likelihood of the user's own gets their numbers, unless they ask otherwise.
                given = self.model, _without_regions(first), self.sizes(first), own.priors
                n_words = 0
                as_given = own.concentration is None and not probing.emits_vectors(*given)
        return Encoding.learn(corpus, n_words, own.concentration, seed, as_given=as_given)

    def takes_vectors(self, corpus: Corpus) -> bool:
        """Whether the model's regions are continuous."""
        given = self.model, _without_regions(corpus), self.sizes(corpus), self.settings.priors
        return made_once(
            given[0], given[3], (self.occasion, "regions"), partial(probing.takes_vectors, *given)
        )

    def without_tags(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Leave out tags that the model does not read, with a warning."""
        warn(f"{self.title} has no place for tags and ignores them")
        encoded = map_shards(encoded, lambda shard: replace(shard, tags={}))
        return encoded, fitted._replace(encoding=replace(fitted.encoding, tags={}))

    def _made(self, make: Callable[..., Made], encoded: Corpus) -> Made:
        """What a back end derives for documents like these. A refusal is remembered too."""
        sizes, example, priors = self.sizes(encoded), example_of(encoded), self.priors(encoded)
        types = repr(jax.tree.map(lambda own: (own.shape, own.dtype), example))

        def attempt() -> Made | InputError:
            try:
                return make(self.model, sizes, priors, example)
            except InputError as error:
                return error

        details = self.occasion, make, sizes, types, self._priors_key(priors)
        found = made_once(self.model, self.settings.priors, details, attempt)
        if isinstance(found, InputError):
            raise found
        return found

    def _priors_key(self, priors: Any) -> Hashable:
        """What tells apart priors that follow from the corpus, and not only from the settings."""
        return None

    def derived(self, encoded: Corpus) -> Derived:
        """The variational kernel, with all that follows from it."""
        return self._made(derive, encoded)

    def sampled(self, encoded: Corpus) -> Sampled:
        """The sampler, likewise."""
        return self._made(derive_sampler, encoded)

    def predicting(self, fitted: Fitted, corpus: Corpus | None = None) -> Derived | Sampled:
        """What predicts for a fitted model, once any new documents are known to suit it."""
        back_end = self.sampled if has_no_kernel(fitted) else self.derived
        derived = back_end(fitted.encoding.example())
        if corpus is not None:
            derived.indices.require_in_range(corpus)
        return derived

    def why_no_labels(self, fitted: Fitted) -> str | None:
        """Why no labels follow from the model alone, or None if they do."""
        if not fitted.labels:
            return "the model was trained without labels"
        derived = self.predicting(fitted)
        fault = derived.labels.why_no_labels()
        if fault or isinstance(derived, Sampled) or not derived.predictions.conditions_on_labels:
            return fault
        batch = pad(fitted.encoding.example())
        owns_some = np.any(call(traced(derived.labels.owners), fitted.params, batch), axis=0)
        if not owns_some.all():
            label = fitted.labels[owns_some.argmin()]
            return f"the model conditions on its labels, and {label!r} has no topic of its own"
        return None

    def mean(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, site: str | None
    ) -> np.ndarray:
        """Each document's mean of a site or, for None, of the proportions of its topics."""
        predictions = self.predicting(fitted, corpus).predictions
        needs_labels = predictions.conditions_on_labels and not given_labels
        if needs_labels and (fault := self.why_no_labels(fitted)):
            raise InputError(f"{fault}; give the documents labels, and pass given_labels=True")
        function = predictions.transform if site is None else predictions.predictive_mean
        options = (given_labels,) if site is None else (given_labels, site)
        given, merge = (fitted, corpus, given_labels, function), not has_no_kernel(fitted)
        return np.asarray(self.by_document(*given, *options, merge=merge))

    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        return self.mean(fitted, corpus, given_labels, None)

    def completion(self, fitted: Fitted, corpus: Corpus) -> Completed:
        own = self.predicting(fitted, corpus).predictions
        halve = halving(fitted, labels_too=not own.conditions_on_labels)
        given, merge = (fitted, corpus, own.reads_labels, own.held_out), not has_no_kernel(fitted)
        return dict(self.by_document(*given, halve=halve, merge=merge))


def _without_regions(corpus: Corpus) -> Batch:
    return example_of(replace(corpus[:0], regions=Counts.empty(0, 1), places=None))


def require_suited_regions(takes_vectors: bool, has_words: bool) -> None:
    """Raise InputError if the model takes one kind of region, and the corpus has the other."""
    if takes_vectors != has_words:
        return
    if has_words:
        raise InputError(
            "the model's visual topics are mean vectors, but the regions are words; train on "
            "vectors with n_visual_words=0, or make priors.visual a number"
        )
    raise InputError(
        "the model's visual topics are distributions over words, but the regions are vectors; "
        "set n_visual_words, or make priors.visual a Gaussian"
    )

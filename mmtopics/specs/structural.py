"""The structural topic model: a stock NumPyro function, whose training code is derived."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.names import name_key
from mmtopics.corpus.recipes import reading_in
from mmtopics.corpus.sharded import Documents, first_shard, in_memory
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError, listing, warn
from mmtopics.inference import mmlda_cavi
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.run import Run
from mmtopics.models import Gaussian, mmlda, structural
from mmtopics.readers.tokeniser import remembered_in
from mmtopics.settings.general import OwnSettings
from mmtopics.settings.structural import StructuralSettings, named_seeds
from mmtopics.specs.collapsed import distinct_topics
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.fitted import Fitted

# For the mmLDA that gives the chains their start.
_SMOOTHING, _START_PASSES = 0.1, 30
# With more, seeds crowd a topic's other words out. With less, a topic drifts from its seeds.
_SEED_WEIGHT = 0.25


@dataclass(frozen=True)
class StructuralSpec(DerivedSpec):
    """`StructuralTopicModel`."""

    prevalence: str | None
    seeds: Mapping[str, Sequence[str]]

    name = "stm"

    @classmethod
    def of(cls, settings: StructuralSettings) -> "StructuralSpec":
        """The model with these settings."""
        if len(seeds := named_seeds(settings.seeds)) > settings.n_topics:
            raise InputError(f"{len(seeds)} topics have seeds, so n_topics must be at least that")
        if settings.learn_smoothing:
            raise InputError("this model always learns its priors; leave out learn_smoothing")
        shared = {own.name for own in fields(OwnSettings)} & vars(settings).keys()
        own = OwnSettings(structural.model, **{name: getattr(settings, name) for name in shared})
        # Its function never changes, so all fits can share what is derived from it.
        return cls(own, None, settings.prevalence, seeds)

    @property
    def title(self) -> str:
        return "StructuralTopicModel"

    def topic_names(self) -> Sequence[str]:
        return list(self.seeds)

    def takes_vectors(self, corpus: Corpus) -> bool:
        return not isinstance(corpus.regions, Counts)

    def select(self, corpus: Corpus) -> Corpus:
        return corpus if self.prevalence else replace(corpus, extras={})

    def learn_encoding(self, corpus: Documents, seed: int) -> tuple[Encoding, Documents]:
        own = self.settings
        # The seeds' weights follow from the whole corpus.
        corpus = in_memory(corpus) if self.seeds else corpus
        given = corpus, own.n_visual_words, own.concentration, seed
        return Encoding.learn(*given, formula=self.prevalence)

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Say which seeds are no words of the corpus."""
        places = self._places(first_shard(encoded))
        for name, words in self.seeds.items():
            if len(unknown := [word for word in words if not places[word]]) == len(words):
                raise InputError(f"the corpus has none of the seeds of {name!r}: {listing(words)}")
            if unknown:
                warn(f"ignored seeds of {name!r} that the corpus lacks: {listing(unknown)}")
        return super().prepare(encoded, fitted)

    def chains_start(self, run: Run, encoded: Documents) -> Mapping[str, Any]:
        """Plain mmLDA's topics. A variational fit of this model would take longer than sampling.

        Each seeded topic takes the one that has most of its seeds, be they words, labels or tags.
        """
        sizes, n_starts = self.sizes(first := first_shard(encoded)), self.settings.n_init
        if (topics := distinct_topics(run, encoded, sizes, n_starts, more_if_cheap=True)) is None:
            visual = Gaussian() if self.takes_vectors(first) else _SMOOTHING
            kernel = mmlda_cavi.kernel(mmlda.Priors(_SMOOTHING, visual, _SMOOTHING))
            how: Any = {"most": _START_PASSES, "stage": "starting topics"}
            fit = run.best_of(n_starts, lambda own: own(kernel, encoded, sizes, **how))
            topics = np.asarray(fit.params.visual_topics)
        if seeds := self.priors(first).seeds:
            tables, gains = {"visual_topics": topics}, 0
            if seeds.keys() - tables.keys():
                tables |= _implied(topics, first)
            for site, counts in seeds.items():
                shares = tables[site] / np.maximum(tables[site].sum(0), np.finfo(np.float32).tiny)
                gains += (counts > 0) @ np.sqrt(shares).T
            topics = topics[linear_sum_assignment(gains, maximize=True)[1]]
        return {"visual_topics": topics}

    def priors(self, encoded: Corpus) -> structural.Priors:
        """A seed counts in its topic in proportion to how often the corpus uses it."""
        seeds, places = dict[str, np.ndarray](), self._places(encoded)
        for topic, words in enumerate(self.seeds.values()):
            for site, totals, column in (place for word in words for place in places[word]):
                blank = np.zeros((self.settings.n_topics, len(totals)), np.float32)
                seeds.setdefault(site, blank)[topic, column] = _SEED_WEIGHT * totals[column]
        return structural.Priors(seeds=seeds)

    def _priors_key(self, priors: structural.Priors) -> Hashable:
        return tuple((site, hash(own.tobytes())) for site, own in priors.seeds.items())

    def _places(self, encoded: Corpus) -> dict[str, list[tuple[str, np.ndarray, int]]]:
        """Wherever a seed is a word: the site of topics, all its words' totals, and the column."""
        found: dict[str, list[tuple[str, np.ndarray, int]]]
        if not (found := {word: [] for words in self.seeds.values() for word in words}):
            return found
        tokenised = remembered_in(reading_in(encoded.recipe))(list(found))
        tables = _captions(encoded)
        if isinstance(encoded.regions, Counts):
            tables["visual_topics"] = Counts(encoded.visual_counts(), encoded.regions.names)
        for site, counts in tables.items():
            totals = counts.word_totals()
            column_of = {name_key(own): j for j, own in enumerate(counts.names or ()) if totals[j]}
            for word, terms in zip(found, tokenised, strict=True):
                keys = (key for key in map(name_key, (word, " ".join(terms))) if key in column_of)
                found[word] += [(site, totals, column_of[key]) for key in keys][:1]
        return found


def _captions(encoded: Corpus) -> dict[str, Counts]:
    """The tags and the labels, by the name of their site of topics."""
    tags = {f"tag_topics_{number}": own for number, own in enumerate(encoded.tags.values())}
    return tags | {"label_topics": encoded.labels}


def _implied(
    visual_topics: np.ndarray, encoded: Corpus
) -> dict[str, Float[np.ndarray, "topics words"]]:
    """Topics of labels and tags: each document shares its words out as its regions suggest."""
    n_topics = len(visual_topics)
    # With one label for each topic, what mmLDA predicts is θ.
    params = mmlda.Params._make([np.full(n_topics, _SMOOTHING), visual_topics, np.eye(n_topics)])
    regions = replace(encoded, labels=Counts.empty(len(encoded), n_topics), tags={}, extras={})
    theta = prediction.predict(mmlda_cavi.kernel(mmlda.Priors()), params, regions)
    used = {site: own.matrix for site, own in _captions(encoded).items() if own.matrix.nnz}
    counts = {site: np.asarray(theta.T @ matrix) for site, matrix in used.items()}
    return {site: own / own.sum(1, keepdims=True) for site, own in counts.items()}

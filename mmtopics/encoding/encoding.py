"""What a model knows of its data, and how another corpus is put into the same terms."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from mmtopics._utils.temporary import release_pages
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.extras import ExtraTables
from mmtopics.corpus.joining import with_features_of
from mmtopics.corpus.names import name_key
from mmtopics.corpus.recipes import (
    extraction_in,
    identity,
    is_of_text,
    reading_in,
    suited_codebook,
    with_reading,
)
from mmtopics.corpus.sharded import Documents, first_shard, map_shards, shards
from mmtopics.encoding.codebook import fingerprint, learn_codebook, nearest_words
from mmtopics.encoding.covariates import Covariates
from mmtopics.encoding.projection import Projection, warn_of_scales
from mmtopics.encoding.rescaling import Rescaling
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.errors import InputError, listing, warn

_USUAL_CONCENTRATION = 30.0
_SAMPLE = 100_000


_NO_WORDS = Vocabulary(None, np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class Encoding:
    """All that is needed to encode a corpus: to put it into a model's own terms."""

    labels: Vocabulary
    tags: Mapping[str, Vocabulary]
    # None where regions are continuous.
    visual: Vocabulary | None
    # Where the model was trained on vectors: k-means centres, or a projection and its κ.
    centres: Float[np.ndarray, "words dimensions"] | None
    projection: Projection | None
    concentration: float | None
    codebook: str | None
    recipe: Mapping[str, Any] | None
    # The width of the picture vectors in training; 0 if it had none.
    picture_width: int
    # For each of training's extras: "f" for fractions or "i" for whole numbers, and its shape.
    extras: Mapping[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    # The `codebook` that training's vectors had, before they were converted.
    embedding: str | None = None
    # What is done to a user's own vectors before the projection.
    rescaling: Rescaling | None = None
    # Where the model takes vectors as they were given, their dimensions.
    dimensions: int | None = None
    covariates: Covariates = field(default_factory=Covariates)

    @property
    def word(self) -> str:
        """What messages call a word of the regions."""
        return "visual word" if self.codebook else "word"

    @classmethod
    def learn(
        cls,
        corpus: Documents,
        n_visual_words: int | None,
        concentration: float | None,
        seed: int,
        rescaling: Rescaling | None = None,
        as_given: bool = False,
        formula: str | None = None,
    ) -> tuple["Encoding", Documents]:
        """The encoding of a training corpus, and that corpus in its terms.

        With `as_given`, vectors that stay continuous are not projected. With a `formula`, its
        design replaces the extras.
        """
        corpus = map_shards(corpus, covariates := Covariates.learn(corpus, formula))
        centres = projection = embedding = dimensions = None
        if not isinstance((first := first_shard(corpus)).regions, Counts):
            embedding = first.codebook
            n_words = suited_codebook(first.recipe) if n_visual_words is None else n_visual_words
            if n_words:
                centres = learn_codebook(_some_vectors(corpus, seed), n_words, seed)
                change = partial(_quantised, centres=centres)
            elif first.regions.ndim > 2:
                raise InputError("regions of several vectors cannot stay continuous; ask for words")
            elif as_given:
                dimensions = first.regions.shape[-1]
            else:
                corpus = map_shards(corpus, rescaling.__call__) if rescaling else corpus
                vectors = _some_vectors(corpus, seed)
                if not (rescaling or extraction_in(first.recipe)):
                    warn_of_scales(vectors)
                projection = Projection.learn(vectors, seed)
                concentration = float(concentration or _USUAL_CONCENTRATION)
                change = partial(_projected, projection=projection, concentration=concentration)
            if not dimensions:
                corpus = map_shards(corpus, change, costly=True)
                # The caller still holds the vectors as they were given, which training never reads.
                release_pages(first.regions)
                first = first_shard(corpus)
        concentration = concentration if projection else None
        visual = _NO_WORDS if isinstance(first.regions, Counts) else None
        recipe = first.recipe
        if "tag_column" in reading_in(recipe) and not first.tags:  # So it will not miss them.
            recipe = with_reading(recipe, {"tag_column": None})
        if covariates.design and "extra_columns" in reading_in(recipe):
            names = covariates.design.covariates
            recipe = with_reading(recipe, {"extra_columns": names, "covariates": names})
        blank = cls(
            *(_NO_WORDS, {}, visual, centres, projection, concentration),
            *(first.codebook, recipe, _picture_width(first)),
            {name: (table.dtype.kind, table.shape[1:]) for name, table in first.extras.items()},
            embedding,
            rescaling,
            dimensions,
            covariates,
        )
        return reduce(cls._counting, shards(corpus), blank), corpus

    def extended(self, corpus: Documents) -> tuple["Encoding", Documents]:
        """Like `learn`, for more documents: their new words join the vocabularies."""
        corpus = map_shards(corpus, self._as_trained, costly=self.codebook is not None)
        encoding = reduce(Encoding._counting, shards(corpus), self)

        def encode(shard: Corpus) -> Corpus:
            labels = encoding.labels.align(shard.labels, "label")
            return replace(encoding.encode(shard), labels=labels)

        return encoding, map_shards(corpus, encode)

    def _counting(self, corpus: Corpus) -> "Encoding":
        visual = self.visual
        if visual is not None:
            totals = corpus.words.matrix.T @ corpus.repeats
            visual = visual.counting(totals, corpus.words.names, self.word)
        tags = dict(self.tags)
        for name, own in corpus.tags.items():
            tags[name] = tags.get(name, _NO_WORDS).counting(own.word_totals(), own.names, "tag")
        labels = self.labels.counting(corpus.labels.word_totals(), corpus.labels.names, "label")
        return replace(self, labels=labels, tags=tags, visual=visual)

    def encode(self, corpus: Corpus) -> Corpus:
        """Encode the regions, tags and extras. The labels are not read, and come out empty."""
        corpus = self._as_trained(corpus)
        if self.visual is not None:
            corpus = replace(corpus, regions=self.visual.align(corpus.words, self.word))
        if unused := [name for name in corpus.tags if self.tags and name not in self.tags]:
            warn(f"ignored {listing(unused)}: training saw no such modality")
        priors, n_labels = corpus.label_priors, len(self.labels.totals)
        if priors is not None and priors.shape[1] != n_labels:
            raise InputError(f"label priors: {priors.shape[1]} columns for {n_labels} labels")
        absent = Counts.empty(len(corpus))
        tags = {
            name: vocabulary.align(corpus.tags.get(name, absent), "tag")
            for name, vocabulary in self.tags.items()
        }
        labels, extras = self.labels.align(absent, "label"), self.extras_of(corpus)
        return replace(corpus, labels=labels, tags=tags, extras=extras)

    def extras_of(self, corpus: Corpus) -> ExtraTables:
        """The extras that training also had, with the types that they had then.

        A missing one is not an error here, since new documents have no response. It matters only if
        the model reads it.
        """
        unused = [name for name in corpus.extras if name not in self.extras]
        if unused and not self.covariates.design:
            warn(f"ignored {listing(unused)}: training saw no such extra")
            known = {name: own for name, own in corpus.extras.items() if name not in unused}
            corpus = replace(corpus, extras=known)
        corpus = self.covariates(corpus)
        found = {}
        for name in sorted(corpus.extras.keys() & self.extras.keys()):
            table, (kind, shape) = corpus.extras[name], self.extras[name]
            if table.shape[1:] != shape:
                raise InputError(
                    f"extras[{name!r}]: each document has shape {table.shape[1:]}, "
                    f"and in training it had {shape}"
                )
            is_whole = kind == "i" and (table == np.floor(table)).all()
            found[name] = table.astype(np.int64 if is_whole else float)
        return found

    def example(self) -> Corpus:
        """Four made-up documents in the model's terms, on which to try a model or a kernel."""
        n_documents, n_regions = 4, 3

        def spaced(vocabulary: Vocabulary, length: int) -> np.ndarray:
            ids = np.linspace(0, len(vocabulary.totals) - 1, n_documents * length).astype(int)
            return ids.reshape(length, n_documents).T

        def counts(vocabulary: Vocabulary) -> np.ndarray:
            size = len(vocabulary.totals)
            return np.stack([np.bincount(row, minlength=size) for row in spaced(vocabulary, 2)])

        def waves(*shape: int) -> np.ndarray:
            return np.reshape(np.cos(np.arange(math.prod(shape)) ** 2), shape)

        regions: dict[str, Any]
        if self.visual is not None:
            regions = {"words": spaced(self.visual, n_regions), "n_words": len(self.visual.totals)}
        elif self.dimensions:
            regions = {"vectors": (waves(n_documents, n_regions, self.dimensions) + 2) / 4}
        else:
            assert self.projection is not None
            raw = self.projection.mean + waves(n_documents * n_regions, len(self.projection.mean))
            vectors = self.projection(raw, (self.concentration or 1) ** 0.5)
            regions = {"vectors": np.split(vectors, n_documents)}
        # Values from 0 to 1 suit most distributions.
        made_up = {name: (waves(n_documents, *own[1]) + 2) / 4 for name, own in self.extras.items()}
        extras = {n: v > 0.5 if self.extras[n][0] == "i" else v for n, v in made_up.items()}
        tags = {name: counts(vocabulary) for name, vocabulary in self.tags.items()}
        example = Corpus.from_regions(
            labels=counts(self.labels) if self.labels.totals.size else None,
            tags=tags,
            extras=extras,
            **regions,
        )
        return replace(example, tags={name: example.tags[name] for name in tags})

    def for_classifier(self, corpus: Corpus) -> Corpus:
        """Check the corpus's picture vectors against training's, or drop them if it had none."""
        if self.picture_width and _picture_width(corpus) != self.picture_width:
            raise InputError(
                f"the model's classifier needs picture vectors of {self.picture_width} "
                f"dimensions, and the corpus has {_picture_width(corpus) or 'none'}"
            )
        return corpus if self.picture_width else replace(corpus, picture_vectors=None)

    def _as_trained(self, corpus: Corpus) -> Corpus:
        """Convert the regions as training did, or refuse them if they are of another kind."""
        # Vectors that carry this projection's fingerprint have been projected already.
        done = self.projection is not None and corpus.codebook == self.codebook
        raw = not (done or isinstance(corpus.regions, Counts))
        if raw and self.centres is None and self.visual is not None:
            raise InputError("the model was trained on word counts; it cannot read pictures")
        if raw and self.embedding is not None:
            self._require_same_embedding(corpus.codebook)
        # Vectors of one name are the same, whether `read_corpus` or the user computed them.
        is_same = self.embedding is not None and corpus.codebook == self.embedding
        if raw and not is_same and identity(corpus.recipe) != identity(self.recipe):
            given, own = (
                json.dumps(extraction_in(r) or None) for r in (corpus.recipe, self.recipe)
            )
            raise InputError(
                f"the corpus has features {given}, but the model was trained on {own}; "
                "read it with features=model.features_"
            )
        corpus = with_features_of(self.recipe, corpus) if raw else corpus
        if raw and self.centres is not None:
            corpus = _quantised(corpus, self.centres)
        elif raw and self.projection is not None and self.concentration is not None:
            corpus = self.rescaling(corpus) if self.rescaling else corpus
            corpus = _projected(corpus, self.projection, self.concentration)
        elif not isinstance(vectors := corpus.regions, Counts) and self.dimensions:
            if vectors.shape[1:] != (self.dimensions,):
                raise InputError(
                    f"the regions have {vectors.shape[-1]} dimensions and the model has "
                    f"{self.dimensions}; use the features that the model was trained on"
                )
            corpus = replace(corpus, codebook=self.codebook)
        if self.visual is None and isinstance(corpus.regions, Counts):
            raise InputError("the model was trained on vectors; it cannot read word counts")
        # A short text may well have no known word. Beside labels, other words are from elsewhere.
        are_texts = all(is_of_text(one) for one in (self.recipe, corpus.recipe))
        is_foreign = self.labels.totals.size and not are_texts and self._shares_no_name(corpus)
        if corpus.codebook != self.codebook or is_foreign:
            raise InputError("the corpus was made with another codebook than the model's")
        return corpus

    def _require_same_embedding(self, name: str | None) -> None:
        trained = f"the model was trained on vectors of the codebook {self.embedding!r}"
        if name is None:
            warn(f"{trained}, and these have no name; give them that codebook= if they are")
        elif name != self.embedding:
            raise InputError(f"{trained}, and these are of another codebook, {name!r}")

    def _shares_no_name(self, corpus: Corpus) -> bool:
        if self.visual is None or self.visual.names is None or not (names := corpus.words.names):
            return False
        shares_none = set(map(name_key, names)).isdisjoint(map(name_key, self.visual.names))
        return shares_none and not self.visual.meets_ids(names)


def _some_vectors(corpus: Documents, seed: int) -> Float[np.ndarray, "vectors dimensions"]:
    """The regions' vectors: all for a corpus in memory, a uniform sample for one on disk."""
    rng, kept, ranks = np.random.default_rng(seed), None, np.empty(0)
    for shard in shards(corpus):
        assert not isinstance(shard.regions, Counts)
        vectors = shard.regions.reshape(-1, shard.regions.shape[-1])
        if isinstance(corpus, Corpus):
            return vectors
        ranks = np.append(ranks, rng.random(len(vectors)))
        rows = np.sort(np.argsort(ranks)[:_SAMPLE])
        kept, ranks = (vectors if kept is None else np.vstack([kept, vectors]))[rows], ranks[rows]
    assert kept is not None
    return kept


def _picture_width(corpus: Corpus) -> int:
    return 0 if corpus.picture_vectors is None else int(corpus.picture_vectors.shape[1])


def _quantised(corpus: Corpus, centres: Float[np.ndarray, "words dimensions"]) -> Corpus:
    vectors = corpus.regions
    assert not isinstance(vectors, Counts)
    ids = nearest_words(vectors.reshape(-1, vectors.shape[-1]), centres)
    owners = np.repeat(np.arange(len(vectors)), np.prod(vectors.shape[1:-1], dtype=int))
    entries = np.ones(len(ids), np.int64), (owners, ids)
    words = Counts(sparse.csr_array(entries, shape=(len(vectors), len(centres))))
    return replace(corpus, regions=words, codebook=fingerprint(centres))


def _projected(corpus: Corpus, projection: Projection, concentration: float) -> Corpus:
    """Project the regions to length √κ, which acts as precision κ in a unit-variance model."""
    assert not isinstance(corpus.regions, Counts)
    vectors = projection(corpus.regions, concentration**0.5)
    return replace(corpus, regions=vectors, codebook=projection.fingerprint(concentration))

"""Applying a saved model to DATA, a part at a time. JAX is imported only when it is needed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmtopics._utils.audience import Audience
from mmtopics._utils.files import real_path
from mmtopics.corpus import Corpus, Skipped
from mmtopics.corpus.names import union, without
from mmtopics.corpus.recipes import reading_in
from mmtopics.corpus.sharded import Documents, ShardedCorpus, audience_of, in_memory, shards
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.photos.archive.scores import KeptScores
from mmtopics.photos.datasets import class_folders
from mmtopics.photos.datasets.sources import read_source
from mmtopics.photos.features.recipes import extractor_for, recipe_of
from mmtopics.photos.item import Item, Source, split_moment
from mmtopics.photos.masks import mask_files
from mmtopics.photos.media.files import CHANGED, Snapshot
from mmtopics.photos.reading import corpora, describing
from mmtopics.readers.sources import Reading
from mmtopics.results import retrieval
from mmtopics.results.retrieval import Hit

if TYPE_CHECKING:
    from mmtopics.estimators.base import Estimator
    from mmtopics.estimators.labeller import Labeller
    from mmtopics.photos.archive.sidecar_writer import Change
    from mmtopics.results.outcome import Outcome


class Part(NamedTuple):
    """Some of a collection's documents, with the model's predictions for them."""

    # None where the data is a finished corpus.
    items: Sequence[Item] | None
    corpus: Corpus
    outcome: "Outcome"


def _audience_of(source: Documents | Source) -> Audience:
    if isinstance(source, Source):
        return Audience.of(item.path for item in source.items if os.path.exists(item.path))
    return audience_of(source)


class Collection:
    """A saved model and its data. `own` is the user's estimator, if the model needs their code."""

    def __init__(
        self,
        model_file: Path,
        data: Path,
        weights: str | None,
        reading: Reading,
        own: "Estimator | None" = None,
    ) -> None:
        self.model_file, self.data, self._own = model_file, data, own
        self._weights, self._reading = weights, reading
        # Scores are not cached for a user's own model, whose code can change while its file does
        # not.
        self._kept = KeptScores(model_file, data, cached=own is None)
        self.skipped: Sequence[Skipped] = ()
        self._scored = Snapshot(())

    @cached_property
    def model(self) -> "Estimator":
        """The saved model, loaded on first use."""
        from mmtopics._loading import load

        model: Estimator = load(self.model_file, model=self._own)
        self._kept.vocabulary = model.labels_, model.label_counts_
        self._kept.remembered = reading_in(model.features_)
        return model

    def labeller(self, verbose: bool = False) -> "Labeller":
        """The model, which must be of a kind that predicts labels."""
        from mmtopics.estimators.labeller import as_labeller

        self.model.verbose = verbose
        return as_labeller(self.model)

    def _read(self, *, labelled: bool = True, **forgotten: None) -> Documents | Source:
        """Read DATA as the model's own was read, apart from the `forgotten` options."""
        if self._kept.vocabulary is None:
            _ = self.model
        reading = self._reading._replace(remembered={**self._kept.remembered, **forgotten})
        return read_source(self.data, reading, labelled=labelled)

    @cached_property
    def source(self) -> Documents | Source:
        """The files that DATA lists, or the corpus if DATA is one already.

        Folder names count as labels only if the model knows one of them, or `--labels-from` asks
        for that. Otherwise they are probably dates or places.
        """
        source = self._read()
        if self._has_no_classes(source) and self._kept.remembered.get("labels_from"):
            source = self._read(labels_from=None)
        if isinstance(source, Source) and self._has_no_classes(source):
            bare = [item._replace(labels=item.accepted) for item in source.items]
            return source._replace(items=bare)
        return source

    def _has_no_classes(self, source: Documents | Source) -> bool:
        """Whether it is labelled, unasked, by folders of which the model knows none."""
        if self._reading.labels_from or not isinstance(source, Source):
            return False
        if source.kind != class_folders.KIND:
            return False
        names = union(*(without(item.labels, item.accepted) for item in source.items))
        return without(names, self.model.labels_) == names

    @cached_property
    def audience(self) -> Audience:
        """Who may read all the pictures, and so what is made from them."""
        return _audience_of(self.source)

    @property
    def _features(self) -> dict[str, Any]:
        return recipe_of(self.model.features_, self._weights)

    def documents(self) -> Documents:
        """All of DATA as a corpus, with the features that the model was trained on."""
        self.model.verbose = True
        return corpora.documents_of(self.data, self.source, self._features, verbose=True)

    def corpora(self) -> Iterator[Corpus]:
        """The same, a part at a time."""
        if not isinstance(source := self.source, Source):
            return shards(source)
        parts = corpora.parts_of(self.data, source, self._features, verbose=True)
        return (corpus for items, corpus in parts if items)

    def similar(self, like: Sequence[str], top: int) -> list[Hit]:
        """Rank the documents by their likeness to some others: ids in DATA, or picture files."""
        if not isinstance(source := self.source, Source):
            return self.model.similar(source, like, top)
        by_id = {item.id: item for item in source.items}
        examples = [by_id.get(name) or Item(name, Path(name), []) for name in like]
        if unknown := [item.id for item in examples if not os.path.isfile(item.path)]:
            raise InputError(f"{listing(unknown)} is no file, and no id in {self.data}")
        own = {real_path(item.path) for item in examples}
        same = {item.id for item in source.items if real_path(item.path) in own}
        wanted = corpora.documents_of(Path(like[0]), Source("", examples), self._features, False)
        documents = ShardedCorpus(self.corpora, None)
        hits = self.model.similar(documents, in_memory(wanted), top + len(same))
        return [hit for hit in hits if hit.id not in same][:top]

    def files(self, purpose: str) -> list[Item]:
        """The pictures and videos. For a finished corpus, an InputError names `purpose`."""
        if isinstance(self.source, Source):
            return self.source.items
        raise InputError(f"{purpose} needs pictures or videos; {self.data} is a finished corpus")

    def parts(self, *, items: bool = False, given: bool = False) -> Iterator[Part]:
        """Predict for each picture and whole clip, a part at a time, and cache the scores.

        With `items`, regions and tags are labelled too: from their documents' own labels if
        `given`.
        """
        source = self.source
        model = self.labeller(verbose=not isinstance(source, Source))
        if not isinstance(source, Source):
            for shard in shards(source):
                yield Part(None, shard, model.infer(shard, items=items, given_labels=given))
            return
        self._scored = Snapshot(item.path for item in source.items)
        self._kept.begin(self._scored)
        for own, corpus in corpora.parts_of(self.data, source, self._features, verbose=True):
            self.skipped = corpus.skipped
            if own:
                outcome = model.infer(corpus, items=items, given_labels=given)
                yield Part(own, corpus, outcome)
                self._kept.add(own, outcome.scores)
        self._kept.save(source.items, self.skipped)

    @cached_property
    def _mask_names(self) -> dict[str, str]:
        if isinstance(source := self.source, Source):
            return mask_files.file_names([item.id for item in source.items])
        return mask_files.file_names([name for shard in shards(source) for name in shard.ids])

    def write_masks(self, part: Part, folder: Path) -> None:
        """Write a mask for each picture of a part whose regions are labelled."""
        from mmtopics.photos.masks.refining import masks_of

        names, masks = [self._mask_names[one] for one in part.corpus.ids], masks_of(part.outcome)
        mask_files.write_masks(folder, names, part.corpus.paths or (), masks, self.audience)

    def is_as_scored(self, item: Item) -> bool:
        """Whether a file is still the one that `parts` read."""
        return self._scored.unchanged(item.path)

    def write_sidecars(
        self, suggestions: Mapping[str, Mapping[str, float]], adobe: bool, dry_run: bool
    ) -> Iterator["Change"]:
        """Write every file's decisions, and the suggestions from `parts` under its id."""
        from mmtopics.photos.archive.sidecar_writer import Change, SidecarWriter

        items = [item for item in self.files("--write-xmp") if item.span is None]
        hierarchies = self.model.hierarchy_, [t for item in items for t in item.trails]
        root = self.data if self.data.is_dir() else None
        writer = SidecarWriter(root, hierarchies, adobe=adobe, dry_run=dry_run)
        for item in items:
            if (suggested := suggestions.get(item.id, {})) and not self.is_as_scored(item):
                yield Change(item.id, "", "failed", CHANGED)
                suggested = {}
            yield from writer.write(item, suggested)

    def moments(
        self, files: Sequence[Item], seconds: float
    ) -> tuple[list[Item], Iterator[np.ndarray]]:
        """List the pictures and video segments with their scores, computing any not cached."""
        self._kept.begin(Snapshot(item.path for item in files))
        items = describing.as_segments(files, seconds)
        if lacking := self._kept.lacking(items):
            skipped: list[Skipped] = []
            model, extractor = self.labeller(), extractor_for(self._features)
            for own, corpus in describing.described(lacking, extractor, skipped, verbose=True):
                self._kept.add(own, model.label_scores(corpus))
            self._kept.save(items, skipped)
        return items, self._kept.rows(items)

    def search(self, query: str, top: int, seconds: float) -> list[Hit]:
        """Rank the files for a query. Among other files, a video gives only its best segment."""
        source = self._read(labelled=False)
        assert self._kept.vocabulary is not None
        columns = retrieval.columns_of(query, *self._kept.vocabulary, self._kept.remembered)
        if not isinstance(source, Source):
            self.source = source
            scored = ((part.corpus.ids, part.outcome.scores) for part in self.parts())
            return retrieval.best_hits(scored, columns, top)
        self.audience = _audience_of(source)
        items, rows = self.moments(source.items, seconds)
        scores = np.array([row[columns] for row in rows], float).reshape(-1, len(columns))
        read = ~np.isnan(scores[:, 0])
        ids = [item.id for item in items]
        if unread := list(compress(ids, ~read)):
            message = f"{counted(len(unread), 'file')} cannot be read: {listing(unread, 3)}"
            if not read.any():
                raise InputError(f"{self.data}: {message}; mmtopics inspect gives the reasons")
            warn(message)
        readable = list(compress(ids, read)), scores[read]
        hits = retrieval.best_hits([readable], list(range(len(columns))), None)
        best: dict[str, Hit] = {}
        for hit in hits:
            best.setdefault(split_moment(hit.id)[0] if len(source.items) > 1 else hit.id, hit)
        return list(best.values())[:top]

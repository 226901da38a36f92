"""The corpus: documents with labels and tags, whose regions each hold words or a vector."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Num
from scipy import sparse

from mmtopics._utils import html
from mmtopics.corpus.arrays import numbers, require_present
from mmtopics.corpus.counts import Counts
from mmtopics.corpus.extras import ExtraTables, checked_extras
from mmtopics.corpus.names import name_key
from mmtopics.corpus.order import common_index, require_order
from mmtopics.corpus.recipes import with_reading
from mmtopics.corpus.regions import optional_table, stack_boxes, stack_vectors, stack_words
from mmtopics.errors import InputError, listing

Names = Sequence[str] | None


class Skipped(NamedTuple):
    """An input that could not become a document.

    Attributes:
        id: The id that the document would have had, usually the file's relative path.
        reason: Why it was left out, in a few words.
    """

    id: str
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Documents that hold regions, labels and any number of tag-like modalities.

    Build one with `from_counts`, `from_regions` or `read_corpus`. `corpus[rows]` selects documents
    by a slice, row numbers or a mask.

    Rows are matched by position. A pandas table whose index shows another order than the
    documents' is refused, as is a missing number, whether it is NaN, null or masked.

    Attributes:
        ids: The name of each document.
        offsets: Document d owns rows `offsets[d]:offsets[d + 1]` of `regions`, `repeats` and
            `boxes`.
        regions: A row for each region: its word counts, its vector, or a bag of several vectors.
        repeats: How many identical regions each row stands for, so that a large count needs only
            one row. Only `LDA` makes fractions of them.
        labels: The documents × labels counts.
        tags: The documents × words counts of each tag-like modality, by its name.
        boxes: Each region's x, y, width and height, in pixels of the upright picture, or None.
        places: Each patch's column and row, then its mean colour (L*, a* and b*) and the standard
            deviation of its L*, or None.
        picture_vectors: A vector for the whole of each picture, which a classifier reads, or None.
        label_priors: M3LDA's ξ for each document, or None; see `with_label_priors`.
        codebook: The name of the codebook or the embedding that gives the regions their meaning,
            or None. A model refuses a corpus that has another than its own.
        recipe: The settings with which the vectors were extracted from pictures, and under
            "reading" how the table or folder was read, as JSON values. Or None.
        paths: The file of each document, or None if the documents were not read from files.
        skipped: The inputs that were left out, each with its reason.
        extras: Responses and covariates by name, as arrays of numbers, categories or dates.
        partial: Which documents may have more labels than `labels` gives them, or None if none
            may. In any other document, a label that is not given is absent.
        absent: The documents × labels that those documents are known not to have, or None.

    Examples:
        >>> from mmtopics import Corpus
        >>> corpus = Corpus.from_counts([[2, 0, 1], [0, 3, 0]], [["sky", "sea"], ["grass"]])
        >>> corpus
        <Corpus: 2 documents, 6 words from a vocabulary of 3, 3 labels>
        >>> corpus[1].labels.named_rows()
        [('grass',)]
    """

    ids: tuple[str, ...]
    offsets: Int[np.ndarray, " documents_plus_one"]
    regions: Counts | Float[np.ndarray, "regions *bag dimensions"]
    repeats: Num[np.ndarray, " regions"]
    labels: Counts
    tags: Mapping[str, Counts] = field(default_factory=dict)
    boxes: Int[np.ndarray, "regions 4"] | None = None
    places: Float[np.ndarray, "regions 6"] | None = None
    picture_vectors: Float[np.ndarray, "documents picture_dimensions"] | None = None
    label_priors: Float[np.ndarray, "documents labels"] | None = None
    codebook: str | None = None
    recipe: Mapping[str, Any] | None = None
    paths: tuple[Path, ...] | None = None
    skipped: tuple[Skipped, ...] = ()
    extras: ExtraTables = field(default_factory=dict)
    partial: Bool[np.ndarray, " documents"] | None = None
    absent: Counts | None = None
    # The pandas index that the documents came with, if any. Later tables are checked against it.
    _index: Any = None

    def __post_init__(self) -> None:
        lengths = {"ids": len(self.ids), "labels": len(self.labels)}
        lengths |= {name: len(counts) for name, counts in self.tags.items()}
        lengths |= {name: len(table) for name, table in self._tables().items()}
        lengths |= {f"extras[{name!r}]": len(table) for name, table in self.extras.items()}
        lengths |= {} if self.paths is None else {"paths": len(self.paths)}
        lengths |= {} if self.absent is None else {"absent": len(self.absent)}
        for what, length in lengths.items():
            if length != len(self):
                raise InputError(f"{what}: {length} rows for {len(self)} documents")

    @classmethod
    def from_counts(
        cls,
        visual: Any,
        labels: Any = None,
        tags: Any = None,
        *,
        picture_vectors: Any = None,
        ids: Names = None,
        visual_names: Names = None,
        label_names: Names = None,
        tag_names: Names | Mapping[str, Names] = None,
        codebook: str | None = None,
        extras: Any = None,
    ) -> "Corpus":
        """Make a corpus in which every visual token is a region of its own.

        Args:
            visual: Documents × vocabulary counts, as an array, a sparse matrix, or a data frame
                whose headings name the words. Or for each document a list of words, a dict of
                counts, or gensim's (id, count) pairs.
            labels: The labels, in any of those forms.
            tags: The tags, in any of those forms. A dict of them gives several modalities.
            picture_vectors: A vector for the whole of each picture, as documents × dimensions.
            ids: The name of each document. By default it is the row number, as text.
            visual_names: The name of each visual word, in the order of the columns. A gensim
                `Dictionary` or a scikit-learn `vocabulary_` will do.
            label_names: The name of each label, in the order of the columns.
            tag_names: The name of each tag, or a dict of such names for each modality.
            codebook: A name for the codebook that the visual words come from, so that a model can
                refuse words from another.
            extras: A data frame, or a dict of names and arrays, with one row for each document:
                responses to predict, and covariates. Each holds numbers, categories or dates.

        Returns:
            The corpus.

        Examples:
            >>> from mmtopics import Corpus
            >>> corpus = Corpus.from_counts([[2, 0], [1, 3]], labels=[["sky"], ["sea", "sky"]])
            >>> corpus.labels.words
            ('sea', 'sky')
            >>> corpus.region_totals().tolist()
            [2, 4]
        """
        ids = _listed(ids)
        index = common_index(
            visual=visual,
            labels=labels,
            tags=tags,
            picture_vectors=picture_vectors,
            ids=ids,
            extras=extras,
        )
        counts = Counts.of(visual, visual_names, "visual")
        return cls(
            offsets=counts.matrix.indptr.astype(np.int64),
            regions=Counts.of_ids(counts.matrix.indices, counts.n_words, counts.names),
            repeats=counts.matrix.data,
            picture_vectors=optional_table(picture_vectors, "picture_vectors"),
            codebook=codebook,
            extras=checked_extras(extras),
            _index=index,
            **_text(len(counts), ids, labels, label_names, tags, tag_names),
        )

    @classmethod
    def from_regions(
        cls,
        words: Sequence[Any] | None = None,
        labels: Any = None,
        tags: Any = None,
        *,
        vectors: Sequence[Any] | None = None,
        n_words: int | None = None,
        boxes: Sequence[Any] | None = None,
        picture_vectors: Any = None,
        ids: Names = None,
        visual_names: Names = None,
        label_names: Names = None,
        tag_names: Names | Mapping[str, Names] = None,
        codebook: str | None = None,
        extras: Any = None,
        paths: Sequence[str | os.PathLike[str]] | None = None,
    ) -> "Corpus":
        """Make a corpus from an array of regions for each document, as `words` or as `vectors`.

        Args:
            words: For each document, regions × vocabulary counts, or one word id for each region.
            labels: The labels, in any form that `from_counts` takes.
            tags: The tags, likewise. A dict of them gives several modalities.
            vectors: For each document, a regions × dimensions array. Give these or `words`.
                The columns of data frames are matched by their headings.
            n_words: The size of the visual vocabulary. Word ids need it, or else `visual_names`.
            boxes: For each document, regions × 4: x, y, width and height in pixels.
            picture_vectors: A vector for the whole of each picture, as documents × dimensions.
            ids: The name of each document. By default it is the row number, as text.
            visual_names: The name of each visual word, in the order of the columns.
            label_names: The name of each label, in the order of the columns.
            tag_names: The name of each tag, or a dict of such names for each modality.
            codebook: A name for the codebook or the embedding that the regions come from, so that a
                model can refuse those of another.
            extras: A data frame, or a dict of names and arrays, with one row for each document:
                responses to predict, and covariates. Each holds numbers, categories or dates.
            paths: The picture of each document, for the plots.

        Returns:
            The corpus.

        Examples:
            >>> from mmtopics import Corpus
            >>> vectors = [[[0.1, 0.9], [0.2, 0.7]], [[0.8, 0.3]]]
            >>> Corpus.from_regions(vectors=vectors, labels=[["sky"], ["grass"]])
            <Corpus: 2 documents, 3 regions of 2-d vectors, 2 labels>
        """
        ids = _listed(ids)
        index = common_index(
            words=words,
            vectors=vectors,
            labels=labels,
            tags=tags,
            boxes=boxes,
            picture_vectors=picture_vectors,
            ids=ids,
            extras=extras,
            paths=paths,
        )
        if isinstance(paths, str | os.PathLike):
            raise InputError("paths: give a list, with the picture of each document")
        regions: Counts | np.ndarray
        recipe = None
        if words is not None and vectors is None:
            lengths, regions = stack_words(words, n_words, visual_names)
        elif vectors is not None and words is None:
            lengths, regions, headings = stack_vectors(vectors)
            recipe = with_reading(None, {"feature_columns": headings}) if headings else None
        else:
            raise InputError("give the regions either as words or as vectors")
        return cls(
            offsets=_offsets(lengths),
            regions=regions,
            repeats=np.ones(len(regions), np.int64),
            boxes=None if boxes is None else stack_boxes(boxes, lengths),
            picture_vectors=optional_table(picture_vectors, "picture_vectors"),
            codebook=codebook,
            extras=checked_extras(extras),
            recipe=recipe,
            paths=None if paths is None else tuple(map(Path, paths)),
            _index=index,
            **_text(len(lengths), ids, labels, label_names, tags, tag_names),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int]:
        """The number of documents, as a tuple. With it, scikit-learn's tools can split a corpus."""
        return (len(self),)

    def __getitem__(self, rows: Any) -> "Corpus":
        if isinstance(rows, tuple) and rows[-1] is Ellipsis:  # As scikit-learn selects rows.
            rows = rows[0]
        if not isinstance(rows, int | slice | tuple | EllipsisType):
            rows = self._selection(rows)
        # Use row numbers as they are. Indexing a range as long as the corpus would make many small
        # batches slow.
        numbered = isinstance(rows, np.ndarray) and rows.dtype.kind == "i" and (rows >= 0).all()
        chosen = np.atleast_1d(rows if numbered else np.arange(len(self))[rows])
        lengths = self.offsets[chosen + 1] - self.offsets[chosen]
        offsets = _offsets(lengths)
        kept = np.repeat(self.offsets[chosen] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return replace(
            self,
            ids=tuple(self.ids[row] for row in chosen),
            paths=None if self.paths is None else tuple(self.paths[row] for row in chosen),
            labels=self.labels.take(chosen),
            absent=None if self.absent is None else self.absent.take(chosen),
            tags={name: counts.take(chosen) for name, counts in self.tags.items()},
            extras={name: table[chosen] for name, table in self.extras.items()},
            **{name: table[chosen] for name, table in self._tables().items()},
            **self._region_fields(kept, offsets),
            _index=None if self._index is None else self._index[chosen],
        )

    def _selection(self, rows: Any) -> np.ndarray:
        """A mask or row numbers, however they are held, as a plain array."""
        array = numbers(rows, "corpus[rows]")
        require_present(array, "corpus[rows]")
        if array.dtype == bool:
            require_order(self.ids, self._index, mask=rows)
        return array if array.size else array.astype(int)

    def __repr__(self) -> str:
        if not isinstance(self.regions, Counts):
            kind = f"regions of {self.regions.shape[-1]}-d vectors"
        elif self._items_called() == "words":
            kind = f"words from a vocabulary of {self.regions.n_words:,}"
        else:
            kind = f"regions of {self.regions.n_words:,} visual words"
        lists = [("labels", self.labels)] * bool(self.labels.n_words) + list(self.tags.items())
        words = "".join(f", {counts.n_words:,} {name}" for name, counts in lists)
        extras = f", extras {listing(list(self.extras))}" if self.extras else ""
        return f"<Corpus: {len(self):,} documents, {self.repeats.sum():,.0f} {kind}{words}{extras}>"

    def _repr_html_(self) -> str:
        return self._first_documents(repr(self))

    def _first_documents(self, caption: str) -> str:
        first = self[:5]
        lists = ({"labels": first.labels} if first.labels.n_words else {}) | dict(first.tags)
        words = (map("; ".join, own.named_rows()) for own in lists.values())
        headings = "id", self._items_called(), *lists
        rows = zip(first.ids, first.region_totals(), *words, strict=True)
        return html.table(caption.strip("<>"), headings, rows)

    @property
    def words(self) -> Counts:
        """The regions as regions × vocabulary counts."""
        if not isinstance(self.regions, Counts):
            raise InputError("these regions are vectors; a fitted model's encode() gives words")
        return self.regions

    def with_label_priors(self, priors: Any) -> "Corpus":
        """Give each document its own prior on its labels, which is M3LDA's ξ.

        Args:
            priors: Documents × the model's `labels_`. Each value is a count of imagined regions
                with that label, and adds to the model's own ξ. None removes the priors.

        Returns:
            The same documents with those priors.
        """
        require_order(self.ids, self._index, priors=priors)
        table = optional_table(priors, "label priors")
        if table is not None and (table < 0).any():
            raise InputError("label priors: none may be negative")
        return replace(self, label_priors=table)

    def with_extras(self, extras: Any) -> "Corpus":
        """Add a response to predict, or a covariate: a number, category or date for each document.

        Args:
            extras: A data frame, or a dict of names and arrays, with one row for each document in
                the corpus's order. A name that the corpus already has is replaced.

        Returns:
            The same documents with those extras too.

        Examples:
            >>> from mmtopics import Corpus
            >>> corpus = Corpus.from_counts([[2, 0], [0, 3]]).with_extras({"stars": [5, 1]})
            >>> corpus[1].extras
            {'stars': array([1])}
        """
        require_order(self.ids, self._index, extras=extras)
        both = {**self.extras, **checked_extras(extras)}
        return replace(self, extras=dict(sorted(both.items())))

    def with_unknown_labels(self, unknown: Any = True) -> "Corpus":
        """Say which labels nobody has judged, so that no model takes them for absent.

        Args:
            unknown: Documents × labels, in the order of `labels.words` or as a data frame with
                those headings: true where it is not known whether the label applies. A label that
                a document has is present whatever this says. One flag for each document marks all
                its other labels, and True says that the whole collection is only partly labelled.

        Returns:
            The same documents. Any earlier unknown labels are forgotten.

        Examples:
            >>> from mmtopics import Corpus
            >>> corpus = Corpus.from_counts([[2, 0], [0, 3]], [["cow"], ["grass"]])
            >>> corpus.with_unknown_labels([False, True]).unknown_labels().tolist()
            [[False, False], [True, False]]
        """
        shape, present = self.labels.matrix.shape, self.labels.matrix.astype(bool)
        require_order(self.ids, self._index, unknown=unknown)
        flags = unknown if sparse.issparse(unknown) else numbers(unknown, "unknown labels")
        if flags.ndim == 2:
            table = Counts.of(unknown, self.labels.names, "unknown labels")
            if table.matrix.shape != shape:
                raise InputError(f"unknown labels: shape {table.matrix.shape}, and not {shape}")
            is_open = table.presence() & ~present.toarray()
            partial = is_open.any(1)
            absent = Counts.of(partial[:, None] & ~is_open & ~present.toarray(), self.labels.names)
        else:
            require_present(flags, "unknown labels")
            if flags.dtype != bool or flags.shape not in ((), (len(self),)):
                raise InputError("unknown labels: give True, a flag for each document, or a table")
            partial, absent = np.broadcast_to(flags, len(self)).copy(), None
        return replace(self, partial=partial if partial.any() else None, absent=absent)

    def unknown_labels(self) -> Bool[np.ndarray, "documents labels"]:
        """Find the labels that are known neither to be present nor to be absent.

        Returns:
            Documents × labels, in the order of `labels.words`.
        """
        unknown = np.zeros(self.labels.matrix.shape, bool)
        if self.partial is not None:
            unknown[self.partial] = True
            unknown[self.labels.matrix.nonzero()] = unknown[self._absent_cells()] = False
        return unknown

    def _absent_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `absent`, with the columns that `labels` has for the same words."""
        if self.absent is None:
            return np.zeros(0, int), np.zeros(0, int)
        column_of = {name_key(word): column for column, word in enumerate(self.labels.words)}
        columns = np.array([column_of.get(name_key(word), -1) for word in self.absent.words], int)
        rows, own = self.absent.matrix.nonzero()
        return rows[columns[own] >= 0], columns[own][columns[own] >= 0]

    def _is_judged(self) -> Bool[np.ndarray, " documents"]:
        """Which documents have a label, or are known to lack one."""
        judged = self.labels.row_totals() > 0
        judged[self._absent_cells()[0]] = True
        return judged

    def _is_complete(self) -> Bool[np.ndarray, " documents"]:
        """Which documents have no unknown label."""
        return np.ones(len(self), bool) if self.partial is None else ~self.partial

    def _items_called(self) -> str:
        """What the documents hold: "regions", or "words" if nothing shows them to be pictures."""
        is_plain = isinstance(self.regions, Counts) and not self.codebook and self.boxes is None
        return "words" if is_plain and self._region_sizes().max(initial=0) <= 1 else "regions"

    def region_totals(self) -> Int[np.ndarray, " documents"]:
        """Count each document's regions.

        Returns:
            A count for each document. A row that stands for several regions counts as that many.
        """
        return np.asarray(np.diff(np.append(0, np.cumsum(self.repeats))[self.offsets]))

    def _region_sizes(self) -> Int[np.ndarray, " regions"]:
        """The number of tokens in each row of `regions`. A vector counts as one."""
        regions = self.regions
        return regions.row_totals() if isinstance(regions, Counts) else np.ones(len(regions), int)

    def _item_counts(self) -> list[Int[np.ndarray, " documents"]]:
        """Count what prediction reads in each document: regions, then tags of each modality."""
        return [self.region_totals(), *(counts.row_totals() for counts in self.tags.values())]

    def _item_totals(self) -> Int[np.ndarray, " documents"]:
        return np.asarray(np.sum(self._item_counts(), axis=0))

    def visual_counts(self) -> sparse.csr_array:
        """Pool the visual words of each document's regions. The regions must not be vectors.

        Returns:
            Documents × vocabulary counts, as a sparse matrix.
        """
        entries = self.repeats, np.arange(len(self.repeats)), self.offsets
        owners = sparse.csr_array(entries, shape=(len(self), len(self.repeats)))
        pooled = owners @ self.words.matrix
        pooled.sort_indices()
        return pooled

    def labelled(self) -> "Corpus":
        """Leave out the documents that have no label.

        Returns:
            The documents that have at least one, in the same order.
        """
        mask = self.labels.row_totals() > 0
        return self if mask.all() else self[mask]

    def _keep_regions(self, mask: np.ndarray) -> "Corpus":
        """The same documents with only the regions where `mask` is true."""
        if mask.all():
            return self
        offsets = _offsets(mask.astype(np.int64))[self.offsets]
        return replace(self, **self._region_fields(np.flatnonzero(mask), offsets))

    def _digest(self) -> str:
        """A hash of every number that training reads."""
        digest = hashlib.sha256("\0".join(self.extras).encode())
        text = self.labels, *self.tags.values(), *filter(None, [self.absent])
        tables = *self._tables().values(), *self.extras.values()
        for part in (self.offsets, self.repeats, self.regions, *text, *tables):
            if isinstance(part, Counts):
                matrix = part.matrix
                parts = matrix.shape, matrix.indptr, matrix.indices, matrix.data
                arrays = [np.asarray(each, np.int64) for each in parts]
            else:
                arrays = [np.array(part.shape), part]
            for array in arrays:
                digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()

    def _tables(self) -> dict[str, Any]:
        """The optional arrays that have a row for each document."""
        names = "picture_vectors", "label_priors", "partial"
        return {name: table for name in names if (table := getattr(self, name)) is not None}

    def _region_fields(self, kept: np.ndarray, offsets: np.ndarray) -> dict[str, Any]:
        regions = self.regions
        return {
            "offsets": offsets,
            "regions": regions.take(kept) if isinstance(regions, Counts) else regions[kept],
            "repeats": self.repeats[kept],
            "boxes": None if self.boxes is None else self.boxes[kept],
            "places": None if self.places is None else self.places[kept],
        }


def _offsets(lengths: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows_plus_one"]:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def _listed(ids: Any) -> Any:
    """The ids in a form that can be read twice."""
    return list(ids) if isinstance(ids, Iterator) else ids


def _text(
    n_documents: int,
    ids: Names,
    labels: Any,
    label_names: Names,
    tags: Any,
    tag_names: Names | Mapping[str, Names],
) -> dict[str, Any]:
    """The `ids`, `labels` and `tags` of a corpus, from the arguments of its constructors."""
    if sparse.issparse(tags) or not isinstance(tags, Mapping):
        tags = {} if tags is None else {"tags": tags}
    # A vocabulary's own dict has one word or one column for each key.
    is_by_modality = isinstance(tag_names, Mapping) and not any(
        map(np.isscalar, tag_names.values())
    )
    names: Any = tag_names if is_by_modality else dict.fromkeys(tags, tag_names)
    counts = Counts.empty(n_documents) if labels is None else labels
    return {
        "ids": tuple(map(str, range(n_documents) if ids is None else ids)),
        "labels": Counts.of(counts, label_names, "labels"),
        "tags": {name: Counts.of(tags[name], names.get(name), name) for name in sorted(tags)},
    }

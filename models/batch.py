"""Documents as the rectangular arrays that models and kernels read.

Padding has weight 0 and adds nothing to any density, bound or statistic.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import DictKey
from jaxtyping import Array, Float, Int
from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.extras import ExtraTables
from mmtopics.errors import InputError, listing

Data = Array | np.ndarray


class Words(NamedTuple):
    """Labels, tags, or regions that hold one visual word each.

    Attributes:
        ids: Documents × positions: each entry's number in its vocabulary. None asks a model to draw
            them.
        weights: Documents × positions: how many times each entry occurs. Padding has 0.
    """

    ids: Int[Data, "*documents width"] | None
    weights: Float[Data, "*documents width"]


class Bags(NamedTuple):
    """Regions that hold several visual words, all from one topic.

    Attributes:
        ids: Documents × positions × bag: the words of each region. None asks a model to draw them.
        counts: In the same shape, how many times the region holds each of those words.
        weights: Documents × positions: how many times each entry occurs. Padding has 0.
    """

    ids: Int[Data, "*documents width bag"] | None
    counts: Float[Data, "*documents width bag"]
    weights: Float[Data, "*documents width"]


class Vectors(NamedTuple):
    """Continuous regions, each Normal about its topic's mean with unit variance.

    Attributes:
        values: Documents × positions × dimensions. None asks a model to draw them.
        weights: Documents × positions: how many times each entry occurs. Padding has 0.
        places: Where each region lies in its picture, as in `Corpus.places`. No generative model
            reads them.
    """

    values: Float[Data, "*documents width dimensions"] | None
    weights: Float[Data, "*documents width"]
    places: Float[Data, "*documents width 6"] | None = None


Items = Words | Bags | Vectors


class MissingExtraError(InputError, KeyError):
    """A model or kernel asked for an extra that its documents lack."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes.


class Extras(dict[str, Any]):
    """A batch's extras by name: a dict that says what to do when one is missing."""

    def __missing__(self, name: str) -> NoReturn:
        others = listing(list(self)) or "none"
        raise MissingExtraError(
            f"the model reads the extra {name!r}, and the corpus has {others}; "
            f"give it as extras=, or read it from a table with --extra-column {name}"
        )


jax.tree_util.register_pytree_with_keys(
    Extras,
    lambda extras: ([(DictKey(n), extras[n]) for n in sorted(extras)], tuple(sorted(extras))),
    lambda names, values: Extras(zip(names, values, strict=True)),
)


class Batch(NamedTuple):
    """Some documents as rectangular arrays, with one row for each. `pad` makes one from a corpus.

    Attributes:
        regions: `Words`, `Bags` or `Vectors`.
        labels: The documents' labels. In prediction they all have weight 0.
        tags: One `Words` for each modality of tags.
        label_prior: Documents × labels: each document's own part of M3LDA's ξ, which only
            prediction reads.
        extras: The corpus's extras by name, each as documents × 1 × its own shape, like any site
            in the plate of documents.
        mask: For each row, 1 if it is a real document and 0 if it is padding. The library always
            fills it in. In a batch of your own, None means that every row is real.
    """

    regions: Items
    labels: Words
    tags: tuple[Words, ...] = ()
    label_prior: Float[Data, "*documents labels"] | None = None
    extras: Mapping[str, Any] = Extras()
    mask: Float[Data, "*documents"] | None = None


class Sizes(NamedTuple):
    """How many topics a model has, and how large its vocabularies are.

    Attributes:
        n_topics: K.
        n_visual_words: The size of the visual vocabulary. For continuous regions, their dimensions.
        n_labels: The size of the vocabulary of labels.
        n_tags: The size of each vocabulary of tags.
        n_text_topics: tr-mmLDA's L. None means the same as `n_topics`.
        n_background: M3LDA's background components, which every document may use.
    """

    n_topics: int
    n_visual_words: int
    n_labels: int
    n_tags: tuple[int, ...] = ()
    n_text_topics: int | None = None
    n_background: int = 0

    @classmethod
    def of(cls, corpus: Corpus, n_topics: int, n_text_topics: int | None = None) -> "Sizes":
        """Read the vocabularies' sizes from a corpus.

        Args:
            corpus: The documents that the model will see.
            n_topics: K.
            n_text_topics: tr-mmLDA's L.

        Returns:
            The sizes of a model for that corpus.
        """
        n_tags = tuple(counts.n_words for counts in corpus.tags.values())
        regions = corpus.regions
        n_columns = regions.n_words if isinstance(regions, Counts) else regions.shape[-1]
        return cls(n_topics, n_columns, corpus.labels.n_words, n_tags, n_text_topics)


def widths(corpus: Corpus, merge: bool = False) -> Int[np.ndarray, "documents fields"]:
    """The array widths that each document needs: regions, bag, labels, then each kind of tag.

    A bag width of 0 means that every region is a single word or a vector.
    """
    regions, bag = corpus.region_totals(), np.zeros(len(corpus), np.int64)
    if isinstance(words := corpus.regions, Counts):
        owner = np.repeat(np.arange(len(corpus)), np.diff(corpus.offsets))
        distinct = np.maximum(np.diff(words.matrix.indptr), 1)
        np.maximum.at(bag, owner, np.where(words.row_totals() == 1, 0, distinct))
        if merge:
            regions = np.where(bag, np.diff(corpus.offsets), np.diff(corpus.visual_counts().indptr))
    text = [
        np.diff(counts.matrix.indptr) if merge else counts.row_totals()
        for counts in (corpus.labels, *corpus.tags.values())
    ]
    return np.stack([regions, bag, *text], axis=1).astype(np.int64)


def pad(
    corpus: Corpus,
    *,
    merge: bool = False,
    rows: int | None = None,
    room: Int[np.ndarray, " fields"] | None = None,
) -> Batch:
    """Turn a corpus into one batch of rectangular arrays, by default no larger than it needs.

    Args:
        corpus: The documents.
        merge: Whether equal tokens of a document share one weighted entry. That suits a variational
            kernel, but a sampler needs an entry for every token.
        rows: The number of rows, if more than the documents. The extra rows are padding.
        room: The widths of the arrays: for regions, a region's bag (or 0 for no bags), labels, and
            each modality of tags. None fits them to the longest document.

    Returns:
        The batch.

    Examples:
        >>> from mmtopics import Corpus
        >>> from mmtopics.models import pad
        >>> corpus = Corpus.from_counts([[2, 1, 0], [0, 0, 1]], [[1, 0], [0, 1]])
        >>> pad(corpus).regions.weights.tolist()
        [[1.0, 1.0, 1.0], [1.0, 0.0, 0.0]]
        >>> pad(corpus, merge=True).regions.weights.tolist()
        [[2.0, 1.0], [1.0, 0.0]]
    """
    rows = len(corpus) if rows is None else rows
    if room is None:
        room = np.asarray(widths(corpus, merge).max(axis=0, initial=0))
        if merge and room[1]:  # Once one document needs bags, no document's regions are merged.
            room[0] = np.diff(corpus.offsets).max()
    n_regions, bag, *text_widths = map(int, room)
    labels, *tags = (
        _pad_words(counts.matrix, merge, rows, width)
        for counts, width in zip((corpus.labels, *corpus.tags.values()), text_widths, strict=True)
    )
    real = jnp.result_type(float)
    prior = None if corpus.label_priors is None else _more_rows(corpus.label_priors, rows, real)
    regions = _pad_regions(corpus, merge, rows, n_regions, bag)
    mask = _more_rows(np.ones(len(corpus)), rows, real)
    return Batch(regions, labels, tuple(tags), prior, pad_extras(corpus.extras, rows), mask)


def with_every_label(batch: Batch, n_labels: int) -> Batch:
    """The batch with each label once in every document."""
    shape = batch.regions.weights.shape[0], n_labels
    ids = jnp.broadcast_to(jnp.arange(n_labels, dtype=jnp.int32), shape)
    return batch._replace(labels=Words(ids, jnp.ones(shape)))


def pad_extras(extras: ExtraTables, rows: int) -> Extras:
    """A corpus's extras as a batch holds them. Padding is 0."""
    types = {"f": jnp.result_type(float), "i": np.int32}
    if uncoded := [name for name, own in extras.items() if own.dtype.kind not in types]:
        raise InputError(f"the extra {uncoded[0]!r} holds no numbers; use a fitted model's encode")
    return Extras({n: _more_rows(t, rows, types[t.dtype.kind])[:, None] for n, t in extras.items()})


def _more_rows(table: np.ndarray, rows: int, dtype: Any) -> np.ndarray:
    padded = np.zeros((rows, *table.shape[1:]), dtype)
    padded[: len(table)] = table
    return padded


def _pad_regions(corpus: Corpus, merge: bool, rows: int, width: int, bag: int) -> Items:
    """The regions as padded `Vectors`, `Words` or `Bags`, whichever the corpus holds."""
    if not isinstance(vectors := corpus.regions, Counts):
        every = np.arange(len(vectors))
        weights = _pad_rows(corpus.offsets, every, corpus.repeats, merge, rows, width).weights

        def filled(table: np.ndarray) -> np.ndarray:
            padded = np.zeros((*weights.shape, table.shape[1]), table.dtype)
            padded[weights > 0] = table
            return padded

        places = None if corpus.places is None else filled(corpus.places)
        return Vectors(filled(vectors), weights, places)
    words = corpus.words.matrix
    if merge and not bag:
        return _pad_words(corpus.visual_counts(), merge, rows, width)
    if not bag:
        return _pad_rows(corpus.offsets, words.indices, corpus.repeats, merge, rows, width)
    # Entry 0 is an empty bag, for the padding to point at.
    bags = np.arange(words.shape[0]) + 1
    entries, weights = _pad_rows(corpus.offsets, bags, corpus.repeats, merge, rows, width)
    offsets = np.concatenate([[0], words.indptr])
    ids, counts = _pad_rows(offsets, words.indices, words.data, True, words.shape[0] + 1, bag)
    return Bags(np.asarray(ids)[entries], counts[entries], weights)


def _pad_words(matrix: sparse.csr_array, merge: bool, rows: int, width: int) -> Words:
    return _pad_rows(matrix.indptr, matrix.indices, matrix.data, merge, rows, width)


def _pad_rows(
    offsets: np.ndarray, ids: np.ndarray, counts: np.ndarray, merge: bool, rows: int, width: int
) -> Words:
    """Turn ragged rows, given as in a CSR matrix, into arrays of `rows` × `width`."""
    if not merge:
        offsets = np.concatenate([[0], np.cumsum(counts)])[offsets]
        ids, counts = np.repeat(ids, counts), np.ones(1)
    lengths = np.pad(np.diff(offsets), (0, rows + 1 - len(offsets)))
    # NumPyro has no empty plate, so the least width is 1.
    filled = np.arange(max(width, 1)) < lengths[:, None]
    padded_ids = np.zeros(filled.shape, np.int32)
    weights = np.zeros(filled.shape, jnp.result_type(float))
    padded_ids[filled], weights[filled] = ids, counts
    return Words(padded_ids, weights)

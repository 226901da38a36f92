"""The headers and rows of the tables that `annotate` writes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mmtopics.cli import output
from mmtopics.metrics import best_labels
from mmtopics.photos.features.clips import first_frame_length
from mmtopics.photos.item import Item, split_moment

if TYPE_CHECKING:
    from mmtopics.photos.archive.collection import Part
    from mmtopics.results.ranking import Annotation

Rows = Iterator[tuple[Any, ...]]

LABELS = "id", "rank", "label", "score", "share"
REGIONS = "id", "x", "y", "width", "height", "label", "score"
TAGS = "id", "tag", "label", "score"
SEGMENTS = "id", "start", "end", "rank", "label", "score"


def labels(part: "Part", best: Sequence[Sequence["Annotation"]]) -> Rows:
    """The rows under `LABELS`: each document's best labels, ranked from 1."""
    for name, own in zip(part.corpus.ids, best, strict=True):
        yield from ((name, rank, *one) for rank, one in enumerate(own, 1))


def regions(part: "Part") -> Rows:
    """The rows under `REGIONS`: each region's box and label. A video gives its first frame."""
    items: Any = part.items or [None] * len(part.corpus)
    for name, item, own in zip(part.corpus.ids, items, part.outcome.regions(), strict=True):
        shown = own[: first_frame_length([r.box for r in own])] if item and item.is_video else own
        yield from ((name, *(r.box or ()), r.label, r.score) for r in shown)


def tags(part: "Part") -> Rows:
    """The rows under `TAGS`: the label that each tag stands for."""
    for name, own in zip(part.corpus.ids, part.outcome.tags(), strict=True):
        yield from ((name, one.tag, one.label, one.score) for one in own)


def segments(
    names: Sequence[str], items: Sequence[Item], scores: Iterable[np.ndarray], top: int
) -> Rows:
    """The rows under `SEGMENTS`: the `top` labels of each video segment that could be read."""
    for item, own in zip(items, scores, strict=True):
        if item.span and own[0] >= 0:
            best = best_labels(own[None], top)[0]
            name, times = split_moment(item.id)[0], output.times(item.span)
            yield from ((name, *times, n, names[j], float(own[j])) for n, j in enumerate(best, 1))

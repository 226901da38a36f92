"""From the labels of a picture's regions to a label for each of its pixels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.photos.features import edges
from mmtopics.photos.features.clips import first_frame_length, frame_times
from mmtopics.photos.features.pictures import Picture, read_preview
from mmtopics.photos.item import split_moment
from mmtopics.photos.masks.mask_files import BACKGROUND, Mask
from mmtopics.photos.media import video
from mmtopics.photos.media.files import is_video
from mmtopics.photos.media.parallel import map_pictures
from mmtopics.results.outcome import Outcome

# Pictures that are refined at once, and so held in memory.
_BATCH = 32


class Maps(NamedTuple):
    """One picture's probabilities at the working size, for the labels that win any region."""

    # Each is a column of `Outcome.item_names`.
    labels: Int[np.ndarray, " choices"]
    chances: edges.Maps
    # Where its regions lie in `chances`, and the picture's own width and height.
    corners: edges.Boxes
    size: tuple[int, int]


def maps_on(
    outcome: Outcome, row: int, pixels: UInt8[np.ndarray, "height width 3"], size: tuple[int, int]
) -> Maps:
    """Refine a document's regions on a small copy of its picture. A video gives its first frame."""
    assert outcome.corpus.boxes is not None
    first, last = outcome.corpus.offsets[row : row + 2]
    boxes = outcome.corpus.boxes[first:last]
    if _is_video(outcome, row):
        boxes = boxes[: first_frame_length(boxes.tolist())]
    rows = slice(first, first + len(boxes))
    best = TopLabels(*(each[rows] for each in outcome.unrefined or outcome.items[0]))
    if not len(best.labels):
        raise InputError("it has no regions")
    labels, at = np.unique(best.labels[:, 0]), edges.corners(boxes, size, pixels.shape)
    chances = np.stack([best.evidence(label) for label in labels.tolist()], axis=1)
    return Maps(labels, edges.refined(edges.painted(chances, at, pixels.shape), pixels), at, size)


def _is_video(outcome: Outcome, row: int) -> bool:
    return outcome.corpus.paths is not None and is_video(outcome.corpus.paths[row])


def _each_picture(outcome: Outcome, rows: Sequence[int]) -> Iterator[Maps | str]:
    """The maps of these documents, or the reason that a picture cannot be read."""
    paths = outcome.corpus.paths or ()

    def one(row: int) -> Maps:
        picture: Picture = paths[row]
        if _is_video(outcome, row):
            span = split_moment(outcome.corpus.ids[row])[1] or (0, video.duration(paths[row]))
            picture = video.read_frame(paths[row], frame_times(*span)[0])
        pixels, width, height = read_preview(picture, edges.LONGEST_SIDE)
        return maps_on(outcome, row, pixels, (width, height))

    for start in range(0, len(rows), _BATCH):
        yield from map_pictures(one, rows[start : start + _BATCH])


def masks_of(outcome: Outcome) -> Iterator[Mask]:
    """Yield each document's mask, from an outcome whose regions are labelled."""
    corpus, classes = outcome.corpus, (BACKGROUND, *outcome.labels.words)
    if corpus.paths is None or corpus.boxes is None:
        raise InputError("masks need a corpus that has the paths of its pictures, and boxes")
    dtype = np.min_scalar_type(len(classes))
    for name, maps in zip(corpus.ids, _each_picture(outcome, range(len(corpus))), strict=True):
        if isinstance(maps, str):
            raise InputError(f"no mask can be made for {name!r}: {maps}")
        numbers = ((maps.labels + 1) % len(classes) + 1).astype(dtype)
        yield Mask(numbers[edges.best_at(maps.chances, maps.size)], classes)


def with_refined_regions(outcome: Outcome) -> Outcome:
    """Give each region of a picture the label that most of its pixels get in the mask."""
    corpus = outcome.corpus
    if corpus.paths is None or corpus.boxes is None:
        return outcome
    with_regions = np.flatnonzero(np.diff(corpus.offsets)).tolist()
    rows = [row for row in with_regions if not _is_video(outcome, row)]
    found, unread = TopLabels(*map(np.copy, outcome.items[0])), []
    for row, maps in zip(rows, _each_picture(outcome, rows), strict=True):
        if isinstance(maps, str):
            unread.append(corpus.ids[row])
            continue
        won = maps.chances.argmax(0) == np.arange(len(maps.labels))[:, None, None]
        # Half of a score is the mask's share of the box, and half how sure the model is there.
        share, sureness = (edges.box_means(each, maps.corners) for each in (won, maps.chances))
        chances = (share + sureness) / 2
        order = np.argsort(-chances, axis=1, kind="stable")
        own = slice(*corpus.offsets[row : row + 2])
        found.labels[own, : len(maps.labels)], found.chances[own] = maps.labels[order], 0
        found.chances[own, : len(maps.labels)] = np.take_along_axis(chances, order, 1)
    if unread:
        warn(
            f"{counted(len(unread), 'picture')} cannot be read, so their regions' labels are not "
            f"refined: {listing(unread, 3)}"
        )
    return outcome._replace(items=[found, *outcome.items[1:]], unrefined=outcome.items[0])

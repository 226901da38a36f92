"""Choosing the frames that represent a video, and joining their regions into one document."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from mmtopics.errors import InputError
from mmtopics.photos.cache import remembered
from mmtopics.photos.features.extractor import Regions
from mmtopics.photos.media.video import duration

FRAMES_OF_A_CLIP, MAX_SEGMENTS = 8, 1000
SEGMENT_SECONDS = 2.0
# Far enough apart that no score spreads from one frame's patches to another's.
_COLUMNS_BETWEEN_FRAMES = 200


def durations(paths: Sequence[Path]) -> list[float | str]:
    """Each video's length in seconds, or the reason that it is unreadable."""
    return remembered("duration", paths, duration)


def segments(start: float, end: float, seconds: float) -> list[tuple[float, float]]:
    """Cut a time span into segments of `seconds` each, as pairs of start and end.

    A short remainder joins the last segment. A long video gets longer segments, so that it has at
    most `MAX_SEGMENTS`.
    """
    if not 0.01 <= seconds < math.inf:
        raise InputError(f"a segment must last 0.01 seconds or more, not {seconds}")
    seconds = max(seconds, (end - start) / MAX_SEGMENTS)
    starts = [round(start + n * seconds, 3) for n in range(max(round((end - start) / seconds), 1))]
    return list(zip(starts, [*starts[1:], round(end, 3)], strict=True))


def frame_times(start: float, end: float) -> list[float]:
    """The times of evenly spaced frames, about `SEGMENT_SECONDS` apart, the middle one first.

    There are at most `FRAMES_OF_A_CLIP`.
    """
    count = min(max(round((end - start) / SEGMENT_SECONDS), 1), FRAMES_OF_A_CLIP)
    times = [round(start + (n + 0.5) * (end - start) / count, 3) for n in range(count)]
    return [times.pop(count // 2), *times]


def joined(frames: Sequence[Regions]) -> Regions:
    """Join the frames' regions into one document, and average their picture vectors."""
    if len(frames) == 1:
        return frames[0]
    vectors, boxes, wholes, places = zip(*frames, strict=True)
    shift = np.eye(6, dtype=np.float16)[0] * _COLUMNS_BETWEEN_FRAMES
    return Regions(
        np.concatenate(vectors),
        np.concatenate(boxes),
        None if wholes[0] is None else np.asarray(np.mean(wholes, axis=0), np.float16),
        None if places[0] is None else np.vstack([own + n * shift for n, own in enumerate(places)]),
    )


def frames_of(places: np.ndarray) -> list[slice]:
    """Which of a document's regions belong to each of its frames. A picture has one."""
    starts = np.flatnonzero((places[:, 1] == 0) & (places[:, 0] % _COLUMNS_BETWEEN_FRAMES == 0))
    return [slice(*pair) for pair in pairwise(sorted({0, *starts.tolist(), len(places)}))]


def first_frame_length(boxes: Sequence[Sequence[int] | None]) -> int:
    """How many of a document's regions belong to its first frame: all, for a picture."""
    return next((n for n, box in enumerate(boxes) if n and box and not any(box[:2])), len(boxes))

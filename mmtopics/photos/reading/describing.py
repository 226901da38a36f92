"""From a list of pictures and videos to a corpus, a part at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from mmtopics._utils.progress import progress
from mmtopics.corpus import Corpus, Counts, Skipped
from mmtopics.corpus.extras import checked_extras
from mmtopics.photos.features import clips
from mmtopics.photos.features.extraction import describe_all
from mmtopics.photos.features.extractor import Extractor, Regions
from mmtopics.photos.features.pictures import Still
from mmtopics.photos.item import Item, moment_id, split_moment

_PART = 512


def as_segments(items: Sequence[Item], seconds: float) -> list[Item]:
    """Replace each video by its segments, which keep its words. An unreadable one is left whole."""
    found = []
    for item, span in zip(items, _spans(items), strict=True):
        if not isinstance(span, tuple):
            found.append(item)
            continue
        name, spans = split_moment(item.id)[0], clips.segments(*span, seconds)
        found += [item._replace(id=moment_id(name, own), span=own) for own in spans]
    return found


def stills_of(items: Sequence[Item]) -> list[list[Still] | str]:
    """For each item, its picture or chosen video frames, or the reason that it is unreadable."""
    return [
        span
        if isinstance(span, str)
        else [Still(item.path, time) for time in (clips.frame_times(*span) if span else [None])]
        for item, span in zip(items, _spans(items), strict=True)
    ]


def _spans(items: Sequence[Item]) -> Iterator[tuple[float, float] | str | None]:
    """For each item, a video's start and end, a reason that it has none, or None for a picture."""
    lengths = iter(clips.durations([item.path for item in items if item.is_video]))
    for item in items:
        length = next(lengths) if item.is_video else None
        if length is None or isinstance(length, str):
            yield length
            continue
        start, end = item.span or (0.0, length)
        inside = start < min(end, length)
        yield (start, min(end, length)) if inside else f"no such time in its {length:g} seconds"


def described(
    items: Sequence[Item], extractor: Extractor, skipped: list[Skipped], verbose: bool
) -> Iterator[tuple[list[Item], Corpus]]:
    """Extract the items' features, and yield them in parts that share their vocabularies.

    Each part comes with its items. Unreadable items are added to `skipped`.
    """
    labels, tags = words_of(items)
    stills, kept = stills_of(items), {}
    every = list(chain.from_iterable(own for own in stills if not isinstance(own, str)))
    results = describe_all(extractor, every)
    with progress("describing pictures", len(items), shown=verbose) as report:
        for row, own in enumerate(stills):
            found = [own] if isinstance(own, str) else list(islice(results, len(own)))
            # A truncated video still has its earlier frames.
            if frames := [one for one in found if isinstance(one, Regions)]:
                kept[row] = clips.joined(frames)
            else:
                skipped.append(Skipped(items[row].id, str(found[0])))
            report(row + 1)
            if kept and (len(kept) == _PART or row + 1 == len(items)):
                part = [items[row] for row in kept]
                yield part, _corpus(part, kept, labels, tags, extractor)
                kept = {}


def _corpus(
    items: list[Item],
    regions: dict[int, Regions],
    labels: Counts,
    tags: Counts | None,
    extractor: Extractor,
) -> Corpus:
    """Join described pictures into a corpus. The keys of `regions` are their rows in `labels`."""
    rows = np.array(list(regions))
    vectors, boxes, wholes, places = zip(*regions.values(), strict=True)
    partial = np.array([item.is_partial for item in items])
    refused = [item.refused for item in items]
    extras = {name: [(one.extras or {})[name] for one in items] for name in items[0].extras or ()}
    return Corpus(
        ids=tuple(item.id for item in items),
        offsets=np.cumsum([0, *map(len, boxes)]),
        regions=np.concatenate(vectors),
        repeats=np.ones(sum(map(len, boxes)), np.int64),
        labels=labels.take(rows),
        tags={} if tags is None else {"tags": tags.take(rows)},
        boxes=np.concatenate(boxes),
        places=None if places[0] is None else np.concatenate(places),
        picture_vectors=None if wholes[0] is None else np.stack(wholes),
        codebook=extractor.recipe.get("embedding"),
        recipe=extractor.recipe,
        paths=tuple(item.path for item in items),
        partial=partial if partial.any() else None,
        absent=Counts.of(refused, what="labels") if any(refused) else None,
        extras=checked_extras(extras),
    )


def words_of(items: Sequence[Item]) -> tuple[Counts, Counts | None]:
    """Count the items' labels and tags. The tags are None if the source has no place for any."""
    labels = Counts.of([item.labels for item in items], what="labels")
    if all(item.tags is None for item in items):
        return labels, None
    return labels, Counts.of([item.tags or [] for item in items], what="tags")

"""Running an extractor over many pictures, and reusing the results that the cache holds."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from mmtopics.corpus.recipes import identity
from mmtopics.photos import cache
from mmtopics.photos.features.extractor import Extractor, Regions
from mmtopics.photos.features.pictures import Still
from mmtopics.photos.media.files import Snapshot

# An interrupted run loses the work on at most this many pictures.
_BLOCK = 128


class _Missing(NamedTuple):
    entry: Path
    prepared: Any


def describe_all(extractor: Extractor, stills: Sequence[Still]) -> Iterator[Regions | str]:
    """Yield each still's regions in order, or the reason that it is unreadable."""
    settings = hashlib.sha256(identity(extractor.recipe).encode()).hexdigest()

    def fetch(before: Snapshot, still: Still, entry: Path) -> Regions | _Missing:
        if extractor.is_cached and (arrays := cache.load(entry)):
            return Regions(**safetensors.numpy.load(arrays))
        prepared = extractor.prepare(still.opened())
        before.require_unchanged(still.path)
        return _Missing(entry, prepared)

    for start in range(0, len(stills), _BLOCK):
        block = stills[start : start + _BLOCK]
        before = Snapshot(still.path for still in block)
        name = f"{extractor.name}-{settings[:16]}"
        found = cache.map_entries(name, block, partial(fetch, before))
        missing = [one.prepared for one in found if isinstance(one, _Missing)]
        fresh = iter(extractor.finish(missing) if missing else ())
        keep = _kept if extractor.is_cached else lambda _, regions: regions
        yield from [
            keep(one.entry, next(fresh)) if isinstance(one, _Missing) else one for one in found
        ]


def _kept(entry: Path, regions: Regions) -> Regions:
    # safetensors scrambles an array that is not in C order.
    ordered = {name: a.copy("C") for name, a in regions._asdict().items() if a is not None}
    cache.store(entry, [safetensors.numpy.save(ordered)])
    return regions

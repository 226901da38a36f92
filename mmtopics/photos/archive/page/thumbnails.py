"""Small WebP pictures, which are cached so that a photograph is decoded for them only once."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from mmtopics.photos import cache
from mmtopics.photos.features.pictures import Still, read_preview
from mmtopics.photos.media.identity import Snapshot
from mmtopics.photos.media.parallel import map_pictures

LONGEST, _QUALITY = 320, 55


def thumbnails(wanted: Sequence[Still | str]) -> list[bytes]:
    """Each still as WebP bytes. They are empty if it is unreadable, or is an error's text."""
    stills = [still for still in wanted if isinstance(still, Still)]
    before = Snapshot(still.path for still in stills)

    def one(job: tuple[Still, Path | str]) -> bytes | str:
        still, entry = job
        if isinstance(entry, str):
            return entry
        if (content := cache.load(entry)) is None:
            pixels = read_preview(still.opened(), LONGEST)[0]
            before.require_unchanged(still.path)
            Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", quality=_QUALITY, method=2)
            cache.store(entry, [content := file.getvalue()])
        return content

    jobs = list(zip(stills, cache.entries(f"thumbnails-{LONGEST}", stills), strict=True))
    made = dict(zip(stills, map_pictures(one, jobs), strict=True))
    found = (made[still] if isinstance(still, Still) else still for still in wanted)
    return [content if isinstance(content, bytes) else b"" for content in found]

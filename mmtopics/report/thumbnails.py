"""Small WebP pictures, which are cached so that a photograph is decoded for them only once."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from mmtopics.features import cache
from mmtopics.features.cache import Still
from mmtopics.features.parallel import map_pictures
from mmtopics.features.pictures import read_preview

LONGEST, _QUALITY = 320, 55


def thumbnails(stills: Sequence[Still]) -> list[bytes]:
    """Empty for a file that can no longer be read."""

    def one(job: tuple[Still, Path | str]) -> bytes | str:
        still, entry = job
        if isinstance(entry, str):
            return entry
        if (content := cache.load(entry)) is None:
            pixels = read_preview(still.opened(), LONGEST)[0]
            Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", quality=_QUALITY, method=2)
            cache.store(entry, content := file.getvalue())
        return content

    jobs = list(zip(stills, cache.entries(f"thumbnails-{LONGEST}", stills), strict=True))
    return [found if isinstance(found, bytes) else b"" for found in map_pictures(one, jobs)]

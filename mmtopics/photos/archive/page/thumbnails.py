"""Small WebP pictures, which are cached so that a photograph is decoded for them only once.

The browser also knows a picture again by its thumbnail, after it is moved, renamed or rotated.
"""

import base64
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mmtopics.photos import cache
from mmtopics.photos.features.pictures import Still, read_preview
from mmtopics.photos.item import Item, moment_id
from mmtopics.photos.media.files import Snapshot

LONGEST, _QUALITY = 320, 55
_DIGITS, _CELLS = 12, 3


def thumbnails(wanted: Sequence[Still | str]) -> list[bytes]:
    """Each still as WebP bytes. They are empty if it is unreadable, or is an error's text."""
    stills = [still for still in wanted if isinstance(still, Still)]
    before = Snapshot(still.path for still in stills)

    def one(still: Still, entry: Path) -> bytes:
        if (content := cache.load(entry)) is None:
            pixels = read_preview(still.opened(), LONGEST)[0]
            before.require_unchanged(still.path)
            Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", quality=_QUALITY, method=2)
            cache.store(entry, [content := file.getvalue()])
        return content

    found = zip(stills, cache.map_entries(f"thumbnails-{LONGEST}", stills, one), strict=True)
    made: dict[Still | str, bytes] = {still: own for still, own in found if isinstance(own, bytes)}
    return [made.get(still, b"") for still in wanted]


def marks_of(item: Item, sha256: str, thumbnail: bytes) -> dict[str, str]:
    """The fields of a picture's record that following.js reads."""
    return {
        # A camera reuses names, and the browser must not take an old picture's decisions.
        "key": f"{item.id} {hashlib.sha256(thumbnail).hexdigest()[:_DIGITS]}",
        "bytes": moment_id(sha256[:_DIGITS], item.span) if item.span else sha256[:_DIGITS],
        "look": _look(thumbnail) if thumbnail else "",
    }


def _look(thumbnail: bytes) -> str:
    """The colours of a coarse grid, sorted so that turning or flipping the picture keeps them."""
    picture = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    cells = np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BILINEAR))
    return base64.b64encode(np.sort(cells.reshape(-1, 3), axis=0).tobytes()).decode()

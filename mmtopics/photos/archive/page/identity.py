"""The marks by which the browser knows a picture again, after it is moved, renamed or rotated."""

import base64
import hashlib
import io

import numpy as np
from PIL import Image

from mmtopics.photos.item import Item, moment_id

_DIGITS, _CELLS = 12, 3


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

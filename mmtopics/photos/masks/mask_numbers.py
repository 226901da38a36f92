"""Whether masks number their classes from 1 as ours do, or from 0 as PASCAL VOC and LabelMe do.

No file states it, and the list of classes may be the same either way.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtopics.corpus.names import among
from mmtopics.errors import warn
from mmtopics.photos.masks.mask_files import BACKGROUND, is_ours, values_of

_VOCS_VOID = 255


class Numbering(NamedTuple):
    """The classes, the number that the first has in the files, and any other number for void."""

    classes: list[str]
    first: int = 1
    void: int | None = None


def numbering_of(
    folder: Path, ids: Sequence[str], labels: Sequence[Sequence[str]], listed: list[str]
) -> Numbering:
    """Choose the numbering under which the masks show more of their pictures' own `labels`.

    Where those do not decide, a list that begins with the background counts from 0 if there is
    another sign of that.
    """
    classes = [
        BACKGROUND if one.strip("_").lower() == BACKGROUND and "_" in one else one for one in listed
    ]
    seen, agreeing = set[int](), [0, 0]
    for own, (path, mask) in zip(labels, values_of(folder, ids), strict=True):
        if is_ours(path):
            return Numbering(classes)
        seen.update(values := np.unique(mask).tolist())
        for first in (0, 1):
            shown = [classes[n - first] for n in values if 0 < n < len(classes) + first]
            agreeing[first] += len(among(shown, own))
    # In masks of only black and white, 255 is not void.
    has_void = _VOCS_VOID in seen and len(classes) < _VOCS_VOID and len(seen - {0}) > 1
    void = _VOCS_VOID if has_void else None
    if agreeing[0] != agreeing[1]:
        is_from_0 = agreeing[0] > agreeing[1]
    else:
        may_be = bool(among(classes[:1], [BACKGROUND])) and len(classes) not in seen
        is_from_0 = may_be and (has_void or classes[0] != listed[0] or 1 not in seen)
        if may_be and not is_from_0 and 0 in seen:
            warn(
                f"{folder}: the masks are taken to be numbered from 1, with 0 as void; if 0 is "
                "the background, call it _background_ in the list of classes"
            )
    if is_from_0:
        return Numbering(classes, 0, void)
    if has_void and not among(classes, [BACKGROUND]):  # VOC's twenty names leave out class 0.
        return Numbering([BACKGROUND, *classes], 0, void)
    return Numbering(classes, 1, void)

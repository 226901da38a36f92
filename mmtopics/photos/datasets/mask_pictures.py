"""Telling masks from the photographs that lie around them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmtopics.photos.cache import remembered
from mmtopics.photos.item import relative_id
from mmtopics.photos.masks.mask_files import is_ours
from mmtopics.photos.media import files, images

# PASCAL VOC's folders, which LabelMe and CVAT copy. LabelMe adds photographs with the masks on top.
_OF_VOC = re.compile(
    r"(^|/)((segmentation(class|object)\w*|annotationsvisualization)/|segmentation/[^/]+\.png$)",
    re.IGNORECASE,
)
# Such a word only raises the question, since a photograph may show a mask. `label_3` is a class.
_HINT = re.compile(
    r"(?<![a-z])(masks?|label(s|ids)?(?![ _-]*\d)|ann(ot(ation)?s?)?|seg(s|mentations?)?"
    r"|gt(fine|coarse)?|ground.?truth|trimaps?|scribbles|panoptic|semantic)(?![a-z])",
    re.IGNORECASE,
)
_SAMPLE = 256


def masks_among(
    paths: Sequence[Path], root: Path, photographs: Iterable[Path] = ()
) -> dict[Path, bool]:
    """The masks among the pictures below a folder, and whether each is one beyond doubt.

    Their names are compared with each other's, and with those of any known `photographs`.
    """
    names = {path: relative_id(path, root) for path in paths if not files.is_video(path)}
    pngs = {path for path in names if path.suffix.lower() == ".png"}
    certain = {p for p in names if _OF_VOC.search(names[p]) or (p in pngs and is_ours(p))}
    # A word that every name has, as in `segmentation_data/images`, sets none apart.
    hints = {path: len(_HINT.findall(name)) for path, name in names.items()}
    known = (len(_HINT.findall(relative_id(path, root))) for path in photographs)
    fewest = min((*hints.values(), *known), default=0)
    named = {path for path in names if hints[path] > fewest}
    jpegs = defaultdict(list)
    for path in names:
        if path.suffix.lower() in (".jpg", ".jpeg"):
            jpegs[path.stem].append(path)
    paired = {path: jpegs[path.stem] for path in pngs - named if path.stem in jpegs}
    looks = _looks_of((named | paired.keys()) - certain)
    flat = {path for path, own in looks.items() if own.is_flat}
    # Without such a name, it must be a table of numbers as large as the JPEG that it is named for.
    numbered = {path for path in flat - named if looks[path].has_one_band}
    looks |= _looks_of({jpeg for path in numbered for jpeg in paired[path]})
    fitting = {p for p in numbered if any(looks[p].sides == looks[j].sides for j in paired[p])}
    return {path: path in certain for path in certain | (flat & named) | fitting}


class _Looks(NamedTuple):
    is_flat: bool = False
    has_one_band: bool = False
    sides: Sequence[int] = ()


def _looks_of(wanted: set[Path]) -> dict[Path, _Looks]:
    paths = sorted(wanted)
    pairs = zip(paths, remembered("mask", paths, _looks), strict=True)
    return {path: _Looks() if isinstance(own, str) else _Looks(*own) for path, own in pairs}


def _looks(path: Path) -> _Looks:
    """A mask has few colours, in flat areas."""
    with images.decoded(path, lambda *_: (_SAMPLE, _SAMPLE)) as (image, _, size):
        small = min(image.width, _SAMPLE), min(image.height, _SAMPLE)
        sample = image.resize(small, Image.Resampling.NEAREST)
    pixels = np.atleast_3d(np.asarray(sample))
    has_few_colours = pixels.shape[2] == 1 or sample.getcolors(256) is not None
    steps = (np.diff(pixels, axis=axis).any(2).sum() for axis in (0, 1))
    is_flat = has_few_colours and max(steps) <= small[0] * small[1] / 4
    return _Looks(bool(is_flat), pixels.shape[2] == 1, sorted(size))

"""Spreading regions' probabilities over a picture's pixels, so that they follow its edges.

This is pixel-adaptive mask refinement (Araslanov and Roth 2020), at a small working size.
"""

import numpy as np
from jaxtyping import Float, Int, UInt8

# A larger picture is refined at this many pixels a side, which is about nine for each patch.
LONGEST_SIDE = 160
_STEPS = 5
_SHIFTS = [(n * y, n * x) for n in (1, 2, 4, 8) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
_MARGIN = 8
# A neighbour counts for less by a factor of e for each such distance in L*a*b* colour.
_COLOUR_REACH = 3.0

Maps = Float[np.ndarray, "choices height width"]
Boxes = Int[np.ndarray, "regions 4"]


def corners(boxes: Boxes, size: tuple[int, int], shape: tuple[int, ...]) -> Boxes:
    """Each box's left, top, right and bottom, when a picture of `size` is shown in this shape."""
    limits = np.array(shape[1::-1])
    starts = np.rint(boxes[:, :2] * limits / size).clip(0, limits - 1)
    ends = np.rint((boxes[:, :2] + boxes[:, 2:]) * limits / size).clip(starts + 1, limits)
    return np.hstack([starts, ends]).astype(int)


def painted(
    chances: Float[np.ndarray, "regions choices"], at: Boxes, shape: tuple[int, ...]
) -> Maps:
    """Interpolate between the boxes' centres. Pixels far from every box are left at 0."""
    import cv2

    sums = np.zeros((chances.shape[1] + 1, *shape[:2]), np.float32)
    with_ones = np.pad(chances, ((0, 0), (0, 1)), constant_values=1)
    for (left, top, right, bottom), own in zip(at, with_ones, strict=True):
        sums[:, top:bottom, left:right] += own[:, None, None]
    # An odd window has a centre, so it shifts nothing.
    window = tuple(int(side) | 1 for side in np.median(at[:, 2:] - at[:, :2], axis=0))
    sums = np.stack([cv2.blur(own, window) for own in sums]).clip(0)
    return np.asarray(sums[:-1] / np.maximum(sums[-1], 1e-3))


def refined(maps: Maps, pixels: UInt8[np.ndarray, "height width 3"]) -> Maps:
    """Average each pixel with its neighbours of like colour, several times."""
    import cv2

    if len(maps) == 1:
        return maps
    height, width, _ = pixels.shape

    def neighbours(planes: Maps) -> list[Maps]:
        padded = np.pad(planes, ((0, 0), (_MARGIN,) * 2, (_MARGIN,) * 2), "edge")
        return [padded[:, _MARGIN + y :, _MARGIN + x :][:, :height, :width] for y, x in _SHIFTS]

    lab = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Lab).transpose(2, 0, 1).copy()
    gaps = np.stack([np.sqrt(np.square(own - lab).sum(0)) for own in neighbours(lab)])
    ties = np.exp(-gaps / _COLOUR_REACH) + 1e-9
    ties /= ties.sum(0)
    for _ in range(_STEPS):
        around, maps = neighbours(maps), np.zeros_like(maps)
        for tie, own in zip(ties, around, strict=True):
            maps += tie * own
    return maps


def best_at(maps: Maps, size: tuple[int, int]) -> Int[np.ndarray, "height width"]:
    """Each pixel's likeliest choice, in a picture of this width and height."""
    import cv2

    # Beyond this, a smoother outline is not worth the memory.
    scale = min(1, 2048 / max(size))
    smooth = tuple(max(round(side * scale), 1) for side in size)
    best, top = np.zeros(smooth[::-1], np.uint16), np.full(smooth[::-1], -1, np.float32)
    for number, own in enumerate(maps):
        larger = cv2.resize(own, smooth)
        best[larger > top], top = number, np.maximum(top, larger)
    return np.asarray(cv2.resize(best, size, interpolation=cv2.INTER_NEAREST_EXACT))


def box_means(maps: np.ndarray, at: Boxes) -> Float[np.ndarray, "regions choices"]:
    """The mean of each map within each box."""
    sums = np.pad(maps.cumsum(1, float).cumsum(2), ((0, 0), (1, 0), (1, 0)))
    left, top, right, bottom = at.T
    within = sums[:, bottom, right] - sums[:, top, right] - sums[:, bottom, left]
    within += sums[:, top, left]
    return np.asarray(within / ((right - left) * (bottom - top))).T.clip(0, 1)

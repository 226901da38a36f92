"""Plots. Each returns a Matplotlib figure, and none needs a display."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from mmtopics.errors import InputError
from mmtopics.estimators.ranking import RegionLabel

__all__ = ["region_labels"]


def region_labels(
    pictures: Sequence[np.ndarray],
    regions: Sequence[Sequence[RegionLabel]],
    titles: Sequence[str] | None = None,
    *,
    columns: int = 4,
) -> Figure:
    """Tint each region of each upright picture by its label from `annotate_regions`."""
    labels = list(dict.fromkeys(region.label for found in regions for region in found))
    palette = colormaps["tab10" if len(labels) <= 10 else "tab20"]
    colours = {label: palette(index % palette.N) for index, label in enumerate(labels)}
    columns = min(columns, len(pictures))
    rows = ceil(len(pictures) / columns)
    figure = Figure(figsize=(3 * columns, 2.9 * rows + 0.5), layout="constrained")
    for index, (picture, found) in enumerate(zip(pictures, regions, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1)
        height, width = np.shape(picture)[:2]
        axes.imshow(picture, cmap="gray", extent=(0, width, height, 0))
        axes.set_axis_off()
        axes.set_title(titles[index] if titles else "", fontsize=10, parse_math=False)
        for box, label, _ in found:
            if box is None:
                raise InputError("these regions have no boxes to draw")
            axes.add_patch(Rectangle(box[:2], *box[2:], facecolor=colours[label], alpha=0.45))
    handles = [Patch(facecolor=colours[label], alpha=0.55) for label in labels]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=10, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure

"""What the plots share."""

import io
from collections.abc import Sequence
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from mmtopics.errors import InputError


class Plot(Figure):
    """A figure that a notebook always shows. A plain one shows only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes in rows of `columns`, each `width` × `height` inches."""
    if count < 1 or columns < 1:
        raise InputError("there is nothing to plot")
    columns = min(columns, count)
    rows = ceil(count / columns)
    figure = Plot(figsize=(width * columns, height * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def literal(figure: Figure) -> Figure:
    """Keep labels such as "$5 or $10" from being read as mathematics."""
    for text in figure.findobj(Text):
        if isinstance(text, Text):
            text.set_parse_math(False)
    return figure


def chosen_topics(topics: Sequence[int] | None, ranked: Sequence[int], most: int) -> list[int]:
    """The topics that the user asked for, checked, or else the first `most` of `ranked`."""
    if topics is not None and not all(0 <= topic < len(ranked) for topic in topics):
        raise InputError(f"topics are numbered from 0 to {len(ranked) - 1}")
    return list(ranked[:most] if topics is None else topics)

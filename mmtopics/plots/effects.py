"""A covariate's effect on each topic."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from mmtopics.analysis.effects import Effect, shown, title_of
from mmtopics.corpus.extras import kind_of
from mmtopics.errors import InputError
from mmtopics.plots.layout import chosen_topics, literal, panels

_MOST_TOPICS, _LONGEST_NAME = 30, 36


def effect(found: Effect, topics: Sequence[int] | None = None) -> Figure:
    """Plot what `analysis.effect` found, with its intervals.

    A contrast has a line for each topic. Otherwise each topic has a panel: a curve along a number
    or a date, or a line for each category.

    Args:
        found: The effect.
        topics: The numbers of the topics to show. By default, the 30 that change most.

    Returns:
        The figure.
    """
    if not isinstance(found, Effect):
        raise InputError("plots.effect takes what analysis.effect returns")
    changes = np.abs(found.mean) if found.is_contrast else np.ptp(found.mean, 0)
    chosen = chosen_topics(topics, np.argsort(-changes).tolist(), _MOST_TOPICS)
    names = [f"{k}: {own}"[:_LONGEST_NAME] for k, own in enumerate(found.topics)]
    ends = np.array([found.mean, found.low, found.high])
    if found.is_contrast:
        chosen = sorted(chosen, key=lambda k: -found.mean[k]) if topics is None else chosen
        figure, (axes,) = panels(1, 1, 7, 0.8 + 0.28 * len(chosen))
        _intervals(axes, [names[k] for k in chosen], *ends[:, chosen])
        axes.axvline(0, color="grey", linewidth=1)
    else:
        is_curve = kind_of(found.values) != "categories" and found.values[0].size == 1
        height = 2.1 if is_curve else 0.8 + 0.2 * len(found.values)
        chosen = sorted(chosen) if topics is None else chosen
        figure, each = panels(len(chosen), 4, max(3, 7 / max(len(chosen), 1)), height)
        for axes, k in zip(each, chosen, strict=True):
            if is_curve:
                _curve(axes, found.values.ravel(), *ends[..., k])
            else:
                _intervals(axes, list(map(shown, found.values)), *ends[..., k])
                axes.set_xlim(left=0)
            axes.set_title(names[k], fontsize=9)
    figure.suptitle(title_of(found), fontsize=10, wrap=True)
    return literal(figure)


def _intervals(
    axes: Axes, names: Sequence[str], mean: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    rows = np.arange(len(names))
    axes.hlines(rows, low, high, color="C0")
    axes.plot(mean, rows, "o", color="C0", markersize=4)
    axes.set_yticks(rows, names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(labelsize=8)


def _curve(
    axes: Axes, values: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    order = np.argsort(values)
    axes.fill_between(values[order], low[order], high[order], color="C0", alpha=0.25, linewidth=0)
    axes.plot(values[order], mean[order], color="C0")
    axes.set_ylim(bottom=0)
    axes.tick_params(labelsize=8)
    if kind_of(values) == "dates":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]

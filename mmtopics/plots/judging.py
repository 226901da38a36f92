"""A posterior predictive check: real documents beside those that the model draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from mmtopics.analysis.replicates import Replicator
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator
from mmtopics.plots.layout import literal, panels
from mmtopics.results.topic_words import counts_by_modality
from mmtopics.settings.rules import whole_number

_COMMONEST = 30


def posterior_predictive(
    model: Estimator, corpus: Any, *, n_draws: int = 10, seed: int = 0
) -> Figure:
    """Compare a corpus with others that the fitted model draws in its likeness.

    Each modality of words gets three panels: how often words occur, how many distinct words a
    document has, and how often pairs of the 30 commonest words meet. Where the real line leaves the
    simulated band, the model misses something. Real text often repeats its words more, for example.

    Args:
        model: A fitted model.
        corpus: The real documents.
        n_draws: How many corpora to draw.
        seed: The random seed of the first.

    Returns:
        The figure, with a row for each modality.
    """
    whole_number(most=1000)(n_draws, "n_draws")
    draw = Replicator(model, corpus)
    if not (real := {n: own for n, own in counts_by_modality(draw.real).items() if own.nnz}):
        raise InputError("the check compares words, labels or tags, and this corpus has none")
    drawn = [counts_by_modality(draw(seed + index)) for index in range(n_draws)]
    figure, each = panels(3 * len(real), 3, 3.4, 2.7)
    for row, (name, counts) in enumerate(real.items()):
        frequency, variety, meetings = each[3 * row : 3 * row + 3]
        others = [own[name] for own in drawn]
        _by_rank(frequency, lambda own: own.sum(0), counts, others)
        frequency.set_title("words" if name == "regions" else name)
        frequency.set(xlabel="word, by rank", ylabel="uses", xscale="log", yscale="log")
        for axis in (frequency.xaxis, frequency.yaxis):  # `literal` would spoil 10² and the like.
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter("")
        _by_rank(variety, lambda own: (own > 0).sum(1), counts, others)
        variety.set(xlabel="document, by rank", ylabel="distinct words")
        _pairs(meetings, counts, others)
    each[0].legend(fontsize=8)
    return literal(figure)


def _by_rank(
    axes: Axes, measure: Callable[[Any], np.ndarray], real: Any, drawn: list[sparse.csr_array]
) -> None:
    ours, *others = (np.sort(measure(own))[::-1] for own in (real, *drawn))
    ranks, band = np.arange(len(ours)) + 1, (np.min(others, 0), np.max(others, 0))
    axes.fill_between(ranks, *band, color="C0", alpha=0.5, linewidth=2, label="simulated")
    axes.plot(ranks, ours, color="black", linewidth=1, label="real")


def _pairs(axes: Axes, real: sparse.csr_array, drawn: list[sparse.csr_array]) -> None:
    commonest = np.argsort(-real.sum(0), kind="stable")[:_COMMONEST]

    def meetings(counts: sparse.csr_array) -> np.ndarray:
        present = (counts[:, commonest] > 0).astype(float)
        return np.asarray((present.T @ present).toarray()[np.triu_indices(len(commonest), 1)])

    axes.axline((0, 0), slope=1, color="black", linewidth=1)
    axes.scatter(meetings(real), np.mean(list(map(meetings, drawn)), 0), s=6, alpha=0.5)
    axes.set(xlabel="documents with both words", ylabel="simulated")

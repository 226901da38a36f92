"""Fig. 2 and 3 of the tr-mmLDA paper: caption perplexity against K, L and the number of patches."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers import corel
from benchmarks.papers.corel import ALL_PATCHES
from benchmarks.papers.folder import Folder
from mmtopics import Corpus, TrMMLDA

TOPICS, TEXT_TOPICS, PATCHES = (25, 50, 100, 200), (10, 25, 50, 100), (10, 20, ALL_PATCHES)


def _without_regression(folder: Folder, n_text_topics: int) -> float:
    """With one visual topic z̄ is constant, so A z̄ + μ is: this is the model with A = 0."""
    train, test = (
        Corpus.from_counts(np.ones((len(corpus), 1)), corpus.labels)
        for corpus in corel.words(folder, ALL_PATCHES)
    )
    return TrMMLDA(1, n_text_topics=n_text_topics).fit(train).perplexity(test)


def _perplexities(folder: Folder, model: str, k: int, n_patches: int, *more: Any) -> list[float]:
    """On the test rows, and on the training rows, whose gap shows overfitting."""

    def measure() -> list[float]:
        fitted = getattr(corel, model)(folder, k, n_patches, *more)
        train, test = corel.words(folder, n_patches)
        return [fitted.perplexity(test), fitted.perplexity(train[::9])]

    return folder.once("-".join(map(str, ("perplexity", model, k, n_patches, *more))), measure)


def _figure_2(folder: Folder) -> None:
    by_l = {
        f"K = {k}": [_perplexities(folder, "trmmlda", k, ALL_PATCHES, n)[0] for n in TEXT_TOPICS]
        for k in (50, 100)
    }
    by_l["A = 0"] = [folder.once(f"A0-L{n}", _without_regression, folder, n) for n in TEXT_TOPICS]
    by_k = {
        "L = 50": [_perplexities(folder, "trmmlda", k, ALL_PATCHES, 50)[0] for k in TOPICS],
        "A = 0": [by_l["A = 0"][TEXT_TOPICS.index(50)]] * len(TOPICS),
    }
    figure = Figure(figsize=(8, 3), layout="constrained")
    panels = ("L", TEXT_TOPICS, by_l), ("K", TOPICS, by_k)
    for axes, (name, sizes, lines) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for label, values in lines.items():
            style = {"color": "grey", "linestyle": "--"} if label == "A = 0" else {"marker": "o"}
            axes.plot(sizes, values, label=label, **style)
        axes.set(xlabel=name, ylabel="caption perplexity", xticks=sizes)
        axes.legend()
        rows = ([label, *(f"{v:.1f}" for v in values)] for label, values in lines.items())
        folder.table(f"trmmlda-fig2-{name}", ["", *(f"{name} = {n}" for n in sizes)], rows)
    folder.figure("trmmlda-fig2", figure)


def _figure_3(folder: Folder) -> None:
    figure, rows = Figure(figsize=(10, 3), layout="constrained"), []
    for axes, n_patches in zip(figure.subplots(1, 3, sharey=True), PATCHES, strict=True):
        for name, model, text in (("cLDA", "clda", ()), ("tr-mmLDA", "trmmlda", (50,))):
            found = [_perplexities(folder, model, k, n_patches, *text) for k in TOPICS]
            test, train = np.transpose(found)
            (line,) = axes.plot(TOPICS, test, marker="o", label=name)
            axes.plot(TOPICS, train, ":", color=line.get_color(), label=f"{name}, training rows")
            rows.append([n_patches, name, *(f"{a:.1f} ({b:.1f})" for a, b in found)])
        axes.set(title=f"{n_patches} patches", xlabel="K", xticks=TOPICS)
    figure.axes[0].set_ylabel("caption perplexity")
    figure.axes[-1].legend(fontsize=8)
    folder.table("trmmlda-fig3", ["Patches", "Model", *(f"K = {k}" for k in TOPICS)], rows)
    folder.figure("trmmlda-fig3", figure)


def _figure_3_unsmoothed(folder: Folder) -> None:
    sizes, rows = (25, 100, 200), []
    for n_patches, model in product(PATCHES[:2], ("cLDA", "tr-mmLDA")):
        found = (_perplexities(folder, "unsmoothed", k, n_patches, model) for k in sizes)
        rows.append([n_patches, model, *(f"{a:.1f} ({b:.1f})" for a, b in found)])
    folder.table(
        "trmmlda-fig3-unsmoothed", ["Patches", "Model", *(f"K = {k}" for k in sizes)], rows
    )


def run(folder: Folder) -> None:
    _figure_3_unsmoothed(folder)
    _figure_3(folder)
    _figure_2(folder)

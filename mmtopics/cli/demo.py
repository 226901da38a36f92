"""`mmtopics demo`."""

import warnings
from pathlib import Path
from typing import Annotated

from mmtopics.cli import output
from mmtopics.cli.options import option
from mmtopics.cli.train import train_and_save

_TOP, _PICTURED = 3, 8


def demo(
    out: Annotated[Path, option("The folder to write to.", metavar="DIR")] = Path("mmtopics-demo"),
) -> None:
    """Train all four models on scenes of handwritten digits, and score them on new scenes."""
    import numpy as np

    from mmtopics import load, plots, read_corpus
    from mmtopics._loading import stock_class
    from mmtopics.photos import scenes

    scenes.claim(out, "demo", *scenes.FILES, "annotated.png", "*.model")
    training, held_out = scenes.compose(600, 200)
    scenes.write(training, out / "train.csv")
    scenes.write(held_out, out / "test.csv")
    test = read_corpus(out / "test.csv")
    truth = np.array(scenes.NAMES)[np.concatenate([scene.truth.ravel() for scene in held_out])]

    table: list[tuple[str, ...]] = []
    for name in ("mmlda", "clda", "trmmlda", "m3lda"):
        estimator = stock_class(name)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* has no place for tags")
            train_and_save(estimator(20, verbose=True), out / "train.csv", out / f"{name}.model")
        model = load(out / f"{name}.model")
        scores, regions = model.evaluate(test, _TOP), model.annotate_regions(test)
        right = np.mean(truth == [region.label for found in regions for region in found])
        table.append((estimator.__name__, *output.metric_cells(scores["model"]), f"{right:.3f}"))
    table.append(("label frequency", *output.metric_cells(scores["baseline"]), "-"))
    print(f"{len(test)} held-out scenes. P, R and F1 at {_TOP} labels; regions is the share of")
    print("digits labelled rightly, though no model was told where any label is.\n")
    output.print_table([("", *output.metric_headings(scores["model"]), "regions"), *table])

    titles = [
        ", ".join(f"{best.label} {best.score:.2f}" for best in annotations)
        for annotations in model.annotate(test[:_PICTURED], _TOP)
    ]
    pictures = [scene.picture for scene in held_out[:_PICTURED]]
    figure = plots.region_labels(pictures, regions[:_PICTURED], titles)
    figure.suptitle(f"{type(model).__name__} on held-out scenes: top labels, and a label a region")
    figure.savefig(out / "annotated.png", dpi=90)
    print(f"\nSaved {out / 'annotated.png'}, the scenes and the four models. Now try:")
    print(f'  mmtopics search {out / "m3lda.model"} {out / "test.csv"} "three seven"')

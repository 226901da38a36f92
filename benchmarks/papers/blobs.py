"""The M3LDA paper on Corel5K: Table 1, and region labels (Fig. 5)."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.papers import corel
from benchmarks.papers.folder import COLUMNS, Folder, short
from mmtopics import M3LDA, Corpus, CorrLDA, choose, plots

# MAP, P, R and AP, from Table 1 of Nguyen, Zhan and Zhou (2013).
PUBLISHED = {
    "Corr-LDA": (0.067, 0.058, 0.085, 0.294),
    "DBA": (0.073, 0.066, 0.095, 0.150),
    "TM": (None, 0.040, 0.060, None),
    "RankLoss": (0.050, 0.031, 0.049, 0.260),
    "M3LDA": (0.084, 0.079, 0.117, 0.284),
    "SVM-Gist": (0.135, 0.170, 0.150, 0.403),
    "M3LDA+": (0.148, 0.134, 0.179, 0.410),
}
AS_PUBLISHED = {"n_topics": 50, "topic_strength": 20, "label_prior": 0.1}
CANDIDATES = {"classifier_strength": (5, 10, 20, 40), "topic_strength": (0, 5, 20)}


@cache
def with_gist(folder: Folder) -> list[Corpus]:
    """The blob rows, each with the Gist of its photograph. A row that has none gets the mean."""
    photographs = folder.corpora("corel5k/{}.csv", "sift+gist")
    gist = {i: v for c in photographs for i, v in zip(c.ids, c.picture_vectors, strict=True)}
    mean = photographs[0].picture_vectors.mean(0, dtype=np.float32)
    with (folder.data / "corel5k/blobs/files.csv").open(newline="") as file:
        files = {(row["split"], row["row"]): row["file"] for row in csv.DictReader(file)}
    joined = []
    for split, blobs in zip(
        ("train", "test"), folder.corpora("corel5k/blobs/{}.arff"), strict=True
    ):
        vectors = [gist.get(files.get((split, row)), mean) for row in blobs.ids]
        joined.append(replace(blobs, picture_vectors=np.array(vectors, np.float32)))
    return joined


def plus(folder: Folder) -> M3LDA:
    estimator = M3LDA(classifier="svm", **AS_PUBLISHED)
    return folder.model("blobs-m3lda-plus", estimator, with_gist(folder)[0])


def _table_1(folder: Folder) -> dict[str, dict[str, float]]:
    train, test = with_gist(folder)
    models = {
        "Corr-LDA": folder.model("blobs-clda", CorrLDA(50), train),
        "M3LDA": folder.model("blobs-m3lda", M3LDA(**AS_PUBLISHED), train),
    }
    found = {name: model.evaluate(test)["model"] for name, model in models.items()}
    both = plus(folder).evaluate(test)
    return found | {"SVM-Gist": both["prior"], "M3LDA+": both["model"]}


def _tuned(folder: Folder) -> dict[str, dict[str, float]]:
    train, test = with_gist(folder)
    settings = (
        choose(M3LDA(50, classifier="svm"), train, CANDIDATES, metric="f1").trials[0].settings
    )
    model = plus(folder).set_params(label_prior=M3LDA().label_prior, **settings)
    return {f"M3LDA+, chosen {settings}": model.evaluate(test)["model"]}


def _regions(folder: Folder) -> None:
    """Blobs come without outlines, so these regions are patches."""
    train, test = corel.words(folder, corel.ALL_PATCHES)
    model, rows = folder.model("corel-m3lda", M3LDA(50), train), slice(20, None, 40)
    svms, gist = plus(folder), folder.corpora("corel5k/{}.csv", "sift+gist")[1][rows]
    no_blobs = Corpus.from_counts(np.zeros((len(gist), 0)), picture_vectors=gist.picture_vectors)
    columns = [svms.labels_.index(label) for label in model.labels_]
    chances = svms.infer(no_blobs).prior[:, columns]
    shown = test[rows].with_label_priors(2 * corel.ALL_PATCHES * chances)
    figure = plots.region_labels(shown.paths, model.annotate_regions(shown))
    folder.figure("gallery-m3lda-regions", figure)
    folder.figure("m3lda-label-topics", plots.label_topics(model))


def run(folder: Folder) -> None:
    ours = folder.once("table1", _table_1, folder) | folder.once("table1-tuned", _tuned, folder)
    rows = [[f"{name}, published", *map(short, values)] for name, values in PUBLISHED.items()]
    rows += [[name, *(short(scores[key]) for key in COLUMNS)] for name, scores in ours.items()]
    folder.table("m3lda-table1", ["Method", *COLUMNS.values()], rows)
    _regions(folder)

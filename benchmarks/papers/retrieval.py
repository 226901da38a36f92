"""The tr-mmLDA paper's retrieval curves (Fig. 4), topics (Table 1) and examples."""

from benchmarks.papers import corel
from benchmarks.papers.folder import Folder, short
from mmtopics import plots

QUERIES = "waves", "flowers", "sky"
# The paper counts the topics that list "car", the commonest word of its LabelMe captions.
GENERAL_WORD = "water"


def run(folder: Folder) -> None:
    test = corel.words(folder, corel.ALL_PATCHES)[1]
    models = {"cLDA": corel.clda(folder, 50), "tr-mmLDA": corel.trmmlda(folder, 50)}

    curves = {name: model.retrieval_curves(test, *QUERIES) for name, model in models.items()}
    folder.figure("trmmlda-fig4", plots.precision_recall(curves))
    rows = (
        [
            name,
            *(short(curve.average_precision) for curve in curves[name].values()),
            short(model.evaluate(test)["model"]["map"]),
        ]
        for name, model in models.items()
    )
    folder.table("trmmlda-fig4", ["Average precision", *QUERIES, "All labels"], rows)

    listed = [
        (name, number, ", ".join(label for label, _ in labels))
        for name, model in models.items()
        for number, labels in enumerate(model.topics(10))
        if GENERAL_WORD in dict(labels)
    ]
    folder.table("trmmlda-table1", ["Model", "Topic", f"Top ten, if {GENERAL_WORD} is one"], listed)
    folder.figure("trmmlda-regression", plots.regression_matrix(models["tr-mmLDA"]))
    folder.figure(
        "trmmlda-convergence", plots.convergence(*models.values(), names=list(map(str, models)))
    )

    shown = test[:: len(test) // 12][:12]
    titles = [
        "\n".join(
            f"{name}: {' '.join(one.label for one in best)}"
            for name, best in zip(models, row, strict=True)
        )
        for row in zip(*(model.annotate(shown, 4) for model in models.values()), strict=True)
    ]
    folder.figure("gallery-trmmlda-annotations", plots.gallery(shown.paths, titles))
    path_of, pictures, titles = dict(zip(test.ids, test.paths, strict=True)), [], []
    for query in (*QUERIES, "sunset water"):
        for rank, hit in enumerate(models["tr-mmLDA"].search(test, query, 4), 1):
            pictures.append(path_of[hit.id])
            titles.append(f"{query}: {rank}")
    folder.figure("gallery-trmmlda-retrieval", plots.gallery(pictures, titles))
    folder.figure("gallery-trmmlda-topics", plots.topic_patches(models["tr-mmLDA"], test))

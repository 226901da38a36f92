"""The M3LDA paper's experiments with tags (Table 2, Fig. 2 to 4), with MIRFLICKR for ImageCLEF."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.special import softmax
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

from benchmarks.papers.folder import COLUMNS, Folder, short
from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, choose, metrics, plots
from mmtopics.corpus import Counts

N_SPLITS, N_TRAINING = 5, 1000
LAMBDAS, ETAS, SIZES = (0.2, 0.5, 0.8, 0.9, 0.95), (0, 20, 80, 250), (125, 250, 500, 1000)


def _names(counts: Counts) -> list[list[str]]:
    return [[counts.names[column] for column in row] for row in counts.matrix.tolil().rows]


@cache
def _pictures(folder: Folder, features: str) -> Corpus:
    """Both tables as one corpus. As in the paper, one codebook serves every split."""
    parts = folder.corpora("mirflickr/{}.csv", features)
    quantiser = MMLDA(1, max_iter=1, n_visual_words=1000)
    codebook = folder.model(f"flickr-codebook-{features}", quantiser, parts[0])
    bags = sparse.vstack([codebook.encode(part).words.matrix for part in parts], format="csr")
    ends = np.cumsum(np.concatenate([part.region_totals() for part in parts]))
    corpus = Corpus.from_regions(
        [bags[start:stop] for start, stop in zip(np.append(0, ends), ends, strict=False)],
        [row for part in parts for row in _names(part.labels)],
        [row for part in parts for row in _names(part.tags["tags"])],
    )
    return replace(corpus, paths=parts[0].paths + parts[1].paths)


def _split(
    folder: Folder, split: int, size: int = N_TRAINING, features: str = "opponent-sift"
) -> tuple[Corpus, Corpus]:
    pictures = _pictures(folder, features)
    order = np.random.default_rng(split).permutation(len(pictures))
    return pictures[order[:size]], pictures[order[N_TRAINING:]]


def _m3lda(split: int, **settings: Any) -> M3LDA:
    return M3LDA(100, n_chains=4, random_state=split, **settings)


def _chosen(folder: Folder, split: int, modalities: str) -> dict[str, Any]:
    """Each variant's settings, by MAP on held-out training rows."""

    def on_training_rows() -> dict[str, Any]:
        candidates: dict[str, Any] = {"topic_strength": (20, 80)}
        if modalities == "visual":
            candidates["visual_smoothing"] = 0.03, 1.0
        if modalities == "all":
            candidates["visual_smoothing"] = [_chosen(folder, split, "visual")["visual_smoothing"]]
            candidates["tag_weight"] = LAMBDAS[1:]
        estimator, train = _m3lda(split, modalities=modalities), _split(folder, split)[0]
        return choose(estimator, train, candidates, validation_fraction=0.3).trials[0].settings

    return folder.once(f"flickr{split}-{modalities}-chosen", on_training_rows)


def _model(folder: Folder, split: int, variant: str, size: int = N_TRAINING, **changes: Any) -> Any:
    """`variant` is "clda" or M3LDA's `modalities`, and `changes` replace chosen settings."""
    name, train = f"flickr{split}-{variant}-{size}", _split(folder, split, size)[0]
    if variant == "clda":
        return folder.model(name, CorrLDA(100, random_state=split), train)
    settings = _chosen(folder, split, variant) | changes
    estimator = _m3lda(split, modalities=variant, **settings)
    return folder.model(f"{name}-{estimator.tag_weight}", estimator, train).set_params(**settings)


def _scores(
    folder: Folder, split: int, variant: str = "all", size: int = N_TRAINING, **changes: Any
) -> dict[str, float]:
    def measure() -> dict[str, float]:
        model = _model(folder, split, variant, size, **changes)
        return model.evaluate(_split(folder, split)[1])["model"]

    settings = {} if variant == "clda" else _chosen(folder, split, variant) | changes
    return folder.once(
        "-".join(map(str, (f"flickr{split}", variant, size, *settings.values()))), measure
    )


def _svm(folder: Folder, split: int) -> dict[str, float]:
    """One against the rest on each picture's pooled counts, with default settings."""
    train, test = _split(folder, split)
    svms = make_pipeline(Normalizer(), OneVsRestClassifier(SVC()))
    svms.fit(train.visual_counts().toarray(), train.labels.matrix.toarray())
    scores = svms.decision_function(test.visual_counts().toarray())
    return metrics.summary(test.labels.matrix.toarray(), softmax(scores, 1), scores, scores, 5)


def _with_dinov2(folder: Folder, split: int, modalities: str) -> dict[str, float]:
    """The same split with 1,000 DINOv2 words, since OpponentSIFT says little at 128 pixels."""
    train, test = _split(folder, split, features="dinov2")
    best = _m3lda(split, modalities=modalities, prediction="expect")
    if modalities == "all":
        best = choose(best, train, {"tag_weight": (0.1, 0.3, 0.5)}, validation_fraction=0.3).best
    return best.fit(train).evaluate(test)["model"] | {"tag_weight": best.tag_weight}


def _spread(runs: list[dict[str, float]]) -> np.ndarray:
    """The mean and the standard deviation of each column."""
    table = np.array([[scores[key] for key in COLUMNS] for scores in runs])
    return np.column_stack([table.mean(0), table.std(0, ddof=1)])


def _table(folder: Folder, name: str, heading: str, spreads: dict[Any, np.ndarray]) -> None:
    rows = ([key, *(f"{short(m)} ± {short(s)}" for m, s in own)] for key, own in spreads.items())
    folder.table(name, [heading, *COLUMNS.values()], rows)


def _examples(folder: Folder) -> None:
    """As in Fig. 4, a single modality is shown without its label topics."""
    shown = _split(folder, 0)[1][:12]
    models = {name: _model(folder, 0, name, topic_strength=0) for name in ("visual", "tags")}
    models["both"] = _model(folder, 0, "all")
    lines = [["true: " + " ".join(labels[:4]) for labels in _names(shown.labels)]]
    for name, model in models.items():
        lines.append(
            [f"{name}: {' '.join(a.label for a in best)}" for best in model.annotate(shown, 3)]
        )
    titles = ["\n".join(own) for own in zip(*lines, strict=True)]
    folder.figure("gallery-m3lda-annotations", plots.gallery(shown.paths, titles))


def run(folder: Folder) -> None:
    splits = range(N_SPLITS)

    def over_splits(**options: Any) -> np.ndarray:
        return _spread([_scores(folder, split, **options) for split in splits])

    methods = {
        "M3LDA-visual": over_splits(variant="visual"),
        "M3LDA-tag": over_splits(variant="tags"),
        "M3LDA": over_splits(),
        "Corr-LDA": over_splits(variant="clda"),
        "SVM": _spread([folder.once(f"flickr{s}-svm", _svm, folder, s) for s in splits]),
    }
    for name, modalities in {"M3LDA-visual": "visual", "M3LDA": "all"}.items():
        runs = (
            folder.once(f"flickr{s}-dinov2-{modalities}", _with_dinov2, folder, s, modalities)
            for s in splits
        )
        methods[f"{name}, DINOv2 words"] = _spread(list(runs))
    _table(folder, "m3lda-table2", "Method", methods)
    rows = []
    for split in splits:
        maps = (_scores(folder, split, variant)["map"] for variant in ("visual", "tags", "all"))
        rows.append([split, *map(short, maps), _chosen(folder, split, "all")])
    folder.table("m3lda-splits", ["Split", "Visual MAP", "Tag MAP", "Both", "Chosen"], rows)

    studies = {
        "η": {eta: over_splits(topic_strength=eta) for eta in ETAS},
        "λ": {weight: over_splits(tag_weight=weight) for weight in LAMBDAS},
        "training pictures": {size: over_splits(size=size) for size in SIZES},
    }
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = zip(
        figure.subplots(1, 3, sharey=True), studies.items(), ("eta", "lambda", "size"), strict=True
    )
    for axes, (heading, study), name in panels:
        _table(folder, f"m3lda-{name}", heading, study)
        for column, spreads in zip(
            COLUMNS.values(), zip(*study.values(), strict=True), strict=True
        ):
            axes.errorbar(list(study), *np.transpose(spreads), marker="o", capsize=3, label=column)
        axes.set(xlabel=heading)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    folder.figure("m3lda-fig2-3", figure)
    _examples(folder)

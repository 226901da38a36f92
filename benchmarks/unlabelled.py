"""What nobody labelled, on real data: python -m benchmarks.unlabelled DATA [PART ...]

The parts are voc, ablation, msrc, corel5k, membership, review, partial, questions and bags.
"voc-dev" scores the split on which designs are compared. No mask or instance label is read in
training.
"""

import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from mmtopics import M3LDA, Corpus, DataWarning, M3LDAPlus, metrics, read_corpus
from mmtopics.corpus import Counts
from mmtopics.photos.masks.mask_files import read_classes
from mmtopics.photos.masks.scoring import mask_scores
from mmtopics.photos.plus import novelty
from mmtopics.results.evaluation import every_metric

KEYWORDED, DECISIONS = 200, 500


def pictures(data: Path, name: str, split: str) -> Corpus:
    return replace(read_corpus(data / name / f"{split}.csv", features="dinov2"), tags={})


def report(title: str, model, test: Corpus, masks: Path | None = None) -> None:
    outcome = model.infer(test, items=bool(masks))
    result = every_metric(test, outcome, 5, 0)
    for name, own in mask_scores(outcome, masks, read_classes(masks)).items() if masks else ():
        result[name] = result.get(name, {}) | own
    print(title)
    for name in filter(result.__contains__, ("model", "boxes", "prior")):
        keys = filter(result[name].__contains__, ("f1", "map", "ap", "pixel_accuracy", "mean_iou"))
        print(f"  {name}:", *(f"{key} {result[name][key]:.3f}" for key in keys), flush=True)
    if masks:
        print("  IoU:", *(f"{name} {iou:.2f}" for name, iou in result["model"]["iou"].items()))


def default_model(name: str, splits: tuple[str, ...], data: Path) -> M3LDAPlus:
    train, began = pictures(data, name, "train"), time.monotonic()
    model, masks = M3LDAPlus().fit(train), data / name / "masks"
    print(f"{name}: {time.monotonic() - began:.0f} s, {model.chosen_}")
    for split in splits:
        report(split, model, pictures(data, name, split), masks if masks.is_dir() else None)
    return model


def membership(data: Path) -> None:
    """How well two tests of a saved model tell its training pictures from others, as an AUC."""
    train, test = (
        read_corpus(data / f"mirflickr/{split}.csv", features="dinov2")
        for split in ("train", "test")
    )
    report("mirflickr", model := M3LDAPlus().fit(train), test)
    machine, encoding = model._state.classifier, model._state.encoding
    both = [encoding.for_classifier(model.encode(own)) for own in (train, test)]
    scores = np.vstack([machine.decide(own) for own in both])
    tests = {
        "nearness to a stored vector": np.hstack([novelty.likeness(machine, own) for own in both]),
        "sureness of the prior": -np.square(scores - (scores > 0.5)).sum(1),
    }
    for name, own in tests.items():
        print(f"  {name}: {roc_auc_score(np.arange(len(own)) < len(train), own):.2f}")


def ablation(data: Path) -> None:
    """On VOC's dev split: M3LDA alone with and without a background, and the default with none."""
    train, dev = pictures(data, "voc", "train"), pictures(data, "voc", "dev")
    for model in (
        M3LDA(method="cavi", max_iter=30),
        M3LDA(method="cavi", max_iter=30, n_background=32),
        M3LDAPlus(n_background=0),
    ):
        report(repr(model), model.fit(train), dev, data / "voc/masks")


def knowing(corpus: Corpus, known: np.ndarray) -> Corpus:
    """The corpus with only the `known` labels, and the others marked as unknown."""
    labels = Counts.of(corpus.labels.presence() & known, corpus.labels.names)
    return replace(corpus, labels=labels).with_unknown_labels(~known)


def _keyworded(data: Path) -> tuple[Corpus, Corpus, np.ndarray]:
    train, test = (pictures(data, "mirflickr", split) for split in ("train", "test"))
    known = np.zeros(train.labels.matrix.shape, bool)
    known[np.random.default_rng(0).permutation(len(train))[:KEYWORDED]] = True
    return train, test, known


def review(data: Path) -> None:
    train, test, known = _keyworded(data)
    report("before", M3LDAPlus().fit(knowing(train, known)), test)
    known[:, np.argsort(-train.labels.word_totals())[:3]] = True
    report("after three common labels", M3LDAPlus().fit(reviewed := knowing(train, known)), test)
    report("with the others absent", M3LDAPlus().fit(reviewed.with_unknown_labels(False)), test)


def one_label_each(data: Path) -> None:
    train, test = (pictures(data, "mirflickr", split) for split in ("train", "test"))
    present = train.labels.presence()
    kept = (present * np.random.default_rng(0).random(present.shape)).argmax(1)
    partly = knowing(train, present & (np.arange(present.shape[1]) == kept[:, None]))
    report("declared partial", model := M3LDAPlus().fit(partly), test)
    print(f"  {model.label_scores(test).sum(1).mean():.1f} labels expected for each picture")
    report("not declared", M3LDAPlus().fit(partly.with_unknown_labels(False)), test)


def questions(data: Path) -> None:
    """A reviewer decides all the suggestions on each picture in turn, as the page offers them."""
    train, test, known = _keyworded(data)
    scores = M3LDAPlus().fit(knowing(train, known)).label_scores(train)
    fifth = np.sort(scores, axis=1)[:, -5:-4]
    offered = (scores >= np.maximum(fifth, 0.05)) & ~known
    counts = np.maximum(offered.sum(1), 1)
    orders = {
        "by score": (scores * offered).max(1),
        "by doubt": (scores * (1 - scores) * offered).sum(1) / counts,
    }
    for name, merit in orders.items():
        order = np.argsort(-merit)
        asked = np.isin(np.arange(len(train)), order[np.cumsum(counts[order]) <= DECISIONS])
        report(name, M3LDAPlus().fit(knowing(train, known | (offered & asked[:, None]))), test)


def _bags(path: Path) -> tuple[Corpus, np.ndarray | None]:
    file = dict(np.load(path))
    truth = file.get("instance_labels")
    rows = np.flatnonzero(np.ones(len(file["bag"]), bool) if truth is None else truth >= 0)
    rows = rows[np.argsort(file["bag"][rows], kind="stable")]
    bags, starts = np.unique(file["bag"][rows], return_index=True)
    vectors = np.split(file["vectors"][rows], starts[1:])
    corpus = Corpus.from_regions(vectors=vectors, labels=file["labels"][bags])
    return corpus, None if truth is None else truth[rows]


def _trees(train: Corpus, test: Corpus) -> np.ndarray:
    def pooled(corpus: Corpus) -> np.ndarray:
        bags = np.split(corpus.regions, corpus.offsets[1:-1])
        return np.array([np.concatenate([bag.mean(0), bag.max(0), bag.min(0)]) for bag in bags])

    trees = ExtraTreesClassifier(300, random_state=0, n_jobs=-1)
    found = trees.fit(pooled(train), train.labels.presence()).predict_proba(pooled(test))
    return np.stack([1 - own[:, 0] for own in found], axis=1)


def bags(data: Path) -> None:
    for path in sorted((data / "bags").glob("*.npz")):
        (corpus, truth), found = _bags(path), []
        folds = np.random.default_rng(0).permutation(len(corpus)) % 5
        for fold in range(5):
            train, test = corpus[folds != fold], corpus[folds == fold]
            outcome = (model := M3LDAPlus().fit(train)).infer(test, items=True)
            tables = outcome.scores, outcome.prior, _trees(train, test)
            found.append(
                [metrics.example_average_precision(test.labels.presence(), t) for t in tables]
            )
            if truth is not None:
                own = truth[np.repeat(folds == fold, corpus.region_totals())]
                top = np.repeat(outcome.prior.argmax(1), test.region_totals())
                found[-1] += [np.mean(outcome.items[0].labels[:, 0] == own), np.mean(top == own)]
        names = "AP", "prior's AP", "trees' AP", "instances", "prior's instances"
        figures = (f"{name} {own:.3f}" for name, own in zip(names, np.mean(found, 0), strict=False))
        print(path.stem, *figures, model.chosen_, sep=" | ", flush=True)


PARTS = {
    "voc": partial(default_model, "voc", ("dev", "test")),
    "ablation": ablation,
    "msrc": partial(default_model, "msrc", ("test",)),
    "corel5k": partial(default_model, "corel5k", ("test",)),
    "membership": membership,
    "review": review,
    "partial": one_label_each,
    "questions": questions,
    "bags": bags,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for part in sys.argv[2:] or PARTS:
        (PARTS | {"voc-dev": partial(default_model, "voc", ("dev",))})[part](Path(sys.argv[1]))

"""The public corpora that need no feature extraction. docs/figures.md says where they lie."""

from pathlib import Path

import numpy as np

from mmtopics import Corpus, read_corpus


def lda_c(folder: Path) -> tuple[Corpus, Corpus]:
    """The training and test documents, with the words that training has, in the same columns."""
    parts = [read_corpus(folder / f"{part}-data.dat") for part in ("train", "test")]
    counts = [part.visual_counts() for part in parts]
    counts[1].resize(len(parts[1]), counts[0].shape[1])
    seen = np.flatnonzero(counts[0].sum(0))
    train, test = (
        Corpus.from_counts(own[:, seen], part.labels if part.labels.n_words else None)
        for own, part in zip(counts, parts, strict=True)
    )
    return train, test


def classes(corpus: Corpus) -> np.ndarray:
    """The column of each document's one label."""
    return np.asarray(corpus.labels.matrix.argmax(axis=1))


def blobs(data: Path) -> tuple[Corpus, Corpus]:
    train, test = (read_corpus(data / f"corel5k/blobs/{part}.arff") for part in ("train", "test"))
    return train, test

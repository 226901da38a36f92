"""Small corpora whose right answers are known."""

from dataclasses import replace

import numpy as np

from mmtopics import Corpus
from mmtopics.photos.features.grid import Grid

LABELS = ["cow", "grass", "New York", "sea", "sky", "sun"]
WORDS_PER_LABEL = 4


def scenes(n_documents, seed=0, *, words_per_region=1):
    """Ragged documents in which each label owns four visual words and one tag.

    Returns the corpus and the label of each region.
    """
    rng = np.random.default_rng(seed)
    n_words = WORDS_PER_LABEL * len(LABELS)
    regions, labels, tags, truth = [], [], [], []
    for _ in range(n_documents):
        own = rng.choice(len(LABELS), rng.integers(1, 4), replace=False)
        source = np.concatenate([own, own, rng.choice(own, rng.integers(6, 14))])
        offsets = rng.integers(WORDS_PER_LABEL, size=(len(source), words_per_region))
        words = source[:, None] * WORDS_PER_LABEL + offsets
        words = np.where(
            rng.random(words.shape) < 0.05, rng.integers(n_words, size=words.shape), words
        )
        regions.append(np.eye(n_words, dtype=int)[words].sum(1))
        labels.append([LABELS[index] for index in own])
        tags.append([f"tag{index}" for index in own if rng.random() < 0.7])
        truth.append([LABELS[index] for index in source])
    return Corpus.from_regions(regions, labels, tags, label_names=LABELS), truth


def ragged(words_per_region=1):
    """Five documents: full, no regions, no labels, repeated words without tags, and nothing."""
    regions = [[0, 3, 1], [], [2, 2], [1, 1, 1, 4], []]
    extra = np.eye(5, dtype=int)[[4]] * (words_per_region - 1)
    return Corpus.from_regions(
        [np.eye(5, dtype=int)[ids] + extra for ids in regions],
        labels=[[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 2, 0, 1], [0, 0, 0, 0]],
        tags=[[1, 0, 2], [0, 1, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]],
    )


def vector_scenes(n_documents, seed=0):
    """The same documents with a noisy 40-d vector for each region, far from the origin."""
    corpus, truth = scenes(n_documents, seed)
    rng, centres = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(6, 40))
    own = [centres[[LABELS.index(label) for label in labels]] for labels in truth]
    vectors = [5 + means + rng.normal(size=means.shape) for means in own]
    return Corpus.from_regions(None, corpus.labels, corpus.tags, vectors=vectors), truth


THEMES = [
    ["goal", "match", "team", "coach"],
    ["vote", "law", "party", "seat"],
    ["rain", "wind", "snow", "cloud"],
]


def texts(n_documents, seed=0):
    """Lists of words, each nearly all from one theme, and the number of that theme."""
    rng = np.random.default_rng(seed)
    kinds = np.arange(n_documents) % len(THEMES)
    themes = np.where(rng.random((n_documents, 20)) < 0.9, kinds[:, None], (kinds[:, None] + 1) % 3)
    return np.array(THEMES)[themes, rng.integers(4, size=themes.shape)].tolist(), kinds


THINGS, SIDE = ["cow", "plane", "boat"], 8


def things(n_pictures, seed, named=False):
    """Pictures of a thing, and each patch's label. Unless named, it has a usual ground."""
    rng, looks = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(8, 40))
    rows, columns = np.divmod(np.arange(SIDE**2), SIDE)
    vectors, labels, places, truth = [], [], [], []
    for kind in np.arange(n_pictures) % 3:
        ground = rng.integers(3) if named or rng.random() < 0.4 else kind
        top, left = rng.integers(1, 4, 2)
        inside = (abs(rows - top - 1.5) < 2) & (abs(columns - left - 1.5) < 2)
        own = np.where(inside[:, None], looks[kind] + looks[6], looks[3 + ground] + looks[7])
        vectors.append(own + rng.normal(0, 0.7, own.shape))
        labels.append([THINGS[kind], *[f"ground {ground}"] * named])
        places.append(np.column_stack([columns, rows, 40 * inside, np.zeros((SIDE**2, 3))]))
        truth += [THINGS[kind] if one else "" for one in inside]
    boxes = [Grid(SIDE, SIDE, 80, 80).boxes()] * n_pictures
    corpus = Corpus.from_regions(vectors=vectors, labels=labels, boxes=boxes)
    return replace(corpus, places=np.vstack(places).astype(np.float16)), np.array(truth)

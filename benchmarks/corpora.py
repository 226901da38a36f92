"""Generated corpora with the sizes of real ones, so that a benchmark needs no files.

The topics are fixed, and `seed` draws other documents from them.
"""

import numpy as np
from scipy import sparse

from mmtopics import Corpus


def _topics(n_topics: int, n_words: int, prior: float) -> np.ndarray:
    return np.random.default_rng([n_topics, n_words]).dirichlet(np.full(n_words, prior), n_topics)


def _draw(
    rng: np.random.Generator, mix: np.ndarray, topics: np.ndarray, n_tokens: int
) -> sparse.csr_array:
    uses = rng.multinomial(n_tokens, mix / mix.sum(1, keepdims=True)).T
    rows = np.concatenate([np.repeat(np.arange(len(mix)), own) for own in uses])
    pairs = zip(topics, uses.sum(1), strict=True)
    words = np.concatenate([rng.choice(len(topic), n, p=topic) for topic, n in pairs])
    return sparse.csr_array((np.ones(len(rows), int), (rows, words)), (len(mix), topics.shape[1]))


def captioned(
    n_documents: int, n_regions: int = 54, n_words: int = 256, n_labels: int = 260, seed: int = 0
) -> Corpus:
    """Corel5K's sizes by default, from mmLDA with 100 topics and 4 labels a document."""
    rng = np.random.default_rng(seed)
    theta = rng.dirichlet(np.full(100, 0.05), n_documents)
    visual = _draw(rng, theta, _topics(100, n_words, min(0.05, 250 / n_words)), n_regions)
    return Corpus.from_counts(visual, _draw(rng, theta, _topics(100, n_labels, 0.02), 4))


def labelled(
    n_documents: int, n_regions: int, own_labels: int, n_labels: int, n_words: int, seed: int = 0
) -> Corpus:
    """From M3LDA's region part: each document mixes `own_labels` distinct labels."""
    rng = np.random.default_rng(seed)
    chosen = np.argsort(rng.random((n_documents, n_labels)), axis=1)[:, :own_labels]
    mix = np.zeros((n_documents, n_labels))
    np.put_along_axis(mix, chosen, rng.dirichlet(np.full(own_labels, 4.0), n_documents), axis=1)
    return Corpus.from_counts(_draw(rng, mix, _topics(n_labels, n_words, 0.05), n_regions), mix > 0)


def with_larger_regions(n_documents: int) -> dict[str, Corpus]:
    """Pictures of 20 regions, as bags of words and as vectors. Only their shapes mean anything."""
    rng, labels = np.random.default_rng(0), captioned(n_documents).labels
    bags, vectors = rng.poisson(0.1, (n_documents, 20, 256)), rng.normal(size=(n_documents, 20, 64))
    return {
        "bags": Corpus.from_regions(list(bags), labels),
        "vectors": Corpus.from_regions(None, labels, vectors=list(vectors)),
    }

"""Generated corpora with the sizes of real ones, so that a benchmark needs no files."""

import numpy as np
from scipy import sparse

from mmtopics import Corpus


def _draw(rng: np.random.Generator, shares: np.ndarray, n_tokens: int) -> sparse.csr_array:
    return sparse.csr_array(rng.multinomial(n_tokens, shares / shares.sum(1, keepdims=True)))


def captioned(
    n_documents: int, n_regions: int = 54, n_words: int = 256, n_labels: int = 260, seed: int = 0
) -> Corpus:
    """Corel5K's sizes by default, from mmLDA with 100 topics and 4 labels a document."""
    rng = np.random.default_rng(seed)
    theta = rng.dirichlet(np.full(100, 0.05), n_documents)
    visual = rng.dirichlet(np.full(n_words, 0.05), 100)
    label = rng.dirichlet(np.full(n_labels, 0.02), 100)
    return Corpus.from_counts(_draw(rng, theta @ visual, n_regions), _draw(rng, theta @ label, 4))


def labelled(
    n_documents: int, n_regions: int, own_labels: int, n_labels: int, n_words: int, seed: int = 0
) -> Corpus:
    """From M3LDA's region part: each document mixes `own_labels` distinct labels."""
    rng = np.random.default_rng(seed)
    chosen = np.argsort(rng.random((n_documents, n_labels)), axis=1)[:, :own_labels]
    mix = np.zeros((n_documents, n_labels))
    np.put_along_axis(mix, chosen, rng.dirichlet(np.full(own_labels, 4.0), n_documents), axis=1)
    visual = rng.dirichlet(np.full(n_words, 0.05), n_labels)
    return Corpus.from_counts(_draw(rng, mix @ visual, n_regions), mix > 0)

"""Our kernels beside others' LDA and Labeled LDA: python -m benchmarks.outside_check DATA"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks import peers
from benchmarks.quality import ALPHA, BETA, completion_perplexity
from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, TrMMLDA, read_corpus
from mmtopics.corpus import Counts
from mmtopics.inference import fit
from mmtopics.models import Sizes

N_TOPICS, ETA = 10, 20.0


def read_lda_c(path: Path, n_words: int = 158) -> np.ndarray:
    lines = path.read_text().splitlines()
    counts = np.zeros((len(lines), n_words), int)
    for row, line in zip(counts, lines, strict=True):
        words, times = np.array([pair.split(":") for pair in line.split()[1:]], int).T
        row[words] = times
    return counts


def averaged_topics(model: Any, shape: tuple[int, int], sweeps: int, draws: int) -> np.ndarray:
    """tomotopy's, averaged over `draws` further sweeps."""
    model.train(sweeps, workers=1)
    topics = np.zeros(shape)
    for _ in range(draws):
        model.train(1, workers=1)
        topics += peers.tomotopy_topics(model, shape)
    return topics / topics.sum(1, keepdims=True)


def plain_lda(data: Path) -> dict[str, float]:
    """Held-out perplexity on LabelMe scenes. Without captions, three of our models are LDA."""
    train, test = (
        read_lda_c(data / f"labelme-scenes/{part}-data.dat") for part in ("train", "test")
    )
    priors = {"doc_topic_prior": ALPHA, "topic_word_prior": BETA}
    peer = LatentDirichletAllocation(N_TOPICS, max_iter=50, random_state=0, **priors).fit(train)
    sampler = peers.tomotopy_model(sparse.csr_array(train), N_TOPICS)
    topics = {
        "scikit-learn": peer.components_,
        "tomotopy": averaged_topics(sampler, (N_TOPICS, train.shape[1]), 180, 20),
    }
    corpus = replace(Corpus.from_counts(train), labels=Counts.empty(len(train), 1))
    for kind in (MMLDA, CorrLDA, TrMMLDA):
        for method, passes in (("cavi", 100), ("gibbs", 200)):
            kernel = kind(method=method, topic_smoothing=ALPHA, visual_smoothing=BETA)._spec.kernel(
                corpus
            )
            sizes = Sizes.of(corpus, N_TOPICS)
            result = fit(kernel, corpus, sizes, jax.random.key(0), max_iter=passes, tol=0)
            topics[f"{kind.__name__} {method}"] = np.asarray(result.params.visual_topics, float)
    return {name: completion_perplexity(found, test) for name, found in topics.items()}


def labeled_lda(data: Path) -> dict[str, tuple[float, float]]:
    """On Corel5K rows with three labels: held-out perplexity, and distance from tomotopy."""
    train, test = (read_corpus(data / f"corel5k/blobs/{part}.arff") for part in ("train", "test"))
    train, test = (corpus[corpus.labels.row_totals() == 3] for corpus in (train, test))
    counts, uses, topics = train.visual_counts(), train.labels.word_totals(), {}
    for name, seed in (("tomotopy", 0), ("tomotopy, other seed", 1)):
        peer = peers.tomotopy_model(counts, None, train.labels.matrix, alpha=ETA / 3, seed=seed)
        topics[name] = averaged_topics(peer, (len(uses), counts.shape[1]), 500, 1000)
    for method, passes in (("gibbs", 2500), ("cavi", 200)):
        ours = M3LDA(
            1, method=method, visual_smoothing=BETA, label_strength=ETA, max_iter=passes, tol=0
        )
        topics[f"M3LDA {method}"] = ours.fit(train).params_.visual_topics

    # Under its prior, a region is as likely to come from each of its picture's labels.
    mix = test.labels.matrix.toarray() / 3
    words = test.visual_counts().toarray() * (counts.sum(0) > 0)
    return {
        name: (
            float(np.exp(-(words * np.log(mix @ found)).sum() / words.sum())),
            float(np.average(np.abs(found - topics["tomotopy"]).sum(1) / 2, weights=uses)),
        )
        for name, found in topics.items()
    }


if __name__ == "__main__":
    for name, (perplexity, distance) in labeled_lda(Path(sys.argv[1])).items():
        print(f"{name:22} held-out perplexity {perplexity:.1f}  total variation {distance:.3f}")
    for name, perplexity in plain_lda(Path(sys.argv[1])).items():
        print(f"{name:22} held-out perplexity {perplexity:.2f}")

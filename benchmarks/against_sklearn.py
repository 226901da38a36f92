"""mmLDA against scikit-learn's LDA, at equal iterations: python -m benchmarks.against_sklearn"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks import corpora
from mmtopics import MMLDA, read_corpus

ALPHA, BETA = 0.1, 0.1


def completion_perplexity(topics: np.ndarray, counts: np.ndarray) -> float:
    """Estimate θ from a random half of each document's tokens, and score the other half.

    The same plain EM serves both libraries, so only their topics are compared.
    """
    topics = topics / topics.sum(1, keepdims=True)
    seen = np.random.default_rng(0).binomial(counts, 0.5)
    theta = np.full((len(counts), len(topics)), 1 / len(topics))
    for _ in range(200):
        theta = ALPHA + theta * ((seen / (theta @ topics)) @ topics.T)
        theta /= theta.sum(1, keepdims=True)
    return float(np.exp(-((counts - seen) * np.log(theta @ topics)).sum() / (counts - seen).sum()))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a table or ARFF file, in place of generated counts")
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--iterations", type=int, default=30)
    options = parser.parse_args()

    corpus = corpora.captioned(5000) if options.data is None else read_corpus(options.data)
    held_out = np.arange(len(corpus)) % 10 == 0
    if options.data is not None:
        corpus = MMLDA(1, max_iter=1).fit(corpus[~held_out]).encode(corpus)
    train, test = corpus[~held_out], corpus[held_out].visual_counts().toarray()

    # Both read the same tokens: scikit-learn gets the labels as further words.
    joined = sparse.hstack([train.visual_counts(), train.labels.matrix], format="csr")
    print(f"{train}, K = {options.topics}, {options.iterations} iterations")
    fastest = np.inf
    for jobs in (1, -1):
        peer = LatentDirichletAllocation(
            options.topics,
            doc_topic_prior=ALPHA,
            topic_word_prior=BETA,
            max_iter=options.iterations,
            n_jobs=jobs,
            random_state=0,
        )
        _, seconds = timed(lambda peer=peer: peer.fit(joined))
        fastest = min(fastest, seconds)
        quality = completion_perplexity(peer.components_[:, : test.shape[1]], test)
        print(
            f"scikit-learn, n_jobs={jobs:>2}  {seconds:6.2f} s  held-out perplexity {quality:.2f}"
        )

    ours = MMLDA(
        options.topics,
        max_iter=options.iterations,
        tol=0,
        topic_smoothing=ALPHA,
        visual_smoothing=BETA,
        label_smoothing=BETA,
    )
    for name in ("mmtopics, compiling", "mmtopics, compiled"):
        _, seconds = timed(lambda: ours.fit(train))
        quality = completion_perplexity(ours.params_.visual_topics.astype(float), test)
        print(f"{name:<23}  {seconds:6.2f} s  held-out perplexity {quality:.2f}", end="")
        print(f"  {fastest / seconds:.1f}x")


if __name__ == "__main__":
    main()

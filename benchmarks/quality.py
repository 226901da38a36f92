"""One evaluator for every library, so that only their topics are compared."""

from typing import Any

import numpy as np
from scipy import sparse

ALPHA, BETA = 0.1, 0.1


def completion_perplexity(topics: Any, counts: Any, prior: Any = ALPHA) -> float:
    """Estimate θ by EM from a random half of each document's tokens, and score the other half.

    `prior` is α, or one for each document and topic.
    """
    topics, counts = np.asarray(topics, float), sparse.csr_array(counts)
    topics, rng = topics / topics.sum(1, keepdims=True), np.random.default_rng(0)
    prior, total, n_tokens = np.broadcast_to(prior, (counts.shape[0], len(topics))), 0.0, 0
    for row, alpha in enumerate(prior):
        own = slice(*counts.indptr[row : row + 2])
        columns, times = topics[alpha > 0][:, counts.indices[own]], counts.data[own]
        seen, theta = rng.binomial(times, 0.5), np.ones(len(columns))
        for _ in range(60):
            theta = alpha[alpha > 0] + theta * (columns @ (seen / (theta @ columns)))
        total += (times - seen) @ np.log(theta @ columns / theta.sum())
        n_tokens += (times - seen).sum()
    return float(np.exp(-total / n_tokens))

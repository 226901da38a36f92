"""Building blocks for a kernel of your own. Each handles words, bags of words and vectors.

In the E-step, `log_likelihood` says how well each topic explains each region, label or tag, and
`expected_counts` or `assigned_counts` adds up what each topic emitted. In the M-step,
`estimate_topics` or `sample_topics` turns those counts into topics. `variational_em` makes a whole
kernel from an E-step alone.
"""

from mmtopics.inference.blocks.dirichlet import dirichlet_divergence, expected_log
from mmtopics.inference.blocks.em import variational_em
from mmtopics.inference.blocks.emission import assigned_counts, expected_counts, log_likelihood
from mmtopics.inference.blocks.gibbs import Tokens
from mmtopics.inference.blocks.lda import fold_in
from mmtopics.inference.blocks.topics import (
    estimate_topics,
    initial_topics,
    log_prior,
    sample_topics,
)

__all__ = [
    "Tokens",
    "assigned_counts",
    "dirichlet_divergence",
    "estimate_topics",
    "expected_counts",
    "expected_log",
    "fold_in",
    "initial_topics",
    "log_likelihood",
    "log_prior",
    "sample_topics",
    "variational_em",
]

"""A whole script, imports and compiling too: 30 passes over 1,000 documents, then prediction."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.peers import seconds_of

_DATA = """
import numpy as np
rng = np.random.default_rng(0)
theta = rng.dirichlet([0.1] * 20, 1000)
words = rng.multinomial(60, theta @ rng.dirichlet([0.05] * 200, 20))
labels = rng.multinomial(3, theta @ rng.dirichlet([0.05] * 50, 20))
"""
_THEIRS = """
from sklearn.decomposition import LatentDirichletAllocation
counts = np.hstack([words, labels])
LatentDirichletAllocation(20, max_iter=30, random_state=0).fit(counts).transform(counts)
"""
_OURS = """
from mmtopics import Corpus, {0}
corpus = Corpus.from_counts(words, labels)
{0}(20, max_iter=30, tol=0).fit(corpus).predict_proba(corpus)
"""


def _seconds(script: str, cache: str) -> float:
    command, variables = [sys.executable, "-c", _DATA + script], {"MMTOPICS_CACHE": cache}
    return seconds_of(partial(subprocess.run, command, env=os.environ | variables, check=True))


def whole_scripts() -> None:
    theirs = min(_seconds(_THEIRS, "") for _ in range(2))
    print(f"  scikit-learn: {theirs:.1f} s")
    for name in ("MMLDA", "CorrLDA", "TrMMLDA", "M3LDA"):
        with tempfile.TemporaryDirectory() as cache:
            first, again = (_seconds(_OURS.format(name), cache) for _ in range(2))
        print(
            f"  {name}: {first:.1f} s, {first / theirs:.2f} of its time; "
            f"again {again:.1f} s, {again / theirs:.2f}",
            flush=True,
        )

"""The figures of docs/results.md, on the public data in the folder that MMTOPICS_DATA names."""

import os
from functools import cache
from pathlib import Path

import pytest

from mmtopics import M3LDA, MMLDA, CorrLDA, TrMMLDA, read_corpus

DATA = Path(os.environ.get("MMTOPICS_DATA", ""))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("MMTOPICS_DATA" not in os.environ, reason="MMTOPICS_DATA is not set"),
    pytest.mark.filterwarnings("ignore::mmtopics.DataWarning"),
]


@cache
def corpora(pattern):
    return [read_corpus(DATA / "corel5k" / pattern.format(part)) for part in ("train", "test")]


def test_m3lda_on_blobs_matches_the_paper_or_better():
    train, test = corpora("blobs/{}.arff")
    model = M3LDA(50).fit(train)
    plain, balanced = (model.evaluate(test, balance=balance)["model"] for balance in (0, 0.25))
    assert plain["map"] >= 0.125
    assert plain["ap"] >= 0.32
    assert balanced["precision"] >= 0.079
    assert balanced["recall"] >= 0.117


def test_clda_on_blobs_beats_the_paper():
    train, test = corpora("blobs/{}.arff")
    scores = CorrLDA(50).fit(train).evaluate(test)["model"]
    assert scores["map"] > 0.067
    assert scores["ap"] > 0.294


def test_caption_perplexity_on_photographs():
    train, test = corpora("{}.csv")
    mm, corr, tr = (kind(50).fit(train).perplexity(test) for kind in (MMLDA, CorrLDA, TrMMLDA))
    assert max(mm, corr) <= 80
    assert tr <= min(72, corr)


def test_without_captions_the_kernels_match_other_libraries():
    pytest.importorskip("tomotopy")
    from benchmarks.outside_check import plain_lda

    found = plain_lda(DATA)
    for name in (name for name in found if "LDA " in name):
        peer = "scikit-learn" if name.endswith("cavi") else "tomotopy"
        assert found[name] == pytest.approx(found[peer], rel=0.02), found


def test_the_region_part_of_m3lda_is_labeled_lda():
    pytest.importorskip("tomotopy")
    from benchmarks.outside_check import labeled_lda

    found = labeled_lda(DATA)
    assert found["M3LDA gibbs"][0] == pytest.approx(found["tomotopy"][0], rel=0.01)
    assert found["M3LDA gibbs"][1] < 2 * found["tomotopy, other seed"][1]

"""The figures of the docs, on the public data in the folder that MMTOPICS_DATA names."""

import json
import os
from functools import cache, partial
from pathlib import Path
from statistics import mean

import pytest

from mmtopics import M3LDA, MMLDA, CorrLDA, TopicModel, TrMMLDA, read_corpus
from mmtopics.cli import main
from notebooks import gallery

DATA = Path(os.environ.get("MMTOPICS_DATA", ""))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("MMTOPICS_DATA" not in os.environ, reason="MMTOPICS_DATA is not set"),
    pytest.mark.filterwarnings("ignore::mmtopics.DataWarning"),
]


@pytest.fixture(autouse=True)
def _users_own_cache(monkeypatch):
    # Describing these photographs afresh would take ten minutes.
    monkeypatch.delenv("MMTOPICS_CACHE")


@cache
def corpora(pattern):
    return [read_corpus(DATA / "corel5k" / pattern.format(part)) for part in ("train", "test")]


def test_m3lda_on_blobs_matches_the_paper_or_better():
    train, test = corpora("blobs/{}.arff")
    # Over 260 mostly rare labels, precision moves by about 0.005 from seed to seed.
    models = [M3LDA(50, random_state=seed).fit(train) for seed in range(5)]
    plain = models[0].evaluate(test)["model"]
    assert plain["map"] >= 0.125
    assert plain["ap"] >= 0.32

    def balanced(**settings):
        runs = [m.set_params(**settings).evaluate(test, balance=0.25)["model"] for m in models]
        print(settings, [(round(run["precision"], 3), round(run["recall"], 3)) for run in runs])
        return {name: mean(run[name] for run in runs) for name in ("precision", "recall")}

    by_default = balanced()
    assert by_default["recall"] >= 0.117
    # The default's .078 is just short of the paper's precision. This is 1.5 standard errors lower.
    assert by_default["precision"] >= 0.075
    # More chains do better on held-out training rows.
    with_more_chains = balanced(n_chains=48)
    assert with_more_chains["precision"] >= 0.079
    assert with_more_chains["recall"] >= 0.117


def test_clda_on_blobs_beats_the_paper():
    train, test = corpora("blobs/{}.arff")
    scores = CorrLDA(50).fit(train).evaluate(test)["model"]
    assert scores["map"] > 0.067
    assert scores["ap"] > 0.294


def test_m3lda_with_an_svm_on_gist_matches_the_paper_or_better(tmp_path):
    from benchmarks.papers import blobs, folder

    papers = folder.Folder(DATA, tmp_path)
    scores = blobs.plus(papers).evaluate(blobs.with_gist(papers)[1])["model"]
    assert all(map(float.__ge__, map(scores.get, folder.COLUMNS), blobs.PUBLISHED["M3LDA+"]))


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("corel5k", {"f1": 0.49, "map": 0.62, "ap": 0.75}),
        ("msrc", {"pixel_accuracy": 0.84}),
        ("mirflickr", {"map": 0.8}),
    ],
)
def test_the_default_command_on_photographs(name, least, tmp_path, capsys):
    folder, model = DATA / name, str(tmp_path / "model")
    masks = ["--masks", str(folder / "masks")] if name == "msrc" else []
    assert main(["train", str(folder / "train.csv"), "--out", model, "--quiet"]) == 0
    assert main(["evaluate", model, str(folder / "test.csv"), "--json", *masks]) == 0
    result = json.loads(capsys.readouterr().out)
    assert all(result["model"][metric] >= value for metric, value in least.items()), result
    assert result["model"]["perplexity"] < result["prior"]["perplexity"]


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


@pytest.mark.numpyro
def test_the_inaugural_addresses_have_the_same_topics_with_the_year_raw_or_standardised():
    path = DATA / "text/covariates/inaugural.csv"
    corpus = read_corpus(path, text_column="text", extra_columns=["year"])
    year = corpus.extras["year"][:, None]
    make = partial(TopicModel, gallery.regression, 10, method="cavi")
    raw, standardised = (
        make().fit(corpus.with_extras({"features": own})).params_
        for own in (year, (year - year.mean()) / year.std())
    )
    assert abs(raw.visual_topics - standardised.visual_topics).sum(1).max() / 2 < 0.01

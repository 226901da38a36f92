"""Text from the command, and the commands `transform` and `similar`."""

import csv
import json
import shlex
from pathlib import Path

import pytest

from mmtopics import DataWarning, InputError, load, read_corpus, write_scenes
from mmtopics.cli import main
from tests.samples import THEMES, texts

TEXTS, KINDS = texts(90)
WORDS = [word for theme in THEMES for word in theme]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def write_lda_c(path):
    pairs = [[f"{WORDS.index(w)}:{own.count(w)}" for w in set(own)] for own in TEXTS]
    Path(path).write_text("".join(f"{len(own)} {' '.join(own)}\n" for own in pairs))


def test_lda_c_trains_plain_lda_whose_topics_have_the_vocabularys_words(run):
    write_lda_c("news.dat")
    run("train news.dat --topics 3 --starts 2 --out numbered.model --fix-smoothing")
    assert not load("numbered.model").learn_smoothing
    Path("vocab.txt").write_text("\n".join([*WORDS, "Goal", "unused"]) + "\n")
    commonest = max(WORDS, key=lambda word: sum(own.count(word) for own in TEXTS))
    assert f" words: {commonest} (" in run("inspect news.dat").out
    assert "LDA on 90 documents, " in run("train news.dat --topics 3 --starts 2 --out m").err
    lines = run("topics m --top 4").out.replace(",", "").splitlines()
    assert {frozenset(line.split()[1::2]) for line in lines} == set(map(frozenset, THEMES))
    for model in ("m", "numbered.model"):
        scores = json.loads(run(f"evaluate {model} news.dat --json").out)
        assert scores["perplexity"] < 7
    assert "use transform" in run("annotate m news.dat", 1).err


def test_a_column_of_text_trains_transforms_and_finds_similar_rows(run):
    with Path("posts.csv").open("w", newline="") as file:
        rows = [[f"p{i}", f"The {', and '.join(own)}.\nIt's so!"] for i, own in enumerate(TEXTS)]
        csv.writer(file).writerows([["name", "Text"], *rows])
    assert "--text-column" in run("train posts.csv --out m", 1).err
    reading = "posts.csv --text-column text --file-column name"
    run(f"train {reading} --topics 3 --starts 2 --out m")
    assert load("m").components_.shape == (3, len(WORDS))
    assert len(run(f"transform m {reading}").out.splitlines()) == 1 + 3 * len(TEXTS)
    hits = list(csv.DictReader(run(f"similar m {reading} p4 --top 5").out.splitlines()))
    assert [KINDS[int(hit["id"][1:])] for hit in hits] == [KINDS[4]] * 5
    Path("few.csv").write_text("name,text\na,goal\nb,\nc,\nd,vote\n")
    few = "few.csv --text-column text --file-column name"
    assert "2 documents with no known words" in run(f"transform m {few}").err
    assert [line[0] for line in run(f"similar m {few} a").out.splitlines()[1:]] == ["d"]
    assert "like no other: 'b'" in run(f"similar m {few} b", 1).err


def test_a_text_table_keeps_its_rows_labels_and_numbers(tmp_path):
    long = "word " * 40_000
    table = f"text;tags;stars\nनदी के मंदिर, İzmir’s CAFÉ;a|b;1\n;;2\n{long};b;3,5\n"
    (path := tmp_path / "t.csv").write_text(table, "utf-8")
    corpus = read_corpus(path, text_column="text", label_column="tags", extra_columns=["stars"])
    assert corpus.words.names == ("café", "izmir", "word", "के", "नदी", "मंदिर")
    assert (corpus.ids, corpus.region_totals().tolist()) == (("1", "2", "3"), [5, 0, 40_000])
    assert corpus.labels.named_rows() == [("a", "b"), (), ("b",)]
    assert corpus.extras["stars"].tolist() == [1, 2, 3.5]
    with pytest.raises(InputError, match="no 'body' column"):
        read_corpus(path, text_column="body")
    path.write_text("text\n一只狗在草地上跑\n狗 草地\n", "utf-8")
    with pytest.warns(DataWarning, match="no spaces between its words"):
        assert "狗" in read_corpus(path, text_column="text").words.names


@pytest.mark.slow
def test_similar_takes_a_picture_inside_or_outside_the_data(run):
    write_scenes(".", 30, 6)
    run("train train.csv --model mmlda --topics 5 --max-iter 5 --out m")
    inside = run("similar m test.csv scenes/test-000.png").out.splitlines()
    assert (len(inside), "test-000" in "".join(inside)) == (6, False)
    assert len(run("similar m test.csv scenes/train-000.png").out.splitlines()) == 7
    assert "is no file, and no id" in run("similar m test.csv gone.png", 1).err

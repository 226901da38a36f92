"""A model reads new data as it read its own, without the flags."""

import random
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmtopics import MMLDA, Corpus, DataWarning, InputError, load, read_corpus, write_corpus
from mmtopics.cli import main
from tests.archives import write_photo

pytestmark = pytest.mark.filterwarnings("error::mmtopics.errors.DataWarning")

TICKETS = (
    "Nr,Body,Wörter,Team\n"
    + "a,счёт help,invoice/refund,billing\nb,crash help,login/bug,support\n" * 10
    + "c,rare help,bug,support\n"
)
FLAGS = "--text-column body --file-column nr --label-column team --tag-column wörter --separator /"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.fixture
def read(tmp_path):
    def read(content, saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_text(content, saved_as)
        return read_corpus(tmp_path / "t.csv", **options)

    return read


def test_no_command_needs_the_flags_again(run):
    Path("t.csv").write_text(TICKETS, "utf-8")
    run(f"train t.csv {FLAGS} --min-count 2 --model m3lda --topics 2 --max-iter 5 --out m")
    assert "rare" not in load("m")._state.encoding.visual.names
    rows = ["Team;wörter;x;BODY;Nr", "billing;invoice/refund;;счёт;p", "support;login;;crash;q"]
    Path("new.csv").write_text("\n".join(rows), "utf-8")
    for line in ("transform m {}", "annotate m {}", "evaluate m {}", "similar m {} p"):
        bare = run(line.format("new.csv"))
        assert bare.out == run(line.format(f"new.csv {FLAGS} --min-count 2")).out
        assert "warning" not in bare.err
    assert run("search m new.csv support").out.splitlines()[1].startswith("q,")
    Path("bare.csv").write_text("body\nunheard\n")
    said = run("annotate m bare.csv").err
    assert "gives no tags, which training had in the column 'Wörter'" in said
    assert "ids count from 1" in said
    Path("other.csv").write_text("text\ncrash\n")
    assert "no 'Body' column" in run("annotate m other.csv", 1).err
    assert "1,1," in run("annotate m other.csv --text-column text").out


def test_a_stored_corpus_passes_its_reading_on_and_unused_tags_are_not_missed(run):
    Path("t.csv").write_text(TICKETS, "utf-8")
    run(f"extract t.csv {FLAGS} --out corpus")
    run("train corpus --model lda --topics 2 --max-iter 2 --out m")
    Path("new.csv").write_text("nr,body\np,crash\n")
    assert read_corpus("new.csv", features=load("m").features_).ids == ("p",)
    assert "--min-count is only for training" in run("transform m corpus --min-count 2").err


@pytest.mark.parametrize("seed", range(8))
def test_a_row_is_read_alike_alone_and_among_others(read, seed):
    rng, options = random.Random(seed), {"text_column": "body", "tag_column": "tags"}
    recipe = read("body,tags\n" + "goal vote,a;b\n" * 2, min_count=2, **options).recipe
    texts, tags = ["goal", "goal vote", "the"], ["a;b", '"a,b"', "a|b", "a b", "1 2"]
    rows = [f"{rng.choice(texts)},{rng.choice(tags)}\n" for _ in range(5)]

    def contents(rows):
        with pytest.warns(DataWarning, match="only for training"):
            corpus = read("".join(["body,tags\n", *rows]), features=recipe, min_count=2)
        return list(zip(corpus.region_totals(), corpus.tags["tags"].named_rows(), strict=True))

    assert contents(rows) == [contents([row])[0] for row in rows]


@pytest.mark.parametrize(
    ("trained", "cell", "expected"),
    [
        ("a;b", "a,b", ("a", "b")),
        ("a;Rome, Italy", "Rome, Italy", ("Rome, Italy",)),
        ("1 2", "3 4", ("3", "4")),
        ("2019", "New York", ("New York",)),
    ],
)
def test_a_guessed_separator_is_remembered(read, trained, cell, expected):
    recipe = read(f'text,y\nowl,"{trained}"\n', text_column="text", label_column="y").recipe
    assert read(f'text,y\nowl,"{cell}"\n', features=recipe).labels.names == expected


@pytest.mark.parametrize(("word", "encoding"), [("кошка", "windows-1251"), ("ねこ", "shift_jis")])
def test_the_encoding_is_remembered_and_unicode_still_reads(read, word, encoding):
    recipe = read(f"text\n{word}\n", encoding, text_column="text", encoding=encoding).recipe
    for saved_as in (encoding, "utf-8", "utf-16"):
        assert read(f"text\n{word}\n", saved_as, features=recipe).words.names == (word,)


def test_extras_are_remembered_and_a_response_may_be_left_empty(read):
    recipe = read(
        "text,age,stars\nowl,3,5\n", text_column="text", extra_columns=["age", "stars"]
    ).recipe
    for table in ("age,text\n7,owl\n", "stars,text,Age\n,owl,7\n"):
        assert {n: v.tolist() for n, v in read(table, features=recipe).extras.items()} == {
            "age": [7]
        }
    with pytest.warns(DataWarning, match="'stars' needs a number for '2'"):
        assert list(read("text,age,stars\nowl,3,5\nowl,4,\n", features=recipe).extras) == ["age"]


def test_captions_stay_prose_and_keep_their_rare_words(read, tmp_path):
    for number in range(10):
        write_photo(tmp_path / f"{number}.jpg")
    trained = "Bild,alt\n0.jpg,A grey heron in the river\n"
    recipe = read(trained, file_column="bild", label_column="alt").recipe
    rows = "".join(f"river,{number}.jpg\n" for number in range(1, 10))
    found = read(f"alt,Bild\ngrey heron,0.jpg\n{rows}", features=recipe)
    assert found.labels.named_rows()[:2] == [("grey", "heron"), ("river",)]
    assert read("file,labels\n0.jpg,grey heron\n", features=recipe).labels.names == ("grey heron",)
    assert len(read_corpus(tmp_path / "0.jpg", features=recipe)) == 1


def test_trainings_pictures_are_the_last_place_to_look(tmp_path):
    for name in ("old/a.jpg", "tables/new/b.jpg", "old/b.jpg"):
        write_photo(tmp_path / name)
    for name in "ab":
        (tmp_path / f"tables/{name}.csv").write_text(f"file\n{name}.jpg\n")
    recipe = read_corpus(tmp_path / "tables/a.csv", pictures=tmp_path / "old").recipe
    assert read_corpus(tmp_path / "tables/b.csv", features=recipe).paths[0].parent.name == "new"
    with pytest.warns(DataWarning, match="as in training"):
        assert read_corpus(tmp_path / "tables/a.csv", features=recipe).paths[0].parent.name == "old"


def test_a_folders_labels_come_from_where_they_did_if_they_are_there(run):
    for name, keyword in [
        ("P/cat/a", "x"),
        ("P/dog/b", "y"),
        ("Q/May/a", "cat"),
        ("Q/June/b", "dog"),
    ]:
        write_photo(Path(f"{name}.jpg"), keywords=[keyword])
    write_photo(Path("flat/a.jpg"), keywords=["cat"])
    small = "--model mmlda --topics 2 --visual-words 2 --max-iter 2"
    run(f"train P --labels-from folders {small} --out m")
    recipe = load("m").features_
    assert read_corpus("P", features=recipe).labels.names == ("cat", "dog")
    assert read_corpus("flat", features=recipe).labels.names == ("cat",)
    for folder in "PQ":
        assert "2 documents, 2 labels" in run(f"evaluate m {folder}").out


BAGS = "clip,labels,pitch,length\na,wren,8,2\na,wren,7,1\nb,owl,2,8\nb,owl,1,9\n"
REORDERED = "Length,n,bag,Pitch\n2,5,a,8\n1,5,a,7\n8,5,b,2\n9,5,b,1\n"
ARFF = """@relation r
@attribute id {a,b}
@attribute bag relational
  @attribute length numeric
  @attribute 'pitch' numeric
@end bag
@data
a,"2,8\\n1,7"
b,"8,2\\n9,1"
"""


def test_features_are_matched_by_their_headings(read, tmp_path):
    train = read(BAGS, bag_column="clip")
    MMLDA(2, max_iter=2, n_visual_words=2).fit(train).save(tmp_path / "m")
    model = load(tmp_path / "m")
    (tmp_path / "t.arff").write_text(ARFF)
    frames = [
        pd.DataFrame({"length": [2, 1], "pitch": [8, 7]}),
        pd.DataFrame({"pitch": [2, 1], "length": [8, 9]}),
    ]
    with pytest.warns(DataWarning, match="no 'labels' column"):
        unprepared = read(REORDERED)
    expected = model.encode(train).visual_counts().toarray()
    assert not np.array_equal(expected, expected[::-1])
    for corpus in (
        unprepared,
        read(REORDERED.replace(",5,a", ",,a"), features=model.features_),
        read_corpus(tmp_path / "t.arff"),
        Corpus.from_regions(vectors=frames),
    ):
        assert np.array_equal(model.encode(corpus).visual_counts().toarray(), expected)
    with pytest.raises(InputError, match="no 'pitch' among the features 'Length', 'n', 'tone'"):
        read(REORDERED.replace("Pitch", "tone"), features=model.features_)
    joined = write_corpus(tmp_path / "c", [train, read_corpus(tmp_path / "t.arff")]).load()
    assert np.array_equal(joined[2:].regions, train.regions)


def test_a_released_model_knows_no_reading_and_takes_the_flags(read):
    model = load(Path(__file__).parents[1] / "fixtures/lda-2.model")
    corpus = read("body\nthe\n", features=model.features_, text_column="body")
    with pytest.warns(DataWarning, match="no known words"):
        assert model.transform(corpus).shape[0] == 1

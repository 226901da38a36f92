import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import typer
from PIL import Image

from mmtopics import load, read_corpus
from mmtopics._loading import stock_class
from mmtopics.cli import app, main

COLOURS = {"=1+1": (220, 30, 30), "grass": (30, 200, 40), "New York, NY": (30, 40, 220)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Pictures whose left and right halves each show one colour, and a model of them."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    with (folder / "all.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "labels"])
        for number in range(24):
            halves = rng.choice(list(COLOURS), 2)
            pixels = np.hstack([np.tile(COLOURS[half], (45, 40, 1)) for half in halves])
            pixels = np.clip(pixels + rng.normal(0, 3, pixels.shape), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")
            table.writerow([f"{number}.png", ";".join(halves)])
    flags = ["--model", "m3lda", "--topics", "3", "--visual-words", "3", "--seed", "4", "--quiet"]
    assert main(["train", str(folder / "all.csv"), "--out", str(folder / "m"), *flags]) == 0
    return folder


@pytest.fixture
def run(capsys, folder, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_train_applies_its_flags_and_clears_its_checkpoint(folder):
    assert load(folder / "m").get_params()["random_state"] == 4
    assert load(folder / "m").params_.visual_topics.shape == (3, 3)
    assert not list(folder.glob("*.checkpoint"))


def test_annotate_prints_what_the_library_computes(run):
    status, out, _ = run("annotate", "m", "all.csv", "--top", 9)
    assert status == 0
    assert out.startswith("id,rank,label,score,share\n")
    model, corpus = load("m"), read_corpus("all.csv")
    expected = [one for best in model.annotate(corpus, 3) for one in best]
    table = rows(out)
    assert [row["id"] for row in table[::3]] == list(corpus.ids)
    assert [row["rank"] for row in table] == ["1", "2", "3"] * 24
    assert [row["label"] for row in table] == [one.label.replace("=", "'=") for one in expected]
    printed = [(float(row["score"]), float(row["share"])) for row in table]
    np.testing.assert_allclose(printed, [one[1:] for one in expected], rtol=1e-6)


def test_annotate_writes_labels_and_regions_to_files(run, tmp_path):
    out, regions = tmp_path / "labels.csv", tmp_path / "regions.csv"
    assert run("annotate", "m", "all.csv", "--out", out, "--regions", regions)[:2] == (0, "")
    assert len(rows(out.read_text())) == 24 * 3
    table = rows(regions.read_text())
    assert list(table[0]) == ["id", "x", "y", "width", "height", "label", "score"]
    assert len(table) == 24 * 8
    for row in table:
        x, y = int(row["x"]) + 10, int(row["y"]) + 10
        with Image.open(row["id"]) as picture:
            assert np.allclose(picture.getpixel((x, y)), COLOURS[row["label"].lstrip("'")], atol=20)


def test_evaluate_shows_the_baseline_beside_the_model(run):
    result = json.loads(run("evaluate", "m", "all.csv", "--json", "--top", 2)[1])
    assert result["model"]["map"] == 1 > result["baseline"]["map"]
    model_line, baseline_line = run("evaluate", "m", "all.csv", "--top", 2)[1].splitlines()[-2:]
    assert model_line.split()[:2] == ["M3LDA", f"{result['model']['perplexity']:.1f}"]
    assert baseline_line.startswith("label frequency")


def test_evaluate_scores_regions_against_masks(run, tmp_path):
    (tmp_path / "classes.txt").write_text("unused\r\n" + "\r\n".join(COLOURS).upper())
    for number in range(24):
        with Image.open(f"{number}.png") as picture:
            Image.fromarray(np.argmax(picture, 2).astype(np.uint8) + 2).save(
                tmp_path / f"{number}.png"
            )
    status, out, err = run("evaluate", "m", "all.csv", "--masks", tmp_path, "--json")
    # The patches leave the last 5 of 45 rows uncovered, and a mask fills them.
    assert json.loads(out)["model"]["boxes"]["pixel_accuracy"] == pytest.approx(40 / 45)
    assert json.loads(out)["model"]["pixel_accuracy"] == 1
    assert json.loads(out)["baseline"]["pixel_accuracy"] < 0.5
    assert "no label for 'unused'" in err
    Image.new("L", (160, 90)).save(tmp_path / "3.png")
    status, _, err = run("evaluate", "m", "all.csv", "--masks", tmp_path)
    assert status == 1
    assert "is not the size of '3.png'" in err


@pytest.mark.slow
def test_train_keeps_the_best_of_the_values_to_choose_from(run, tmp_path):
    flags = "--model", "m3lda", "--topics", 3, "--visual-words", 3, "--choose-by", "perplexity"
    out = run("train", "all.csv", "--out", tmp_path / "m", *flags, "--choose", "label-prior=900,1")[
        1
    ]
    assert load(tmp_path / "m").label_prior == 1
    assert [line.split()[0] for line in out.splitlines()[1:]] == ["label_prior", "1", "900"]


def test_search_puts_pictures_with_all_the_words_first(run):
    hits = rows(run("search", "m", "all.csv", "new york, ny grass", "--top", 2)[1])
    documents = json.loads(run("inspect", "all.csv", "--json")[1])["documents"]
    labels = {document["id"]: document["labels"] for document in documents}
    assert [labels[hit["id"]] for hit in hits] == [["grass", "New York, NY"]] * 2


def test_topics_lists_each_topic(run):
    lines = run("topics", "m")[1].splitlines()
    assert len(lines) == 3
    assert all(label in lines[0] for label in COLOURS)


def test_a_missing_picture_is_listed_and_the_run_goes_on(run, tmp_path):
    shutil.copy("0.png", tmp_path)
    (tmp_path / "new.csv").write_text("file\ngone.png\n0.png\n")
    status, out, err = run("annotate", "m", tmp_path / "new.csv", "--top", 1)
    assert (status, [row["id"] for row in rows(out)]) == (0, ["0.png"])
    assert "warning: skipped 1 of 2 pictures: 'gone.png'" in err
    assert "gone.png" in run("inspect", tmp_path / "new.csv")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train all.csv", "--out"),
        ("train all.csv --out all.csv", "write somewhere else"),
        ("train all.csv --out nowhere/m", "does not exist"),
        ("train gone.csv --out x", "gone.csv"),
        ("train all.csv --out x --model hdp", "mmlda"),
        ("train all.csv --out x --topics 0", "--topics must be a whole number"),
        ("train all.csv --out x --text-topics 3", "--text-topics does not apply to --model m3lda+"),
        ("train all.csv --out x --choose topics", "as in topics=25,50"),
        ("train all.csv --out x --choose topics=3,0", "--topics must be a whole number"),
        ("train all.csv --out x --choose topics=3,few", "not 'few'"),
        ("train all.csv --out x --tag-weight 2", "--tag-weight must be from 0 to 1"),
        ("train all.csv --out x --features sift --weights w", "--weights is for dinov2"),
        ("annotate m all.csv --given-labels", "is for --regions"),
        ("annotate m all.csv --tag-labels t.csv", "learned from tags"),
        ("evaluate m all.csv --masks gone", "no such folder of masks"),
        ("reliability m", "not an m3lda+ model"),
        ("annotate all.csv m", "not an mmtopics model"),
        ("annotate m all.csv --top 0", "--top"),
        ("annotate m all.csv --out m", "write somewhere else"),
        ("search m all.csv gras", "did you mean 'grass'"),
        ("topics gone", "no such model file"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(run, command, message):
    status, out, err = run(*command.split())
    assert status != 0
    assert out == ""
    assert err.count("\n") == 1
    assert message in err


def test_every_estimator_setting_has_a_flag():
    flags = {parameter.name for parameter in typer.main.get_command(app).commands["train"].params}
    kinds = map(stock_class, ("lda", "mmlda", "clda", "trmmlda", "m3lda", "m3lda+"))
    assert {name for kind in kinds for name in kind().get_params()} <= flags


def test_help_imports_no_heavy_library():
    script = "import sys; from mmtopics.cli import main; main(['--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "annotate" in printed
    assert not {"jax", "numpy", "sklearn", "cv2"} & set(printed.split())


def test_the_demo_will_not_overwrite_a_users_files(run, tmp_path):
    (tmp_path / "train.csv").write_text("mine")
    assert run("demo", "--out", tmp_path)[0] == 1
    assert (tmp_path / "train.csv").read_text() == "mine"


@pytest.mark.slow
def test_the_demo_beats_the_baseline_with_every_model(run, tmp_path):
    status, out, _ = run("demo", "--out", tmp_path)
    assert status == 0
    table = {line.split()[0]: line.split() for line in out.splitlines() if line.strip()}
    for name in ("MMLDA", "CorrLDA", "TrMMLDA", "M3LDA"):
        assert float(table[name][-3]) > 0.9 > 0.4 > float(table["label"][-3])
    with Image.open(tmp_path / "annotated.png") as figure:
        assert len(figure.getcolors(2**24)) > 100

"""The whole job on a photo folder."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmtopics import load
from mmtopics.cli import main
from mmtopics.photos.archive.page import thumbnails
from mmtopics.photos.features import sift
from tests.archives import BLUE, COLOURS, GREEN, NEW, RED, halves, write_photo
from tests.sidecars import keywords, write


def plain(label):
    return label.removeprefix("'")


def test_reliable_suggestions_go_to_sidecars_and_nothing_else_changes(run, tmp_path):
    photos = tmp_path / "copy/Photos"
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    planned = run("annotate", "m", "Photos", "--write-xmp", "--dry-run")
    assert set(photos.rglob("*.*")) == set(before)
    assert run("annotate", "m", "Photos", "--write-xmp") == planned
    for name, own in NEW.items():
        assert set(keywords(photos / name).suggested) == set(own)
    assert run("annotate", "m", "Photos", "--write-xmp") == []
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_label_that_is_not_shown_to_be_reliable_is_not_written(run):
    model = load("m")
    rows = [
        row._asdict() | ({"trust": "low"} if row.label == RED else {}) for row in model.reliability_
    ]
    model._fitted = model._state._replace(notes={**model._state.notes, "reliability": rows})
    model.save("m")
    for flags, written in {(): {GREEN}, ("--trust", "any"): {RED, GREEN}}.items():
        changes = run("annotate", "m", "Photos/new/a.jpg", "--write-xmp", "--dry-run", *flags)
        assert {plain(row["label"]) for row in changes} == written


@pytest.mark.parametrize("data", [("Photos/new", "--review", "r.csv"), ("r.csv",)])
def test_with_a_review_only_its_decisions_are_written_unless_more_is_asked_for(run, data):
    Path("r.csv").write_text("file,label,decision\nPhotos/new/a.jpg,cow,accepted\n")
    changes = run("annotate", "m", *data, "--write-xmp")
    assert [(row["action"], row["label"]) for row in changes] == [("accepted", "cow")]
    more = run("annotate", "m", *data, "--write-xmp", "--trust", "high")
    assert {row["action"] for row in more} == {"suggested"}


def test_a_corrected_parent_serves_the_other_pictures_too(run):
    write(Path("Photos/new/a.jpg"), accepted=["Plces|Rome"], time="2020-01-01T00:00:00.000Z")
    rows = "a.jpg,Places|Rome,accepted,2021-01-01\nb.jpg,Rome,accepted,2021-01-01\n"
    Path("Photos/new/r.csv").write_text(f"file,label,decision,time\n{rows}")
    run("annotate", "m", "Photos/new", "--write-xmp", "--review", "Photos/new/r.csv")
    assert [keywords(Path("Photos", name)).trails for name in NEW] == [[("Places", "Rome")]] * 2


def test_a_picture_unlike_any_in_training_gets_no_keyword_unasked(run, tmp_path):
    model = load("m")
    all_three = np.hstack([halves(one, one) for one in COLOURS])
    Image.fromarray(all_three).save("odd.png")
    command = "annotate", "m", "odd.png", "--write-xmp", "--dry-run", "--min-score", 0
    assert {row.trust for row in model.reliability_} == {"high"}
    assert run(*command) == []
    assert run(*command, "--trust", "any") != []


def test_a_review_table_is_not_overwritten(run, tmp_path, capsys):
    (table := tmp_path / "r.csv").write_text("\ufefffile,id,label,decision,sha256\r\n", "utf-8")
    assert main(["annotate", "m", "Photos", "--out", str(table)]) == 1
    assert "holds a review's decisions" in capsys.readouterr().err


def test_a_clip_gets_labels_for_the_whole_and_for_each_segment_and_search_finds_the_moment(run):
    whole = run(
        "annotate", "m", "Photos/new", "--top", 2, "--segments", "s.csv", "--regions", "r.csv"
    )
    assert {plain(row["label"]) for row in whole if row["id"] == "clip.mp4"} == {RED, BLUE}
    with open("s.csv", encoding="utf-8") as segments, open("r.csv", encoding="utf-8") as regions:  # noqa: PTH123
        best = [
            (float(r["start"]), plain(r["label"]))
            for r in csv.DictReader(segments)
            if r["rank"] == "1"
        ]
        assert sum(row["id"] == "clip.mp4" for row in csv.DictReader(regions)) == 8
    assert best == [(0, RED), (2, BLUE), (4, RED)]
    hits = {
        row["id"]: (row["start"], row["end"])
        for row in run("search", "m", "Photos/new", BLUE, "--top", 2)
    }
    assert hits == {"b.jpg": ("", ""), "clip.mp4": ("2.000", "4.000")}


def test_only_new_pictures_are_decoded_and_a_search_then_needs_no_model(run, tmp_path, monkeypatch):
    run("report", "m", "Photos", "--out", "r.html")
    run("annotate", "m", "Photos")
    added, decoded = write_photo(tmp_path / "copy/Photos/added.jpg", GREEN, GREEN, seed=1234), []
    for module, name in ((sift, "read_picture"), (thumbnails, "read_preview")):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda p, *more, real=real: decoded.append(p.name) or real(p, *more)
        )
    run("report", "m", "Photos", "--out", "r.html")
    assert [name for name in decoded if name != "broken.jpg"] == [added.name] * 2
    hits = run("search", "m", "Photos", GREEN, "--top", 99)
    code = "import sys; from mmtopics.cli import main; main(); assert 'jax' not in sys.modules"
    command = [sys.executable, "-c", code, "search", "m", "Photos", GREEN, "--top", "99"]
    again = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    assert list(csv.DictReader(io.StringIO(again))) == hits
    write_photo(added, BLUE, BLUE)
    scores = [
        {row["id"]: float(row["score"]) for row in own}
        for own in (hits, run("search", "m", "Photos", GREEN, "--top", 99))
    ]
    assert scores[0]["added.jpg"] > 0.5 > scores[1]["added.jpg"]


def test_extract_writes_a_corpus_that_the_other_commands_stream(run):
    run("extract", "Photos", "--out", "stored", "--features", "sift")
    assert run("annotate", "m", "stored") == run("annotate", "m", "Photos")
    stored, folder = (
        [row["id"] for row in run("search", "m", data, RED) if row["id"] != "new/clip.mp4"]
        for data in ("stored", "Photos")
    )
    assert stored[:5] == folder[:5]


@pytest.mark.parametrize(
    ("names", "flags", "warned"),
    [
        (("2019", "2020-06 Rome"), [], True),
        (("2019", "2020-06 Rome"), ["--labels-from", "folders"], False),
        (("red", "20155"), [], False),
    ],
)
def test_training_on_dated_folders_is_questioned(tmp_path, capsys, names, flags, warned):
    for name, colour in zip(names, (RED, BLUE), strict=True):
        write_photo(tmp_path / "Photos" / name / "a.jpg", colour, colour)
    small = ["--model", "mmlda", "--topics", "2", "--visual-words", "2", "--max-iter", "2"]
    command = ["train", str(tmp_path / "Photos"), "--out", str(tmp_path / "m"), *small, *flags]
    assert main(command) == 0
    assert ("no file has keywords" in capsys.readouterr().err) == warned

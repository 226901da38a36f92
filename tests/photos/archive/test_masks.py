"""A label for each pixel: making, writing, scoring and showing masks."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmtopics import Corpus, DataWarning, InputError, Mask, load, plots, read_corpus
from mmtopics.cli import main
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.photos.features.grid import Grid
from mmtopics.photos.masks import mask_files as files
from mmtopics.photos.masks import refining
from mmtopics.photos.masks.scoring import mask_scores, numbering_of, read_masks
from mmtopics.results.outcome import Outcome
from tests.archives import BLUE, GREEN, RED, write_photo


@pytest.fixture
def disc(tmp_path):
    """A disc on a plain ground, its true mask, and an outcome that labels each coarse box."""
    truth = np.hypot(*(np.indices((120, 160)) - [[[57]], [[83]]])) < 41
    Image.fromarray(np.where(truth[..., None], [200, 40, 40], 90).astype("u1")).save(
        tmp_path / "a.png"
    )
    boxes = Grid(16, 12, 160, 120).boxes()
    share = truth.reshape(12, 10, 16, 10).mean((1, 3)).ravel()
    labels = np.where(share[:, None] > 0.5, [0, 1], [1, 0])
    best = TopLabels(labels, np.sort(np.column_stack([share, 1 - share]))[:, ::-1])
    corpus = Corpus.from_regions(
        [[0] * 192], n_words=1, boxes=[boxes], paths=[tmp_path / "a.png"], ids=["a.png"]
    )
    ones = np.ones((1, 1))
    return truth, Outcome(corpus, Vocabulary(("disc",), np.ones(1)), ones, ones, [best])


def test_a_mask_follows_edges_that_the_boxes_cannot(disc, tmp_path):
    truth, outcome = disc
    (mask,) = refining.masks_of(outcome)
    assert mask.classes == ("background", "disc")
    assert np.mean((mask.pixels == 2) != truth) < 0.001
    (folder := tmp_path / "masks").mkdir()
    Image.fromarray((2 - truth).astype("u1")).save(folder / "a.png")
    scores = mask_scores(refining.with_refined_regions(outcome), folder, ["disc", "Background"])
    assert scores["model"]["mean_iou"] > 0.995 > 0.96 > scores["boxes"]["mean_iou"] > 0.9
    assert scores["baseline"]["iou"] == {"disc": pytest.approx(truth.mean()), "Background": 0}
    figure = plots.masks(outcome.corpus.paths, [mask])
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["disc"]


@pytest.mark.parametrize(("n_classes", "mode"), [(255, "P"), (256, "I;16")])
def test_past_255_classes_a_mask_has_16_bits(tmp_path, n_classes, mode):
    pixels = np.array([[1, n_classes]], np.min_scalar_type(n_classes))
    files.write_mask(tmp_path / "a.png", Mask(pixels, ("x",) * n_classes))
    assert Image.open(tmp_path / "a.png").mode == mode
    (found,) = read_masks(tmp_path, ["a.jpg"], [np.array([[0, 0, 2, 1]])], n_classes)
    assert np.array_equal(found, pixels)


def test_written_masks_are_the_models_and_score_perfectly_against_it(run, capsys):
    for name in ("x/a.jpg", "y/a.jpg", "b.jpg"):
        write_photo(Path("P", name), RED, GREEN, [RED, GREEN])
    for _ in range(2):
        run("annotate", "m", "P", "--masks", "out")
    assert {path.name for path in Path("out").iterdir()} == {
        *("classes.txt", "b.png", "x%2Fa.jpg.png", "y%2Fa.jpg.png")
    }
    model, pixels = load("m"), np.asarray(Image.open("out/b.png"))
    (mask,) = model.annotate_masks(read_corpus("P/b.jpg", features=model.features_))
    assert np.array_equal(mask.pixels, pixels)
    assert [files.read_classes(Path("out"))[n - 1] for n in pixels[0, [39, 40]]] == [RED, GREEN]
    assert main(["evaluate", "m", "P", "--masks", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"]["iou"] == {RED: 1, GREEN: 1}


def test_masks_never_replace_anyone_elses_files(run):
    run("annotate", "m", "Photos/new/clip.mp4", "--masks", "out")
    assert Image.open("out/clip.png").size == (80, 40)
    write_photo(Path("out/truth.png"))
    for folder in ("Photos", "out", "m", "no/such"):
        with pytest.raises(InputError, match="name a new"):
            files.require_own_folder(Path(folder))


VOC = ["background", "bottle", "bus", "car"]


@pytest.mark.parametrize(
    ("listed", "values", "labels", "expected"),
    [
        (VOC, [0, 2], ["bus"], ["background", "bus"]),
        (VOC, [0, 1, 2], ["bottle", "bus"], ["background", "bottle", "bus"]),
        (VOC, [0, 1, 3], ["bus"], [None, "background", "bus"]),
        (VOC, [0, 1, 4], [], [None, "background", "car"]),
        (VOC, [0, 1, 255], [], ["background", "bottle", None]),
        (VOC[1:], [0, 2, 255], ["bus"], ["background", "bus", None]),
        (["_background_", *VOC[1:]], [0, 1], [], ["background", "bottle"]),
        (["__ignore__", "_background_", *VOC[1:]], [0, 3], [], ["background", "car"]),
        (["road", "sky", "car"], [0, 2, 255], ["road", "car"], ["road", "car", None]),
        (["road", "sky", "car"], [0, 1], ["road", "sky"], [None, "road"]),
    ],
)
def test_masks_are_read_as_they_are_numbered(tmp_path, listed, values, labels, expected):
    (folder := tmp_path / "SegmentationClass").mkdir()
    (tmp_path / "class_names.txt").write_text("\n".join(listed))
    Image.fromarray(np.array([values], "u1")).save(folder / "a.png")
    classes, *how = numbering_of(folder, ["a.jpg"], [labels], files.read_classes(folder))
    boxes = [np.array([[0, 0, len(values), 1]])]
    (mask,) = read_masks(folder, ["a.jpg"], boxes, len(classes), *how)
    assert [[None, *classes][n] for n in mask[0]] == expected


def test_numbers_that_nothing_decides_are_questioned(tmp_path):
    Image.fromarray(np.array([[0, 1, 3]], "u1")).save(tmp_path / "a.png")
    with pytest.warns(DataWarning, match="numbered from 1"):
        assert numbering_of(tmp_path, ["a.jpg"], [[]], VOC).first == 1


def test_vocs_numbers_score_as_ours_do_and_white_alone_is_not_void(run, capsys):
    write_photo(Path("P/a.jpg"), RED, GREEN, [RED, GREEN])
    run("annotate", "m", "P", "--masks", "out")
    pixels = np.asarray(Image.open("out/a.png")) - 1
    pixels[:3] = 255
    Image.fromarray(pixels).save("out/a.png")
    assert main(["evaluate", "m", "P", "--masks", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"]["iou"] == {RED: 1, GREEN: 1}
    Image.fromarray(pixels * (pixels == 255)).save("out/a.png")
    assert main(["evaluate", "m", "P", "--masks", "out"]) == 1
    assert "has class 255" in capsys.readouterr().err


def test_a_later_run_keeps_the_meaning_of_earlier_masks(run, capsys):
    def shown(name):
        return files.read_classes(Path("out"))[np.asarray(Image.open(f"out/{name}.png"))[9, 9] - 1]

    run("annotate", "m", "Photos/new/a.jpg", "--masks", "out")
    Path("t.csv").write_text("file,labels\nPhotos/new/a.jpg,zebra\nPhotos/new/b.jpg,sky\n")
    small = "--model m3lda --visual-words 3 --topics 2 --max-iter 5 --prediction expect"
    run("train", "t.csv", "--out", "later", *small.split())
    run("annotate", "later", "Photos/new/b.jpg", "--masks", "out")
    assert (shown("a"), shown("b")) == (RED, "sky")
    other = write_photo(Path("2020/a.jpg"), BLUE, BLUE)
    assert main(["annotate", "m", str(other), "--masks", "out"]) == 1
    assert ("mask of another picture" in capsys.readouterr().err, shown("a")) == (True, RED)
    moved = Path("Photos/new/a.jpg").replace(other)
    run("annotate", "m", moved, "--masks", "out")
    run("annotate", "m", write_photo(moved, BLUE, BLUE), "--masks", "out")
    assert shown("a") == BLUE
    Path("out/classes.txt").unlink()
    with pytest.raises(InputError, match="without their classes"):
        files.require_own_folder(Path("out"))

"""Masks that lie among photographs are not taken for more of them."""

import warnings

import numpy as np
import pytest
from PIL import Image

from mmtopics import DataWarning, InputError, Mask
from mmtopics.photos.masks.mask_files import write_mask
from mmtopics.photos.reading.corpora import read_listing
from tests.archives import write_photo

NUMBERS = np.pad(np.ones((16, 32), np.uint8), ((8, 16), (16, 32)))


def save_mask(path, mode="L", scale=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(NUMBERS * scale).convert(mode).save(path)


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        return {one.id: one.labels for one in read_listing(path).documents}


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("masks/a.png", "P"),
        ("masks/a.png", "RGB"),
        ("masks/a.jpg", "L"),
        ("train_masks/a_mask.gif", "L"),
        ("annotations/trimaps/a.png", "L"),
        ("GroundTruth/a_GT.bmp", "RGB"),
        ("images/a_seg.tif", "I;16"),
        ("Masken/a.png", "1"),
        ("images/a.png", "L"),
    ],
)
def test_a_mask_is_left_out_and_named(tmp_path, name, mode):
    for kind in ("goat", "heron"):
        write_photo(tmp_path / kind / "images/a.jpg")
        save_mask(tmp_path / kind / name, mode, 255)
    with pytest.warns(DataWarning, match="left out 2 masks"):
        found = {one.id: one.labels for one in read_listing(tmp_path).documents}
    assert found == {f"{kind}/images/a.jpg": (kind,) for kind in ("goat", "heron")}


def test_vocs_folders_hold_neither_classes_nor_photographs(tmp_path):
    for folder in ("JPEGImages", "SegmentationClassVisualization"):
        write_photo(tmp_path / folder / "a.jpg")
    save_mask(tmp_path / "SegmentationClass/a.png")
    assert read(tmp_path) == {"JPEGImages/a.jpg": ()}


def test_our_own_masks_are_known_under_any_name(tmp_path):
    write_photo(tmp_path / "x/a.png")
    (tmp_path / "out").mkdir()
    write_mask(tmp_path / "out/a.png", Mask(NUMBERS, ("background",)))
    (tmp_path / "out/classes.txt").write_text("background\n")
    assert read(tmp_path) == {"x/a.png": ()}
    with pytest.raises(InputError, match="only masks"):
        read(tmp_path / "out")
    (tmp_path / "t.csv").write_text("id,labels\na,cat\n")
    assert read(tmp_path / "t.csv") == {"a": ("cat",)}


def test_photographs_of_masks_and_drawings_stay(tmp_path):
    names = "masks/a.png", "labels/a.jpg", "with_mask/b.jpg", "hats/a.jpg", "hats/c.jpg"
    for name in names:
        write_photo(tmp_path / name)
    for name in ("sketch/c.png", "logos/d.png"):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(255 * NUMBERS[:, :40]).save(tmp_path / name)
    expected = {name: (name.partition("/")[0],) for name in (*names, "sketch/c.png", "logos/d.png")}
    assert read(tmp_path) == expected


@pytest.mark.parametrize("names", [("label_0/a.png", "other/b.png"), ("gt/x/a.png", "gt/y/b.png")])
def test_flat_pictures_stay_if_no_word_sets_them_apart(tmp_path, names):
    for name in names:
        save_mask(tmp_path / name)
    assert tuple(read(tmp_path)) == names


def test_a_mask_does_not_stand_in_for_a_lost_picture(tmp_path):
    write_photo(tmp_path / "a.png")
    save_mask(tmp_path / "masks/b.png")
    (tmp_path / "t.csv").write_text("file,labels\na.png,cat\nb.png,dog\n")
    assert read_listing(tmp_path / "t.csv").skipped == [("b.png", "no such file")]

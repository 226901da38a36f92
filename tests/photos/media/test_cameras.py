"""What phones and cameras produce: HEIC, raw files, their twins, and odd JPEGs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.dng import write_dng
from mmtopics import InputError, M3LDAPlus
from mmtopics.corpus.twins import twin_groups
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.estimators import selection
from mmtopics.photos.features.pictures import check_picture, read_preview
from mmtopics.photos.plus import folds
from tests.archives import BLUE, RED, colour, halves, write_photo
from tests.photos.features.test_pictures import STORED, blocks
from tests.samples import vector_scenes


def test_heic_is_read_upright(tmp_path):
    photo = write_photo(tmp_path / "a.heic")
    pixels, *size = read_preview(photo, 80)
    assert (size, colour(pixels[20, 9]), colour(pixels[20, 70])) == ([80, 40], RED, BLUE)
    # A quarter turn clockwise, in place of a property that the decoder can do without.
    photo.write_bytes(photo.read_bytes().replace(b"pixi\0", b"irot\3"))
    pixels, *size = read_preview(photo, 80)
    assert (size, colour(pixels[9, 20]), colour(pixels[70, 20])) == ([40, 80], RED, BLUE)


@pytest.mark.parametrize("preview", [True, False])
@pytest.mark.parametrize("orientation", STORED)
def test_a_raw_file_is_upright_with_or_without_a_preview(orientation, preview, tmp_path):
    stored = Image.fromarray(STORED[orientation](blocks(40)))
    pixels, *size = read_preview(write_dng(tmp_path / "a.DNG", stored, orientation, preview), 120)
    assert size == [120, 80]
    seen, wanted = (one[20::40, 20::40].ravel() for one in (pixels, blocks(40)))
    assert np.corrcoef(seen, wanted)[0, 1] > 0.98


def test_a_200_megapixel_jpeg_is_decoded_small_and_a_larger_one_refused(tmp_path):
    Image.new("L", (16320, 12240), 90).save(photo := tmp_path / "a.jpg", quality=30)
    pixels, *size = read_preview(photo, 40)
    assert (size, np.abs(pixels - 90.0).max() < 3) == ([16320, 12240], True)
    photo.write_bytes(photo.read_bytes().replace((12240).to_bytes(2), (60000).to_bytes(2), 1))
    with pytest.raises(InputError, match="limit of 260 megapixels"):
        check_picture(photo)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("trailer", [b"", b"\0\0trailer\xff\xc0\x00\x11" + bytes(range(250))])
def test_a_jpeg_without_its_end_marker_is_read_unless_pixels_are_missing(
    options, trailer, tmp_path
):
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    Image.fromarray(noise).save(photo := tmp_path / "a.jpg", **options)
    whole, expected = photo.read_bytes(), read_preview(photo, 96)[0]
    photo.write_bytes(whole[:-2] + trailer)
    np.testing.assert_array_equal(read_preview(photo, 96)[0], expected)
    photo.write_bytes(whole[:-300])
    with pytest.raises(InputError, match="truncated"):
        check_picture(photo)


def test_twins_share_a_name_and_a_folder_unless_one_is_raw():
    names = "a/1.jpg a/1.CR2 a/2.heic a/2.mov b/2.jpg raw/3.nef jpg/3.JPG a/4.mp4 a/4.mp4"
    corpus = replace(vector_scenes(9)[0], paths=tuple(map(Path, names.split())))
    assert twin_groups(corpus).tolist() == [0, 0, 1, 1, 2, 3, 3, 4, 5]


def twinned(corpus):
    paths = [Path(f"{n}{suffix}") for n in range(len(corpus)) for suffix in (".jpg", ".dng")]
    return replace(corpus[np.arange(len(corpus)).repeat(2)], paths=tuple(paths))


def test_no_split_parts_twins():
    corpus = twinned(vector_scenes(30)[0])
    labels = Vocabulary(corpus.labels.words, corpus.labels.word_totals())
    parts = [corpus[rows] for rows in folds.split(corpus, labels, 0)]
    for own in (parts, selection._split(corpus, 0.2, 0)):
        names = [{path.stem for path in part.paths} for part in own]
        assert [2 * len(stems) for stems in names] == list(map(len, own))
        assert sum(map(len, names)) == 30


@pytest.mark.slow
def test_twins_do_not_flatter_the_held_out_figures():
    corpus = vector_scenes(90)[0]
    shuffled = np.random.default_rng(0).permutation(len(corpus))
    meaningless = twinned(replace(corpus, labels=corpus.labels.take(shuffled)))
    result = M3LDAPlus(4, max_iter=5).fit(meaningless).held_out_
    assert result["model"]["map"] < result["baseline"]["map"] + 0.15
    leaky = M3LDAPlus(4, max_iter=5).fit(replace(meaningless, paths=None)).held_out_
    assert leaky["model"]["map"] > result["model"]["map"] + 0.3


def test_a_damaged_raw_file_says_so(tmp_path):
    halves(RED, RED).save(tmp_path / "a.nef", "PNG")
    with pytest.raises(InputError, match="not a raw file"):
        check_picture(tmp_path / "a.nef")

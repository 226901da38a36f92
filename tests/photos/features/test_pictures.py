import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from mmtopics.errors import InputError
from mmtopics.photos.features.grid import cover_grid, fit_grid
from mmtopics.photos.features.pictures import check_picture, read_picture, read_preview
from mmtopics.photos.media import files

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def read(path, patch, budget):
    return read_picture(path, patch, lambda width, height: fit_grid(width, height, patch, budget))


def blocks(side: int = 20) -> np.ndarray:
    """Two rows of three differently coloured squares."""
    colours = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8)
    return colours.repeat(side, axis=0).repeat(side, axis=1)


def assert_looks_like(pixels, expected, tolerance=4):
    assert pixels.shape == expected.shape
    centres = np.s_[10::20, 10::20]
    np.testing.assert_allclose(pixels[centres].astype(int), expected[centres], atol=tolerance)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(("suffix", "side"), [("jpg", 20), ("jpg", 200), ("png", 20), ("tif", 20)])
def test_pictures_and_boxes_are_upright(tmp_path, orientation, suffix, side):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(STORED[orientation](blocks(side))).save(path, exif=exif, subsampling=0)
    pixels, grid = read(path, 20, 6)
    assert grid == (3, 2, 3 * side, 2 * side)
    assert_looks_like(pixels, blocks(), tolerance=12)


def test_a_sideways_grey_tiff_is_upright(tmp_path):
    Image.fromarray(STORED[6](blocks()[..., 0])).save(tmp_path / "a.tif", tiffinfo={274: 6})
    assert_looks_like(read(tmp_path / "a.tif", 20, 6)[0], blocks()[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.tif", "CMYK"), ("a.JPG", "CMYK"), ("a.gif", "P"), ("a.png", "RGBA"), ("a.webp", "RGB")],
)
def test_colour_modes_look_the_same(tmp_path, name, mode):
    picture = Image.fromarray(blocks()).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture.save(tmp_path / name, **({} if name == "a.tif" else {"quality": 100}))
    assert_looks_like(read(tmp_path / name, 20, 256)[0], blocks())


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [("a.tif", "<u2", 65535), ("a.tif", ">u2", 65535), ("a.png", "<u2", 65535), ("a.tif", "f4", 1)],
)
def test_deep_grey_is_not_clipped(tmp_path, name, dtype, white):
    Image.fromarray((blocks()[..., 0] / 255 * white).astype(dtype)).save(tmp_path / name)
    assert_looks_like(read(tmp_path / name, 20, 256)[0], blocks()[..., [0, 0, 0]], 1)


@pytest.mark.parametrize(
    ("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})]
)
def test_transparency_shows_white(tmp_path, mode, options):
    Image.new(mode, (20, 20)).save(tmp_path / "a.png", **options)
    assert read(tmp_path / "a.png", 20, 256)[0].min() == 255


def test_a_colour_profile_is_applied_unless_damaged(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for profile, expected in ((swapped, blocks()[..., ::-1]), (srgb[:50], blocks())):
        Image.fromarray(blocks()).save(tmp_path / "a.png", icc_profile=profile)
        assert_looks_like(read(tmp_path / "a.png", 20, 256)[0], expected)


def test_a_small_picture_is_cropped_but_not_resampled(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (128, 192, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png")
    pixels, grid = read(tmp_path / "a.png", 20, 256)
    np.testing.assert_array_equal(pixels, noise[:120, :180])
    assert len(grid.boxes()) == 54
    assert grid.boxes()[10].tolist() == [20, 20, 20, 20]


@pytest.mark.parametrize(
    ("size", "shape"),
    [((1, 1), (1, 1)), ((7, 90), (1, 4)), ((20000, 50), (256, 1)), ((6000, 4000), (19, 13))],
)
def test_extreme_sizes_give_whole_patches(tmp_path, size, shape):
    Image.new("L", size, 90).save(tmp_path / "a.jpg")
    pixels, grid = read(tmp_path / "a.jpg", 20, 256)
    assert (grid.columns, grid.rows) == shape
    np.testing.assert_array_equal(pixels, np.full((20 * grid.rows, 20 * grid.columns, 3), 90))


def test_boxes_tile_any_picture_within_the_budget():
    rng = np.random.default_rng(0)
    for width, height, budget in (
        np.exp(rng.uniform(0, [10, 10, 6], (1000, 3))).astype(int).tolist()
    ):
        grid = fit_grid(width, height, 20, budget)
        boxes = grid.boxes().reshape(grid.rows, grid.columns, 4)
        assert 1 <= grid.rows * grid.columns <= budget
        for starts, sides, whole in ((*boxes[0, :, ::2].T, width), (*boxes[:, 0, 1::2].T, height)):
            assert starts.tolist() == [0, *np.cumsum(sides)[:-1]]
            assert 0 <= whole - sides.sum() < sides.min()


@pytest.mark.parametrize("use", [check_picture, lambda path: read(path, 20, 256)])
def test_each_unreadable_file_has_its_reason(tmp_path, monkeypatch, use):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8))
    for name in ("cut.jpg", "cut.png"):
        noise.save(tmp_path / name)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-900])
    noise.save(tmp_path / "raw.NEF", "BMP")
    noise.resize((101, 100)).save(tmp_path / "large.png")
    monkeypatch.setattr(files, "MAX_PIXELS", 10_000)
    (tmp_path / "notes.jpg").write_text("shopping list")
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "new.jxl").write_bytes(b"\xff\x0a")
    (tmp_path / "empty.jpg").touch()
    for name, reason in {
        "gone.jpg": "no such file",
        ".": "not a file",
        "empty.jpg": "empty file",
        "notes.jpg": "not a picture",
        "cut.jpg": "truncated",
        "cut.png": "truncated",
        "raw.NEF": "not a raw file",
        "phone.heic": "damaged",
        "new.jxl": "no decoder",
        "large.png": "larger than the limit",
        "x" * 5000: "cannot be read",
    }.items():
        with pytest.raises(InputError, match=reason):
            use(tmp_path / name)


def test_a_covering_grid_tiles_any_picture_within_its_budget():
    rng = np.random.default_rng(0)
    for width, height in np.rint(10 ** rng.uniform(0, 4, (300, 2))).astype(int).tolist():
        boxes = cover_grid(width, height, 14, 121, 256).boxes()
        assert len(boxes) <= 256
        assert (boxes[:, 2:] > 0).all()
        assert boxes[:, 2:].prod(1).sum() == width * height
        assert len(boxes) > 60 or min(width, height) < max(11, width / 4, height / 4)
    assert cover_grid(192, 128, 14, 121, 256)[:2] == (14, 9)


def test_a_preview_is_small_and_knows_the_original_size(tmp_path):
    Image.new("RGB", (300, 100), "red").save(tmp_path / "a.png")
    pixels, *size = read_preview(tmp_path / "a.png", 60)
    assert (pixels.shape, size) == ((20, 60, 3), [300, 100])

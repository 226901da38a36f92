"""Nothing that is made from pictures is more readable than they are."""

import os
import shutil
import struct
from pathlib import Path

import pytest

from mmtopics import MMLDA, load, read_corpus
from mmtopics._utils.audience import Audience
from mmtopics._utils.files import cache_folder, replacing, write_atomically
from tests.archives import BLUE, RED, write_photo
from tests.sidecars import sidecar_of, write

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def made_from(*pictures, out):
    write_atomically(out, b"x", audience=Audience.of(pictures))
    return mode(out)


@pytest.mark.parametrize(
    ("of_folder", "of_picture", "outside", "beside"),
    [
        (0o755, 0o644, 0o644, 0o644),
        (0o755, 0o600, 0o600, 0o600),
        (0o755, 0o640, 0o640, 0o640),
        (0o755, 0o604, 0o600, 0o600),
        (0o700, 0o644, 0o600, 0o644),
        (0o750, 0o644, 0o640, 0o644),
    ],
)
def test_the_picture_and_its_folders_decide(tmp_path, of_folder, of_picture, outside, beside):
    picture, public = write_photo(tmp_path / "P/2019/a.jpg"), write_photo(tmp_path / "b.jpg")
    picture.chmod(of_picture)
    (tmp_path / "P").chmod(of_folder)
    (link := tmp_path / "link.jpg").symlink_to(picture)
    assert made_from(public, picture, out=tmp_path / "new") == outside
    assert made_from(link, out=tmp_path / "linked") == outside
    assert made_from(picture, out=tmp_path / "P/new") == beside
    assert made_from(public, out=tmp_path / "old") == 0o644
    assert made_from(picture, out=tmp_path / "old") == outside


def test_a_draft_is_closed_from_the_start_and_a_lost_picture_is_private(tmp_path):
    (old := tmp_path / "old").touch(0o600)
    for path, given in ((tmp_path / "new", [tmp_path / "lost.jpg"]), (old, [])):
        with replacing(path, audience=Audience.of(given)) as file:
            assert mode(file.name) == 0o600
        assert mode(path) == 0o600


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's access lists")
def test_a_group_reads_only_if_it_can_read_the_pictures(tmp_path):
    picture = write_photo(tmp_path / "a.jpg")
    # The owner and user 1234 may read. The mode then shows 640, though the group may not.
    entries = (1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    content = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *one) for one in entries)
    try:
        os.setxattr(picture, "system.posix_acl_access", content)
    except OSError:
        pytest.skip("this file system has no access lists")
    assert (mode(picture), made_from(picture, out=tmp_path / "new")) == (0o640, 0o600)


@pytest.mark.skipif(os.name == "nt" or os.getuid(), reason="only root may choose any group")
def test_another_group_gets_nothing(tmp_path):
    (picture := write_photo(tmp_path / "a.jpg")).chmod(0o640)
    os.chown(picture, -1, 1234)
    assert made_from(picture, out=tmp_path / "new") == 0o600


def test_a_sidecar_closes_with_its_picture(tmp_path):
    write(picture := write_photo(tmp_path / "a.jpg"), ["cow"])
    assert mode(sidecar_of(picture)) == 0o644
    picture.chmod(0o600)
    write(picture, ["dog"])
    assert mode(sidecar_of(picture)) == 0o600


@pytest.mark.parametrize("closed", [0o700, 0o755])
def test_every_command_follows_the_pictures(run, closed):
    Path("Photos/new").chmod(closed)
    Path("o").mkdir()
    data = "m Photos/new"
    for line in (
        f"annotate {data} --out o/a --regions o/b --segments o/c --masks o/masks",
        f"search {data} {RED} --out o/d",
        f"similar {data} a.jpg --out o/e",
        f"transform {data} --out o/f",
        f"report {data} --out o/g.html",
        "extract Photos/new --features sift --out o/corpus",
        "annotate m o/corpus --out o/h",
    ):
        run(*line.split())
    made = [path for path in Path("o").rglob("*") if path.is_file()]
    assert (len(made), set(map(mode, made)), mode("o/masks")) == (14, {closed & 0o666}, closed)


def test_a_model_and_its_checkpoint_follow_the_pictures(tmp_path):
    for folder in ("open", "closed"):
        for n, colour in enumerate((RED, BLUE)):
            write_photo(tmp_path / folder / f"{n}.jpg", colour, colour, [colour])
    (tmp_path / "closed").chmod(0o700)
    public, private = read_corpus(tmp_path / "open"), read_corpus(tmp_path / "closed")
    model = MMLDA(2, n_visual_words=2, max_iter=2, random_state=0)
    model.fit(private, checkpoint=tmp_path / "checkpoint").save(tmp_path / "private")
    load(tmp_path / "private").save(tmp_path / "copy")
    model.fit(public).save(tmp_path / "public")
    model.partial_fit(private).save(tmp_path / "both")
    names = "checkpoint", "private", "copy", "both", "public"
    assert [mode(tmp_path / name) for name in names] == [0o600] * 4 + [0o644]


def test_the_cache_is_closed_even_if_it_was_open(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MMTOPICS_CACHE", str(cache := tmp_path / "cache"))
    run("report", "m", "Photos/new", "--out", "page.html")
    assert {mode(path) for path in (cache, *cache.rglob("*")) if path.is_file()} == {0o600}
    (cache / "files.sqlite").touch()  # An earlier release's.
    parts = list(cache.iterdir())
    assert len(parts) >= 5
    for has_other_uses in (False, True):
        if has_other_uses:
            shutil.copyfile("page.html", cache / "mine")
        for path in (cache, *parts):
            path.chmod(0o755)
        cache_folder()
        assert set(map(mode, parts)) == {0o700}
        assert mode(cache) == (0o755 if has_other_uses else 0o700)
    assert mode(cache / "mine") == 0o644

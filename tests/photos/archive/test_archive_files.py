"""One odd, changing or vanishing file never stops or falsifies the rest of an archive."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mmtopics import DataWarning, read_corpus
from mmtopics.cli import main
from mmtopics.photos.archive.collection import Collection
from mmtopics.photos.features import sift
from mmtopics.photos.reading.corpora import read_listing
from tests.archives import BLUE, GREEN, RED, packet, write_photo
from tests.sidecars import keywords, own, sidecar_of, write

WRITE = ["--write-xmp", "--trust", "any", "--top", "1"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names and attributes")


def test_bins_snapshots_and_libraries_are_not_entered(tmp_path):
    unseen = "@Recycle", "@Recently-Snapshot", "#snapshot", "$RECYCLE.BIN", "x Previews.lrdata"
    for folder in (*unseen, "Photos Library.photoslibrary", "recycled"):
        write_photo(tmp_path / folder / "a.jpg")
    documents, skipped, *_ = read_listing(tmp_path)
    assert [one.id for one in documents] == ["recycled/a.jpg"]
    assert [one.id for one in skipped] == ["Photos Library.photoslibrary"]
    assert write(tmp_path / "Photos Library.photoslibrary/a.jpg", ["cow"])[0][0] == "failed"


def test_nothing_is_written_outside_the_folder_given(run, capsys):
    for name in ("home/P/a.png", "home/P/b.png", "home/Private/c.png", "disk/d.png"):
        write_photo(Path(name))
    Path("disk/theirs.xmp").write_bytes(packet("sky"))
    for link, target in {
        "up": "..",
        "2019": "../../disk",
        "b.png.xmp": "../../disk/theirs.xmp",
    }.items():
        Path("home/P", link).symlink_to(target)
    before = set(Path().rglob("*"))
    assert main(["annotate", "m", "home/P", *WRITE]) == 1
    assert "could not make 2 changes" in capsys.readouterr().err
    assert set(Path().rglob("*")) - before == {Path("home/P/a.png.xmp")}
    assert Path("disk/theirs.xmp").read_bytes() == packet("sky")


def test_a_link_to_itself_gets_a_message(run):
    Path("Photos/self.png").symlink_to("self.png")
    Path("r.csv").write_text("file,label,decision\nPhotos/0.jpg,x,accepted\n")
    commands = "inspect Photos --review r.csv", "annotate m Photos --out Photos/self.png"
    commands += "annotate m Photos/self.png", "search Photos/self.png Photos x"
    assert [main(command.split()) for command in commands] == [0, 1, 1, 1]


def test_a_change_that_is_made_while_we_write_is_kept(tmp_path, monkeypatch):
    photo, real = write_photo(tmp_path / "a.jpg"), os.fsync

    def interrupt(descriptor):
        monkeypatch.setattr(os, "fsync", real)
        write(photo, accepted=["mine"])

    monkeypatch.setattr(os, "fsync", interrupt)
    assert write(photo, ["cow"]) == [("suggested", "cow")]
    assert (own(photo), keywords(photo).suggested) == (["mine"], ["cow"])


def test_writers_at_once_lose_nothing(tmp_path):
    photo, words = write_photo(tmp_path / "a.jpg"), [f"word {n}" for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        changes = list(pool.map(lambda word: write(photo, accepted=[word]), words))
    assert (changes, set(own(photo))) == ([[("accepted", word)] for word in words], set(words))


@on_linux
def test_a_sidecar_keeps_its_owner_and_a_new_one_is_as_private_as_its_picture(tmp_path):
    photo, owner = write_photo(tmp_path / "a.jpg"), (os.getuid() or 1234, os.getgid() or 1234)
    os.chown(photo, *owner)
    photo.chmod(0o400)
    write(photo, ["cow"])
    os.setxattr(sidecar := sidecar_of(photo), "user.note", b"x")
    os.utime(sidecar, (0, 0))
    write(photo, ["dog"])
    status = sidecar.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o600)
    assert (os.listxattr(sidecar), status.st_mtime > 0) == (["user.note"], True)
    sidecar.chmod(0o400)
    assert write(photo, ["sea"]) == [("failed", "the sidecar is read-only")]


def after_scoring(monkeypatch, act):
    real = Collection.moments
    monkeypatch.setattr(Collection, "moments", lambda *given: (act(), real(*given))[1])


def test_a_picture_that_is_replaced_while_it_is_read_leaves_nothing_false(run, monkeypatch):
    photo, real = write_photo(Path("P/a.png"), RED, RED, seed=501), sift.read_picture
    write_photo(Path("P/b.png"), GREEN, GREEN)
    red = photo.read_bytes()

    def replace_first(path, *more):
        if path == photo:
            write_photo(photo, BLUE, BLUE, seed=502)
        return real(path, *more)

    with monkeypatch.context() as patch:
        patch.setattr(sift, "read_picture", replace_first)
        assert {row["id"] for row in run("annotate", "m", "P")} == {"b.png"}
    assert run("search", "m", "P", BLUE)[0]["id"] == "a.png"
    photo.write_bytes(red)
    assert float(run("search", "m", "P", RED)[0]["score"]) > 0.5


def test_files_that_change_or_move_after_scoring_get_no_suggestion(run, monkeypatch, capsys):
    for name in ("P/a.png", "P/b.png", "P/sub/c.png"):
        write_photo(Path(name))
    after_scoring(
        monkeypatch,
        lambda: (write_photo(Path("P/b.png"), BLUE, BLUE), shutil.move("P/sub", "P/new")),
    )
    assert main(["annotate", "m", "P", *WRITE]) == 1
    assert capsys.readouterr().out.count("changed or moved") == 2
    assert list(Path("P").rglob("*.xmp")) == [Path("P/a.png.xmp")]


@pytest.mark.slow
def test_a_reader_that_leaves_early_stops_no_writing(run):
    script = "import sys; from mmtopics.cli import main; sys.exit(main())"
    command = [sys.executable, "-u", "-c", script, "annotate", "m", "Photos/new", *WRITE]
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(list(Path("Photos/new").glob("*.xmp")))) == (0, 3)
    command = [sys.executable, "-c", script, "inspect", "Photos"]
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


@on_linux
def test_a_name_too_long_for_the_usual_sidecar_gets_adobes(tmp_path):
    photo = write_photo(tmp_path / f"{'写' * 83}.png")
    assert len(read_corpus(tmp_path)) == 1
    assert (write(photo, accepted=["cow"]), own(photo)) == ([("accepted", "cow")], ["cow"])


def test_a_label_that_xmp_cannot_hold_is_named_and_costs_no_other(tmp_path):
    failure, success = write(write_photo(tmp_path / "a.jpg"), ["bl\aue", "red"])
    assert (failure[0], "'bl\\x07ue'" in failure[1], success) == (
        "failed",
        True,
        ("suggested", "red"),
    )


def test_a_decision_reaches_a_picture_that_was_renamed_and_not_its_namesake(run):
    first, second = (write_photo(Path(f"P/{n}.jpg"), seed=n) for n in (1, 2))
    digest = hashlib.sha256(first.read_bytes()).hexdigest()
    Path("r.csv").write_text(f"file,label,decision,sha256\n{first},cow,accepted,{digest}\n")
    first.rename("P/renamed.jpg")
    second.rename(first)
    run("annotate", "m", "P", "--write-xmp", "--trust", "reviewed", "--review", "r.csv")
    assert (own(Path("P/renamed.jpg")), own(first)) == (["cow"], [])
    Path("P/renamed.jpg").unlink()
    with pytest.warns(DataWarning, match="changed after the review"):
        read_listing("P", review="r.csv")

"""Outputs that would do harm, damaged files, full disks, and the cache."""

import csv
import errno
import io
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from mmtopics import Corpus, DataWarning, InputError, load, open_corpus, write_corpus
from mmtopics._utils import temporary, tensors
from mmtopics.cli import main
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.photos import cache
from tests.archives import FIXTURES, write_photo


def test_no_output_replaces_what_the_command_reads(run):
    write_photo(Path("P/a.jpg"))
    write_photo(Path("Q/a.jpg"))
    Path("P/labels.json").write_text(json.dumps([{"image": "a.jpg", "label": "cat"}]))
    Path("r.csv").write_text("file;id;label;decision\nQ/a.jpg;a.jpg;cat;accepted\n")
    run("extract", "Q", "--features", "sift", "--out", "C")
    for data, out in (("P", "P/labels.json"), ("C", "C/corpus.safetensors"), ("Q", "r.csv")):
        before = Path(out).read_bytes()
        assert main(["annotate", "m", data, "--out", out]) == 1
        assert main(["train", data, "--out", out]) == 1
        assert Path(out).read_bytes() == before


def test_csv_goes_through_a_pipe_and_a_model_is_refused_one(run):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    run("annotate", "m", "Photos/new/a.jpg", "--out", "pipe")
    assert os.read(reader, 7) == b"id,rank"
    os.close(reader)
    with pytest.raises(OSError, match="not an ordinary file"):
        load("m").save("pipe")
    assert Path("pipe").is_fifo()


def test_names_stay_text_in_a_table_and_on_a_terminal(run, capsys):
    write_photo(Path("P/a\rb.jpg"))
    run("annotate", "m", "P", "--top", "1", "--out", "o.csv")
    with Path("o.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["id", "a\rb.jpg"]
    Path("t.csv").write_text("file,labels\nPhotos/1.jpg,x\x1b[2Jy\nb\x9b.png,z\n", "utf-8")
    assert main(["inspect", "t.csv", "--separator", ";"]) == 0
    *lines, last = capsys.readouterr().out.splitlines()
    assert (lines[2], lines[-1]) == ("1 label: x\\x1b[2Jy (1)", "  b\\x9b.png: no such file")
    command = "mmtopics train t.csv --separator ';' --out my.model"
    assert last == f"It would train on 1 labelled document and 1 label: {command}"


def test_a_second_writer_of_a_corpus_is_refused(tmp_path):
    part = Corpus.from_counts([[1]])

    def parts():
        yield part
        with pytest.raises(InputError, match="another program is writing"):
            write_corpus(tmp_path, part)
        yield part

    write_corpus(tmp_path, parts())
    assert len(open_corpus(tmp_path).load()) == len(list(tmp_path.iterdir())) == 2


def test_no_flipped_bit_changes_a_stored_file_unnoticed(tmp_path):
    path, arrays = tmp_path / "a", {"x": np.arange(6, dtype="i4").reshape(2, 3)}
    tensors.save(path, "model", 2, arrays, {"names": ["blue"], "seed": 7})
    whole, (_, header) = path.read_bytes(), tensors.load(path, "model", 2)
    for at, bit in np.ndindex(len(whole), 8):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        try:
            found = tensors.load(path, "model", 2)
        except InputError:
            continue
        assert (found[0]["x"].tolist(), found[1]) == (arrays["x"].tolist(), header)


def test_a_damaged_checkpoint_starts_afresh_and_a_strangers_file_is_kept(tmp_path):
    for content in (b"", (FIXTURES / "mmlda-1.checkpoint").read_bytes()[:200]):
        (tmp_path / "c").write_bytes(content)
        with pytest.warns(DataWarning, match="damaged; training starts afresh"):
            Checkpoint(tmp_path / "c", "")
    (tmp_path / "c").write_text("my notes")
    with pytest.raises(InputError, match="delete it"):
        Checkpoint(tmp_path / "c", "")


def test_a_fact_is_found_again_if_its_entry_is_damaged_or_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "file").touch()

    def asked(*answers):
        return [cache.remembered("size", [path], lambda _, n=n: n)[0] for n in answers]

    assert asked(1, 2) == [1, 2]  # So new a file could change, and keep its time.
    os.utime(path, (0, 0))
    assert asked(3, 4) == [3, 3]
    (entry,) = tmp_path.glob("cache/*/*/*")
    entry.write_bytes(entry.read_bytes()[:-1] + b"9")
    assert asked(5, 6) == [5, 5]
    os.utime(path, (1, 1))
    assert asked(7, 8) == [7, 7]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it stands for a full disk")
@pytest.mark.parametrize("keep", [temporary.memory_mapped, temporary.TemporaryList])
def test_a_full_temporary_folder_is_named(keep, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "w+"))
    with pytest.raises(OSError, match=r"set TMPDIR.*the temporary folder") as caught:
        keep([np.ones((1, 1))])
    assert caught.value.errno == errno.ENOSPC


def test_pruning_deletes_only_what_the_cache_holds(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MMTOPICS_CACHE", str(folder := tmp_path / "cache"))
    run("report", "m", "Photos/new", "--out", "page.html")
    mine = write_photo(folder / "scores/mine.jpg")

    def files(*flags):
        assert main(["cache", *flags]) == 0
        return {path for path in folder.rglob("*") if path.is_file()}

    (folder / "files.sqlite").write_bytes(b"an earlier release's index")
    everything = files()
    assert {"features", "thumbnails", "scores"} <= set(capsys.readouterr().out.split())
    os.utime(old := min(everything - {mine}), (0, 0))
    assert (
        files("--prune", "--older-than", "30")
        == files("--prune", "--keep", "1")
        == everything - {old}
    )
    assert files("--prune") == {mine}

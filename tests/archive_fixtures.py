"""A small keyworded archive with a model, which conftest.py offers to every test."""

import csv
import io
import shutil

import numpy as np
import pytest

from mmtopics.cli import main
from tests.archives import BLUE, COLOURS, NEW, RED, halves, write_clip, write_photo


@pytest.fixture(scope="session")
def trained_archive(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("archive"), np.random.default_rng(0)
    for number in range(64):
        own = rng.choice(list(COLOURS), 2)
        write_photo(folder / f"Photos/{number}.jpg", *own, keywords=list(own), seed=number)
    for name, own in NEW.items():
        write_photo(folder / "Photos" / name, *own, seed=99)
    write_clip(folder / "Photos/new/clip.mp4", [halves(one, one) for one in (RED, BLUE, RED)])
    (folder / "Photos/broken.jpg").write_text("no")
    flags = ["--features", "sift", "--visual-words", "3", "--topics", "3", "--max-iter", "20"]
    assert main(["train", str(folder / "Photos"), "--out", str(folder / "m"), *flags]) == 0
    return folder


@pytest.fixture
def run(trained_archive, tmp_path, capsys, monkeypatch):
    """Runs a command in a copy of the archive `Photos` and its model `m`, and returns its CSV."""
    monkeypatch.chdir(shutil.copytree(trained_archive, tmp_path / "copy"))

    def run(*arguments):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == 0
        return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    return run

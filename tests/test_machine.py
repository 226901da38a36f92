"""The limits of a job, on mock control groups, and a file system that has no locks."""

import builtins
import errno
import io
import os

import pytest

from mmtopics import Corpus, write_corpus
from mmtopics._utils import machine
from mmtopics.photos.archive import saving

V1, UNLIMITED = "memory.limit_in_bytes", 2**63 - 4096


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step/task", {"job/memory.max": 1000, "job/step/task/memory.max": "max"}),
        ("0::/job/step", {"job/memory.max": 5000, "job/step/memory.max": 1000}),
        ("0::/a:b", {"a:b/memory.max": 1000, "other/memory.max": 1}),
        ("0::/", {"memory.max": 1000}),
        (
            "5:cpu:/other\n4:blkio,memory:/job/step\n0::/",
            {f"memory/{V1}": UNLIMITED, f"memory/job/{V1}": 1000, f"memory/other/{V1}": 1},
        ),
        ("4:memory:/docker/seen-as-the-root", {f"memory/{V1}": 1000}),
        (None, {"memory.max": 1000}),
    ],
)
def test_the_memory_is_the_least_of_the_enclosing_groups(groups, files, tmp_path, monkeypatch):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    if groups:
        (tmp_path / "own").write_text(f"{groups}\n")
    monkeypatch.delenv("MMTOPICS_MEMORY_GB", raising=False)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    assert machine.usable_memory() == 1000


def test_the_cores_are_within_a_containers_quota(monkeypatch):
    machine.usable_cores()  # It imports joblib, which the mocks would disturb.
    quota = "/sys/fs/cgroup/cpu.max"
    with monkeypatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
        patch.setattr(os.path, "exists", lambda path: path == quota)
        patch.setattr(builtins, "open", lambda _: io.StringIO("250000 100000\n"))
        found = machine.usable_cores()
    assert found == 3


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_writing_needs_no_flock(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    # The tests' shared cache has lock files that only a file system with flock could have left.
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "cache"))
    assert len(write_corpus(tmp_path / "corpus", Corpus.from_counts([[1, 2]]))) == 1
    with saving._while_unchanged(tmp_path / "a.xmp", None):
        pass

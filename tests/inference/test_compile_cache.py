"""The cache of compiled code heals, follows its settings, and leaves a user's folder alone."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from mmtopics.inference.drivers.compiling import before_compiling

pytestmark = pytest.mark.filterwarnings("error")
FOLDER, LEAST = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"


@pytest.fixture
def ours(tmp_path, monkeypatch):
    settings = {n: jax.config.values[n] for n in (FOLDER, LEAST, "jax_enable_compilation_cache")}
    jax.config.update(FOLDER, None)
    jax.config.update(LEAST, 0)
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path))
    before_compiling()
    yield tmp_path / "compiled"
    for name, value in settings.items():
        jax.config.update(name, value)
    before_compiling()


def compile_afresh():
    assert int(jax.jit(lambda x: x + 1)(np.int32(1))) == 2


def entries(folder):
    return sorted(folder.glob("*-cache"))


@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_entry_is_replaced_at_once(ours, kept):
    compile_afresh()
    (entry,) = entries(ours)
    entry.write_bytes(entry.read_bytes()[:kept])
    compile_afresh()
    healed = entry.stat()
    compile_afresh()
    assert healed.st_size > 100
    assert entry.stat().st_mtime_ns == healed.st_mtime_ns


def test_a_later_folder_is_used(ours, tmp_path, monkeypatch):
    compile_afresh()
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "later"))
    before_compiling()
    compile_afresh()
    assert len(entries(tmp_path / "later/compiled")) == 1


def test_the_users_own_folder_is_used_and_nothing_in_it_deleted(ours, tmp_path):
    compile_afresh()
    jax.config.update(FOLDER, str(tmp_path / "mine"))
    before_compiling()
    compile_afresh()
    (entry,) = entries(tmp_path / "mine")
    entry.write_bytes(b"cut short")
    with pytest.warns(UserWarning, match="Error reading persistent compilation cache"):
        compile_afresh()
    assert entry.read_bytes() == b"cut short"


def test_the_cache_can_be_turned_off_later(ours):
    compile_afresh()
    entries(ours)[0].unlink()
    jax.config.update("jax_enable_compilation_cache", False)
    before_compiling()
    compile_afresh()
    assert entries(ours) == []


def test_a_deleted_folder_costs_only_time(ours):
    compile_afresh()
    shutil.rmtree(ours)
    compile_afresh()
    before_compiling()
    compile_afresh()
    assert len(entries(ours)) == 1


def test_a_full_folder_costs_only_time(ours, monkeypatch):
    def write_some(path, content, write=Path.write_bytes):
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_some)
    compile_afresh()
    assert entries(ours) == []


def test_a_folder_that_cannot_be_made_costs_only_time(ours, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "file"))
    before_compiling()
    compile_afresh()
    assert entries(ours) == []


def test_help_imports_no_jax():
    code = "import sys, mmtopics.cli as cli; cli.main(['--help']); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

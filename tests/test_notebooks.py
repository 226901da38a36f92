"""The notebooks run, and what is stored of them reads well."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
# Each replaces the notebook's cell that is tagged "parameters".
REDUCED = {
    "1-first-model": "N_TRAIN, N_TEST, MAX_ITER = 60, 10, 10",
    "2-generative-processes": "N_DOCUMENTS, MAX_ITER, LENGTHS = 40, 3, (1, 4)",
    "3-cross-checks": "N_DOCUMENTS, N_DRAWS, N_STEPS = 20, 20, 50",
    "4-your-own-model": "N_TRAIN, N_TEST, N_TOPICS, MAX_ITER = 60, 10, 5, 3",
    "5-accelerators": "N_SHARDS, SHARD, N_TOPICS, N_PASSES = 2, 500, 4, 3",
    "6-gallery": "N_DOCUMENTS, MAX_ITER, CHECKS = 40, 2, ['padding']",
    "7-analysis": "EVERY, CANDIDATES, MAX_ITER, N_RUNS = 10, [4], 5, 1",
    "8-study": "EVERY, CANDIDATES, N_TOPICS, MAX_ITER = 10, [3], 3, 20",
}
NOTEBOOKS = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@NOTEBOOKS
def test_a_stored_notebook_is_small_and_ran_from_top_to_bottom(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    faults = [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]
    assert faults == []
    assert path.stat().st_size < 500_000


@pytest.mark.example
@NOTEBOOKS
def test_a_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    n_pictures = sum("image/png" in output.get("data", ()) for output in outputs(notebook))
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source = REDUCED[path.stem]
    shutil.copy(FOLDER / "gallery.py", tmp_path)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert sum("image/png" in output.get("data", ()) for output in outputs(notebook)) == n_pictures

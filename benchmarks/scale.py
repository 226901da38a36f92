"""Time and peak memory on a corpus on disk: python -m benchmarks.scale FOLDER"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import corpora
from mmtopics import M3LDA, MMLDA, load, open_corpus, write_corpus

_PART, _SIZES = 20_000, (128, 5, 100, 1000)


def write(folder: Path, n_documents: int) -> str:
    parts = (corpora.labelled(_PART, *_SIZES, seed=seed) for seed in range(n_documents // _PART))
    write_corpus(folder, parts)
    return f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:,.0f} MB on disk"


def _train(model: M3LDA | MMLDA, folder: Path) -> str:
    model.fit(open_corpus(folder), checkpoint=(checkpoint := folder.with_suffix(".checkpoint")))
    checkpoint.unlink()
    model.save(folder.with_suffix(".model"))
    test = corpora.labelled(200, *_SIZES, seed=10**6)
    return f"held-out AP {model.evaluate(test)['model']['ap']:.3f}"


def mmlda_svi(folder: Path, n_documents: int) -> str:
    return _train(MMLDA(50, method="svi", max_iter=1), folder)


def m3lda_gibbs(folder: Path, n_documents: int) -> str:
    return _train(M3LDA(10, max_iter=10, tol=0, prediction="expect"), folder)


def search(folder: Path, n_documents: int) -> str:
    model = load(folder.with_suffix(".model")).set_params(burn_in=0, n_sweeps=2)
    return f"best score {model.search(open_corpus(folder), '3 7', top=10)[0].score:.2f}"


def _measured(job: Callable[[Path, int], str], folder: Path, n_documents: int) -> None:
    began, note = time.perf_counter(), job(folder, n_documents)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(
        f"{n_documents:>10,} {job.__name__:12}{seconds:7.1f} s {gigabytes:5.2f} GB  {note}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the corpora")
    parser.add_argument("--documents", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for n_documents in options.documents:
        for job in (write, mmlda_svi, m3lda_gibbs, search):
            # A process for each, so that the peak is its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(_measured, job, options.folder / str(n_documents), n_documents).result()

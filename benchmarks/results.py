"""The four models by each method, on Corel5K: python -m benchmarks.results DATA"""

import sys
import time
import warnings
from pathlib import Path

from mmtopics import M3LDA, MMLDA, CorrLDA, DataWarning, TrMMLDA, read_corpus

_METHODS = {"{}.csv": ("cavi", "gibbs"), "blobs/{}.arff": ("cavi", "svi", "gibbs")}
_METRICS = "perplexity", "precision", "recall", "f1", "map", "ap"


def main(data: Path) -> None:
    for pattern, methods in _METHODS.items():
        train, test = (read_corpus(data / pattern.format(part)) for part in ("train", "test"))
        print(pattern.format("test"), *_METRICS, "P, balanced", "R, balanced", "seconds", sep=" | ")
        for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA):
            for method in methods:
                began = time.perf_counter()
                model = kind(method=method).fit(train)
                seconds = time.perf_counter() - began
                plain, even = (model.evaluate(test, balance=b)["model"] for b in (0, 0.25))
                figures = *map(plain.get, _METRICS), even["precision"], even["recall"]
                cells = (f"{figure:.3f}" for figure in figures)
                print(f"{kind.__name__} {method}", *cells, round(seconds), sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(Path(sys.argv[1]) / "corel5k")

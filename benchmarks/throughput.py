"""Tokens a second for every kernel on the present device: python -m benchmarks.throughput"""

import argparse
import time

import jax

from benchmarks import corpora
from mmtopics import M3LDA, MMLDA, CorrLDA, TrMMLDA
from mmtopics.inference import fit
from mmtopics.models import Sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiples of 4,500 documents")
    parser.add_argument("--passes", type=int, default=20)
    options = parser.parse_args()
    captioned = corpora.captioned(4500 * options.scale)
    labelled = corpora.labelled(4500 * options.scale, 144, 5, 260, 256)

    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}, {len(captioned):,} documents")
    print(f"{'':14}{'compiling, s':>14}{'a pass, ms':>12}{'M tokens/s':>12}")
    for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA):
        corpus = labelled if kind is M3LDA else captioned
        for method in ("cavi", "gibbs"):
            kernel, seconds = kind(method=method)._kernel(corpus), []
            for passes in (1, 1, 1 + options.passes):
                began = time.perf_counter()
                fit(kernel, corpus, Sizes.of(corpus, 50), jax.random.key(0), max_iter=passes, tol=0)
                seconds.append(time.perf_counter() - began)
            each = (seconds[2] - seconds[1]) / options.passes
            rate = corpus.region_totals().sum() / each / 1e6
            name = f"{kind.__name__} {method}"
            print(f"{name:14}{seconds[0] - seconds[1]:14.1f}{1000 * each:12.2f}{rate:12.1f}")


if __name__ == "__main__":
    main()

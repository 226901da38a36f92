"""Time every pair side by side: python -m benchmarks.speed [PART ...]"""

import argparse

import jax

from benchmarks.speed import kernels, pairs
from mmtopics._utils.machine import usable_cores

PARTS = {
    "scikit-learn": pairs.equal_iterations,
    "labeled-lda": pairs.labeled_lda,
    "equal-perplexity": pairs.equal_perplexity,
    "numpyro": pairs.numpyro,
    "large-vocabulary": pairs.large_vocabulary,
    "prediction": kernels.prediction,
    "kernels": kernels.shares_of_the_limits,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{jax.devices()[0].device_kind}, {usable_cores()} cores, jax {jax.__version__}")
    for name in options.parts or PARTS:
        print(f"\n== {name}", flush=True)
        try:
            PARTS[name]()
        except ModuleNotFoundError as error:
            print(f'skipped: no {error.name}; pip install ".[peers]"')

"""Time every pair side by side: python -m benchmarks.speed [--data DATA] [PART ...]"""

import argparse
from pathlib import Path

import jax

from benchmarks.speed import cold_start, kernels, mixing, numerics, pairs, real_corpora
from mmtopics._utils.machine import usable_cores

PARTS = {
    "scikit-learn": pairs.equal_iterations,
    "labeled-lda": pairs.labeled_lda,
    "equal-perplexity": pairs.equal_perplexity,
    "numpyro": pairs.numpyro,
    "large-vocabulary": pairs.large_vocabulary,
    "prediction": kernels.prediction,
    "kernels": kernels.shares_of_the_limits,
    "numerics": numerics.ours_and_jaxs,
    "mixing": mixing.both_forms,
    "cold-start": cold_start.whole_scripts,
    "real": lambda: real_corpora.beside_peers(options.data, 50),
    "real-500": lambda: real_corpora.beside_peers(options.data, 500),
    "real-2000": lambda: real_corpora.beside_peers(options.data, 2000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, help="the public data, which the real parts need")
    options = parser.parse_args()
    # Or "compiling" would only be reading the last run's code.
    jax.config.update("jax_enable_compilation_cache", False)
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{jax.devices()[0].device_kind}, {usable_cores()} cores, jax {jax.__version__}")
    for name in options.parts or PARTS:
        print(f"\n== {name}", flush=True)
        if name.startswith("real") and not options.data:
            print("skipped: give --data")
            continue
        try:
            PARTS[name]()
        except ModuleNotFoundError as error:
            print(f'skipped: no {error.name}; pip install ".[peers]"')

"""The checks, every kernel and prediction, on any device: python -m benchmarks.accelerator

It runs from a checkout, on generated data, and needs none of the libraries that read files.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

from mmtopics._utils.machine import usable_cores


def _check(model: str, method: str) -> tuple[bool, str]:
    from mmtopics.checks import stock
    from mmtopics.inference.checks import report

    found = stock.verify_stock(model, method)
    failures = [report.line(report.cells(one)) for one in found if not one.passed]
    return found.passed, "\n".join([f"{f'{model} {method}':18}{found.summary()}", *failures])


def main() -> int:
    import jax

    from benchmarks.speed import kernels
    from mmtopics.checks import stock

    began, passed = time.monotonic(), True
    print(f"{jax.devices()[0].device_kind}, {usable_cores()} cores, jax {jax.__version__}")
    kernels.shares_of_the_limits()
    kernels.prediction()
    names = stock.stock_kernels(vectors=False)
    with ProcessPoolExecutor(min(usable_cores(), len(names)), get_context("spawn")) as pool:
        if jax.default_backend() == "tpu":  # It serves only one process.
            results = (_check(*name) for name in names)
        else:
            jobs = [pool.submit(_check, *name) for name in names]
            results = (job.result() for job in as_completed(jobs))
        for ok, text in results:
            passed &= ok
            print(text, flush=True)
    print(f"{time.monotonic() - began:.0f} s in all")
    return 0 if passed else 1


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The checks' processes share the device.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MMTOPICS_CACHE"] = cache
        sys.exit(main())

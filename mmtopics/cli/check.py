"""`mmtopics check`."""

import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Annotated, Literal, get_args

import typer

from mmtopics._machine import usable_cores
from mmtopics.cli.options import option

ModelName = Literal["mmlda", "clda", "trmmlda", "m3lda"]
Method = Literal["cavi", "gibbs"]
_MOST_WORKERS = 4


def check(
    model: Annotated[ModelName | None, option("Only this model.")] = None,
    method: Annotated[Method | None, option("Only this kind of kernel.")] = None,
    vectors: Annotated[bool, option("Continuous regions, in place of words.", "--vectors")] = False,
) -> None:
    """Check every kernel against its NumPyro model, on this machine's backend."""
    # Several processes share an accelerator, so none may claim all its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import numpyro

    from mmtopics.inference.checks import report, stock
    from mmtopics.inference.checks.significance import FALSE_ALARM_RATE

    kernels = list(
        product([model] if model else get_args(ModelName), [method] if method else get_args(Method))
    )
    print(f"{jax.devices()[0].device_kind}; jax {jax.__version__}, numpyro {numpyro.__version__}")
    print(report.line(report.HEADINGS), flush=True)
    results: list[report.Result] = []
    verify = partial(stock.verify_stock, vectors=vectors)
    with ExitStack() as stack:
        # Nearly all the time is compilation. NumPyro's handlers cannot be shared by threads.
        workers = min(usable_cores(), len(kernels), _MOST_WORKERS)
        if workers == 1 or jax.default_backend() == "tpu":
            reports = (verify(*kernel) for kernel in kernels)
        else:
            pool = ProcessPoolExecutor(workers, get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            reports = (job.result() for job in [pool.submit(verify, *k) for k in kernels])
        for found in reports:
            print(*(report.line(report.cells(result)) for result in found), sep="\n", flush=True)
            results += found
    whole = report.Report(tuple(results))
    print(f"{whole.summary()}; each statistical one has a false-alarm rate of {FALSE_ALARM_RATE}")
    if not whole.passed:
        raise typer.Exit(1)

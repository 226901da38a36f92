"""`mmtopics check`."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing import get_context
from typing import Annotated, Any, Literal, get_args

import typer

from mmtopics._utils.machine import usable_cores
from mmtopics.cli import own_model
from mmtopics.cli.options import option
from mmtopics.errors import InputError

ModelName = Literal["mmlda", "clda", "trmmlda", "m3lda"]
Method = Literal["cavi", "gibbs", "collapsed"]
_MOST_WORKERS = 4


def check(
    model: Annotated[
        ModelName | None,
        option(
            "Only mmlda, clda, trmmlda or m3lda, or FILE.py:NAME for a model of your own.",
            metavar="NAME",
            parser=own_model.stock_or_own(get_args(ModelName)),
        ),
    ] = None,
    method: Annotated[Method | None, option("Only this kind of kernel.")] = None,
    vectors: Annotated[bool, option("Continuous regions, in place of words.", "--vectors")] = False,
    background: Annotated[
        bool, option("Only m3lda, with a background component.", "--background")
    ] = False,
    covariate: Annotated[
        list[str] | None,
        option("A few values of an extra that your model reads. Repeatable.", metavar="NAME=1,2,3"),
    ] = None,
) -> None:
    """Check every kernel against its NumPyro model, on this machine's backend."""
    # Several processes share an accelerator, so none may claim all its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import numpyro

    from mmtopics._utils.compiled_code import keep_compiled_code
    from mmtopics.checks import stock
    from mmtopics.inference.checks import report
    from mmtopics.inference.checks.significance import FALSE_ALARM_RATE

    keep_compiled_code()
    own = own_model.named_estimator(model) if model and model not in get_args(ModelName) else None
    if own and (method or vectors):
        raise InputError("--method and --vectors are for the stock models; leave them out")
    if covariate and not own:
        raise InputError("--covariate is for a model of your own; give --model FILE.py:NAME")
    extras = dict(map(_named_values, covariate or ()))
    if background and model not in (None, "m3lda"):
        raise InputError("--background is only for m3lda")
    model = "m3lda" if background else model
    kernels = [
        k for k in stock.stock_kernels(vectors) if model in (None, k[0]) and method in (None, k[1])
    ]
    if not (kernels or own):
        raise InputError(f"--method {method} is only for m3lda, and not with --vectors")
    print(f"{jax.devices()[0].device_kind}; jax {jax.__version__}, numpyro {numpyro.__version__}")
    print(report.line(report.HEADINGS), flush=True)
    results: list[report.Result] = []
    unproved: list[str] = []
    verify = partial(stock.verify_stock, vectors=vectors, n_background=int(background))
    with ExitStack() as stack:
        # Nearly all the time is compilation. NumPyro's handlers cannot be shared by threads.
        workers = min(usable_cores(), len(kernels), _MOST_WORKERS)
        reports: Iterable[report.Report]
        if own:
            reports = [stock.verify_own(own, extras)]
        elif workers == 1 or jax.default_backend() == "tpu":
            reports = (verify(*kernel) for kernel in kernels)
        else:
            pool = ProcessPoolExecutor(workers, get_context("spawn"), keep_compiled_code)
            stack.callback(pool.shutdown, cancel_futures=True)
            reports = (job.result() for job in [pool.submit(verify, *k) for k in kernels])
        for found in reports:
            print(*(report.line(report.cells(result)) for result in found), sep="\n", flush=True)
            results += found
            unproved += found.unproved
    for one in dict.fromkeys(unproved):
        print(f"not proved: {one}")
    whole = report.Report(tuple(results))
    print(f"{whole.summary()}; each statistical one has a false-alarm rate of {FALSE_ALARM_RATE}")
    if not whole.passed:
        raise typer.Exit(1)


def _named_values(text: str) -> tuple[str, Any]:
    """Read `days=1,2.5` or, for a vector in each document, `place=[0,1],[2,3]`."""
    name, _, values = text.partition("=")
    with suppress(ValueError):
        if found := json.loads(f"[{values}]"):
            return name, found
    raise InputError(f"--covariate takes a name and numbers, as in days=1,2.5,7; not {text!r}")

"""Our random draws and special functions against JAX's. Ours serve only where they win here."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from unittest import mock

import jax
import numpy as np

from mmtopics.inference.numerics import draws, loops, special

_KEY = jax.random.key(0)
# Each is ours, and then JAX's, as a function of a key and a table of positive numbers.
_PAIRS = {
    "uniform": (
        lambda k, x: draws.uniform(k, x.shape),
        lambda k, x: jax.random.uniform(k, x.shape),
    ),
    "normal": (lambda k, x: draws.normal(k, x.shape), lambda k, x: jax.random.normal(k, x.shape)),
    "Gamma draws": (draws.log_gamma, jax.random.loggamma),
    "digamma": (lambda _, x: special.digamma(x), lambda _, x: jax.scipy.special.digamma(x)),
    "log-gamma": (lambda _, x: special.log_gamma(x), lambda _, x: jax.scipy.special.gammaln(x)),
}
# A chunk's topic proportions, for few topics and for many, and a table of topics.
_SHAPES = (128, 10), (512, 50), (50, 5000)


def _milliseconds(function: Callable[..., jax.Array], table: jax.Array) -> tuple[float, float]:
    """The time to compile, and the best time to run."""
    began = time.perf_counter()
    compiled = jax.jit(partial(function)).lower(_KEY, table).compile()
    compiling = time.perf_counter() - began
    runs = timeit.repeat(lambda: compiled(_KEY, table).block_until_ready(), number=1, repeat=15)
    return 1e3 * compiling, 1e3 * min(runs)


def ours_and_jaxs() -> None:
    print("milliseconds, as ours / JAX's")
    with mock.patch.object(loops, "on_cpu", return_value=True):  # So an accelerator runs ours too.
        for name, pair in _PAIRS.items():
            for shape in _SHAPES:
                table = jax.numpy.asarray(0.1 + np.random.default_rng(0).gamma(0.5, 10, shape))
                compiling, runs = zip(*(_milliseconds(one, table) for one in pair), strict=True)
                print(
                    f"  {name:12}{shape!s:12} run {runs[0]:7.3f} / {runs[1]:7.3f} "
                    f"({runs[1] / runs[0]:4.1f} times), "
                    f"compile {compiling[0]:.0f} / {compiling[1]:.0f}"
                )

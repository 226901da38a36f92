"""Many cores, devices and hosts, and the platforms that are not at hand."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

from mmtopics import M3LDA, MMLDA, InputError, load, write_corpus
from mmtopics.inference.drivers import threads
from mmtopics.models import Sizes, pad
from tests.inference.test_kernels import KEY, SAMPLERS, VARIATIONAL, assert_trees_close
from tests.samples import ragged, scenes, vector_scenes

pytestmark = pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
CORPUS = scenes(150)[0]
KERNELS = VARIATIONAL | SAMPLERS


def python(*arguments, n_devices=1, **variables):
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(n_devices)}
    environment, root = os.environ | flags | variables, Path(__file__).parents[2]
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, cwd=root)


def train(folder, out, *flags, **variables):
    command = "train", folder / "corpus", "--out", folder / out, "--topics", 6, "--quiet"
    return python("-m", "mmtopics", *command, "--tol", 0, *flags, **variables)


def test_the_number_of_cores_changes_no_bit(monkeypatch):
    monkeypatch.setattr("mmtopics.inference.drivers.chunking._MOST_CPU_ROWS", 20)
    found = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        found.append(MMLDA(10, max_iter=5).fit(CORPUS).params_)
    assert_trees_close(*found, 0 if jax.default_backend() == "cpu" else 1e-3)


def test_a_program_that_factorises_is_told_from_one_that_does_not():
    def traced(inner):
        return jax.jit(
            lambda a: jax.lax.cond(a.sum() > 0, lambda: jax.lax.map(inner, a), lambda: a)
        ).trace(np.ones((2, 3, 3)))

    assert threads.calls_lapack(traced(jax.numpy.linalg.cholesky))
    assert not threads.calls_lapack(traced(jax.numpy.exp))


def test_devices_that_are_not_there_are_refused():
    with pytest.raises(InputError, match="devices is 99, but JAX finds"):
        MMLDA(devices=99).fit(CORPUS)
    with pytest.raises(InputError, match="'all' or 'cluster'"):
        MMLDA(devices="gpu").fit(CORPUS)


ON_FOUR_DEVICES = """
import sys, jax
from mmtopics._loading import stock_class
from tests.inference.test_devices import CORPUS, assert_trees_close
assert jax.device_count() == 4
jax.config.update("jax_enable_x64", True)
name, method = sys.argv[1:]
settings = {"method": method, "max_iter": 4, "tol": 0, "batch_size": 32}
one, four = (stock_class(name)(5, devices=n, **settings).fit(CORPUS[:147]) for n in (None, "all"))
assert_trees_close((one.params_, one.history_), (four.params_, four.history_), 1e-7)
"""

INVARIANT_ON_FOUR_DEVICES = """
import sys, jax
from mmtopics.checks import stock
from mmtopics.inference.drivers import devices
verify = stock.verify
def sharded(model, kernel, *more, **options):
    return verify(model, devices.sharded(kernel, jax.devices()), *more, **options)
stock.verify = sharded
report = stock.verify_stock(sys.argv[1], "gibbs", only="invariance")
assert jax.device_count() == 4 and report.passed, report
"""


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (name, method)
        for name in ("mmlda", "clda", "trmmlda", "m3lda")
        for method in ("cavi", "svi")
        if method == "cavi" or name in ("clda", "m3lda")
    ],
)
@pytest.mark.slow
def test_four_devices_match_one_to_rounding(name, method):
    assert python("-W", "ignore", "-c", ON_FOUR_DEVICES, name, method, n_devices=4).wait() == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mmlda", "clda", "trmmlda", "m3lda"])
def test_sharded_gibbs_passes_the_invariance_check(name):
    assert python("-c", INVARIANT_ON_FOUR_DEVICES, name, n_devices=4).wait() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method"), [("clda", "cavi"), ("mmlda", "svi"), ("m3lda", "gibbs")]
)
def test_two_processes_match_one_with_as_many_devices(model, method, tmp_path):
    write_corpus(tmp_path / "corpus", CORPUS)
    flags = "--model", model, "--method", method, "--max-iter", 4, "--batch-size", 32, "--devices"
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    cluster = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    cluster |= {"JAX_NUM_PROCESSES": "2", "n_devices": 2}
    hosts = [train(tmp_path, "two", *flags, "cluster", JAX_PROCESS_ID=n, **cluster) for n in "01"]
    assert [host.wait() for host in hosts] == [0, 0]
    assert train(tmp_path, "one", *flags, "all", n_devices=4).wait() == 0
    assert_trees_close(*(load(tmp_path / name).params_ for name in ("one", "two")), 1e-4)


@pytest.mark.slow
def test_a_killed_command_resumes_to_the_same_model(tmp_path):
    write_corpus(tmp_path / "corpus", scenes(3000)[0])
    flags = "--model", "m3lda", "--max-iter", 3000
    running = train(tmp_path, "killed", *flags)
    while not (tmp_path / "killed.checkpoint").exists():
        assert running.poll() is None
        time.sleep(0.01)
    running.send_signal(signal.SIGKILL)
    assert running.wait() == -signal.SIGKILL
    assert [train(tmp_path, out, *flags).wait() for out in ("killed", "whole")] == [0, 0]
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "whole").read_bytes()


def lowered(kernel, corpus):
    def everything(key, batch):
        state = kernel.init_global(key, Sizes.of(corpus, 40, 3))
        local = (kernel.settled_local or kernel.init_local)(key, state, batch)
        local, stats, info = kernel.local_step(key, state, local, batch)
        terms = info, kernel.prior_term(state), kernel.stats_term(state, stats)
        params = kernel.params(kernel.global_step(key, state, stats))
        return local, terms, kernel.predict(jax.random.split(key, len(corpus)), params, batch)

    exported = jax.export.export(jax.jit(everything), platforms=["cuda", "tpu"])
    return exported(KEY, pad(corpus, merge=not kernel.samples)).mlir_module()


def assert_fit_for_accelerators(text):
    assert "callback" not in text
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_lowers_for_cuda_and_tpu_at_full_precision(name):
    assert_fit_for_accelerators(lowered(KERNELS[name], ragged()))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cavi", "gibbs"])
@pytest.mark.parametrize("kind", [MMLDA, M3LDA])
def test_bags_and_vectors_lower_too(kind, method):
    for corpus in (ragged(2), vector_scenes(4)[0]):
        assert_fit_for_accelerators(lowered(kind(method=method)._spec.kernel(corpus), corpus))

"""What an accelerator or a cluster would be given, by planned shapes and mock environments."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

from mmtopics import M3LDA, MMLDA, Corpus, DataWarning, InputError, TopicModel, write_corpus
from mmtopics.inference import Checkpoint, fit, fit_stochastic, predict
from mmtopics.inference.blocks import at_once
from mmtopics.inference.drivers import chunking, compiling, devices
from mmtopics.inference.drivers.keeping import Keeper
from mmtopics.inference.numerics import loops
from mmtopics.inference.numerics.arrays import add_at
from mmtopics.inference.predictors import five_steps
from mmtopics.models import Sizes, mmlda, pad
from tests.inference.test_kernels import KEY, SAMPLERS, VARIATIONAL, assert_trees_close
from tests.samples import ragged, scenes

KERNELS = VARIATIONAL | SAMPLERS
KERNELS["m3lda-paper"] = five_steps.with_prediction(
    SAMPLERS["m3lda-gibbs"], 5.0, five_steps.Settings(n_sweeps=2, burn_in=1), five_steps.predict
)
CORPUS = scenes(60)[0]


@pytest.fixture
def accelerator(monkeypatch):
    """Calling it makes the library choose the forms that it would choose on a GPU."""
    return lambda: monkeypatch.setattr(loops, "on_cpu", lambda: False)


def everything(kernel, corpus):
    def run(batch):
        state = kernel.init_global(KEY, Sizes.of(corpus, 3, 2))
        local, stats, _ = kernel.local_step(KEY, state, kernel.init_local(KEY, state, batch), batch)
        state = kernel.global_step(KEY, state, stats)
        return local, state, kernel.predict(jax.random.split(KEY, 8), kernel.params(state), batch)

    return run, pad(corpus, merge=not kernel.samples, rows=8, room=np.array([9, 0, 6, 5]))


def has_a_loop_of_unknown_length(kernel, corpus):
    function, batch = everything(kernel, corpus)
    return " while[" in str(jax.make_jaxpr(function)(batch))


@pytest.mark.parametrize("name", KERNELS)
def test_an_accelerator_gets_only_loops_of_fixed_length(name, accelerator):
    accelerator()
    assert not has_a_loop_of_unknown_length(KERNELS[name], ragged())


@pytest.mark.numpyro
def test_a_derived_kernel_does_too(accelerator):
    kernel = TopicModel(mmlda.model, 3, priors=mmlda.Priors())._spec.kernel(ragged())
    accelerator()
    assert not has_a_loop_of_unknown_length(kernel, ragged())


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "clda-gibbs")) for n in KERNELS]
)
def test_both_forms_of_a_loop_give_the_same_result(name, accelerator, monkeypatch):
    monkeypatch.setattr(at_once, "is_wanted", lambda: False)

    def result():
        function, batch = everything(KERNELS[name], ragged())
        return jax.jit(function)(batch)

    assert has_a_loop_of_unknown_length(KERNELS[name], ragged())
    on_cpu = result()
    accelerator()
    assert_trees_close(on_cpu, result(), 1e-4)


def test_an_accelerator_pads_a_few_documents_to_a_few_rows(accelerator):
    accelerator()
    photograph = Corpus.from_regions(vectors=[np.ones((247, 384), np.float16)])
    for n_documents, n_rows in ((1, 1), (5, 16)):
        ((_, batch),) = chunking.prediction_chunks(photograph[[0] * n_documents], False, 50)
        assert batch.regions.values.shape == (n_rows, 256, 384)


def test_m3ldas_chunks_count_its_topics(accelerator):
    accelerator()
    corpus = CORPUS[np.arange(200_000) % len(CORPUS)]
    plan = chunking.plan_chunks(KERNELS["m3lda-cavi"], corpus, Sizes.of(corpus, 1000))
    assert max(4 * 1000 * own.n_rows * own.widths[2] for own in plan.shapes) < 1e9


def test_ldas_sampler_gets_large_chunks_however_many_its_topics(accelerator):
    accelerator()
    corpus = Corpus.from_counts(np.full((20_000, 4), 50))
    lean, whole = (
        chunking.plan_chunks(KERNELS[name], corpus, Sizes.of(corpus, 1024)).contents()[0][1]
        for name in ("mmlda-gibbs", "clda-gibbs")
    )
    assert lean == 20_000 > 10 * whole


def test_a_large_table_leaves_its_device_only_when_it_is_kept():
    copies = []

    class OnDevice:
        def __array__(self, *given, **named):
            copies.append(self)
            return np.ones(100)

    keeper = Keeper({"topics": np.ones(100)}, 1, 100, most_bytes=1600)
    for number in range(100):
        keeper.add(0, number, {"topics": OnDevice()}, 0.0)
    assert len(copies) == len(keeper.kept(0, 100).whole) == 2


def test_the_benchmark_needs_none_of_the_libraries_that_only_read_files():
    absent = "arff av openpyxl pi_heif platformdirs rawpy snowballstemmer stopwordsiso"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()}));"
        "import benchmarks.accelerator, mmtopics.checks.stock;"
        "from benchmarks.speed import kernels; kernels.LDA(2, max_iter=1).fit([[1, 2], [3, 0]])"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.slow
def test_chunks_shrink_to_what_the_compiler_says_will_fit(accelerator, monkeypatch):
    accelerator()
    corpus, kernel, needed = CORPUS[np.arange(4000) % len(CORPUS)], KERNELS["clda-cavi"], []

    def recorded(program, measure=compiling.bytes_needed):
        needed.append(measure(program))
        return needed[-1]

    monkeypatch.setattr(compiling, "bytes_needed", recorded)
    monkeypatch.setenv("MMTOPICS_MEMORY_GB", "0.02")
    params = fit(kernel, corpus, Sizes.of(corpus, 40), KEY, max_iter=1).params
    assert needed[0] > 1e7 >= needed[-1] > 2e6
    needed.clear()
    assert predict(kernel, params, corpus).shape == (4000, 6)
    assert needed[0] > 1e7 >= needed[-1] > 2e6


def test_a_document_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setenv("MMTOPICS_MEMORY_GB", "0.05")
    corpus = Corpus.from_counts([[2_000_000]], np.ones((1, 40), int))
    with pytest.raises(InputError, match=r"one step would need .* use fewer topics"):
        M3LDA(2).fit(corpus)


TWO_A_HOST = {"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "4", "SLURM_LOCALID": "1"}


# Given None, JAX picks the visible GPU whose number is the task's local rank.
@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "4"}, []),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "4"}, None),
        ({"SLURM_NTASKS": "1", "SLURM_STEP_NUM_NODES": "1", "JAX_LOCAL_DEVICE_IDS": "2"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, []),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2", "CUDA_VISIBLE_DEVICES": "1"}, []),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "CUDA_VISIBLE_DEVICES": "6,7"}, []),
        (TWO_A_HOST | {"CUDA_VISIBLE_DEVICES": "GPU-8932f937"}, []),
        (TWO_A_HOST | {"ROCR_VISIBLE_DEVICES": "0"}, []),
        (TWO_A_HOST | {"CUDA_VISIBLE_DEVICES": "0,1"}, None),
        (TWO_A_HOST | {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_LOCALID": "2"}, []),
        (TWO_A_HOST | {"SLURM_GPUS_PER_TASK": "1"}, []),
        (TWO_A_HOST | {"SLURM_GPUS_PER_TASK": "a100:2", "CUDA_VISIBLE_DEVICES": "0,1"}, []),
        # With --gpu-bind=none, a task sees the others' GPUs too.
        (TWO_A_HOST | {"SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "0,1"}, None),
        (TWO_A_HOST | {"CUDA_VISIBLE_DEVICES": "1", "JAX_LOCAL_DEVICE_IDS": "0"}, None),
    ],
)
def test_a_task_keeps_the_gpus_that_are_its_own(variables, visible, monkeypatch):
    given = {}
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(jax.distributed, "initialize", given.update)
    devices.chosen("cluster")
    assert given["local_device_ids"] == visible
    assert not jax.config.jax_enable_preemption_service


@pytest.mark.parametrize("driver", [fit, partial(fit_stochastic, batch_size=32)])
def test_sigterm_saves_a_checkpoint_and_stops(driver, tmp_path):
    def run(**options):
        checkpoint = Checkpoint(tmp_path / "c", "run", every_seconds=1e6)
        given = KERNELS["mmlda-cavi"], CORPUS, Sizes.of(CORPUS, 3), KEY
        return driver(*given, max_iter=6, tol=0, checkpoint=checkpoint, **options)

    with pytest.warns(DataWarning, match="SIGTERM"), pytest.raises(SystemExit, match="143"):
        run(watch=lambda _: signal.raise_signal(signal.SIGTERM))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    passes = []
    resumed = run(watch=passes.append)
    (tmp_path / "c").unlink()
    assert len(passes) == 4
    assert_trees_close(resumed.params, run().params, 1e-5)


def test_a_gpu_that_jax_cannot_use_is_reported(monkeypatch, tmp_path):
    if jax.default_backend() != "cpu" or jax.config.jax_platforms:
        pytest.skip("the platform was chosen, or is not a CPU")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_GPU_FILES", [tmp_path])
    with pytest.warns(DataWarning, match=r"mmtopics\[cuda\]"):
        assert devices.described(None).startswith("the CPU")


KEEPING = """
import jax
from mmtopics.inference.drivers.compiling import before_compiling
before_compiling()
print(jax.config.jax_compilation_cache_dir, jax.config.jax_persistent_cache_min_compile_time_secs)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "printed"),
    [
        ({}, "/compiled 0.03"),
        ({"JAX_COMPILATION_CACHE_DIR": "/mine"}, "/mine 1.0"),
        ({"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1"}, "/compiled 1.0"),
        ({"JAX_ENABLE_COMPILATION_CACHE": "false"}, "None 1.0"),
    ],
)
def test_compiled_code_is_kept_unless_the_user_says_otherwise(variables, printed):
    others = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    out = subprocess.check_output(
        [sys.executable, "-c", KEEPING], env=others | variables, text=True
    )
    assert out.strip().endswith(printed)


@pytest.mark.slow
def test_the_command_replaces_damaged_compiled_code(tmp_path):
    MMLDA(2, max_iter=1).fit(CORPUS).save(tmp_path / "m")
    write_corpus(tmp_path / "corpus", CORPUS)
    others = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = sys.executable, "-m", "mmtopics", "annotate", tmp_path / "m", tmp_path / "corpus"
    run = partial(
        subprocess.run, command, env=others | {"MMTOPICS_CACHE": str(tmp_path)}, check=True
    )
    run()
    (entry,) = tmp_path.glob("compiled/jit__chunk-*-cache")
    entry.write_bytes(b"cut short")
    assert b"cache" not in run(capture_output=True).stderr
    assert entry.stat().st_size > 1000


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory mappings")
def test_many_fits_do_not_use_up_the_memory_mappings(monkeypatch):
    corpus, used = Corpus.from_counts([[2, 1], [0, 3]], [["a"], ["b"]]), []
    monkeypatch.setattr(compiling, "_MOST_MAPPINGS", 0)
    for n_topics in range(2, 7):
        MMLDA(n_topics, max_iter=1).fit(corpus)
        used.append(compiling.share_of_mappings_used())
    monkeypatch.undo()
    MMLDA(7, max_iter=1).fit(corpus)
    one_fit = compiling.share_of_mappings_used() - used[-1]
    assert abs(used[-1] - used[0]) < one_fit


@pytest.mark.parametrize("shape", [(7,), (7, 3), (5000,)])
def test_additions_that_are_dealt_between_copies_give_the_same_sums(shape, accelerator):
    accelerator()
    rng = np.random.default_rng(0)
    table, rows = rng.integers(9, size=shape), rng.integers(shape[0], size=(300, 11))
    amounts = rng.integers(9, size=(300, 11, *shape[1:]))
    found = add_at(jax.numpy.array(table), rows, amounts)
    np.add.at(table, rows, amounts)
    np.testing.assert_array_equal(found, table)

import os

import jax
import pytest
from beartype import BeartypeConf, beartype
from jaxtyping import install_import_hook

# Every call into the models and kernels has its annotated shapes checked.
typechecker = beartype(conf=BeartypeConf(is_pep484_tower=True))
CHECKED = "inference", "models", "photos.plus.detectors", "photos.plus.region_scores"
install_import_hook([f"mmtopics.{name}" for name in CHECKED], "tests.conftest.typechecker")

pytest_plugins = ["tests.archive_fixtures"]

# At optimisation level 0, the later code generator gives NaN for a gradient that is right at
# levels 1 and above, from the same optimised program. That was seen with jax 0.12.2.
HAS_OLD_GENERATOR = jax.__version_info__ < (0, 11)


def pytest_configure(config):
    # The quick tests mostly wait for the compiler, and these flags halve that. The other tests
    # keep XLA's usual code generator, as do all tests from jax 0.11, which has no other.
    if "not slow" in config.option.markexpr:
        flags = [os.environ.get("XLA_FLAGS", ""), "--xla_cpu_parallel_codegen_split_count=1"]
        if HAS_OLD_GENERATOR:
            flags.append("--xla_cpu_use_fusion_emitters=false")
        else:
            flags.append("--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=1")
        os.environ["XLA_FLAGS"] = " ".join(flags).strip()


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["MMTOPICS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MMTOPICS_BFLOAT16"] = "0"  # So that results are the same on every processor.
    # Most of the time goes on compiling, so the workers of one run share what they compile.
    run = tmp_path_factory.getbasetemp()
    run = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
    jax.config.update("jax_compilation_cache_dir", str(run / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.03)


@pytest.fixture(autouse=True)
def _no_rank_promotion(request):
    # NumPyro's own code promotes ranks, so tests that run it opt out.
    allowed = request.node.get_closest_marker("numpyro")
    with jax.numpy_rank_promotion("allow" if allowed else "raise"):
        yield


@pytest.fixture(autouse=True)
def _quick_compilation(request):
    # On a quick test's tiny data, optimising a program takes longer than it saves.
    slow = request.node.get_closest_marker("slow")
    jax.config.update("jax_disable_most_optimizations", HAS_OLD_GENERATOR and not slow)


@pytest.fixture(autouse=True)
def _code_does_not_pile_up():
    # Tests that call NumPyro directly pass by no driver, which would see to this.
    from mmtopics.inference.drivers.compiling import forget_code_if_crowded

    forget_code_if_crowded()


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield

"""Sharing each chunk's documents between devices, on one host or many."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import Partial
from jaxtyping import PRNGKeyArray

from mmtopics._utils.machine import usable_cores, usable_memory
from mmtopics.errors import InputError, counted, warn
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models.batch import Batch

# NVIDIA's and AMD's drivers make these.
_GPU_FILES = "/dev/nvidiactl", "/dev/kfd"
_GPU_LISTS = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_AXIS = "documents"
_SPLIT, _SHARED = PartitionSpec(_AXIS), PartitionSpec()


def chosen(devices: int | str | None) -> Sequence[Any] | None:
    """The first so many devices, "all" of them, or all those of a "cluster" of hosts."""
    if devices == "cluster" and not jax.distributed.is_initialized():
        # JAX reads the address itself, and finds all three under Slurm, Open MPI and on TPUs.
        given = (os.environ.get(f"JAX_{name}") for name in ("NUM_PROCESSES", "PROCESS_ID"))
        try:
            count, index = (int(text) if text else None for text in given)
            # JAX would pick one GPU by the task's local rank. An empty list leaves it all it sees.
            keeps_all = _owns_its_gpus() and "JAX_LOCAL_DEVICE_IDS" not in os.environ
            # This service would catch SIGTERM, and leave it to us to ask whether one came.
            jax.config.update("jax_enable_preemption_service", False)
            jax.distributed.initialize(
                num_processes=count, process_id=index, local_device_ids=[] if keeps_all else None
            )
        except (ValueError, RuntimeError) as error:
            raise InputError(
                "cannot join a cluster; set JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and "
                f"JAX_PROCESS_ID, and train before any other use of JAX ({error})"
            ) from error
    if devices is None:
        return None
    found = jax.devices() if isinstance(devices, str) else jax.local_devices()[:devices]
    if not isinstance(devices, str) and len(found) < devices:
        raise InputError(f"devices is {devices}, but JAX finds {counted(len(found), 'device')}")
    return list(found)


def _owns_its_gpus() -> bool:
    """Whether every GPU that a task of Slurm or Open MPI sees is its own.

    Otherwise the tasks of a host all see the same ones, and each must pick one.
    """
    n_tasks = _tasks_on_this_host()
    # Such as "2", or with the kind of GPU, "a100:2".
    asked = os.environ.get("SLURM_GPUS_PER_TASK", "")
    n_own = sum(int(one.rpartition(":")[2]) for one in asked.split(",") if one)
    lists = [os.environ[name] for name in _GPU_LISTS if os.environ.get(name)]
    if not lists:
        return n_tasks == 1 or n_own > 0
    n_seen = min(len(own.strip(",").split(",")) for own in lists)
    return n_tasks == 1 or n_seen <= max(n_own, 1) or n_seen < n_tasks


def _tasks_on_this_host() -> int:
    """How many Slurm or Open MPI runs here. Under neither, 0."""
    if n_local := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return int(n_local)
    n_tasks, n_hosts = (os.environ.get(f"SLURM_{name}") for name in ("NTASKS", "STEP_NUM_NODES"))
    if not (n_tasks and n_hosts):
        return 0
    # Slurm may deal them unevenly, so the mean is rounded up.
    return max(math.ceil(int(n_tasks) / int(n_hosts)), int(os.environ.get("SLURM_LOCALID", 0)) + 1)


def described(devices: Sequence[Any] | None) -> str:
    """The devices that a run uses, in words. Warn if they leave a GPU idle."""
    devices = devices or jax.devices()[:1]
    if devices[0].platform != "cpu":
        return f"{len(devices)} × {devices[0].device_kind}"
    is_chosen = jax.config.values["jax_platforms"] or "CUDA_VISIBLE_DEVICES" in os.environ
    if not is_chosen and any(map(os.path.exists, _GPU_FILES)):
        warn('this machine has a GPU that JAX cannot use; for NVIDIA, pip install "mmtopics[cuda]"')
    return f"the CPU, {counted(usable_cores(), 'core')}"


def sharded(kernel: Kernel, devices: Sequence[Any]) -> Kernel:
    """The same kernel, with each batch's documents split between the devices."""
    init_local, local_step = _steps(Mesh(np.array(devices), (_AXIS,)))
    return kernel._replace(
        init_local=Partial(init_local, traced(kernel.init_local)),
        local_step=Partial(local_step, traced(kernel.local_step)),
    )


@cache
def _steps(mesh: Mesh) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Versions of `init_local` and `local_step` that split the documents between the devices."""

    def run(function: Any, key: PRNGKeyArray, state: Any, *by_document: Any) -> Any:
        """`function` gives what belongs to documents, and what adds over them."""
        *local, batch = by_document
        n_rows = len(batch.labels.weights)

        def padded(tree: Any, mode: str) -> Any:
            more = [(0, -n_rows % mesh.size)]
            return jax.tree.map(lambda a: jnp.pad(a, more + [(0, 0)] * (a.ndim - 1), mode), tree)

        def on_device(key: PRNGKeyArray, state: Any, own: Any) -> Any:
            rows, sums = function(jax.random.fold_in(key, jax.lax.axis_index(_AXIS)), state, *own)
            return rows, jax.lax.psum(sums, _AXIS)

        specs: Any = {"in_specs": (_SHARED, _SHARED, _SPLIT), "out_specs": (_SPLIT, _SHARED)}
        rows, sums = jax.shard_map(on_device, mesh=mesh, check_vma=False, **specs)(
            key, state, (*padded(local, "edge"), padded(batch, "constant"))
        )
        return jax.tree.map(lambda a: a[:n_rows], rows), sums

    def init_local(init: Any, key: PRNGKeyArray, state: Any, batch: Batch) -> Any:
        return run(lambda *given: (init(*given), ()), key, state, batch)[0]

    def local_step(step: Any, key: PRNGKeyArray, state: Any, local: Any, batch: Batch) -> Any:
        def apart(*given: Any) -> Any:
            local, stats, info = step(*given)
            return (local, info), stats

        (local, info), stats = run(apart, key, state, local, batch)
        return local, stats, info

    return init_local, local_step


class Placement:
    """Where a run keeps its arrays. Every host holds the whole corpus, and uploads its own rows."""

    def __init__(self, devices: Sequence[Any] | None) -> None:
        self.devices, self.count = devices, len(devices) if devices else 1
        self._mesh = Mesh(np.array(devices), (_AXIS,)) if devices else None
        self.many_hosts = len({device.process_index for device in devices or ()}) > 1

    def split(self, tree: Any) -> Any:
        """Put a tree on the devices, with its rows divided between them."""
        return self._put(tree, _SPLIT)

    def shared(self, tree: Any) -> Any:
        """Put a whole copy of a tree on every device."""
        return self._put(tree, _SHARED)

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        if self._mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self._mesh, spec)
        return jax.tree.map(
            lambda a: jax.make_array_from_callback(a.shape, sharding, np.asarray(a).__getitem__),
            tree,
        )

    def typed(self, types: Any, *, split: bool) -> Any:
        """Shapes and dtypes, with the placement that `split` or `shared` gives to such arrays."""
        if self._mesh is None:
            return types
        sharding = NamedSharding(self._mesh, _SPLIT if split else _SHARED)
        return jax.tree.map(lambda t: t.update(sharding=sharding), types)

    def to_host(self, tree: Any) -> Any:
        """Gather a tree into NumPy arrays, from other hosts too if need be."""

        def whole(array: Any) -> np.ndarray:
            if isinstance(array, jax.Array) and not array.is_fully_addressable:
                array = multihost_utils.process_allgather(array, tiled=True)
            return np.asarray(array)

        return jax.tree.map(whole, tree)

    def of_each_host(self, value: Any) -> np.ndarray:
        """Gather every host's value, so that all hosts can make the same decision.

        Hosts that decided differently would wait for each other for ever.
        """
        own = np.asarray(value)
        return np.asarray(multihost_utils.process_allgather(own)) if self.many_hosts else own[None]

    def host_memory(self) -> float:
        """The usable memory of the smallest host, in bytes."""
        return float(self.of_each_host(np.float32(usable_memory())).min())

    def memory(self) -> float:
        """The memory of the smallest device, in bytes. Simulated devices share their host's."""
        n_local = sum(device.process_index == jax.process_index() for device in self.devices or ())
        stats = jax.local_devices()[0].memory_stats() or {}
        own = stats.get("bytes_limit") or usable_memory() / max(n_local, 1)
        return float(self.of_each_host(np.float32(own)).min())

"""The cores and the memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

from mmtopics.errors import InputError

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def usable_cores() -> int:
    """The number of cores that this process is allowed to run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor_flags() -> set[str]:
    """The words in which Linux describes the processor, such as "avx2". Elsewhere, none."""
    with suppress(OSError):
        return set(Path("/proc/cpuinfo").read_text(errors="replace").split())
    return set()


def usable_memory() -> float:
    """The memory limit in bytes: `MMTOPICS_MEMORY_GB`, or else the machine's or container's."""
    if chosen := os.environ.get("MMTOPICS_MEMORY_GB"):
        try:
            return float(chosen) * 1e9
        except ValueError:
            raise InputError(f"MMTOPICS_MEMORY_GB must be a number, not {chosen!r}") from None
    limits = [float("inf")]
    with suppress(AttributeError):  # Windows
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def share_of_mappings_used() -> float:
    """The share that this process has of the memory mappings that Linux allows it. Elsewhere, 0."""
    with suppress(OSError, ValueError):
        most = int(Path("/proc/sys/vm/max_map_count").read_text())
        return Path("/proc/self/maps").read_bytes().count(b"\n") / most
    return 0.0


def require_memory(needed: float, what: str, advice: str, available: float | None = None) -> None:
    """Raise InputError, with the `advice`, if `what` needs more bytes than are available."""
    if needed > (available := usable_memory() if available is None else available):
        raise InputError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and there are {available / 1e9:,.1f}; {advice}"
        )

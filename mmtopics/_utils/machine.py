"""The cores and the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mmtopics.errors import InputError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The number of cores that this process may run on, within its container's quota."""
    import joblib

    return int(joblib.cpu_count())


def processor_flags() -> set[str]:
    """The words in which Linux describes the processor, such as "avx2". Elsewhere, none."""
    with suppress(OSError):
        return set(Path("/proc/cpuinfo").read_text(errors="replace").split())
    return set()


def usable_memory() -> float:
    """The memory limit in bytes: `MMTOPICS_MEMORY_GB`, or else the machine's or the job's."""
    if chosen := os.environ.get("MMTOPICS_MEMORY_GB"):
        try:
            return float(chosen) * 1e9
        except ValueError:
            raise InputError(f"MMTOPICS_MEMORY_GB must be a number, not {chosen!r}") from None
    limits = [float("inf")]
    with suppress(AttributeError):  # Windows
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _memory_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def _memory_limit_files() -> Iterator[Path]:
    """Where Linux may limit this process: in its control group, or in any that encloses it.

    Slurm limits a job some levels above its tasks. A container sees its own group as the root.
    """
    groups: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    # Version 2 has one hierarchy, which names no controller. Version 1 has one for memory.
    for controller, file in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups.get(controller, "").lstrip("/"))
        yield from (_GROUPS / controller / folder / file for folder in (own, *own.parents))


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

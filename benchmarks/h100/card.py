"""An H100 to compile for, and what its compiled programs would ask of it."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

from jax.experimental import topologies

MEMORY = 80e9
# NVIDIA's published figures for the SXM card, as XLA's `GpuTargetConfigProto`.
_CARD = f"""
gpu_device_info {{
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  core_count: 132  fpus_per_core: 128
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3350000000000  l2_cache_size: 52428800  clock_rate_ghz: 1.98
  device_memory_size: {MEMORY:.0f}  registers_per_core_limit: 65536
  registers_per_block_limit: 65536  cuda_compute_capability {{ major: 9 minor: 0 }}
}}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
"""
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
# These only name or arrange what is there already.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_WAITS = {"conditional", "infeed", "outfeed", "send", "recv"}


def devices(count: int) -> list[Any]:
    found = topologies.get_topology_desc(
        "h100", "cuda", target_config=_CARD, topology=f"1x1x{count}"
    )
    return list(found.devices)


class Cost(NamedTuple):
    launches: int
    # The whole of each launch's operands and results, so a look-up counts its whole table.
    n_bytes: int
    # The instructions at which the card would wait for its host.
    waits: tuple[str, ...]


def cost_of(text: str) -> Cost:
    """Add up a compiled program's instructions, with each loop's body as often as it runs."""
    bodies = dict(re.findall(r"(?ms)^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text))

    @cache
    def of_body(name: str) -> Cost:
        launches, n_bytes, waits, sizes = 0, 0, list[str](), dict[str, int]()
        for match in filter(None, map(_INSTRUCTION.match, bodies[name].splitlines())):
            result, shape, operation, rest = match.groups()
            sizes[result] = _bytes(shape)
            turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
            if operation in _WAITS or "callback" in rest or (operation == "while" and not turns):
                waits.append(result)
            if operation in ("while", "call"):
                inner = of_body(re.findall(r"(?:body|to_apply)=%([\w.-]+)", rest)[0])
                times = int(turns[1]) if turns else 1
                launches, n_bytes = launches + times * inner[0], n_bytes + times * inner[1]
                waits += inner.waits
            elif operation not in _FREE and not operation.endswith("-done"):
                operands = re.findall(r"%([\w.-]+)", rest.partition(")")[0])
                launches += 1
                n_bytes += sizes[result] + sum(sizes[own] for own in operands)
        return Cost(launches, n_bytes, tuple(waits))

    return of_body(re.findall(r"(?m)^ENTRY %(\S+)", text)[0])


def _bytes(shape: str) -> int:
    return sum(
        int(bits or 8) * math.prod(int(n) for n in sides.split(",") if n) // 8
        for bits, sides in _ARRAY.findall(shape)
    )

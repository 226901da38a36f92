"""Compile for an H100, and check the result: JAX_PLATFORMS=cpu python -m benchmarks.h100

It needs no GPU, but JAX's CUDA plugin and ptxas; `.ci/full h100` installs them. It fails if a
program would wait for the host, needs more memory than its driver planned, or takes more launches
on longer documents. Nothing is run, so it says nothing of speed.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import jax

from benchmarks import corpora
from benchmarks.h100 import card, programs
from benchmarks.h100.programs import Step
from mmtopics import LDA, M3LDA, MMLDA, Corpus, CorrLDA, TopicModel, TrMMLDA
from mmtopics.inference.drivers.compiling import bytes_needed
from mmtopics.inference.numerics import loops
from mmtopics.models import clda, mmlda, trmmlda

_K, _N_DOCUMENTS, _LONGER = 50, 40_000, 8
# Another shape may be fused a little differently.
_MOST_GROWTH = 1.25
_HEADINGS = "devices  launches  bytes a token      GB  compile, s"


def _steps(times: int) -> Iterator[tuple[str, int, Callable[[], Step]]]:
    """Each name and number of devices, with what lowers it. Documents are so many times longer."""
    n = _N_DOCUMENTS // times
    captioned = corpora.captioned(n, 54 * times)
    labelled = corpora.labelled(n, 144 * times, 5, 260, 256)
    text = Corpus.from_counts(corpora.captioned(n, 200 * times, 20_000).visual_counts())
    specs = {
        f"{kind.__name__} {method}": (
            kind(_K, method=method),
            labelled if kind is M3LDA else captioned,
        )
        for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA)
        for method in ("cavi", "gibbs")
    }
    specs["LDA gibbs, K = 1,024"] = LDA(1024, method="gibbs"), text
    specs["derived mmLDA"] = TopicModel(mmlda.model, _K, priors=mmlda.Priors()), captioned
    one = card.devices(1)
    for name, (model, corpus) in specs.items():
        for count in (1, 8) if times == 1 else (1,):
            yield name, count, partial(programs.one_pass, model._spec, corpus, card.devices(count))
    for module in mmlda, clda, trmmlda:
        spec = TopicModel(module.model, _K, priors=module.Priors())._spec
        name = f"derived sampler, {module.__name__.rpartition('.')[2]}"
        yield name, 1, partial(programs.derived_sweep, spec, captioned, one)
    if times > 1:
        return
    for items, corpus in corpora.with_larger_regions(2000).items():
        for name, (model, _) in specs.items():
            if not isinstance(model, LDA):
                yield f"{name}, {items}", 1, partial(programs.one_pass, model._spec, corpus, one)
    for n_topics in _K, 1024:
        for name, step in programs.heuristic(text, n_topics, one):
            yield f"cvb0, K = {n_topics:,}: {name}", 1, lambda step=step: step
    for name, (model, corpus) in specs.items():
        if "gibbs" not in name and not isinstance(model, M3LDA):
            given = model._spec, model._spec.kernel(corpus), corpus, one
            yield f"{name}: predict", 1, partial(programs.predicting, *given)
    fitted = M3LDA(_K, max_iter=1).fit(labelled[:200])
    for way in "sample", "expect":
        spec = fitted.set_params(prediction=way)._spec
        kernel = spec.predictor(fitted._state, labelled).kernel
        yield f"M3LDA: predict, {way}", 1, partial(programs.predicting, spec, kernel, labelled, one)
    for name, rounded in ("float32", False), ("bfloat16", True):
        yield f"DINOv2, {name}", 1, partial(programs.dinov2, rounded, one)


def _measured(name: str, count: int, lower: Callable[[], Step]) -> tuple[int, list[str]]:
    """Print a row. Return the launches, and any faults."""
    began, step = time.monotonic(), lower()
    compiled = [own.compile() for own in step.lowered]
    costs = [card.cost_of(own.as_text()) for own in compiled]
    needed = list(map(bytes_needed, compiled))
    launches, moved = (sum(own[field] for own in costs) for field in range(2))
    print(
        f"{name:34}{count:8}{launches:10,}{count * moved / step.n_tokens:15,.0f}"
        f"{max(needed) / 1e9:8.2f}{time.monotonic() - began:12.0f}",
        flush=True,
    )
    faults = [f"{name} waits for the host at {where}" for own in costs for where in own.waits]
    for own, allowed in zip(needed, step.allowed, strict=True):
        if not 0 < own <= allowed:
            faults.append(f"{name} needs {own:,} bytes, and its driver planned {allowed:,.0f}")
    return launches, faults


def main(wanted: str) -> int:
    faults, usual = [], dict[str, int]()
    for times in 1, _LONGER:
        print(f"\n{_HEADINGS:>87}")
        for name, count, lower in _steps(times):
            if wanted not in name:
                continue
            launches, found = _measured(name + f", {times}× as long" * (times > 1), count, lower)
            if times > 1 and launches > _MOST_GROWTH * usual[name]:
                found.append(f"{name} takes more launches on longer documents")
            faults += found
            usual.setdefault(name, launches)
    print("", *faults or ["No fault was found."], sep="\n")
    return 1 if faults or not usual else 0


if __name__ == "__main__":
    # Tuning would time each choice on the card.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    jax.config.update("jax_enable_compilation_cache", False)
    with mock.patch.object(loops, "on_cpu", return_value=False):
        sys.exit(main(" ".join(sys.argv[1:])))

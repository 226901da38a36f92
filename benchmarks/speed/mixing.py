"""What the samplers' forms for an accelerator cost in mixing. Both forms run on this device."""

from typing import Any
from unittest import mock

import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size

from benchmarks import corpora
from mmtopics import MMLDA, Corpus, CorrLDA, TrMMLDA
from mmtopics.inference.blocks import at_once
from mmtopics.models import pad

_N_SWEEPS, _WARM_UP = 4000, 500


def _sweeps_for_a_draw(model: Any, corpus: Corpus) -> float:
    """With the parameters held, the autocorrelation time of each document's count of each topic.

    Their mean is weighted by the counts' variances.
    """
    kernel, batch, key = model._spec.kernel(corpus), pad(corpus), jax.random.key(0)
    state = kernel.init_global(key, model._spec.sizes(corpus))
    state = kernel.with_params(state, jax.device_put(model.params_._asdict()))

    def sweep(local: Any, key: jax.Array) -> Any:
        local = kernel.local_step(key, state, local, batch)[0]
        return local, kernel.topic_counts(state, local, batch)

    def run() -> Any:
        keys = jax.random.split(key, _WARM_UP + _N_SWEEPS)
        return jax.lax.scan(sweep, kernel.init_local(key, state, batch), keys)[1]

    counts = np.asarray(jax.jit(run)())[_WARM_UP:].reshape(_N_SWEEPS, -1)
    counts = counts[:, counts.var(0) > 0]
    return float(np.average(_N_SWEEPS / effective_sample_size(counts[None]), weights=counts.var(0)))


def both_forms() -> None:
    train, test = corpora.captioned(4500), corpora.captioned(500, seed=1)
    print("4,500 × 54, K = 50; default fits")
    for kind in MMLDA, CorrLDA, TrMMLDA:
        first = None
        for name, is_wanted in ("in turn", False), ("at once", True):
            jax.clear_caches()
            with mock.patch.object(at_once, "is_wanted", return_value=is_wanted):
                model = kind(method="gibbs").fit(train)
                first = first or model
                slowness = _sweeps_for_a_draw(first, train[:40])
            print(
                f"  {kind.__name__:8}{name}: {slowness:5.1f} sweeps for an independent draw; label "
                f"perplexity {model.perplexity(test):.1f} after {model.n_iter_} sweeps",
                flush=True,
            )

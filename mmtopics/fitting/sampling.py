"""Training with a derived sampler, and what any sampler's chains say of the parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmtopics.corpus.sharded import Documents, first_shard
from mmtopics.errors import InputError, listing, warn
from mmtopics.inference.drivers import chains
from mmtopics.inference.drivers.chains import Lengths
from mmtopics.inference.drivers.keeping import Kept
from mmtopics.inference.drivers.run import Run
from mmtopics.models.simulation import from_sites
from mmtopics.posterior import diagnostics, relabelling
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec

# The advice for chains whose `Lengths` the user gave.
RAISE_LENGTHS = "raise n_warmup, and n_draws or thinning"


def learn(
    spec: DerivedSpec,
    run: Run,
    encoded: Documents,
    fitted: Fitted,
    start: Mapping[str, Any] | None,
    lengths: Lengths | None,
) -> Fitted:
    """Sample, from these values of some shared sites. With none, the chains search for a start.

    Without `lengths`, the settings give them, and chains that have nearly mixed run for longer.
    """
    first = first_shard(encoded)
    sampled, sizes, extends = spec.sampled(first), spec.sizes(first), run.tol and not lengths

    def how_much_longer(kept: Kept, is_small: bool) -> int:
        return diagnostics.how_many_more_sweeps(kept, sizes, is_small) if extends else 1

    advice = RAISE_LENGTHS if lengths else "raise max_iter"
    lengths = lengths or Lengths(spec.settings.n_chains, run.max_iter // 2, -(-run.max_iter // 2))
    given = sampled.sampler, sampled.kernel, encoded, sizes, run, lengths, start, how_much_longer
    kept, means, history = chains.sample(*given)
    fitted = fitted._replace(params=spec.params_like(first), history=history)
    fitted = pooled(spec, fitted, kept, means, advice)
    return fitted._replace(params=sampled.sampler.from_averages(fitted.params))


def pooled(
    spec: KernelSpec, fitted: Fitted, kept: Kept, means: Mapping[str, np.ndarray], advice: str
) -> Fitted:
    """The state with these draws, and their mean as its parameters. It warns of a poor mix."""
    if unfit := [name for name, own in means.items() if not np.isfinite(own).all()]:
        raise InputError(
            f"the site {listing(unfit)} has draws that are not finite; look for an overflow or a "
            "division by 0 there, or give it a narrower prior"
        )
    draws, means = relabelling.matched(kept.sites, means)
    kept, sizes = kept._replace(sites=draws), spec.sizes(fitted.encoding.example())
    alike = relabelling.chains_like(int(kept.log_likelihood.mean(1).argmax()), means)
    fault = diagnostics.fault(*diagnostics.judged(diagnostics.of_sweeps(kept, sizes)))
    if not alike.all():
        warn(
            f"the chains have not mixed, and have found different topics, so the parameters are "
            f"the mean of only {alike.sum()} of the {len(alike)}; use fewer topics, or {advice}"
        )
    elif fault:
        warn(f"{fault}; {advice}")
    mean = {name: own[alike].mean(0).astype(draws[name].dtype) for name, own in means.items()}
    params = fitted.params._replace(**from_sites(fitted.params, mean))
    return fitted._replace(params=params, draws=kept, converged=bool(alike.all()) and not fault)

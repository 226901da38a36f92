"""Drawing from the posterior of an estimator's model: by NUTS, by SVI, or by our own sampler."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
from sklearn.base import clone

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, in_memory
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators.base import as_documents, spec_of
from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.fitting import sampling, steps
from mmtopics.inference.drivers.chains import Lengths
from mmtopics.inference.drivers.compiling import before_compiling
from mmtopics.inference.drivers.keeping import Keeper
from mmtopics.inference.reference import numpyro_fits
from mmtopics.inference.reference.numpyro_fits import Drawn, Draws
from mmtopics.inference.reference.sites import refuse
from mmtopics.inference.reference.target import Target, precisely
from mmtopics.models import pad
from mmtopics.models.simulation import as_sites
from mmtopics.posterior import diagnostics
from mmtopics.posterior.posterior import Posterior, at_draw, of_sweeps
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec
from mmtopics.specs.own import require_suited_regions

_MOST_DIVERGING, _MOST_DEPTH = 0.01, 30
_MOST_BYTES = 2**30


def fit_nuts(
    estimator: KernelEstimator,
    corpus: Corpus,
    *,
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 300,
    thinning: int | None = None,
    target_accept_prob: float = 0.95,
    max_tree_depth: int = 10,
) -> Posterior:
    """Sample the posterior of an estimator's model with NumPyro's NUTS, in float64.

    The assignments are summed out, so for a model on z̄ only short documents and few topics
    are accepted. It warns if the chains have not mixed, or over 1% of the trajectories diverge. A
    `numpyro.param` is refused, since NUTS learns only what has a prior.

    Args:
        estimator: It supplies the model, sizes, priors and seed. It need not be fitted, and is not
            changed. It may have no `classifier`, and no `learn_smoothing`.
        corpus: The training documents.
        n_chains: How many independent chains to run.
        n_warmup: The steps that each chain spends on adapting, and then discards.
        n_draws: The draws that each chain keeps.
        thinning: How many steps to take for each draw that is kept. With None it is 1, but chains
            that have nearly mixed then draw once more, with up to 6.
        target_accept_prob: The mean acceptance to which the step size is tuned. Nearer 1, steps
            are shorter, and fewer trajectories diverge.
        max_tree_depth: A trajectory takes fewer than 2 to this power steps.

    Returns:
        The draws, which can also predict.
    """
    lengths = _counts(n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws)
    lengths |= {} if thinning is None else _counts(thinning=thinning)
    depth = _counts(max_tree_depth=max_tree_depth)["max_tree_depth"]
    if depth > _MOST_DEPTH:
        raise InputError(f"max_tree_depth must be at most {_MOST_DEPTH}, not {depth}")
    acceptance = _between("target_accept_prob", target_accept_prob, 1)

    def sample(target: Target, key: Any) -> Drawn:
        if "diverging" in target.recorded:
            refuse("diverging", "has the name under which fit_nuts marks divergences", "rename it")

        def how_much_longer(drawn: Drawn) -> int:
            if thinning:
                return 1
            return diagnostics.how_much_longer(_judged_by(target, drawn).values())

        return numpyro_fits.nuts(
            target,
            key,
            target_accept_prob=acceptance,
            max_tree_depth=depth,
            how_much_longer=how_much_longer,
            **lengths,
        )

    posterior, drawn = _fit(estimator, corpus, sample)
    assert drawn.diverging is not None
    assert drawn.cut_short is not None
    if drawn.diverging.mean() > _MOST_DIVERGING:
        warn(
            f"{drawn.diverging.sum():,} of {drawn.diverging.size:,} NUTS trajectories diverged, so "
            f"the draws may be biased; raise target_accept_prob above {acceptance}, or write a "
            "site whose spread is learned as that spread times a standard Normal"
        )
    if fault := diagnostics.fault(posterior.r_hat, posterior.effective_draws):
        deeper = f", and max_tree_depth, which {drawn.cut_short.mean():.0%} of trajectories reached"
        warn(f"{fault}; raise n_warmup and n_draws{deeper if drawn.cut_short.mean() > 0.1 else ''}")
    return posterior


def fit_svi(
    estimator: KernelEstimator,
    corpus: Corpus,
    *,
    n_steps: int = 3000,
    learning_rate: float = 0.05,
    n_draws: int = 100,
) -> Posterior:
    """Approximate the posterior of an estimator's model with NumPyro's SVI.

    The guide is a diagonal Normal, and the optimiser is Optax's Adam. The assignments are summed
    out, with the same limits as in `fit_nuts`. Each `numpyro.param` is learned too.

    The guide is narrower than the posterior, and may lie to one side of it. So the draws serve for
    predictions and give no intervals, as a warning says.

    Args:
        estimator: As for `fit_nuts`. It is not changed.
        corpus: The training documents.
        n_steps: How many steps the optimiser takes.
        learning_rate: Adam's first learning rate, which then decays on a cosine schedule.
        n_draws: How many draws to take from the fitted guide.

    Returns:
        The draws, as one chain.
    """
    lengths = _counts(n_steps=n_steps, n_draws=n_draws)
    rate = _between("learning_rate", learning_rate, np.inf)
    method = partial(numpyro_fits.svi, learning_rate=rate, **lengths)
    posterior, drawn = _fit(estimator, corpus, method)
    if drawn.is_moving:
        warn(
            "SVI stopped while it was still moving towards its optimum; raise n_steps or "
            "learning_rate, or standardise covariates and responses"
        )
    warn(
        "SVI's draws give no intervals, since they are too narrow and may be shrunk, and they have "
        "no r-hat; for uncertainty, use fit_nuts or fit_gibbs"
    )
    return posterior


def fit_gibbs(
    estimator: KernelEstimator,
    corpus: Documents,
    *,
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 300,
    thinning: int | None = None,
) -> Posterior:
    """Sample the posterior of an estimator's model with a Gibbs sampler.

    An estimator is sampled whatever its `method`: a stock one by its hand-derived sampler, and a
    `TopicModel` by one that is derived from its model. A kernel of your own must be a sampler. The
    chains begin from one fit, so they number their topics alike. It warns if they have not mixed.

    Args:
        estimator: As for `fit_nuts`. It is not changed.
        corpus: The training documents, of any number, in memory or on disk.
        n_chains: How many independent chains to run.
        n_warmup: The sweeps that each chain discards. A derived sampler may take several for each.
        n_draws: The draws that each chain then keeps.
        thinning: How many sweeps to run for each draw that is kept. None is 1, or up to 6 for a
            derived sampler on a small corpus.

    Returns:
        The draws of the parameters. Each document's own variables are not kept, and the largest
        sites keep fewer draws if all would take over 1 GiB.

    Examples:
        >>> from mmtopics import MMLDA, Corpus
        >>> from mmtopics.checks import fit_gibbs
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> posterior = fit_gibbs(MMLDA(n_topics=3), corpus, n_chains=1, n_warmup=5, n_draws=10)
        >>> posterior.draws["label_topics"].shape  # chains, draws, topics, labels
        (1, 10, 3, 2)
    """
    counts = _counts(n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws)
    counts |= {} if thinning is None else _counts(thinning=thinning)
    lengths, (spec, documents) = Lengths(**counts, most_bytes=_MOST_BYTES), _unfitted(estimator)
    if spec.settings.method in (None, "cavi", "svi", "cvb0"):
        spec = spec.changed(method="gibbs")
    encoded, fitted = spec.prepare(*steps.begin(spec, documents(corpus, training=True)))
    if isinstance(spec, DerivedSpec) and spec.samples(encoded, fitted):
        fitted = steps.sample(spec, spec.run(fitted.seed), encoded, fitted, lengths)
    else:
        fitted = _by_hand(spec, steps.teachable(spec, encoded), fitted, lengths)
    return of_sweeps(spec, fitted, documents)


def _by_hand(spec: KernelSpec, corpus: Documents, fitted: Fitted, lengths: Lengths) -> Fitted:
    """Run a hand-derived sampler's chains. All go on from one that has had half the warm-up."""
    (n_chains, n_warmup, n_draws), thinning = lengths[:3], lengths.thinning or 1
    kernel, sizes = spec.kernel(first := first_shard(corpus)), spec.sizes(first)
    draw, run = kernel.sampler.draw if kernel.sampler else kernel.params, spec.run(fitted.seed)
    n_together, n_apart = -(-n_warmup // 2), n_warmup // 2
    fit = replace(run, max_iter=n_together, tol=0)(
        kernel, corpus, sizes, start=spec.start(run, corpus)
    )
    like, logs = as_sites(draw(fit.state)), []
    keeper = Keeper(like, n_chains, n_draws, lengths.most_bytes)
    means = {name: np.zeros((n_chains, *own.shape)) for name, own in like.items()}
    for chain in range(n_chains):
        sweeps = count(1 - n_apart)

        def keep(state: Any, chain: int = chain, sweeps: Iterator[int] = sweeps) -> None:
            if (sweep := next(sweeps)) > 0 and sweep % thinning == 0:
                keeper.add(
                    chain, sweep // thinning - 1, drawn := jax.device_get(as_sites(draw(state))), 0
                )
                for name, own in drawn.items():
                    means[name][chain] += own / n_draws

        own = replace(run, restart=chain + 1, max_iter=n_apart + n_draws * thinning, tol=0)
        history = own(kernel, corpus, sizes, start=draw(fit.state)._asdict(), watch=keep).history
        logs.append(history[n_apart + thinning - 1 :: thinning])
    kept = keeper.kept(0, n_draws)._replace(log_likelihood=np.array(logs))
    fitted = fitted._replace(params=fit.params)
    return sampling.pooled(spec, fitted, kept, means, sampling.RAISE_LENGTHS)


def _counts(**settings: Any) -> dict[str, Any]:
    for name, value in settings.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
            raise InputError(f"{name} must be above 0, and a whole number, not {value!r}")
    return {name: int(value) for name, value in settings.items()}


def _between(name: str, value: Any, limit: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < limit:
        raise InputError(f"{name} must be above 0 and below {limit}, not {value!r}")
    return float(value)


def _require_finite(draws: Draws) -> None:
    for name, own in draws.items():
        if not all(np.isfinite(chain).all() for chain in own):
            way_on = "look for an overflow or a division by 0 there, or give it a narrower prior"
            refuse(name, "has draws that are not finite", way_on)


def _unfitted(estimator: KernelEstimator) -> tuple[KernelSpec, Callable[..., Documents]]:
    """The estimator's model, and what makes a corpus of its documents without changing it."""
    spec = spec_of(own := clone(estimator))
    if not isinstance(spec, KernelSpec) or spec.has_classifier:
        raise InputError("a classifier is no part of the NumPyro model; use a model without one")
    if spec.settings.learn_smoothing:
        raise InputError("the NumPyro model's priors are fixed; leave out learn_smoothing")
    return spec, partial(as_documents, own)


def _begin(spec: KernelSpec, corpus: Documents) -> tuple[Corpus, Fitted, str | None]:
    """The encoded corpus, and a state with random parameters. If it has no kernel, also why not."""
    encoded, fitted = steps.begin(spec, corpus)
    encoded = in_memory(encoded)
    if isinstance(spec, DerivedSpec):
        require_suited_regions(spec.takes_vectors(encoded), isinstance(encoded.regions, Counts))
    try:
        prepared, fitted = spec.prepare(encoded, fitted)
    except Exception as error:  # A fault of the model's own is raised again as NumPyro runs it.
        if not isinstance(spec, DerivedSpec):
            raise
        return encoded, fitted, str(error)
    kernel, sizes = spec.kernel(encoded := in_memory(prepared)), spec.sizes(encoded)
    start = jax.jit(lambda: kernel.params(kernel.init_global(jax.random.key(0), sizes)))()
    return encoded, fitted._replace(params=start), None


def _require_drawn(fields: dict[str, Any], target: Target) -> None:
    """A kernel's parameter without draws would silently keep its random start."""
    # A kernel may hold a fixed α that its model does not record.
    if undrawn := sorted(fields.keys() - target.recorded.keys() - {"alpha"}):
        raise InputError(f"the kernel's parameter {listing(undrawn)} is no site of the model")
    for name in fields.keys() & target.recorded.keys():
        drawn, wanted = target.recorded[name].shape, fields[name].shape
        with suppress(ValueError):
            if np.broadcast_shapes(drawn, wanted) == wanted:
                continue
        fault = f"has the shape {drawn}, and the kernel's parameter of that name {wanted}"
        refuse(name, fault, "give them one shape, or different names")


def _judged_by(target: Target, drawn: Drawn) -> dict[str, diagnostics.Quantity]:
    """The quantities that show whether the chains have mixed."""
    quantities = {
        diagnostics.LIKELIHOOD: drawn.log_likelihood[..., None],
        "documents": drawn.by_document[..., diagnostics.spaced(drawn.by_document.shape[-1])],
    }
    shared = {name: drawn.draws[name] for name in target.shared}
    for name, own in diagnostics.of_sites(shared, target.roots).items():
        quantities[name] = np.dstack([quantities[name], own]) if name in quantities else own
    return quantities


def _fit(
    estimator: KernelEstimator, corpus: Corpus, method: Callable[[Target, Any], Drawn]
) -> tuple[Posterior, Drawn]:
    before_compiling()
    spec, documents = _unfitted(estimator)
    corpus, fitted, why_no_kernel = _begin(spec, documents(corpus, training=True))
    sizes, priors = spec.sizes(corpus), spec.priors(corpus)
    if corpus.repeats.dtype.kind == "f" and not spec.merges_tokens:
        raise InputError("NUTS and SVI give this model one token at a time, so need whole counts")
    with precisely():
        batch = pad(corpus, merge=spec.merges_tokens)
        target = Target(spec.summed_model or spec.model, (batch, sizes, priors))
        try:
            _require_drawn({} if why_no_kernel else as_sites(fitted.params), target)
        except InputError as error:
            if not isinstance(spec, DerivedSpec):
                raise
            why_no_kernel = str(error)
        drawn = method(target, jax.random.key(np.uint32(fitted.seed)))
    _require_finite(drawn.draws)
    quantities = _judged_by(target, drawn)
    if not why_no_kernel:  # The first chain's topics then number and name an effect's.
        fitted = at_draw(fitted, {name: own[0].mean(0) for name, own in drawn.draws.items()})
    model = spec, fitted, documents, target.fixed, why_no_kernel
    if drawn.diverging is None:
        # A guide's draws are independent however wrong it is, so figures would only flatter it.
        unknown = dict.fromkeys(quantities, np.nan)
        return Posterior(drawn.draws, unknown, dict(unknown), "SVI", *model), drawn
    r_hat, effective = diagnostics.judged(quantities)
    draws = drawn.draws | {"diverging": drawn.diverging}
    return Posterior(draws, r_hat, effective, "NUTS", *model), drawn

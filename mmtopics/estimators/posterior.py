"""Posterior draws of an estimator's model: by NumPyro's NUTS or SVI, or by our own sampler."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import jax
import numpy as np
import numpyro
from jaxtyping import Float
from sklearn.base import clone

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, first_shard, in_memory
from mmtopics.errors import DataWarning, InputError, counted, listing, warn
from mmtopics.estimators import fitting
from mmtopics.estimators.definition import definition_of
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.ranking import Table
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.inference.reference import numpyro_fits, summing
from mmtopics.inference.reference.numpyro_fits import Draws
from mmtopics.models import pad
from mmtopics.models.simulation import as_sites, from_sites

_PREDICTING_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of each site, as chains × draws × its shape. Gibbs gives the parameters only."""

    draws: Draws
    # An estimator with the training corpus's vocabularies, into which each draw is put.
    _shell: TopicModel

    @property
    def labels_(self) -> tuple[str, ...]:
        return self._shell.labels_

    def predict_proba(self, corpus: Corpus) -> Table:
        """The estimator's `predict_proba`, averaged over up to 100 evenly spaced draws."""
        n_draws = np.prod(self._shape)
        spaced = np.unique(np.linspace(0, n_draws - 1, _PREDICTING_DRAWS).astype(int))
        return np.asarray(self._shares(corpus, spaced).mean(0))

    def to_arviz(self, corpus: Corpus | None = None) -> Any:
        """The draws for ArviZ: a DataTree or, before ArviZ 1.0, an InferenceData.

        Chains number their topics differently, so judge them by `shares`, which a `corpus` adds:
        each draw's `predict_proba` for its documents. Labels lie along the axis `word`.
        """
        try:
            import arviz
            import xarray
        except ModuleNotFoundError:
            raise InputError("to_arviz needs ArviZ; pip install arviz") from None

        def dataset(draws: Draws) -> Any:
            # ArviZ 1 keeps the axis name "label" for itself.
            named = {"label_topics": ("label_topic", "word"), "shares": ("document", "word")}
            arrays = {}
            for name, value in draws.items():
                own = named.get(name, [f"{name}_dim_{axis}" for axis in range(value.ndim - 2)])
                arrays[name] = ("chain", "draw", *own), value
            found = xarray.Dataset(arrays)
            ticks: dict[Any, Any] = {
                "word": self.labels_,
                "document": corpus.ids if corpus else (),
            }
            return found.assign_coords(
                {axis: list(ticks.get(axis, range(size))) for axis, size in found.sizes.items()}
            )

        draws = {name: value for name, value in self.draws.items() if name != "alpha"}
        groups = {"posterior": draws}
        if "diverging" in draws:
            groups["sample_stats"] = {"diverging": draws.pop("diverging")}
        if corpus:
            shares = self._shares(corpus, np.arange(np.prod(self._shape)))
            draws["shares"] = shares.reshape(*self._shape, *shares.shape[1:])
        tree = xarray.DataTree.from_dict({name: dataset(own) for name, own in groups.items()})
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.draws.values())).shape[:2]

    def _shares(
        self, corpus: Corpus, numbers: np.ndarray
    ) -> Float[np.ndarray, "draws documents labels"]:
        """The draws are numbered through the chains, end to end."""
        flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}
        model, fitted, shares = copy.copy(self._shell), self._shell._state, []
        encoded = self._shell._inputs(in_memory(corpus))
        with warnings.catch_warnings():
            for index in numbers.tolist():
                fields = from_sites(fitted.params, {name: v[index] for name, v in flat.items()})
                params = fitted.params._replace(**fields)
                model._fitted = fitted._replace(params=params, seed=fitted.seed + index)
                shares.append(model._predict(encoded, items=False).shares)
                warnings.simplefilter("ignore", DataWarning)  # Once is enough.
        return np.array(shares)

    def perplexity(self, corpus: Corpus) -> float:
        return metrics.perplexity(self._shell._truth(corpus), self.predict_proba(corpus))

    def __repr__(self) -> str:
        n_chains, n_draws = self._shape
        return f"<Posterior of {self._shell!r}: {counted(n_chains, 'chain')} of {n_draws:,} draws>"


def fit_nuts(
    estimator: TopicModel,
    corpus: Corpus,
    *,
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 300,
) -> Posterior:
    """Sample the estimator's model, with its sizes, priors and seed, by NUTS.

    The estimator is not changed. The assignments are summed out, so for CorrLDA and TrMMLDA only
    short documents and few topics are accepted.
    """
    _require_positive(n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws)
    method = partial(numpyro_fits.nuts, n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws)
    posterior = _fit(estimator, corpus, method)
    if (diverging := posterior.draws["diverging"]).mean() > 0.01:
        warn(
            f"{diverging.sum():,} of {diverging.size:,} NUTS trajectories diverged; "
            "smoothing of 0.5 or more gives an easier posterior"
        )
    return posterior


def fit_svi(
    estimator: TopicModel,
    corpus: Corpus,
    *,
    n_steps: int = 3000,
    learning_rate: float = 0.05,
    n_draws: int = 100,
) -> Posterior:
    """As `fit_nuts`, by NumPyro's SVI with a diagonal Normal guide and Optax's Adam."""
    _require_positive(n_steps=n_steps, learning_rate=learning_rate, n_draws=n_draws)
    method = partial(
        numpyro_fits.svi, n_steps=n_steps, learning_rate=learning_rate, n_draws=n_draws
    )
    return _fit(estimator, corpus, method)


def fit_gibbs(
    estimator: TopicModel,
    corpus: Documents,
    *,
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 300,
    thinning: int = 1,
) -> Posterior:
    """As `fit_nuts`, by the model's own sampler, whatever the estimator's `method`.

    It takes a corpus of any size, and keeps the parameters of every `thinning`-th sweep.
    """
    _require_positive(n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws, thinning=thinning)
    sampler = "collapsed" if getattr(estimator, "method", None) == "collapsed" else "gibbs"
    shell, corpus, fitted = _begun(estimator, corpus, method=sampler)
    like = first_shard(corpus := fitting.teachable(shell, corpus))
    kernel, sizes, kept = shell._kernel(like), shell._sizes(like), []
    draw = kernel.sampler.draw if kernel.sampler else kernel.params
    n_sweeps = n_warmup + n_draws * thinning
    for chain in range(n_chains):
        run, sweeps = (
            replace(fitting.run_for(shell, fitted.seed), restart=chain),
            count(1 - n_warmup),
        )

        def keep(state: Any, sweeps: Iterator[int] = sweeps) -> None:
            if (sweep := next(sweeps)) > 0 and sweep % thinning == 0:
                kept.append(jax.device_get(as_sites(draw(state))))

        start = definition_of(shell).start(shell, run, corpus)
        fit = replace(run, max_iter=n_sweeps, tol=0)(kernel, corpus, sizes, start=start, watch=keep)
    shell._fitted = fitted._replace(params=fit.params)
    draws = jax.tree.map(lambda *own: np.reshape(own, (n_chains, n_draws, *own[0].shape)), *kept)
    return Posterior(draws, shell)


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise InputError(f"{name} must be above 0, not {value!r}")


def _begun(
    estimator: TopicModel, corpus: Documents, **settings: Any
) -> tuple[TopicModel, Documents, Fitted]:
    if not isinstance(estimator, TopicModel) or getattr(estimator, "classifier", None) is not None:
        raise InputError("a classifier is no part of the NumPyro model; fit a plain M3LDA")
    if estimator.learn_smoothing:
        raise InputError("the NumPyro model's priors are fixed; leave out learn_smoothing")
    shell = clone(estimator)
    vars(shell).update(settings)
    return shell, *fitting.begin(shell, corpus)


def _fit(estimator: TopicModel, corpus: Corpus, method: Callable[..., Draws]) -> Posterior:
    shell, encoded, fitted = _begun(estimator, corpus)
    corpus = in_memory(encoded)
    sizes, kernel = shell._sizes(corpus), shell._kernel(corpus)
    key = jax.random.key(np.uint32(fitted.seed))
    definition = definition_of(shell)
    arguments = pad(corpus, merge=definition.merges_tokens), sizes, shell._priors(corpus)
    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        if definition.summed_model is None:
            summing.require_summable(definition.model, arguments)
        draws = method(definition.summed_model or summing.summed(definition.model), arguments, key)
    start = jax.jit(lambda: kernel.params(kernel.init_global(key, sizes)))()
    # α is a fixed prior. Any other parameter without draws would silently keep its random start.
    if undrawn := sorted(as_sites(start).keys() - draws.keys() - {"alpha"}):
        raise InputError(f"the kernel's parameter {listing(undrawn)} is no site of the model")
    shell._fitted = fitted._replace(params=start)
    return Posterior(draws, shell)

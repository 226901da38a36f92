"""An estimator's model fitted by NumPyro instead of by its kernel, for comparing the two."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import numpyro
from sklearn.base import clone

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import whole
from mmtopics.errors import DataWarning, InputError, counted, warn
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.plus import M3LDAPlus
from mmtopics.estimators.ranking import Table
from mmtopics.inference import numpyro_fits
from mmtopics.inference.numpyro_fits import Draws
from mmtopics.models import pad
from mmtopics.models.simulation import from_sites

_PREDICTING_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of every latent site, as chains × draws × the site's shape."""

    draws: Draws
    # An estimator with the training corpus's vocabularies, into which each draw is put.
    _shell: TopicModel

    @property
    def labels_(self) -> tuple[str, ...]:
        return self._shell.labels_

    def predict_proba(self, corpus: Corpus) -> Table:
        """The estimator's `predict_proba`, averaged over up to 100 evenly spaced draws."""
        flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}
        n_draws = len(next(iter(flat.values())))
        model, fitted, shares = clone(self._shell), self._shell._state, []
        with warnings.catch_warnings():
            for index in np.unique(np.linspace(0, n_draws - 1, _PREDICTING_DRAWS).astype(int)):
                fields = from_sites(fitted.params, {name: v[index] for name, v in flat.items()})
                params = fitted.params._replace(**fields)
                model._fitted = fitted._replace(params=params, seed=fitted.seed + int(index))
                shares.append(model.predict_proba(corpus))
                warnings.simplefilter("ignore", DataWarning)  # Once is enough.
        return np.asarray(np.mean(shares, axis=0))

    def perplexity(self, corpus: Corpus) -> float:
        return metrics.perplexity(self._shell._truth(corpus), self.predict_proba(corpus))

    def __repr__(self) -> str:
        n_chains, n_draws = next(iter(self.draws.values())).shape[:2]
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


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise InputError(f"{name} must be above 0, not {value!r}")


def _fit(estimator: TopicModel, corpus: Corpus, method: Callable[..., Draws]) -> Posterior:
    if isinstance(estimator, M3LDAPlus) or getattr(estimator, "classifier", None) is not None:
        raise InputError("a classifier is no part of the NumPyro model; fit a plain M3LDA")
    shell = clone(estimator)
    encoded, fitted = shell._begin(corpus)
    corpus = whole(encoded)
    sizes, kernel = shell._sizes(corpus), shell._kernel(corpus)
    key = jax.random.key(np.uint32(fitted.seed))
    batch = pad(corpus, merge=shell._module.SUMS_MERGED_REGIONS)
    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        draws = method(shell._module.summed_model, (batch, sizes, shell._priors(corpus)), key)
    start = jax.jit(lambda: kernel.params(kernel.init_global(key, sizes)))()
    shell._fitted = fitted._replace(params=start)
    return Posterior(draws, shell)

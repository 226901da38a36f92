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
from sklearn.base import clone

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, first_shard, in_memory
from mmtopics.errors import DataWarning, InputError, counted, listing, warn
from mmtopics.estimators import fitting, pointwise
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
    """Draws from a model's posterior, as `fit_nuts`, `fit_svi` and `fit_gibbs` return them.

    Attributes:
        draws: For each site by name, an array of chains × draws × the site's shape. `fit_gibbs`
            gives only the sites that are parameters. `fit_nuts` adds "diverging", which marks the
            trajectories that diverged.
    """

    draws: Draws
    # A copy of the estimator, with the training corpus's vocabularies. To predict, each draw in
    # turn becomes its parameters.
    _estimator: TopicModel

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba`."""
        return self._estimator.labels_

    def predict_proba(self, corpus: Corpus) -> Table:
        """Predict each label's share, averaged over up to 100 evenly spaced draws.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`. Each row sums to 1.
        """
        n_draws = np.prod(self._shape)
        spaced = np.unique(np.linspace(0, n_draws - 1, _PREDICTING_DRAWS).astype(int))
        encoded = self._estimator._inputs(in_memory(corpus))
        shares = self._each(lambda model: model._predict(encoded, items=False).shares, spaced)
        return np.asarray(np.mean(shares, axis=0))

    def to_arviz(self, corpus: Corpus | None = None) -> Any:
        """Convert the draws for ArviZ, which must be installed.

        Each chain numbers its topics differently, so judge convergence by `shares`, which does not
        depend on that order. Labels lie along the axis `word`.

        With a corpus, it has the groups that `arviz.loo` and `plot_ppc` need. An observation is one
        label, given its document's regions and tags. For a model that predicts no labels it is one
        word of a random half of the document, given the other half. For `loo`, give the
        training corpus.

        Args:
            corpus: If given, adds the variable `shares`, which is each draw's `predict_proba` for
                these documents, and the groups `observed_data`, `log_likelihood` and
                `posterior_predictive`.

        Returns:
            A DataTree or, before ArviZ 1.0, an InferenceData.
        """
        try:
            import arviz
            import xarray
        except ModuleNotFoundError:
            raise InputError("to_arviz needs ArviZ; pip install arviz") from None

        def dataset(group: str, draws: Draws) -> Any:
            # ArviZ 1 keeps the axis name "label" for itself.
            named: dict[str, Any] = {
                "label_topics": ("label_topic", "word"),
                "shares": ("document", "word"),
            }
            named |= (
                {} if group == "posterior" else dict.fromkeys(("labels", "regions"), ("token",))
            )
            arrays, leading = {}, () if group == "observed_data" else ("chain", "draw")
            for name, value in draws.items():
                own = named.get(name, [f"{name}_dim_{axis}" for axis in range(value.ndim - 2)])
                arrays[name] = (*leading, *own), value
            found = xarray.Dataset(arrays)
            ticks: dict[Any, Any] = {
                "word": self.labels_ or [""],
                "document": corpus.ids if corpus else (),
            }
            return found.assign_coords(
                {axis: list(ticks.get(axis, range(size))) for axis, size in found.sizes.items()}
            )

        corpus = None if corpus is None else in_memory(self._estimator._documents(corpus))
        draws = {name: value for name, value in self.draws.items() if name != "alpha"}
        groups = {"posterior": draws}
        if "diverging" in draws:
            groups["sample_stats"] = {"diverging": draws.pop("diverging")}
        if corpus:
            groups |= self._pointwise(corpus)
            draws |= groups.pop("shares", {})
        tree = xarray.DataTree.from_dict({name: dataset(name, own) for name, own in groups.items()})
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.draws.values())).shape[:2]

    def _pointwise(self, corpus: Corpus) -> dict[str, Draws]:
        """The groups of single observations, and under "shares" that variable."""
        tokens, rng = pointwise.tokens_of(self._estimator, corpus), np.random.default_rng(0)

        def measure(model: TopicModel) -> tuple[np.ndarray, ...]:
            chances = pointwise.next_words(model, tokens)
            found = pointwise.scored_and_drawn(tokens, chances, rng)
            return (*found, chances) if tokens.name == "labels" else found

        each = zip(*self._each(measure, np.arange(np.prod(self._shape))), strict=True)
        logs, drawn, *shares = (np.reshape(own, (*self._shape, *own[0].shape)) for own in each)
        found = {
            "observed_data": tokens.words,
            "log_likelihood": logs,
            "posterior_predictive": drawn,
        }
        groups = {group: {tokens.name: own} for group, own in found.items() if len(tokens.words)}
        return groups | ({"shares": {"shares": shares[0]}} if shares else {})

    def _each(self, measure: Callable[[TopicModel], Any], numbers: np.ndarray) -> list[Any]:
        """Measure the model at the draws with these `numbers`, counting one chain after another."""
        flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}
        model, fitted, found = copy.copy(self._estimator), self._estimator._state, []
        with warnings.catch_warnings():
            for index in numbers.tolist():
                fields = from_sites(fitted.params, {name: v[index] for name, v in flat.items()})
                params = fitted.params._replace(**fields)
                model._fitted = fitted._replace(params=params, seed=fitted.seed + index)
                found.append(measure(model))
                warnings.simplefilter("ignore", DataWarning)  # The first draw has warned.
        return found

    def perplexity(self, corpus: Corpus) -> float:
        """Measure how well `predict_proba` predicts captions.

        Args:
            corpus: Documents with their true labels.

        Returns:
            exp of minus the mean log share of those labels. Lower is better.
        """
        return metrics.perplexity(self._estimator._truth(corpus), self.predict_proba(corpus))

    def __repr__(self) -> str:
        n_chains, n_draws = self._shape
        return (
            f"<Posterior of {self._estimator!r}: {counted(n_chains, 'chain')} of {n_draws:,} draws>"
        )


def fit_nuts(
    estimator: TopicModel,
    corpus: Corpus,
    *,
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 300,
) -> Posterior:
    """Sample the posterior of an estimator's model with NumPyro's NUTS.

    The assignments are summed out, so for CorrLDA and TrMMLDA only short documents and few topics
    are accepted. It warns if over 1% of the trajectories diverge.

    Args:
        estimator: It supplies the model, sizes, priors and seed. It need not be fitted, and is not
            changed. It may have no `classifier`, and no `learn_smoothing`.
        corpus: The training documents.
        n_chains: How many independent chains to run.
        n_warmup: The steps that each chain spends on adapting, and then discards.
        n_draws: The draws that each chain keeps.

    Returns:
        The draws, which can also predict.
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
    """Approximate the posterior of an estimator's model with NumPyro's SVI.

    The guide is a diagonal Normal, and the optimiser is Optax's Adam. The assignments are summed
    out, with the same limits as in `fit_nuts`.

    Args:
        estimator: As for `fit_nuts`. It is not changed.
        corpus: The training documents.
        n_steps: How many steps the optimiser takes.
        learning_rate: Adam's first learning rate, which then decays on a cosine schedule.
        n_draws: How many draws to take from the fitted guide.

    Returns:
        The draws, as one chain.
    """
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
    """Sample the posterior of an estimator's model with the model's own Gibbs sampler.

    A stock estimator is sampled whatever its `method`. The kernel of a `TopicModel` of your own
    must be a sampler.

    Args:
        estimator: As for `fit_nuts`. It is not changed.
        corpus: The training documents, of any number, in memory or on disk.
        n_chains: How many independent chains to run.
        n_warmup: The sweeps that each chain discards.
        n_draws: The draws that each chain then keeps.
        thinning: How many sweeps to run for each draw that is kept.

    Returns:
        The draws of the parameters. Each document's own variables are not kept.

    Examples:
        >>> from mmtopics import MMLDA, Corpus
        >>> from mmtopics.checks import fit_gibbs
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> posterior = fit_gibbs(MMLDA(n_topics=3), corpus, n_chains=1, n_warmup=5, n_draws=10)
        >>> posterior.draws["label_topics"].shape  # chains, draws, topics, labels
        (1, 10, 3, 2)
    """
    _require_positive(n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws, thinning=thinning)
    sampler = "collapsed" if getattr(estimator, "method", None) == "collapsed" else "gibbs"
    model, corpus, fitted = _prepare(estimator, corpus, method=sampler)
    first = first_shard(corpus := fitting.teachable(model, corpus))
    kernel, sizes, kept = model._kernel(first), model._sizes(first), []
    draw = kernel.sampler.draw if kernel.sampler else kernel.params
    n_sweeps = n_warmup + n_draws * thinning
    for chain in range(n_chains):
        run, sweeps = (
            replace(fitting.run_for(model, fitted.seed), restart=chain),
            count(1 - n_warmup),
        )

        def keep(state: Any, sweeps: Iterator[int] = sweeps) -> None:
            if (sweep := next(sweeps)) > 0 and sweep % thinning == 0:
                kept.append(jax.device_get(as_sites(draw(state))))

        start = definition_of(model).start(model, run, corpus)
        fit = replace(run, max_iter=n_sweeps, tol=0)(kernel, corpus, sizes, start=start, watch=keep)
    model._fitted = fitted._replace(params=fit.params)
    draws = jax.tree.map(lambda *own: np.reshape(own, (n_chains, n_draws, *own[0].shape)), *kept)
    return Posterior(draws, model)


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise InputError(f"{name} must be above 0, not {value!r}")


def _prepare(
    estimator: TopicModel, corpus: Documents, **settings: Any
) -> tuple[TopicModel, Documents, Fitted]:
    """Copy the estimator with these settings, and encode the corpus for that copy."""
    if not isinstance(estimator, TopicModel) or getattr(estimator, "classifier", None) is not None:
        raise InputError("a classifier is no part of the NumPyro model; fit a plain M3LDA")
    if estimator.learn_smoothing:
        raise InputError("the NumPyro model's priors are fixed; leave out learn_smoothing")
    model = clone(estimator)
    vars(model).update(settings)
    return model, *fitting.begin(model, model._documents(corpus, training=True))


def _fit(estimator: TopicModel, corpus: Corpus, method: Callable[..., Draws]) -> Posterior:
    model, encoded, fitted = _prepare(estimator, corpus)
    corpus = in_memory(encoded)
    sizes, kernel = model._sizes(corpus), model._kernel(corpus)
    key = jax.random.key(np.uint32(fitted.seed))
    definition = definition_of(model)
    arguments = pad(corpus, merge=definition.merges_tokens), sizes, model._priors(corpus)
    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        if definition.summed_model is None:
            summing.require_summable(definition.model, arguments)
        draws = method(definition.summed_model or summing.summed(definition.model), arguments, key)
    start = jax.jit(lambda: kernel.params(kernel.init_global(key, sizes)))()
    # α is a fixed prior. Any other parameter without draws would silently keep its random start.
    if undrawn := sorted(as_sites(start).keys() - draws.keys() - {"alpha"}):
        raise InputError(f"the kernel's parameter {listing(undrawn)} is no site of the model")
    model._fitted = fitted._replace(params=start)
    return Posterior(draws, model)

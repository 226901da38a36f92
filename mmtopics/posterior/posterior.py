"""Draws from a model's posterior: how far to trust them, and what they predict."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import DataWarning, InputError, counted
from mmtopics.inference.reference.numpyro_fits import Draws
from mmtopics.metrics import LabelTable
from mmtopics.models.simulation import as_sites, from_sites
from mmtopics.posterior import arviz_export, diagnostics, pointwise
from mmtopics.posterior.arviz_export import Variable
from mmtopics.results.evaluation import true_counts
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec

_PREDICTING_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws from a model's posterior, as `fit_nuts`, `fit_svi` and `fit_gibbs` return them.

    Those of `fit_svi` come from an approximation that is too narrow, so they give no intervals.

    Attributes:
        draws: For each site by name, an array of chains × draws × the site's shape. `fit_gibbs`
            gives only the sites that are parameters. `fit_nuts` adds "diverging", which marks the
            trajectories that diverged. `fit_svi` repeats each param's learned value in every draw.
        r_hat: The split r-hat of quantities that relabelling the topics cannot change: the "log
            likelihood", that of a few "documents", and under each shared site's name a few of its
            entries in order of size. Each is the worst of its numbers, and should be at most 1.05.
            It is NaN with under four draws, and for `fit_svi`, which has no chains to compare.
        effective_draws: For the same quantities, how many independent draws the chains are worth.
    """

    draws: Draws
    r_hat: dict[str, float]
    effective_draws: dict[str, float]
    _method: Literal["NUTS", "SVI", "Gibbs"]
    _spec: KernelSpec
    # It has the training corpus's vocabularies. To predict, each draw in turn takes its parameters.
    _fitted: Fitted
    # It makes a corpus from any form of documents that the estimator takes.
    _documents: Callable[[Any], Documents]
    # The sites that the model only records, such as a stock model's α.
    _fixed: frozenset[str] = frozenset()
    # Why there is no kernel to predict with, if there is none.
    _why_no_kernel: str | None = None

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba`."""
        return self._fitted.labels

    def predict_proba(self, corpus: Corpus) -> LabelTable:
        """Predict each label's share, averaged over up to 100 evenly spaced draws.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`. Each row sums to 1.
        """
        self._require_kernel()
        n_draws = np.prod(self._shape)
        spaced = np.unique(np.linspace(0, n_draws - 1, _PREDICTING_DRAWS).astype(int))
        encoded = self._spec.inputs(self._fitted, in_memory(corpus))
        shares = self._each(lambda fitted: self._spec.predict(fitted, encoded).shares, spaced)
        return np.asarray(np.mean(shares, axis=0))

    def to_arviz(self, corpus: Corpus | None = None) -> Any:
        """Convert the draws for ArviZ, which must be installed.

        Each chain numbers its topics differently, so judge convergence by `shares`, which does not
        depend on that order. Labels lie along the axis `word`.

        Sites that are constants go in the group `constant_data`. A site keeps its name, and an axis
        or variable of ours with that name gains a "_". So does a site named "chain" or "draw". The
        "/" of a scope becomes ".".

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
        arviz_export.require_arviz()
        groups: dict[str, list[Variable]] = {"posterior": []}
        for name, value in self.draws.items():
            if name == "diverging" and self._method == "NUTS":
                groups["sample_stats"] = [Variable(name, value)]
            elif name in self._fixed:
                groups.setdefault("constant_data", []).append(Variable(name, value[0, 0]))
            elif name == "label_topics" and value.shape[3:] == (len(self.labels_),):
                # ArviZ 1 keeps the axis name "label" for itself.
                groups["posterior"].append(Variable(name, value, ("label_topic", "word")))
            else:
                groups["posterior"].append(Variable(name, value))
        ticks = {"word": self.labels_}
        if corpus is not None and (corpus := in_memory(self._documents(corpus))):
            ticks["document"] = tuple(corpus.ids)
            for group, variable in self._pointwise(corpus).items():
                groups.setdefault(group, []).append(variable)
        return arviz_export.tree_of(groups, ticks)

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.draws.values())).shape[:2]

    def _require_kernel(self) -> None:
        if self._why_no_kernel:
            raise InputError(
                "predictions need a kernel, so use `draws` themselves; none can be derived, since "
                + self._why_no_kernel
            )

    def _pointwise(self, corpus: Corpus) -> dict[str, Variable]:
        """What each of ArviZ's groups gains from these documents."""
        self._require_kernel()
        tokens = pointwise.tokens_of(self._spec, self._fitted, corpus)
        rng = np.random.default_rng(0)

        def measure(fitted: Fitted) -> tuple[np.ndarray, ...]:
            chances = pointwise.next_words(self._spec, fitted, tokens)
            found = pointwise.scored_and_drawn(tokens, chances, rng)
            return (*found, chances) if tokens.name == "labels" else found

        each = zip(*self._each(measure, np.arange(np.prod(self._shape))), strict=True)
        logs, drawn, *shares = (np.reshape(own, (*self._shape, *own[0].shape)) for own in each)
        found = {
            "observed_data": tokens.words,
            "log_likelihood": logs,
            "posterior_predictive": drawn,
        }
        groups = {
            group: Variable(tokens.name, own, ("token",))
            for group, own in found.items()
            if len(tokens.words)
        }
        if shares:
            groups["posterior"] = Variable("shares", shares[0], ("document", "word"))
        return groups

    def _each(self, measure: Callable[[Fitted], Any], numbers: np.ndarray) -> list[Any]:
        """Measure the model at the draws with these `numbers`, counting one chain after another."""
        fitted, found = self._fitted, []
        likes = {name: own for name, own in as_sites(fitted.params).items() if name in self.draws}
        with warnings.catch_warnings():
            for index in numbers.tolist():
                at = np.unravel_index(index, self._shape)
                drawn = {name: _as_parameter(self.draws[name][at], likes[name]) for name in likes}
                params = fitted.params._replace(**from_sites(fitted.params, drawn))
                found.append(measure(fitted._replace(params=params, seed=fitted.seed + index)))
                warnings.simplefilter("ignore", DataWarning)  # The first draw has warned.
        return found

    def perplexity(self, corpus: Corpus) -> float:
        """Measure how well `predict_proba` predicts captions.

        Args:
            corpus: Documents with their true labels.

        Returns:
            exp of minus the mean log share of those labels. Lower is better.
        """
        truth = true_counts(corpus, self._fitted.encoding.labels)
        return metrics.perplexity(truth, self.predict_proba(corpus))

    def __repr__(self) -> str:
        n_chains, n_draws = self._shape
        if self._method == "SVI":
            verdict = "an approximation that gives no intervals, and has no r-hat"
        else:
            verdict = diagnostics.worst(self.r_hat, self.effective_draws)
        return (
            f"<Posterior of {self._spec.title}: {counted(n_chains, 'chain')} of {n_draws:,} draws "
            f"by {self._method}; {verdict}>"
        )


def _as_parameter(draw: np.ndarray, like: Any) -> np.ndarray:
    """A draw in a kernel's shape and precision. A tiny probability must not round to 0 there."""
    if draw.dtype.kind == "f" and draw.dtype != like.dtype:
        draw = np.where(draw > 0, np.maximum(draw, 1e-30), draw)
    return np.broadcast_to(draw, like.shape).astype(like.dtype)

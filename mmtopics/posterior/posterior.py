"""Draws from a model's posterior: how far to trust them, and what they predict."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from mmtopics import metrics
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import DataWarning, InputError, counted, listing, warn
from mmtopics.inference.derived.kernel import Sampled, derive_sampler, example_of
from mmtopics.inference.reference.numpyro_fits import Draws
from mmtopics.metrics import LabelTable
from mmtopics.models.simulation import as_sites, from_sites
from mmtopics.posterior import arviz_export, diagnostics, pointwise, relabelling
from mmtopics.posterior.arviz_export import Variable
from mmtopics.posterior.shares import expected_shares
from mmtopics.posterior.summary import Summary, estimates_of
from mmtopics.results.evaluation import true_counts
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec

_PREDICTING_DRAWS, _INTERVAL_DRAWS = 100, 40


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws from a model's posterior, from `fit_nuts`, `fit_svi`, `fit_gibbs` or `posterior_`.

    Those of `fit_svi` come from an approximation that is too narrow, so they give no intervals.
    Gibbs chains begin near one fit, so their intervals hold given that set of topics.

    Attributes:
        draws: For each site by name, an array of chains × draws × the site's shape. A Gibbs
            sampler gives only the shared sites, and keeps fewer draws of one that is very large.
            `fit_nuts` adds "diverging", which marks the trajectories that diverged. `fit_svi`
            repeats each param's learned value in every draw.
        r_hat: The split r-hat of the "log likelihood", and the worst for each shared site. It
            should be at most 1.05. Topics, and all of NUTS's sites, are judged by a few numbers
            that relabelling cannot change; NUTS adds the likelihood of a few "documents". It is
            NaN with under four draws, and for `fit_svi`, which has no chains to compare.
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
    # If large sites have fewer draws than the others, the numbers of those that they have.
    _whole: np.ndarray | None = None

    @property
    def labels_(self) -> tuple[str, ...]:
        """The label of each column of `predict_proba`."""
        return self._fitted.labels

    def summary(self, *sites: str, probability: float = 0.9) -> Summary:
        """Give each site's means, intervals, r-hat and effective draws.

        The chains' topics are matched first. It warns if the chains then still disagree.

        Args:
            *sites: The sites to describe. With none, it describes all.
            probability: How much of the posterior each central interval holds.

        Returns:
            A table, in which `summary["effects"].low` is an array of that site's shape.
        """
        self._require_intervals(probability)
        draws = {name: own for name, own in self.draws.items() if own.dtype.kind == "f"}
        if unknown := [name for name in sites if name not in draws]:
            raise InputError(
                f"there are no draws of {listing(unknown)}, only of {listing(list(draws), 10)}"
            )
        draws = relabelling.matched(draws, {name: own.mean(1) for name, own in draws.items()})[0]
        found = Summary({name: estimates_of(draws[name], probability) for name in sites or draws})
        sizes = self._spec.sizes(self._fitted.encoding.example())
        r_hat, effective = dict(self.r_hat), dict(self.effective_draws)
        for name, own in found.items():
            if not (diagnostics.lies_along_words(draws[name], sizes) or np.isnan(own.r_hat).all()):
                r_hat[name], effective[name] = np.nanmax(own.r_hat), np.nanmin(own.effective_draws)
        if fault := diagnostics.fault(r_hat, effective):
            warn(f"{fault}; these intervals may not hold")
        return found

    def predictive_interval(
        self, corpus: Corpus, site: str, *, probability: float = 0.9, given_labels: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give an interval for a site of each new document.

        It allows for the uncertainty of the shared sites, of the document's own, and for a
        response of its noise. No response is read.

        Args:
            corpus: The documents.
            site: A response, or a latent or deterministic site such as "theta". With "labels", the
                interval is that of `predict_proba`, over the draws of the shared sites.
            probability: How much each central interval holds.
            given_labels: Let the documents' own labels inform a site too.

        Returns:
            The lower ends, and the upper ends. Each has a row for each document.
        """
        self._require_intervals(probability)
        self._require_kernel()
        spec, corpus = self._spec, in_memory(self._documents(corpus))
        if site == "labels":
            drawn = np.stack(self._shares(corpus), 1)
        else:
            sampled = self._sampled
            sampled.indices.require_in_range(corpus)
            given = corpus, given_labels, sampled.predictions.predictive_draws, given_labels, site
            each = self._each(
                lambda own: spec.by_document(own, *given, merge=False), _INTERVAL_DRAWS
            )
            drawn = np.concatenate(each, 1)
        low, high = np.quantile(drawn, [(1 - probability) / 2, (1 + probability) / 2], axis=1)
        return low, high

    @cached_property
    def _sampled(self) -> Sampled:
        spec, example = self._spec, self._fitted.encoding.example()
        given = spec.model, spec.sizes(example), spec.priors(example), example_of(example)
        return derive_sampler(*given)

    def _require_intervals(self, probability: float) -> None:
        if self._method == "SVI":
            raise InputError("SVI's draws give no intervals; use fit_nuts or fit_gibbs")
        if not (isinstance(probability, Real) and 0 < probability < 1):
            raise InputError(f"probability must be above 0 and below 1, not {probability!r}")

    def predict_proba(self, corpus: Corpus) -> LabelTable:
        """Predict each label's share, averaged over up to 100 evenly spaced draws.

        Args:
            corpus: The documents. Their own labels are not read.

        Returns:
            Documents × `labels_`. Each row sums to 1.
        """
        self._require_kernel()
        return np.asarray(np.mean(self._shares(corpus), axis=0))

    def _shares(self, corpus: Corpus) -> list[LabelTable]:
        encoded = self._spec.inputs(self._fitted, in_memory(corpus))
        return self._each(lambda own: self._spec.predict(own, encoded).shares, _PREDICTING_DRAWS)

    def to_arviz(self, corpus: Corpus | None = None) -> Any:
        """Convert the draws for ArviZ, which must be installed.

        Each of NUTS's chains numbers its topics differently, so judge those by `shares`, which does
        not depend on that order. Labels lie along the axis `word`. A site that has fewer draws than
        the others is in the group `posterior_thinned`; with a corpus, all keep only those draws.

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
        draws = self.draws if corpus is None else self._whole_draws
        n_draws = max(own.shape[1] for own in draws.values())
        for name, value in draws.items():
            if value.shape[1] < n_draws:
                groups.setdefault("posterior_thinned", []).append(Variable(name, value))
            elif name == "diverging" and self._method == "NUTS":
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

    @cached_property
    def _whole_draws(self) -> Draws:
        """Only the draws that have every site."""
        if (whole := self._whole) is None:
            return self.draws
        return {
            n: own if own.shape[1] == len(whole) else own[:, whole] for n, own in self.draws.items()
        }

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self._whole_draws.values())).shape[:2]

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

        each = zip(*self._each(measure, math.prod(self._shape)), strict=True)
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

    def _each(self, measure: Callable[[Fitted], Any], most: int) -> list[Any]:
        """Measure the model at so many evenly spaced draws, one chain after another."""
        fitted, draws, found = self._fitted, self._whole_draws, []
        numbers = np.unique(np.linspace(0, math.prod(self._shape) - 1, most).round().astype(int))
        with warnings.catch_warnings():
            for index in numbers.tolist():
                at = np.unravel_index(index, self._shape)
                drawn = at_draw(fitted, {name: own[at] for name, own in draws.items()})
                found.append(measure(drawn._replace(seed=fitted.seed + index)))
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
        n_chains, n_draws = max(own.shape[:2] for own in self.draws.values())
        if self._method == "SVI":
            verdict = "an approximation that gives no intervals, and has no r-hat"
        else:
            verdict = diagnostics.worst(self.r_hat, self.effective_draws)
        return (
            f"<Posterior of {self._spec.title}: {counted(n_chains, 'chain')} of {n_draws:,} draws "
            f"by {self._method}; {verdict}>"
        )


def model_of(posterior: Posterior) -> tuple[KernelSpec, Fitted, Callable[[Any], Documents]]:
    """The model that was sampled, its state, and what makes a corpus of a user's documents."""
    return posterior._spec, posterior._fitted, posterior._documents


def shares_in(posterior: Posterior, corpora: Iterable[Corpus], probability: float) -> np.ndarray:
    """The `expected_shares` at a posterior's draws, if they give intervals of this probability."""
    posterior._require_intervals(probability)
    posterior._require_kernel()
    draws = posterior.draws, posterior._whole_draws
    return expected_shares(posterior._sampled, posterior._fitted, *draws, corpora)


def of_sweeps(spec: KernelSpec, fitted: Fitted, documents: Callable[..., Documents]) -> Posterior:
    """The posterior of a model that a Gibbs sampler has fitted."""
    kept = fitted.draws
    assert kept is not None
    figures = diagnostics.judged(diagnostics.of_sweeps(kept, spec.sizes(fitted.encoding.example())))
    # A site such as a stock model's α is only recorded.
    varies = {
        name: own[0, 0].size and np.ptp(own, (0, 1)).any() for name, own in kept.sites.items()
    }
    fixed = frozenset(name for name in varies if not varies[name] and any(varies.values()))
    return Posterior(
        dict(kept.sites), *figures, "Gibbs", spec, fitted, documents, fixed, None, kept.whole
    )


def at_draw(fitted: Fitted, draw: Mapping[str, np.ndarray]) -> Fitted:
    """The state with those of its parameters that this draw has."""
    likes = {name: own for name, own in as_sites(fitted.params).items() if name in draw}
    drawn = {name: _as_parameter(draw[name], like) for name, like in likes.items()}
    return fitted._replace(params=fitted.params._replace(**from_sites(fitted.params, drawn)))


def _as_parameter(draw: np.ndarray, like: Any) -> np.ndarray:
    """A draw in a kernel's shape and precision. A tiny probability must not round to 0 there."""
    if draw.dtype.kind == "f" and draw.dtype != like.dtype:
        draw = np.where(draw > 0, np.maximum(draw, 1e-30), draw)
    return np.broadcast_to(draw, like.shape).astype(like.dtype)

"""How a covariate changes each topic's share, with an interval."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from mmtopics._utils import html
from mmtopics.analysis.tables import as_frame
from mmtopics.corpus import Corpus, dates
from mmtopics.corpus.extras import Category, checked_extras, kind_of
from mmtopics.corpus.names import without
from mmtopics.corpus.sharded import in_memory
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators import display
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.posterior import diagnostics
from mmtopics.posterior.posterior import Posterior, model_of, shares_in
from mmtopics.posterior.summary import estimates_of
from mmtopics.specs.fitted import Fitted

ByTopic = Float[np.ndarray, "*values topics"]

_N_POINTS, _MOST_VALUES = 25, 1000


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """What `effect` found. It prints as a table, and `plots.effect` draws it.

    For a contrast, each array has an entry for each topic: the change in its share, from the first
    value to the second. Otherwise each has values × topics: the shares themselves.

    Attributes:
        covariate: Its name.
        values: The values that it was set to.
        topics: Each topic's name, or else a few of its words.
        probability: How much of the posterior each interval holds.
        mean: The posterior mean.
        low: The lower end of the central interval.
        high: Its upper end.
        r_hat: The split r-hat, which should be at most 1.05.
        effective_draws: How many independent draws the chains are worth.
        draws: The draws themselves, with the chains and the draws as two more axes in front.
    """

    covariate: str
    values: np.ndarray
    topics: tuple[str, ...]
    probability: float
    mean: ByTopic
    low: ByTopic
    high: ByTopic
    r_hat: ByTopic
    effective_draws: ByTopic
    draws: Float[np.ndarray, "chains draws *values topics"]

    @property
    def is_contrast(self) -> bool:
        """Whether it is the change between two values."""
        return self.mean.ndim == 1

    def table(self, backend: str | None = None) -> Any:
        """Give it as a tidy data frame.

        Args:
            backend: As for `topic_table`.

        Returns:
            The columns `topic`, `name`, `mean`, `low`, `high`, `r_hat` and `effective_draws`.
            Unless it is a contrast, it has a row for each topic at each `value`.
        """
        return as_frame(columns_of(self), backend)

    def _rows(self) -> Iterator[tuple[str, ...]]:
        columns = columns_of(self)
        yield tuple(columns)
        for *names, mean, low, high, r_hat, effective in zip(*columns.values(), strict=True):
            numbers = (f"{own:.3f}" for own in (mean, low, high))
            yield *map(shown, names), *numbers, f"{r_hat:.2f}", f"{effective:.0f}"

    def __repr__(self) -> str:
        rows = list(self._rows())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([title_of(self), *("  ".join(map(str.rjust, r, widths)) for r in rows)])

    def _repr_html_(self) -> str:
        headings, *rows = self._rows()
        return html.table(title_of(self), headings, rows)


def shown(value: Any) -> str:
    """A covariate's value as text."""
    if isinstance(value, np.datetime64):
        return dates.shown(value)
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)


def title_of(found: Effect) -> str:
    """What an effect's numbers mean."""
    what = f"Each topic's share by {found.covariate}"
    if found.is_contrast:
        first, second = map(shown, found.values)
        what = f"The change in each topic's share, from {found.covariate} {first} to {second}"
    return f"{what}, with {100 * found.probability:g}% intervals"


def columns_of(found: Effect) -> dict[str, Any]:
    """The columns of an effect's table, with each topic's rows together."""
    topics = np.arange(found.mean.size) // (found.mean.size // len(found.topics))
    columns = {"topic": topics, "name": [found.topics[topic] for topic in topics]}
    if not found.is_contrast:
        # Polars takes no dates that count seconds, and no library a row as one cell.
        values = found.values.astype("M8[us]") if kind_of(found.values) == "dates" else found.values
        values = values.ravel() if values[0].size == 1 else np.array(list(map(str, values)))
        columns["value"] = np.tile(values, len(found.topics))
    fields = "mean", "low", "high", "r_hat", "effective_draws"
    return columns | {name: getattr(found, name).T.ravel() for name in fields}


def effect(
    model: Estimator | Posterior,
    corpus: Any,
    covariate: str,
    values: Sequence[Any] | None = None,
    *,
    probability: float = 0.9,
    at: Mapping[str, Any] | None = None,
) -> Effect:
    """Estimate how a covariate changes each topic's share of the words or regions.

    It sets the covariate to each value in every document, and leaves the other covariates as they
    are. At each draw of the posterior, it then averages the shares that the model expects of those
    documents. It warns if the chains have not mixed in the result.

    Args:
        model: A `StructuralTopicModel`, a `TopicModel` that was sampled, or a `Posterior`.
        corpus: The documents to average over, usually training's. Only their covariates are read.
        covariate: The name of one of their extras.
        values: Two values give a contrast: the change from the first to the second. Any other
            number gives the shares at each. None takes every category, both values of a flag, or
            25 points from the least number or date to the greatest.
        probability: How much of the posterior each central interval holds.
        at: Other covariates to set in every document, such as `{"party": "Green"}`. This shows an
            interaction.

    Returns:
        The means and intervals, on the scale of proportions.
    """
    if not isinstance(model, KernelEstimator | Posterior):
        raise InputError("effect takes a model that a sampler has fitted, or a Posterior")
    posterior = model if isinstance(model, Posterior) else model.posterior_
    spec, fitted, documents = model_of(posterior)
    corpus, at = in_memory(documents(corpus)), dict(at or {})
    design = fitted.encoding.covariates.design
    known = design.covariates if design else list(fitted.encoding.extras)
    if unknown := [name for name in (covariate, *at) if name not in known]:
        raise InputError(
            f"the model has no covariate {listing(unknown)}; it has {listing(known, 8) or 'none'}"
        )
    if covariate in at or not len(corpus):
        raise InputError(f"effect needs some documents, and {covariate!r} may not be in `at`")
    usual = _usual(fitted, corpus, covariate) if values is None else values
    tried, rows = _checked(fitted, covariate, usual), np.zeros(len(corpus), int)
    held = {name: _checked(fitted, name, [own])[rows] for name, own in at.items()}
    each = ({**corpus.extras, **held, covariate: tried[rows + n]} for n in range(len(tried)))
    draws = shares_in(posterior, (_with(corpus, own) for own in each), probability)
    if (tried != tried[0]).any() and not np.ptp(draws, 2).any():
        raise InputError(f"in this model, {covariate!r} does not change the topics' shares")
    draws = draws[:, :, 1] - draws[:, :, 0] if len(tried) == 2 else draws
    mean, _, low, high, r_hat, effective = estimates_of(draws, probability)
    most, least = np.fmax.reduce(r_hat, None), np.fmin.reduce(effective, None)
    fault = diagnostics.fault({covariate: most}, {covariate: least})
    if fault and np.ptp(draws, (0, 1)).any():
        warn(f"{fault}; see each topic's r_hat, and raise max_iter if it matters")
    names = display.topic_names(spec, fitted, draws.shape[-1])
    return Effect(covariate, tried, names, probability, mean, low, high, r_hat, effective, draws)


def _usual(fitted: Fitted, corpus: Corpus, covariate: str) -> Sequence[Any]:
    """The values to show, where the user gives none."""
    coding = fitted.encoding.covariates
    if covariate in coding.categories:
        return coding.categories[covariate]
    if (own := corpus.extras.get(covariate)) is None or own[0].size > 1:
        raise InputError(f"give the values of {covariate!r}; the corpus has no range of them")
    bases = [one for term in coding.design.terms for one in term] if coding.design else []
    is_class = any(one.covariate == covariate and one.function == "C" for one in bases)
    # A model of a user's own may look something up by a whole number.
    is_index = not coding.design and own.dtype.kind == "i"
    distinct = np.unique(own)
    if len(distinct) < 3 or is_class or (is_index and len(distinct) <= _N_POINTS):
        return list(distinct)
    span = distinct[-1] - distinct[0]
    points = distinct[0] + span * np.linspace(0, 1, _N_POINTS)
    if kind_of(own) == "dates" and span >= np.timedelta64(_N_POINTS, "D"):
        points = np.maximum(points.astype("datetime64[D]"), distinct[0])
    return list(points.round().astype(int) if is_index else points)


def _checked(fitted: Fitted, name: str, values: Any) -> np.ndarray:
    """Values of a covariate, in the form and the shape of its extra."""
    if (
        isinstance(values, str)
        or not isinstance(values, Collection)
        or not 0 < len(values) <= _MOST_VALUES
    ):
        raise InputError(f"give {name!r} a list of 1 to {_MOST_VALUES:,} values, such as (0, 1)")
    coding = fitted.encoding.covariates
    if known := coding.categories.get(name):
        values = [Category(own) for own in values]
        if unseen := without(values, known):
            raise InputError(
                f"{name!r} has no category {listing(unseen)}, only {listing(known, 8)}"
            )
    found = checked_extras({name: values})[name]
    if kind_of(found) != coding.kind(name):
        raise InputError(f"{name!r} holds {coding.kind(name)}, so it cannot be {found[0]}")
    return found


def _with(corpus: Corpus, extras: Mapping[str, np.ndarray]) -> Corpus:
    """The corpus with these extras. One number may stand for a row that has only one."""
    shaped = dict(extras)
    for name in extras.keys() & corpus.extras.keys():
        if extras[name].size == corpus.extras[name].size:
            shaped[name] = extras[name].reshape(corpus.extras[name].shape)
    return replace(corpus, extras=shaped)

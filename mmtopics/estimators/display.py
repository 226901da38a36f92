"""A fitted model at a glance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmtopics._utils import html
from mmtopics.errors import counted
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.own_models import name_of

_MOST_TOPICS = 10

Topic = Sequence[tuple[str, float]]


def informative_topics(topics: Sequence[Topic], n_words: int) -> dict[int, Topic]:
    """The topics by number, leaving out flat ones, which training most often left unused."""
    found = {k: own for k, own in enumerate(topics) if own[0][1] * n_words > 1.2}
    return found or dict(enumerate(topics))


def has_label_topics(estimator: Any) -> bool:
    """Whether the fitted model has topics over labels. A user's own model may have none."""
    shape = getattr(getattr(estimator.params_, "label_topics", None), "shape", ())
    return bool(shape[1:] == (len(estimator.labels_),))


def listed_topics(estimator: Any) -> tuple[Any, Sequence[str]] | None:
    """The table that `topics` lists, with its words: that of the labels, or else of the regions."""
    if estimator.labels_ and has_label_topics(estimator):
        return estimator.params_.label_topics, estimator.labels_
    visual, table = (
        estimator._state.encoding.visual,
        getattr(estimator.params_, "visual_topics", ()),
    )
    is_over_words = visual and np.shape(table)[1:] == visual.totals.shape
    return (table, visual.words) if is_over_words else None


def title_of(estimator: Any) -> str:
    """What tables and plots call a model: its class, or for a user's own its function."""
    is_plain = type(estimator).__name__ == "TopicModel"
    return name_of(estimator.model if is_plain else type(estimator))


def overview(estimator: Any, fitted: Fitted) -> str:
    """A fitted model as an HTML table, for a notebook."""
    name, encoding = repr(estimator), fitted.encoding
    listed = listed_topics(estimator)
    topics, n_words = (estimator.topics(5), len(listed[1])) if listed else ([], 0)
    regions = counted(len(encoding.visual.totals), "visual word") if encoding.visual else "vectors"
    ending = "converged after" if fitted.converged else "stopped at"
    caption = (
        f"{name}, fitted to {counted(fitted.n_documents, 'document')} of {regions} and "
        f"{counted(len(encoding.labels.totals), 'label')}; {ending} pass {len(fitted.history):,}."
    )
    shown = list(informative_topics(topics, n_words).items())[:_MOST_TOPICS]
    if len(shown) < len(topics):
        caption += f" {len(shown)} of its {len(topics):,} topics:"
    rows = ((k, ", ".join(f"{label} {chance:.2f}" for label, chance in own)) for k, own in shown)
    noun = "labels" if encoding.labels.totals.size and has_label_topics(estimator) else "words"
    return html.table(caption, ("topic", f"likeliest {noun}"), rows)

"""A fitted model at a glance."""

from collections.abc import Sequence
from typing import Any

from mmtopics._utils import html
from mmtopics.errors import counted
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.own_models import name_of

_MOST_TOPICS = 10

Topic = Sequence[tuple[str, float]]


def informative_topics(topics: Sequence[Topic], n_labels: int) -> dict[int, Topic]:
    """The topics by number, leaving out flat ones, which training most often left unused."""
    found = {k: own for k, own in enumerate(topics) if own[0][1] * n_labels > 1.2}
    return found or dict(enumerate(topics))


def has_label_topics(estimator: Any) -> bool:
    """Whether the fitted model has topics over labels. A user's own model may have none."""
    shape = getattr(getattr(estimator.params_, "label_topics", None), "shape", ())
    return bool(shape[1:] == (len(estimator.labels_),))


def title_of(estimator: Any) -> str:
    """What tables and plots call a model: its class, or for a user's own its function."""
    is_plain = type(estimator).__name__ == "TopicModel"
    return name_of(estimator.model if is_plain else type(estimator))


def overview(estimator: Any, fitted: Fitted) -> str:
    """A fitted model as an HTML table, for a notebook."""
    name, encoding = repr(estimator), fitted.encoding
    topics = estimator.topics(5) if has_label_topics(estimator) else []
    regions = counted(len(encoding.visual.totals), "visual word") if encoding.visual else "vectors"
    ending = "converged after" if fitted.converged else "stopped at"
    caption = (
        f"{name}, fitted to {counted(fitted.n_documents, 'document')} of {regions} and "
        f"{counted(len(encoding.labels.totals), 'label')}; {ending} pass {len(fitted.history):,}."
    )
    shown = list(informative_topics(topics, len(encoding.labels.totals)).items())[:_MOST_TOPICS]
    if len(shown) < len(topics):
        caption += f" {len(shown)} of its {len(topics):,} topics:"
    rows = ((k, ", ".join(f"{label} {chance:.2f}" for label, chance in own)) for k, own in shown)
    return html.table(caption, ("topic", "likeliest labels"), rows)

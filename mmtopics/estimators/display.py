"""A fitted model at a glance."""

from collections.abc import Sequence

from mmtopics import _html
from mmtopics.errors import counted
from mmtopics.estimators.storage import Fitted

_MOST_TOPICS = 10

Topic = Sequence[tuple[str, float]]


def telling_topics(topics: Sequence[Topic], n_labels: int) -> dict[int, Topic]:
    """By number, without the flat ones: most often, those that training left unused."""
    found = {k: own for k, own in enumerate(topics) if own[0][1] * n_labels > 1.2}
    return found or dict(enumerate(topics))


def overview(name: str, fitted: Fitted, topics: Sequence[Topic]) -> str:
    encoding = fitted.encoding
    regions = counted(len(encoding.visual.totals), "visual word") if encoding.visual else "vectors"
    ending = "converged after" if fitted.converged else "stopped at"
    caption = (
        f"{name}, fitted to {counted(fitted.n_documents, 'document')} of {regions} and "
        f"{counted(len(encoding.labels.totals), 'label')}; {ending} pass {len(fitted.history):,}."
    )
    shown = list(telling_topics(topics, len(encoding.labels.totals)).items())[:_MOST_TOPICS]
    if len(shown) < len(topics):
        caption += f" {len(shown)} of its {len(topics):,} topics:"
    rows = ((k, ", ".join(f"{label} {chance:.2f}" for label, chance in own)) for k, own in shown)
    return _html.table(caption, ("topic", "likeliest labels"), rows)

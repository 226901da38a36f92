"""A fitted model at a glance, for notebooks."""

from collections.abc import Sequence

from mmtopics import _html
from mmtopics.errors import counted
from mmtopics.estimators.storage import Fitted

_MOST_TOPICS = 10


def overview(name: str, fitted: Fitted, topics: Sequence[Sequence[tuple[str, float]]]) -> str:
    encoding = fitted.encoding
    regions = counted(len(encoding.visual.totals), "visual word") if encoding.visual else "vectors"
    ending = "converged after" if fitted.converged else "stopped at"
    caption = (
        f"{name}, fitted to {counted(fitted.n_documents, 'document')} of {regions} and "
        f"{counted(len(encoding.labels.totals), 'label')}; {ending} pass {len(fitted.history):,}."
    )
    if len(topics) > _MOST_TOPICS:
        caption += f" The first {_MOST_TOPICS} of {len(topics):,} topics:"
    words = (", ".join(f"{label} {chance:.2f}" for label, chance in own) for own in topics)
    return _html.table(
        caption, ("topic", "likeliest labels"), list(enumerate(words))[:_MOST_TOPICS]
    )

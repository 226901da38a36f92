"""A fitted model at a glance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics import metrics
from mmtopics._utils import html
from mmtopics.errors import InputError, counted, listing
from mmtopics.models.simulation import as_sites
from mmtopics.results import topic_words
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec

_MOST_TOPICS = 10

Topic = Sequence[tuple[str, float]]


class Treatments(dict[str, str]):
    """What a derived kernel does with each site, by name. It prints as a table."""

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{site:<{width}}  {treatment}" for site, treatment in self.items())

    def _repr_html_(self) -> str:
        return html.table("The derived steps", ("site", "treatment"), self.items())


def informative_topics(topics: Sequence[Topic], n_words: int) -> dict[int, Topic]:
    """The topics by number, leaving out flat ones, which training most often left unused."""
    found = {k: own for k, own in enumerate(topics) if own[0][1] * n_words > 1.2}
    return found or dict(enumerate(topics))


class TopicTable(NamedTuple):
    """One modality's topics, with the name of each column."""

    modality: str
    table: Float[np.ndarray, "topics words"]
    words: Sequence[str]

    def likeliest(self, top: int, by: str = "probability") -> list[list[tuple[str, float]]]:
        """Each topic's `top` words by their "probability" or "frex", with their probabilities."""
        if by not in ("probability", "frex"):
            raise InputError(f"by must be 'probability' or 'frex', not {by!r}")
        scores = topic_words.frex(self.table) if by == "frex" else self.table
        best = enumerate(metrics.best_labels(scores, top))
        return [[(self.words[j], float(self.table[k, j])) for j in row] for k, row in best]


def topic_tables(fitted: Fitted) -> dict[str, TopicTable]:
    """Each modality that has topics over words: the labels first, then the regions and the tags."""
    encoding, sites = fitted.encoding, as_sites(fitted.params)
    known = {
        "labels": ("label_topics", encoding.labels),
        "regions": ("visual_topics", encoding.visual),
    }
    known |= {n: (f"tag_topics_{i}", own) for i, (n, own) in enumerate(encoding.tags.items())}
    return {
        name: TopicTable(name, _as_probabilities(np.asarray(sites[site])), vocabulary.words)
        for name, (site, vocabulary) in known.items()
        if vocabulary and np.shape(sites.get(site, ()))[1:] == vocabulary.totals.shape
    }


def _as_probabilities(
    table: Float[np.ndarray, "topics words"],
) -> Float[np.ndarray, "topics words"]:
    """A model's topics may be rates, which do not sum to 1."""
    totals = table.sum(1, keepdims=True)
    return table if (table < 0).any() or np.allclose(totals, 1, atol=1e-3) else table / totals


def topic_table(fitted: Fitted, modality: str | None) -> TopicTable:
    """One of `topic_tables`. None is the first."""
    if not (tables := topic_tables(fitted)):
        raise InputError(
            "the model has no parameter label_topics or visual_topics, of topics × words, to "
            "list; see params_"
        )
    if modality is not None and modality not in tables:
        raise InputError(f"the model has topics over {listing(list(tables))}, not {modality!r}")
    return tables[modality or next(iter(tables))]


def topic_names(spec: Spec, fitted: Fitted, n_topics: int) -> tuple[str, ...]:
    """What to call each topic: the name that the user gave it, or else a few of its words."""
    tables = (own for own in topic_tables(fitted).values() if len(own.table) == n_topics)
    # A visual word is only a number.
    named = (own for own in tables if own.modality != "regions" or not fitted.encoding.codebook)
    listed = next(named, None)
    words = listed.likeliest(3, "frex") if listed else [[]] * n_topics
    given = spec.topic_names()
    return (*given, *(", ".join(word for word, _ in own) for own in words[len(given) :]))


def overview(name: str, fitted: Fitted) -> str:
    """A fitted model as an HTML table, for a notebook."""
    encoding, listed = fitted.encoding, next(iter(topic_tables(fitted).values()), None)
    topics, n_words = (listed.likeliest(5), len(listed.words)) if listed else ([], 0)
    held = counted(len(encoding.visual.totals), encoding.word) if encoding.visual else "vectors"
    held += f" and {counted(len(fitted.labels), 'label')}" * bool(fitted.labels)
    ending = "converged after" if fitted.converged else "stopped at"
    caption = (
        f"{name}, fitted to {counted(fitted.n_documents, 'document')} of {held}; "
        f"{ending} pass {len(fitted.history):,}."
    )
    shown = list(informative_topics(topics, n_words).items())[:_MOST_TOPICS]
    if len(shown) < len(topics):
        caption += f" {len(shown)} of its {len(topics):,} topics:"
    own_words = listed.likeliest(5, "frex") if listed else []
    rows = (
        (k, ", ".join(f"{w} {p:.2f}" for w, p in own), ", ".join(w for w, _ in own_words[k]))
        for k, own in shown
    )
    noun = "labels" if listed and listed.modality == "labels" else "words"
    return html.table(caption, ("topic", f"likeliest {noun}", "by FREX"), rows)

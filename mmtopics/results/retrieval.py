"""From a text query to its labels, and to the documents that match it best."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmtopics import metrics
from mmtopics.corpus.names import name_key
from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.metrics import LabelTable
from mmtopics.readers.captions import query_words

# What may stand around a label in a sentence.
_MARKS = ".!?:()\"'“”‘’«»"


class Hit(NamedTuple):
    """A document that a search found.

    Attributes:
        id: The document's id in the corpus.
        score: From `search`, the product of its scores for the labels in the query. From `similar`,
            its likeness. Higher is a better match.
    """

    id: str
    score: float


def query_logs(scores: LabelTable, columns: list[int]) -> Float[np.ndarray, " documents"]:
    """For each document, log p(all the query's labels apply), taking them as independent."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(scores[:, columns]).sum(1))


def best_hits(
    scored: Iterable[tuple[Sequence[str], LabelTable]], columns: list[int], top: int | None
) -> list[Hit]:
    """The `top` documents for a query's labels, from the ids and label scores of each shard."""
    ids, logs = best_of(((own, query_logs(scores, columns)) for own, scores in scored), top)
    return list(map(Hit, ids, np.exp(logs).tolist()))


def best_of(
    scored: Iterable[tuple[Sequence[str], np.ndarray]], top: int | None
) -> tuple[list[str], list[float]]:
    """The `top` ids with their values, best first. Only the best so far are kept between shards."""
    ids: list[str] = []
    values = np.empty(0)
    for own, more in scored:
        ids, values = [*ids, *own], np.append(values, more)
        order = metrics.best_labels(values[None], max(len(ids), 1) if top is None else top)[0]
        ids, values = [ids[row] for row in order], values[order]
    return ids, values.tolist()


def columns_of(
    query: str, names: Sequence[str], totals: Int[np.ndarray, " labels"], reading: Remembered
) -> list[int]:
    """The columns of the labels in a query. The longest run of words that is a label wins.

    What is left is split as the model's captions were, by its `reading`, so a sentence will do.
    """
    if not isinstance(query, str):
        raise InputError(f"a query is text, such as 'sky water', not {type(query).__name__}")
    if not names:
        raise InputError("the model was trained without labels, so it has none to search by")
    text = name_key(query)
    column_of = {name_key(names[j]): j for j in np.flatnonzero(totals).tolist()}
    words = list(re.finditer(r"[^\s,;]+", text))
    if not words:
        raise InputError("the query is empty")
    longest = max(len(re.findall(r"[^\s,;]+", key)) for key in column_of)
    columns, rest, start = [], [], 0
    while start < len(words):
        for stop in range(min(start + longest, len(words)), start, -1):
            phrase = text[words[start].start() : words[stop - 1].end()]
            if known := [own for own in (phrase, phrase.strip(_MARKS)) if own in column_of]:
                columns.append(column_of[known[0]])
                start = stop
                break
        else:
            rest.append(words[start].group())
            start += 1
    terms = list(map(name_key, query_words(" ".join(rest), reading))) if rest else []
    columns += [column_of[term] for term in terms if term in column_of]
    # Where nothing is known, the message names even stop words.
    unknown = [term for term in terms if term not in column_of] if columns else terms or rest
    if unknown:
        near = [match for word in unknown for match in difflib.get_close_matches(word, column_of)]
        hint = f"; did you mean {listing(list(dict.fromkeys(near)))}?" if near else ""
        if not columns:
            raise InputError(f"the model knows no word of the query: {listing(unknown)}{hint}")
        warn(f"ignored {counted(len(unknown), 'unknown query word')}: {listing(unknown)}{hint}")
    return list(dict.fromkeys(columns))

"""Finding labels in nested data: a JSON record, or a table's cell that holds a list."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Label Studio has a key for each tool, such as "rectanglelabels" and "polygonlabels".
_LABEL_KEY = re.compile(
    r"\w*labels?|label_(id|name)|choices?|taxonomy|categor(y|ies)(_name)?|class(es|_name)?",
    re.IGNORECASE,
)
# A model's guesses, unfinished work, and the files' own properties.
_NOT_LABELS = {"predictions", "prediction", "drafts", "meta", "metadata", "attributes"}
_BRACKETED = re.compile(
    r"(?:\[(.*)\]|\{(.*)\}|(?:c|set|list)\((.*)\)|\((\s*['\"].*|)\))", re.DOTALL
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def labels_in(value: Any, *, is_label: bool = False) -> Iterator[str | int]:
    """Yield every text and whole number that stands under a key such as "label", at any depth."""
    if isinstance(value, dict):
        for key, own in _standing(value).items():
            if key not in _NOT_LABELS:
                is_name = is_label and key == "name"
                yield from labels_in(own, is_label=is_name or bool(_LABEL_KEY.fullmatch(str(key))))
    elif isinstance(value, list | tuple | set):
        for own in value:
            yield from labels_in(own, is_label=is_label)
    elif is_label and type(value) in (str, int):
        yield value
    elif is_label and isinstance(value, float) and value.is_integer():  # As pandas writes one.
        yield int(value)


def _standing(record: dict[str, Any]) -> dict[str, Any]:
    """A record without what a person has cancelled or corrected in Label Studio."""
    if record.get("was_cancelled"):
        return {}
    answers = record.get("annotations") or record.get("completions")
    if isinstance(record.get("data"), dict) and isinstance(answers, list):
        done = [one for one in answers if isinstance(one, dict) and not one.get("was_cancelled")]
        done = [one for one in done if one.get("ground_truth")] or done
        # An empty answer takes the imported label away. One that is only a note leaves it.
        if list(labels_in(done)) or any(one.get("result") == [] for one in done):
            return {"annotations": done}
    elif {"id", "annotation_id", "annotator"} <= record.keys():
        # JSON-MIN has the imported fields, then the task's id, and then the answers.
        answered = dict(list(record.items())[list(record).index("id") + 1 :])
        if list(labels_in(answered)):
            return answered
    return record


def is_bracketed(cell: str) -> bool:
    """Whether a cell is in brackets, as Python, JSON, NumPy, R and PostgreSQL write a list."""
    return bool(_BRACKETED.fullmatch(cell))


def has_quoted_items(cell: str) -> bool:
    """Whether a cell is a list beyond doubt. `[draft]` may be one label."""
    return is_bracketed(cell) and bool(_QUOTED.search(cell) or not _inside(cell).strip())


def listed_in(cell: str) -> list[str]:
    """The items of a cell that `is_bracketed`."""
    # Python would join the strings in NumPy's ['a' 'b'], so it reads only cells with dicts.
    for parse in (json.loads, ast.literal_eval)[: 1 + (":" in _QUOTED.sub("", cell))]:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(map(str, labels_in(parse(cell), is_label=True)))
    inside = _inside(cell)
    if re.fullmatch(r"[\d\s]*", inside):
        return inside.split()
    items = re.findall(rf"{_QUOTED.pattern}|[^,;\s][^,;]*", inside)
    return [re.sub(r"\\(.)", r"\1", one[1:-1]) if _QUOTED.fullmatch(one) else one for one in items]


def _inside(cell: str) -> str:
    found = _BRACKETED.fullmatch(cell)
    return "".join(found.groups("")) if found else cell

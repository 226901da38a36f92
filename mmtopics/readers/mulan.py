"""Multi-label ARFF, as Mulan and MEKA write it: word counts, or bags of vectors."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import arff
import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.names import tidy
from mmtopics.corpus.recipes import with_reading
from mmtopics.errors import InputError, counted
from mmtopics.readers.label_xml import find_labels, namesakes_of
from mmtopics.readers.text import read_text

# liac-arff would silently cut 1.5 to 1 in an attribute declared an integer.
_INTEGER_TYPE = re.compile(r"^( *@attribute .* )integer *$", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""^ *@attribute *('[^']*'|"[^"]*"|\S*)""", re.IGNORECASE | re.MULTILINE)
_RELATIONAL = re.compile(
    r"^( *@attribute [^\r\n]*) relational *\r?$(?s:(.*?))^ *@end[^\r\n]*",
    re.IGNORECASE | re.MULTILINE,
)
_MEKA = re.compile(r"-[Cc] +(-?\d{1,9})\b")
# These replace liac-arff's own messages, which can quote a whole row.
_FAULTS = {
    arff.BadAttributeName: "repeats an attribute's name",
    arff.BadAttributeType: "declares an attribute that is neither numeric nor like {0,1}",
    arff.BadDataFormat: "does not have one value for each attribute",
    arff.BadNominalValue: "has a value that its attribute does not declare",
    arff.BadNumericalValue: "has a value that is not a number",
}


def read_arff(path: Path) -> Corpus:
    """Read an ARFF file. Attributes that are not labels count visual words, or hold a bag."""
    # The format allows tabs, but liac-arff splits declarations at spaces only.
    text = read_text(path).replace("\t", " ")
    if block := _RELATIONAL.search(text):
        return _read_bags(path, text, block)
    with _content(path, text) as (content, names, is_sparse):
        values = _matrix(path, content, is_sparse)
    is_label = _label_columns(path, content["relation"], names)
    if is_label.all():
        raise InputError(f"{path}: every attribute is a label, which leaves no words")
    visual, visual_names = values[:, ~is_label], list(compress(names, ~is_label))
    _check_counts(path, visual, visual_names)
    corpus = Corpus.from_counts(visual, visual_names=visual_names)
    return _with_labels(path, corpus, values[:, is_label], list(compress(names, is_label)))


def _label_columns(path: Path, relation: str, names: list[str]) -> np.ndarray:
    """MEKA states `-C 3` for the first three attributes, or `-C -3` for the last; Mulan has XML."""
    if (stated := _MEKA.search(relation)) and not namesakes_of(path):
        if not 0 < abs(count := int(stated[1])) <= len(names):
            raise InputError(f"{path}: @relation states {count} labels, of {len(names)} attributes")
        columns = np.arange(len(names))
        return np.asarray(columns < count if count > 0 else columns >= len(names) + count)
    labelled = find_labels(path, set(names))
    return np.array([name in labelled for name in names])


def _with_labels(path: Path, corpus: Corpus, labels: sparse.csr_array, names: list[str]) -> Corpus:
    unknown = labels.copy()
    unknown.data, labels.data = np.isnan(labels.data), np.nan_to_num(labels.data)
    _check_counts(path, labels, names)
    corpus = replace(corpus, labels=Counts.of(labels, names, "labels"))
    return corpus.with_unknown_labels(unknown) if unknown.data.any() else corpus


def _read_bags(path: Path, text: str, block: re.Match[str]) -> Corpus:
    """Weka's multi-instance form: an id, a relational attribute of features, and the labels."""
    features = [name.strip("'\"") for name in _ATTRIBUTE.findall(block[2])]
    # liac-arff knows no relational attribute, but its value is written as a string.
    flat = f"{block[1]} string" + "\n" * block[0].count("\n")
    with _content(path, text[: block.start()] + flat + text[block.end() :], dense=True) as parsed:
        (content, names, _), at = parsed, len(_ATTRIBUTE.findall(text[: block.start()]))
        if not (rows := list(content["data"])):
            raise InputError(f"{path}: no rows follow @data")
    ids = [str(row[0] if at else number).removesuffix(".0") for number, row in enumerate(rows)]
    vectors = [
        _instances(path, name, row[at], len(features)) for name, row in zip(ids, rows, strict=True)
    ]
    tables, label_names = [np.zeros((len(rows), 0))], list[str]()
    for column in range(at + 1, len(names)):
        values, kind = [row[column] for row in rows], content["attributes"][column][1]
        # An attribute such as {cat,dog} gives a label for each of its values.
        is_flag = isinstance(kind, str) or set(kind) <= {"0", "1", "-1"}
        own = {names[column]: ("1", 1)} if is_flag else {value: (value,) for value in kind}
        flags = [[np.nan if v is None else v in yes for yes in own.values()] for v in values]
        tables.append(np.array(flags, float))
        label_names += own
    corpus = Corpus.from_regions(vectors=vectors, ids=ids)
    corpus = replace(corpus, recipe=with_reading(None, {"feature_columns": features}))
    return _with_labels(path, corpus, sparse.csr_array(np.hstack(tables)), label_names)


def _instances(path: Path, name: str, value: str | None, n_features: int) -> np.ndarray:
    lines = [line.split(",") for line in (value or "").splitlines() if line.strip()]
    try:
        return np.array(lines, float).reshape(len(lines), n_features)
    except ValueError:
        raise InputError(
            f"{path}: each instance of bag {name!r} needs {counted(n_features, 'number')}"
        ) from None


@contextmanager
def _content(
    path: Path, text: str, *, dense: bool = False
) -> Iterator[tuple[Any, list[str], bool]]:
    """Yield the parsed file, its attributes' names, and whether its rows come as dicts.

    The rows are parsed as the block reads them, and a fault gets its line number.
    """
    if not (lines := io.StringIO(text, newline=None).readlines()):
        raise InputError(f"{path}: the file is empty")
    is_sparse, line_number = not dense and all(line.lstrip()[:1] in "{@%" for line in lines), 0

    def numbered() -> Iterator[str]:
        nonlocal line_number
        for line in lines:
            line_number += 1
            yield _INTEGER_TYPE.sub(r"\1numeric", line)

    try:
        content = arff.load(numbered(), return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN)
        names = [tidy(re.sub(r"\\(.)", r"\1", name)) for name, _ in content["attributes"]]
        yield content, names, is_sparse
    except InputError:
        raise
    except (arff.ArffException, IndexError, ValueError) as error:
        fault = _FAULTS.get(type(error), "is not what ARFF expects: @relation, @attribute, @data")
        raise InputError(f"{path}: line {line_number} {fault}") from error


def _matrix(path: Path, content: Any, is_sparse: bool) -> sparse.csr_array:
    """Rows × attributes, with NaN for '?'."""
    omitted = _omitted_values(path, content["attributes"])
    rows = [
        _nonzero(omitted | row if is_sparse else dict(enumerate(row))) for row in content["data"]
    ]
    if not rows:
        raise InputError(f"{path}: no rows follow @data")
    values = np.array([value for row in rows for value in row.values()], np.float64)
    columns = np.array([column for row in rows for column in row], np.int64)
    offsets = np.cumsum([0, *map(len, rows)])
    shape = len(rows), len(content["attributes"])
    return sparse.csr_array((values, columns, offsets), shape=shape)


def _omitted_values(path: Path, attributes: list[tuple[str, Any]]) -> dict[int, float]:
    """The nonzero values that a sparse row implies by omitting an attribute, by column.

    An omitted nominal attribute takes its first declared value, which may not be 0.
    """
    omitted = {}
    for column, (name, kind) in enumerate(attributes):
        if kind in ("NUMERIC", "REAL"):
            continue
        try:
            first, *_ = map(float, kind if isinstance(kind, list) else ())
        except (TypeError, ValueError):
            raise InputError(
                f"{path}: attribute {name!r} holds text, not counts; remove it or make it numeric"
            ) from None
        if first:
            omitted[column] = first
    return omitted


def _nonzero(row: dict[int, Any]) -> dict[int, float]:
    return {
        column: math.nan if value is None else float(value)
        for column, value in row.items()
        if value not in ("0", 0)
    }


def _check_counts(path: Path, values: sparse.csr_array, names: list[str]) -> None:
    entries = values.tocoo()
    for fault, wrong in {
        "missing": np.isnan(entries.data),
        "negative": entries.data < 0,
        "fractional": entries.data != np.floor(entries.data),
    }.items():
        if wrong.any():
            at = wrong.argmax()
            shown = "?" if fault == "missing" else f"{entries.data[at]:g}"
            raise InputError(
                f"{path}: {names[entries.col[at]]!r} is {fault} ({shown}) in data row "
                f"{entries.row[at]}, counted from 0; the models need whole counts of words"
            )

"""Mulan's multi-label ARFF, sparse or dense, as word counts."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import arff
import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus
from mmtopics.corpus.names import tidy
from mmtopics.errors import InputError, counted, warn
from mmtopics.io.label_xml import find_labels
from mmtopics.io.text import read_text

# liac-arff would silently cut 1.5 to 1 in an attribute declared an integer.
_INTEGER_TYPE = re.compile(r"^( *@attribute .* )integer *$", re.IGNORECASE)
# These replace liac-arff's own messages, which can quote a whole row.
_FAULTS = {
    arff.BadAttributeName: "repeats an attribute's name",
    arff.BadAttributeType: "declares an attribute that is neither numeric nor like {0,1}",
    arff.BadDataFormat: "does not have one value for each attribute",
    arff.BadNominalValue: "has a value that its attribute does not declare",
    arff.BadNumericalValue: "has a value that is not a number",
}


def read_arff(path: Path) -> Corpus:
    """Read an ARFF file. Its label XML names the labels; other attributes count visual words."""
    names, values = _parse(path)
    labelled = find_labels(path, set(names))
    is_label = np.array([name in labelled for name in names])
    visual, labels = values[:, ~is_label], values[:, is_label]
    if is_label.all():
        raise InputError(f"{path}: every attribute is a label, which leaves no visual words")
    if n_unknown := int(np.isnan(labels.data).sum()):
        # Mulan marks the labels of rows that await prediction with '?'.
        warn(f"{path}: {counted(n_unknown, 'label value')} of '?' taken as absent")
        labels.data[np.isnan(labels.data)] = 0
    visual_names = [name for name in names if name not in labelled]
    label_names = [name for name in names if name in labelled]
    _check_counts(path, visual, visual_names)
    _check_counts(path, labels, label_names)
    return Corpus.from_counts(visual, labels, visual_names=visual_names, label_names=label_names)


def _parse(path: Path) -> tuple[list[str], sparse.csr_array]:
    """The attribute names, and rows × attributes with NaN for '?'."""
    # The format allows tabs, but liac-arff splits declarations at spaces only.
    lines = io.StringIO(read_text(path).replace("\t", " "), newline=None).readlines()
    if not lines:
        raise InputError(f"{path}: the file is empty")
    all_sparse = all(line.lstrip()[:1] in "{@%" for line in lines)
    line_number = 0

    def numbered() -> Iterator[str]:
        nonlocal line_number
        for line in lines:
            line_number += 1
            yield _INTEGER_TYPE.sub(r"\1numeric", line)

    try:
        content = arff.load(numbered(), return_type=arff.LOD_GEN if all_sparse else arff.DENSE_GEN)
        names = [tidy(re.sub(r"\\(.)", r"\1", name)) for name, _ in content["attributes"]]
        omitted = _omitted_values(path, content["attributes"])
        rows = [
            _nonzero(omitted | row if all_sparse else dict(enumerate(row)))
            for row in content["data"]
        ]
    except InputError:
        raise
    except (arff.ArffException, IndexError, ValueError) as error:
        fault = _FAULTS.get(type(error), "is not what ARFF expects: @relation, @attribute, @data")
        raise InputError(f"{path}: line {line_number} {fault}") from error
    if not rows:
        raise InputError(f"{path}: no rows follow @data")
    values = np.array([value for row in rows for value in row.values()], np.float64)
    columns = np.array([column for row in rows for column in row], np.int64)
    offsets = np.cumsum([0, *map(len, rows)])
    return names, sparse.csr_array((values, columns, offsets), shape=(len(rows), len(names)))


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

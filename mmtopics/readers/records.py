"""Tables whose records name their own fields: JSON Lines, a JSON list, and Parquet."""

import datetime
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics._utils.files import note_input
from mmtopics.corpus.arrays import is_missing
from mmtopics.errors import InputError
from mmtopics.readers.text import read_text, suffix_of

_JSON, _PARQUET = {".json", ".jsonl", ".ndjson"}, {".parquet", ".pq"}
_NO_SPACE = re.compile(r"\S")


class Table(NamedTuple):
    """The fields' names, and what gives one's values. A nested field is named like `user.party`."""

    names: list[str]
    n_rows: int
    values: Callable[[str], list[Any]]
    # The fields that the file itself marks as categories.
    categorical: Collection[str] = ()

    def cells(self, name: str) -> tuple[str, ...]:
        """A field's values, as a CSV file would spell them."""
        return tuple(map(_spelled, self.values(name)))


def holds_records(path: Path) -> bool:
    """Whether the file's name is that of one of these formats."""
    return suffix_of(path) in _JSON | _PARQUET


def read_records(path: Path) -> Table:
    """Read such a file. A record that lacks a field has an empty cell."""
    table = _parquet(path) if suffix_of(path) in _PARQUET else _json(path)
    if not (table.n_rows and table.names):
        raise InputError(f"{path}: it holds no records")
    return table


def _parquet(path: Path) -> Table:
    import narwhals
    import pyarrow

    note_input(path)
    try:
        table: Any = narwhals.read_parquet(str(path), backend="pyarrow").to_native().flatten()
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from error
    marked = [own.name for own in table.schema if pyarrow.types.is_dictionary(own.type)]
    return Table(table.column_names, table.num_rows, lambda n: table[n].to_pylist(), marked)


def _json(path: Path) -> Table:
    try:
        values = list(_values(read_text(path)))
        records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        if odd := [n for n, own in enumerate(records, 1) if not isinstance(own, dict)]:
            raise InputError(
                f'{path}: record {odd[0]} is no JSON object, such as {{"text": "..."}}'
            )
        rows = [dict(_fields(own)) for own in records]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno} is not valid JSON ({error.msg})") from error
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply") from None
    names = list(dict.fromkeys(name for row in rows for name in row))
    return Table(names, len(rows), lambda name: [row.get(name) for row in rows])


def _values(text: str) -> Iterator[Any]:
    """Each JSON value in a text, whether there is one, or one on each line."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NO_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _fields(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    if isinstance(value, datetime.date) and not is_missing(value):
        return value.isoformat()
    if isinstance(value, bytes):  # Some programs do not mark Parquet's text as text.
        return value.decode(errors="replace").strip()
    return "" if is_missing(value) else str(value).strip()

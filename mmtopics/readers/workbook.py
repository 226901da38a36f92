"""An Excel workbook's sheets as CSV text."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmtopics._utils.files import note_input
from mmtopics.errors import InputError

SUFFIXES = {".xlsm", ".xlsx"}
MAX_UNPACKED_BYTES = 500_000_000


def sheets(path: Path) -> list[str]:
    """The visible sheets, with each cell as it is shown."""
    from mmtopics.readers.safe_xml import refuse_entities

    note_input(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, the limit")
            for part in archive.infolist():  # openpyxl's reader of sheets would expand entities.
                with archive.open(part) as content:
                    refuse_entities(content)
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # They concern styles and extensions, not values.
            return list(_sheets(file))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # Each part of a workbook fails in its own way.
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from error


def _sheets(file: Any) -> Iterator[str]:
    import openpyxl

    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some programs record the wrong size.
            # An empty row between others is a record, which a blank line would not be.
            rows = [list(map(_shown, row)) or [""] for row in sheet.rows]
            while rows and not any(rows[-1]):
                rows.pop()
            csv.writer(text := io.StringIO()).writerows(rows)
            yield text.getvalue()


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and value == int(value):
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value)

"""Dates, from text or from any library's objects. All are kept to the second, in UTC."""

import datetime
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mmtopics.errors import InputError

DATE = np.dtype("datetime64[s]")
Order = Literal["day first", "month first"]

_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([T ].*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?\d{4}(,? .*)?")
_SHORT_YEAR = re.compile(r"\d\d?/\d\d?/\d\d( .*)?|\d\d\.\d\d\.\d\d|\d\d?-[A-Z][a-z]{2}-\d\d")
_NAMED_MONTH = re.compile(
    r"(?=.*\b\d{4}\b)(\w{3,9},? )?(\d\d?\w{0,2}\.?[ -])?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?[ ,-]+\d.*",
    re.IGNORECASE,
)
_MONTH = re.compile(r"\d{4}-(0[1-9]|1[0-2])")
_FORMS = _YEAR_FIRST, _YEAR_LAST, _SHORT_YEAR, _NAMED_MONTH
_ADVICE = "write dates as in 2021-03-01"


def is_date(value: Any) -> bool:
    """Whether a value is a date or a moment, of Python's, NumPy's or pandas's."""
    return isinstance(value, datetime.date | np.datetime64)


def as_date(value: Any) -> np.datetime64:
    """Such a value as NumPy's. One with a time zone is moved to UTC."""
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    found: np.datetime64 = np.datetime64(value, "s")
    return found


def look_like_dates(texts: Sequence[str]) -> bool:
    """Whether most texts are written as dates, so that any other is a mistake."""
    n_dates = sum(any(form.fullmatch(text) for form in _FORMS) for text in texts)
    return 2 * n_dates > len(texts) or all(map(_MONTH.fullmatch, texts))


def order_of(texts: Sequence[str]) -> Order | None:
    """Whether dates such as 13/01/2021 begin with the day. None if they do not show it."""
    found = [(int(own[1]), int(own[3])) for own in map(_YEAR_LAST.fullmatch, texts) if own]
    if any(first > 12 for first, _ in found):
        return "day first"
    return "month first" if any(second > 12 for _, second in found) else None


def parsed_date(text: str, order: Order | None) -> np.datetime64:
    """The date in a text. An InputError says what is wrong with it."""
    from dateutil import parser

    if _SHORT_YEAR.fullmatch(text):
        raise InputError(f"{text[:40]!r} has no century; {_ADVICE}")
    if (parts := _YEAR_LAST.fullmatch(text)) and not order and int(parts[1]) != int(parts[3]):
        raise InputError(f"{text[:40]!r} may begin with the day or with the month; {_ADVICE}")
    is_day_first = bool(parts) and order == "day first"
    try:
        if not any(form.fullmatch(text) for form in (*_FORMS, _MONTH)):
            raise ValueError
        found = parser.parse(text, default=datetime.datetime(1, 1, 1), dayfirst=is_day_first)
        # The parser would swap a day and a month that are impossible as they stand.
        if parts and found.month != int(parts[3 if is_day_first else 1]):
            raise ValueError
    except (ValueError, OverflowError):
        raise InputError(f"{text[:40]!r} is no date like the others; {_ADVICE}") from None
    return as_date(found)


def shown(date: np.datetime64) -> str:
    """A date as text, without a time of midnight."""
    return str(date.astype(DATE)).removesuffix("T00:00:00")

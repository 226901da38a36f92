"""Reading a text file, which may be gzipped, and whose encoding may not be known."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from mmtopics._utils.files import note_input
from mmtopics.errors import InputError

# Left to choose among every code page, the detector misreads short files from Windows.
_UNICODE, _CODE_PAGE = ["ascii", "utf_8", "utf_16"], "cp1252"
# The detector's own limit, 0.2, refuses words with many accents, such as Finnish ones.
_MOST_MESS = 0.75
_MOST_UNPACKED = 2 * 10**9

_stated: ContextVar[tuple[str | None, str]] = ContextVar("encoding", default=(None, _CODE_PAGE))


@contextmanager
def encoded_in(encoding: str | None, code_page: str | None = None) -> Iterator[None]:
    """Within the block, `read_text` uses this encoding. None lets it tell.

    It then chooses between Unicode and `code_page`, which is Windows-1252 by default.
    """
    token = _stated.set((encoding, code_page or _CODE_PAGE))
    try:
        yield
    finally:
        _stated.reset(token)


def unpacked_name(path: Path) -> Path:
    """The path without any ".gz"."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, in lower case."""
    return unpacked_name(path).suffix.lower()


def _contents(path: Path) -> bytes:
    if unpacked_name(path) == path:
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            found = file.read(_MOST_UNPACKED + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked as gzip ({error})") from error
    if len(found) > _MOST_UNPACKED:
        raise InputError(f"{path}: it unpacks to over {_MOST_UNPACKED // 10**9} GB, the limit")
    return found


def read_text(path: Path) -> str:
    """Read a file in the stated encoding, or else in UTF-8, UTF-16 or the usual code page."""
    from charset_normalizer import from_bytes

    note_input(path)
    encoding, code_page = _stated.get()
    try:
        if encoding:
            return _contents(path).decode(encoding).removeprefix("\ufeff")
        choices = [*_UNICODE, code_page]
        match = from_bytes(_contents(path), cp_isolation=choices, threshold=_MOST_MESS).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read with --encoding {encoding} ({error})") from error
    if match is None:
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 or {code_page}; save it as UTF-8, "
            "or give --encoding"
        )
    return str(match)

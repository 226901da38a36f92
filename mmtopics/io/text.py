"""Reading a text file, whose encoding may not be known."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from mmtopics._utils.files import note_input
from mmtopics.errors import InputError

# Left to choose among every code page, the detector misreads short files from Windows.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
# The detector's own limit, 0.2, refuses words with many accents, such as Finnish ones.
_MOST_MESS = 0.75

_stated: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def encoded_in(encoding: str | None) -> Iterator[None]:
    """Within the block, `read_text` uses this encoding. None lets it tell."""
    token = _stated.set(encoding)
    try:
        yield
    finally:
        _stated.reset(token)


def read_text(path: Path) -> str:
    """Read a file in the stated encoding, or else in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    note_input(path)
    try:
        if encoding := _stated.get():
            return path.read_bytes().decode(encoding).removeprefix("\ufeff")
        match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=_MOST_MESS).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read with --encoding {encoding} ({error})") from error
    if match is None:
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8, "
            "or give --encoding"
        )
    return str(match)

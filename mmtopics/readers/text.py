"""Reading a text file, whose encoding may not be known."""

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


def read_text(path: Path) -> str:
    """Read a file in the stated encoding, or else in UTF-8, UTF-16 or the usual code page."""
    from charset_normalizer import from_bytes

    note_input(path)
    encoding, code_page = _stated.get()
    try:
        if encoding:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff")
        choices = [*_UNICODE, code_page]
        match = from_bytes(path.read_bytes(), cp_isolation=choices, threshold=_MOST_MESS).best()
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

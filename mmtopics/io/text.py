"""Reading a text file whose encoding is not known."""

from pathlib import Path

from mmtopics.errors import InputError

# Left to choose among every code page, the detector misreads short files from Windows.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252, whichever it appears to be in."""
    from charset_normalizer import from_bytes

    try:
        match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if match is None:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return str(match)

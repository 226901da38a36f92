"""Where the cache is, and writing a file so that a crash never leaves half of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that replaces `path` in one step. A cache may skip the `durable` flush."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        # Name the file that the user asked for, not the draft.
        name = str(path) if error.filename in (None, str(draft)) else error.filename
        raise OSError(error.errno, error.strerror, name) from error
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(content)


def cache_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("MMTOPICS_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("mmtopics")).expanduser()

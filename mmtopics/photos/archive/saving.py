"""Replacing a sidecar on disk: only where we may, and only if nobody has changed it meanwhile."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mmtopics._utils.files import cache_folder, real_path, replacing
from mmtopics.errors import InputError
from mmtopics.photos.datasets.walking import is_library
from mmtopics.photos.metadata import sidecars

_SECONDS_TO_WAIT = 60


class _ChangedError(Exception):
    pass


def read(sidecar: Path) -> bytes | None:
    """The sidecar's content, or None if there is none."""
    if not os.path.lexists(sidecar):
        return None
    if not os.path.isfile(sidecar):
        raise InputError("the sidecar is a broken link, or not a file")
    return sidecars.read_bytes(sidecar)


def require_allowed(sidecar: Path, root: Path) -> None:
    """Raise InputError unless the sidecar is ours to write, and lies below the folder `root`."""
    real = real_path(sidecar)
    if not real.is_relative_to(real_path(root)):
        raise InputError("it lies outside the folder given; name its own folder as DATA")
    if real.suffix.lower() != ".xmp":
        raise InputError("the sidecar is a link to another kind of file")
    if any(map(is_library, real.parent.parts)):
        raise InputError("it lies in another program's library; export its pictures to a folder")
    # `os.access` lets root write anything, so the permission bits are checked too.
    if os.path.exists(real) and not (real.stat().st_mode & 0o222 and os.access(real, os.W_OK)):
        raise InputError("the sidecar is read-only")


def replace(sidecar: Path, old: bytes | None, new: bytes, like: Path) -> bool:
    """Write the new content if the sidecar still has the old, and say whether it did.

    A new sidecar gets the owner and the permissions of the file `like`.
    """
    try:
        with replacing(sidecar, like=like, guard=_while_unchanged(sidecar, old)) as file:
            file.write(new)
    except _ChangedError:
        return False
    return True


@contextmanager
def _while_unchanged(sidecar: Path, old: bytes | None) -> Iterator[None]:
    """Keep our other commands out between the comparison and the replacement."""
    from filelock import FileLock, Timeout

    with ExitStack() as lock:
        # The lock lies in the cache, to leave nothing among the pictures. Where that cannot be
        # written, only a change between the comparison and the replacement could be missed.
        with suppress(OSError):
            try:
                lock.enter_context(FileLock(cache_folder() / "sidecars.lock", _SECONDS_TO_WAIT))
            except Timeout:
                raise InputError("another mmtopics command has stopped while writing") from None
        if read(sidecar) != old:
            raise _ChangedError
        yield

"""Where the cache is, and writing a file so that a crash never leaves half of it."""

import errno
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mmtopics._utils.audience import EVERYONE, OWNER, Audience

_IN_THE_CACHE = re.compile(
    r"compiled|scores|file-facts|thumbnails-\d+|[\w+-]+-[0-9a-f]{16}|sidecars\.lock"
    r"|files\.sqlite(-journal)?"  # Earlier releases left this.
)

_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)


def real_path(path: Path) -> Path:
    """The path with its links followed. Unlike Path.resolve, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def start_of(path: Path) -> bytes:
    """A file's first bytes, to tell its kind by. Zeros are dropped, which does for UTF-16."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(2**16).replace(b"\0", b"")
    return b""


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Within the block, a file that was given to `note_input` cannot be replaced."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    """Note that a file is being read."""
    if (inputs := _inputs.get()) is not None:
        inputs.add(real_path(path))


def require_replaceable(path: Path) -> None:
    """Raise OSError if the path is one of the inputs, or is a device, a pipe or a socket."""
    if real_path(path) in (_inputs.get() or ()):
        raise OSError(errno.EEXIST, "this command reads it; write somewhere else", str(path))
    if is_stream(path):
        raise OSError(errno.EEXIST, "not an ordinary file; write somewhere else", str(path))


def is_stream(path: Path) -> bool:
    """Whether the path exists, and is neither an ordinary file nor a folder."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(
    path: Path,
    *,
    durable: bool = True,
    like: Path | None = None,
    audience: Audience = EVERYONE,
    guard: AbstractContextManager[object] | None = None,
) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` in one step when the block ends without an error.

    It keeps the old file's owner, permissions and attributes. If there is no old file, it gets the
    owner and permissions of `like`. Either way, and even while it is written, it is closed to all
    who cannot read `like` or are outside the `audience`. `durable` flushes it to the disk first,
    which a cache may skip. The `guard` is entered around the replacement, and may raise to prevent
    it.
    """
    target = real_path(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    require_replaceable(path)
    audience &= Audience.of([like] if like else [])
    try:
        mode = 0o600 if like or os.path.lexists(target) else _new_mode(draft, audience)
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        require_replaceable(path)  # It may have been read in the meantime.
        _copy_access(target, like, draft, audience)
        with guard or nullcontext():
            draft.replace(target)
    except OSError as error:
        # Name the file that the user asked for, not the draft.
        name = str(path) if error.filename in (None, str(draft)) else error.filename
        raise OSError(error.errno, error.strerror, name) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _new_mode(draft: Path, audience: Audience) -> int:
    """The mode to create a file with. An empty one shows which group it will belong to."""
    if audience == EVERYONE:
        return 0o666
    draft.touch(exist_ok=False)
    mode = audience.limit(draft, 0o666)
    draft.unlink()
    return mode


def _copy_access(target: Path, like: Path | None, draft: Path, audience: Audience) -> None:
    """Give the draft the owner and permissions of `target`, or of `like` if there is no target.

    Failures are ignored: only root may give a file away, and FAT has no permissions.
    """
    if (source := target if os.path.lexists(target) else like) is None:
        return
    status = source.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError, AttributeError):  # Windows has no chown.
            os.chown(draft, owner, group)
    with suppress(OSError):
        if source == target:
            audience.narrow(target)  # First, so that the draft is not open for a moment.
            shutil.copystat(target, draft)
            os.utime(draft)  # Photo managers notice a change by its time.
        else:
            draft.chmod(audience.limit(draft, status.st_mode & 0o666 | stat.S_IWUSR))
    audience.narrow(draft)


def write_atomically(path: Path, content: bytes, *, audience: Audience = EVERYONE) -> None:
    """Write a file so that a reader sees either all of the old content or all of the new."""
    with replacing(path, audience=audience) as file:
        file.write(content)


def cache_folder(part: str = "") -> Path:
    """The cache's folder, or one `part` of it. It is made if it can be, and closed to other users.

    It is the folder that `MMTOPICS_CACHE` names, or else the user's usual one for caches.
    """
    if chosen := os.environ.get("MMTOPICS_CACHE"):
        folder = Path(chosen).expanduser()
    else:
        import platformdirs

        folder = Path(platformdirs.user_cache_dir("mmtopics"))
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / part).mkdir(0o700, exist_ok=True)
    with suppress(OSError):
        within = list(folder.iterdir())
        ours = [path for path in within if _IN_THE_CACHE.fullmatch(path.name)]
        # A folder with other uses, such as /tmp, stays open. Only our own files in it are closed.
        is_shared = chosen and (ours != within or folder.stat().st_mode & stat.S_ISVTX)
        for path in [one for one in ours if not one.is_symlink()] + ([] if is_shared else [folder]):
            OWNER.narrow(path)
    return folder / part

"""Who may read some pictures, so that what is made from them is open to nobody else."""

import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_READ, _ENTER = 4, 1
# The kinds of entry in Linux's access control lists.
_USER, _OWN_GROUP, _GROUP = 2, 4, 8

# Users and groups, each as its kind of entry and its number.
_Members = frozenset[tuple[int, int]]


class _Barrier(NamedTuple):
    """A picture, or a folder above one, that is closed to all but its owner and `members`."""

    # None for a picture.
    folder: Path | None = None
    members: _Members = frozenset()


@dataclass(frozen=True)
class Audience:
    """Those who may read every one of some files. The default is everyone."""

    barriers: frozenset[_Barrier] = frozenset()

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Audience":
        """The audience of these files. One that cannot be found counts as private."""
        barriers, parents = set[_Barrier | None](), set[Path]()
        for path in paths:
            barriers.add(_barrier(path, _READ))
            parents.add((Path(os.path.realpath(path)) if os.path.islink(path) else path).parent)
        real = {Path(os.path.realpath(parent)) for parent in parents}
        folders = real.union(*(parent.parents for parent in real))
        barriers.update(_barrier(folder, _ENTER) for folder in folders)
        return cls(frozenset(filter(None, barriers)))

    def __and__(self, other: "Audience") -> "Audience":
        return Audience(self.barriers | other.barriers)

    def limit(self, path: Path, mode: int) -> int:
        """A mode for a file that exists, without the permissions of those outside the audience."""
        # A closed folder that holds this file too already keeps the same people from both.
        above = Path(os.path.realpath(path)).parents
        if not (barriers := [one for one in self.barriers if one.folder not in above]):
            return mode
        members = _members(path, _READ)
        is_shared = all(members <= one.members for one in barriers)
        return mode & ~(0o007 if is_shared else 0o077)

    def narrow(self, path: Path) -> None:
        """Limit a file's or folder's mode. One that is not ours to change is left as it is."""
        with suppress(OSError):
            mode = stat.S_IMODE(path.stat().st_mode)
            if (limited := self.limit(path, mode)) != mode:
                path.chmod(limited)


EVERYONE, OWNER = Audience(), Audience(frozenset({_Barrier()}))


def _barrier(path: Path, right: int) -> _Barrier | None:
    try:
        mode = path.stat().st_mode
        if mode & right and mode >> 3 & right:
            return None
        members = _members(path, right) if mode >> 3 & right else frozenset()
    except (OSError, ValueError):
        return _Barrier()
    return _Barrier(path if right == _ENTER else None, members)


def _members(path: Path, right: int) -> _Members:
    """Who gets a right from the mode's group bits: the group, or those on an access list."""
    group = _GROUP, path.stat().st_gid
    try:
        entries = struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:])
    except (AttributeError, OSError):
        return frozenset({group})
    return frozenset(
        group if kind == _OWN_GROUP else (kind, number)
        for kind, rights, number in entries
        if kind in (_USER, _OWN_GROUP, _GROUP) and rights & right
    )

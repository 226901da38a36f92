"""Listing the files below a folder, without recycle bins, snapshots and programs' libraries."""

import os
from collections.abc import Iterator
from pathlib import Path

from mmtopics._utils.files import real_path
from mmtopics.corpus import Skipped
from mmtopics.photos.item import relative_id
from mmtopics.photos.media.files import unreadable

# Bins, snapshots and previews: Synology's, QNAP's, NetApp's, and those of operating systems.
_HOUSEKEEPING = {
    *("@eadir", "#recycle", "#snapshot", "@sharesnap", "@tmp"),
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),
    *("$recycle.bin", "system volume information", "lost+found", "__macosx"),
    *("network trash folder", "backups.backupdb", "ipod photo cache"),
}
_PREVIEWS = ".lrdata", ".lrcat-data"
# Folders that Apple's programs, Lightroom and Capture One manage, and that nobody else may change.
_LIBRARIES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", "iphoto library"),
    *(".aplibrary", ".migratedaplibrary", ".imovielibrary", ".fcpbundle", ".theater"),
    *("photo booth library", ".lrlibrary", ".cocatalog"),
)


def is_library(name: str) -> bool:
    """Whether a folder of this name is another program's private store of pictures."""
    return name.lower().endswith(_LIBRARIES + _PREVIEWS)


def walk(folder: Path, skipped: list[Skipped]) -> Iterator[Path]:
    """Yield the files in order of name, and add libraries and unreadable folders to `skipped`.

    A linked folder is entered once, unless it contains `folder` itself.
    """

    def note(error: OSError) -> None:
        skipped.append(Skipped(relative_id(Path(error.filename), folder), str(unreadable(error))))

    root, seen = real_path(folder), set()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        here, entered = Path(parent), []
        for name in sorted(folders):
            path = here / name
            real, is_link = real_path(path), os.path.islink(path)
            # A link to a folder inside the root leads to files that are listed anyway. A link to a
            # folder above it would bring in everything around the root too.
            within = is_link and (real.is_relative_to(root) or root.is_relative_to(real))
            if within or real in seen or real == root or _is_housekeeping(name):
                continue
            if is_library(name):
                reason = "another program's library; export its pictures to a folder"
                skipped.append(Skipped(relative_id(path, folder), reason))
            else:
                seen.add(real)
                entered.append(name)
        folders[:] = entered
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def _is_housekeeping(name: str) -> bool:
    hidden = name.startswith(".") or name == "RECYCLER"
    return hidden or name.lower() in _HOUSEKEEPING or name.lower().endswith(_PREVIEWS)

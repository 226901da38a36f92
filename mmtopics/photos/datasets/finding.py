"""Finding the pictures that a table or an annotation file names, wherever an export put them."""

import operator
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mmtopics.corpus import Skipped
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing
from mmtopics.photos.datasets.mask_pictures import masks_among
from mmtopics.photos.datasets.walking import walk
from mmtopics.photos.item import Item, Source, relative_id, split_moment
from mmtopics.photos.media.files import MEDIA_SUFFIXES

# A table that lies in a home folder must not start a search of everything there.
_MOST_FILES = 2_000_000
# Label Studio puts this before an uploaded file's name.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-(?=.)")


def with_pictures(source: Source, home: Path, chosen: Path | None) -> Source:
    """Find each picture that is not where its item says. One with several matches is skipped.

    The search is below the `chosen` folder, which wins over the item's own path, or below `home`.
    """
    if chosen is not None and not chosen.is_dir():
        raise InputError(f"{chosen}: no such folder of pictures")
    lost = [one for one in source.items if chosen or not os.path.exists(one.path)]
    if not lost:
        return source
    root, taken = chosen or home, {one.path for one in source.items if not chosen}
    index = _Index(root, [one.id for one in lost], taken)
    matches = {one.id: index.matches(one.id) for one in lost}
    # Where most names are right, a file of another type is a mask or a copy, and no match.
    if 2 * sum(not own for own in matches.values()) > len(source.items):
        matches = {name: own or index.matches(name, any_type=True) for name, own in matches.items()}
    distinct = {tuple(_parts(name)): own for name, own in matches.items()}
    claims = Counter(own[0] for own in distinct.values() if len(own) == 1)
    items, skipped = [], list(source.skipped)
    for item in source.items:
        own = matches.get(item.id, [item.path])
        if len(own) > 1:
            names = listing([relative_id(path, root) for path in own], 3)
            skipped.append(Skipped(item.id, f"it may be {names}; name the folder with --pictures"))
        elif own and (claims[own[0]] <= 1 or _is_exact(item, own[0])):
            items.append(item._replace(path=own[0]))
        else:
            items.append(item._replace(path=root / split_moment(item.id)[0]) if chosen else item)
    return Source(source.kind, items, skipped)


def _is_exact(item: Item, path: Path) -> bool:
    return _parts(str(path.absolute()))[-len(own := _parts(item.id)) :] == own


def _parts(written: str) -> list[str]:
    """A path or URL as its levels, without the differences of case and Unicode form."""
    written = split_moment(written)[0].replace("\\", "/")
    if re.match(r"\w{2,}://|/data/local-files/", written):
        # Label Studio serves a local file as `?d=path`.
        url = urlsplit(written)
        written = url.query.removeprefix("d=") if url.query.startswith("d=") else url.path
    return [name_key(part) for part in unquote(written).split("/") if part not in ("", ".", "..")]


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return (stem, suffix) if suffix in MEDIA_SUFFIXES else (name, "")


def _loosely(stem: str) -> str:
    """A spreadsheet drops a number's leading zeros, and pandas may add `.0`."""
    stem = _UPLOAD_PREFIX.sub("", stem)
    return re.sub(r"^0*(\d+?)(\.0)?$", r"\1", stem).replace(" ", "_")


def _key(parts: Sequence[str]) -> str:
    return _loosely(_stem_and_suffix(parts[-1])[0])


class _Index:
    """The pictures and videos below a folder, by name, without masks and those `taken`."""

    def __init__(self, root: Path, wanted: Iterable[str], taken: set[Path]) -> None:
        self._root, self._by_stem = root, defaultdict(list)
        stems = {_key(parts) for name in wanted if (parts := _parts(name))}
        files = (path for path in islice(walk(root, []), _MOST_FILES) if path not in taken)
        media = (path for path in files if path.suffix.lower() in MEDIA_SUFFIXES)
        found = {p: parts for p in media if _key(parts := _parts(relative_id(p, root))) in stems}
        masks = masks_among(list(found), root, filter(os.path.exists, taken) if found else ())
        for path, parts in found.items():
            if path not in masks:
                self._by_stem[_key(parts)].append((parts, path))

    def matches(self, written: str, *, any_type: bool = False) -> list[Path]:
        """The files that fit a name best: by its spelling, and then by the folders in it."""
        if not (wanted := _parts(written)):
            return []
        stem, suffix = _stem_and_suffix(wanted[-1])
        # If its folder is here, then a namesake in another folder is another picture.
        is_placed = wanted[1:] and (self._root / written.replace("\\", "/")).parent.is_dir()
        fits = {}
        for parts, path in self._by_stem.get(_loosely(stem), ()):
            own_stem, own_suffix = _stem_and_suffix(parts[-1])
            shared = _shared_levels(wanted[:-1], parts[:-1])
            if (any_type or suffix in ("", own_suffix)) and (shared or not is_placed):
                is_where_stated = parts[:-1] == wanted[:-1]
                fits[path] = own_stem == stem, shared, is_where_stated
        return [path for path, fit in fits.items() if fit == max(fits.values())]


def _shared_levels(first: Sequence[str], second: Sequence[str]) -> int:
    """How many levels at the end are the same."""
    return sum(takewhile(bool, map(operator.eq, reversed(first), reversed(second))))

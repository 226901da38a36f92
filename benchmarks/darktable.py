"""What the real darktable shows of some files, for the tests and the archive benchmark."""

import sqlite3
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

_COLUMNS = "datetime_taken", "latitude", "longitude", "altitude", "maker", "model", "lens"
_COLUMNS += "exposure", "aperture", "iso", "focal_length", "orientation"
_QUERIES = [
    *(f"SELECT id, '{name}', {name} FROM images" for name in _COLUMNS),
    "SELECT id, 'stars', flags & 15 FROM images",
    "SELECT id, 'text ' || key, value FROM meta_data",
    "SELECT imgid, 'colour', color FROM color_labels",
    "SELECT imgid, 'keyword', name FROM tagged_images JOIN data.tags ON tagid = data.tags.id",
]

Shown = dict[Path, set[tuple[str, object]]]


def shown(files: Sequence[Path], work: Path, *, write_sidecars: bool = False) -> Shown:
    """Import the files into a new library in `work`, and return each one's fields and values.

    `work` also gets a small export of each, such as `a.dng.jpg`. A keyword is its last level.
    """
    work.mkdir()
    imports = [word for file in files for word in ("--import", file.absolute())]
    export = [work / "$(FILE_NAME).$(FILE_EXTENSION).jpg", "--width", "32", "--height", "32"]
    library = ["--configdir", work, "--cachedir", work, "--library", work / "library.db"]
    settings = ["--conf", f"write_sidecar_files={'on import' if write_sidecars else 'never'}"]
    # By default a picture without a rating gets one star, which is no field of its own.
    settings += ["--conf", "ui_last/import_initial_rating=0"]
    command = ["darktable-cli", *imports, *export, "--hq", "0", "--core", *library, *settings]
    subprocess.run(command, capture_output=True, check=False)  # It fails if any one file does.
    found = defaultdict(set)
    with closing(sqlite3.connect(work / "library.db")) as database:
        database.execute("ATTACH ? AS data", [str(work / "data.db")])
        query = "SELECT images.id, folder, filename FROM images JOIN film_rolls f ON film_id = f.id"
        paths = {number: Path(folder, name) for number, folder, name in database.execute(query)}
        for number, name, value in (row for query in _QUERIES for row in database.execute(query)):
            if name == "datetime_taken" and value == _time_of_file(paths[number]):
                continue  # darktable found no date in the picture, and shows this in its place.
            if value or (name == "colour" and value == 0):
                found[paths[number]].add((name, _rounded(name, value)))
    return dict(found)


def _time_of_file(path: Path) -> int:
    """As darktable counts time: in microseconds since the year 1."""
    modified = datetime.fromtimestamp(int(path.stat().st_mtime))
    return (modified - datetime.min) // timedelta(microseconds=1)


def _rounded(name: str, value: object) -> object:
    if name == "keyword":
        return str(value).rpartition("|")[2]
    return round(value, 6) if isinstance(value, float) else value

"""A photo archive made from Corel5K, with the kinds of file and of metadata that real ones have."""

import csv
import json
import random
import shutil
import subprocess
from pathlib import Path

from PIL import Image

from benchmarks.dng import write_dng

N_KEYWORDED, N_ADDED = 1500, 50

# Six fields as three generations of programs store them.
_TITLED = (
    {
        "XMP:Title": "Dawn at the café",
        "XMP:Description": "A caption <with> marks & an apostrophe's",
        "XMP:Creator": "The owner",
        "XMP:Rights": "© The owner",
        "XMP:Rating": 4,
        "XMP:Label": "Green",
    },
    {
        "IPTC:CodedCharacterSet": "UTF8",
        "IPTC:ObjectName": "Dawn at the café",
        "IPTC:Caption-Abstract": "A caption",
        "IPTC:By-line": "The owner",
        "IPTC:CopyrightNotice": "© The owner",
    },
    {
        "EXIF:ImageDescription": "A caption",
        "EXIF:Artist": "The owner",
        "EXIF:Copyright": "Copyright the owner",
        "EXIF:Rating": 3,
        "EXIF:DateTimeOriginal": "2019:07:01 06:30:00",
        "EXIF:GPSLatitude": 41.3,
        "EXIF:GPSLatitudeRef": "S",
        "EXIF:GPSLongitude": 174.8,
        "EXIF:GPSLongitudeRef": "E",
    },
)


def build(data: Path, photos: Path) -> tuple[dict[str, set[str]], list[str]]:
    """Fill the folder `photos`.

    Returns:
        The true labels of the files without keywords, and the pictures that are held back to add.
    """
    rows = []
    for split in ("train", "test"):
        with (data / f"corel5k/{split}.csv").open(newline="") as file:
            rows += [row for row in csv.DictReader(file) if row["labels"]]
    random.Random(0).shuffle(rows)
    truth, metadata = {}, []
    for number, row in enumerate(rows[:-N_ADDED]):
        labels = row["labels"].split(";")
        for path in _copies(data / "corel5k" / row["file"], photos / row["file"], number):
            name = path.relative_to(photos).as_posix()
            if fields := _fields(number, labels, can_hold_iptc=path.suffix != ".heic"):
                metadata.append({"SourceFile": name, **fields})
            if number >= N_KEYWORDED:
                truth[name] = set(labels)
    (table := photos.parent / "metadata.json").write_text(json.dumps(metadata))
    names = [one["SourceFile"] for one in metadata]
    command = ["exiftool", "-q", "-overwrite_original", f"-json={table}", *names]
    subprocess.run(command, cwd=photos, check=True)
    for folder in ("photos", "cameras"):
        shutil.copytree(data / "formats" / folder, photos / folder, copy_function=shutil.copyfile)
    return truth, [row["file"] for row in rows[-N_ADDED:]]


def _copies(source: Path, target: Path, number: int) -> list[Path]:
    """Of 25 pictures, one becomes a HEIC file, one a raw file, and one a raw file and its JPEG."""
    target.parent.mkdir(parents=True, exist_ok=True)
    suffixes = {0: [".heic"], 1: [".dng"], 2: [".dng", target.suffix]}.get(number % 25)
    paths = [target.with_suffix(suffix) for suffix in suffixes or [target.suffix]]
    for path in paths:
        if path.suffix == ".heic":
            command = ["heif-enc", "--quality", "70", source, "--output", path]
            subprocess.run(command, check=True, capture_output=True)
        elif path.suffix == ".dng":
            write_dng(path, Image.open(source).convert("RGB"))
        else:
            shutil.copyfile(source, path)
    return paths


def _fields(number: int, labels: list[str], can_hold_iptc: bool) -> dict[str, object]:
    """The first pictures have keywords, and three in 13 have a title and more."""
    fields: dict[str, object] = dict(_TITLED[number % 13]) if number % 13 < len(_TITLED) else {}
    if number < N_KEYWORDED:
        fields["IPTC:Keywords" if can_hold_iptc and number % 3 == 0 else "XMP:Subject"] = labels
    if can_hold_iptc:
        return fields
    return {name: value for name, value in fields.items() if not name.startswith("IPTC")}

"""Keyword an archive made from Corel5K: python -m benchmarks.archive DATA FOLDER

It needs ExifTool, darktable and libheif's heif-enc. FOLDER gets copies of the photographs, and a
cache that starts empty.
"""

import csv
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks import darktable
from benchmarks.sample_archive import N_KEYWORDED, build
from mmtopics import metrics


def run(folder: Path, name: str, *arguments: str, kill_when: str | None = None) -> None:
    """`kill_when` is a pattern of files and their number, such as "*.xmp 100"."""
    began, environment = time.perf_counter(), os.environ | {"MMTOPICS_CACHE": str(folder / "cache")}
    with (folder / f"{name}.out").open("w") as out, (folder / f"{name}.err").open("w") as err:
        command = [sys.executable, "-m", "mmtopics", *arguments]
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
    if kill_when:
        pattern, count = kill_when.split()

        def watch() -> None:
            while sum(1 for _ in folder.glob(pattern)) < int(count):
                time.sleep(0.2)
            os.kill(child.pid, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(child.pid, 0)
    ending = os.waitstatus_to_exitcode(status)
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9
    print(f"{name:24}{seconds:7.1f} s {peak:5.2f} GB  exit {ending}", flush=True)


def hashes(photos: Path) -> dict[Path, bytes]:
    originals = (path for path in photos.rglob("*") if path.is_file() and path.suffix != ".xmp")
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in originals}


def score(folder: Path, truth: dict[str, set[str]]) -> None:
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["id"] in truth]
    labels = sorted(set().union(*truth.values(), (row["label"] for row in rows)))
    at, given = {name: row for row, name in enumerate(truth)}, np.zeros((len(truth), len(labels)))
    for row in rows:
        given[at[row["id"]], labels.index(row["label"])] = 1
    wanted = np.array([[label in own for label in labels] for own in truth.values()])
    print(f"on the {len(truth):,} without keywords:", metrics.top_scores(wanted, given, 5))

    command = ["exiftool", "-q", "-json", "-struct", "-r", "-ext", "xmp", "-XMP:Subject", "."]
    found = json.loads(subprocess.run(command, cwd=folder / "Photos", capture_output=True).stdout)
    written = {one["SourceFile"][2:-4]: one.get("Subject", []) for one in found}
    right = [str(label) in own for name, own in truth.items() for label in written.get(name, ())]
    print(
        f"ExifTool reads {len(right):,} keywords on {len(written.keys() & truth):,} of them: "
        f"precision {np.mean(right):.3f}, recall {sum(right) / wanted.sum():.3f}"
    )


def compare_in_darktable(before: darktable.Shown, after: darktable.Shown) -> None:
    fields = [(path, field) for path, own in before.items() for field in own]
    missing = [(path, field) for path, field in fields if field not in after.get(path, ())]
    print(
        f"darktable showed {len(fields):,} fields of {len(before):,} files;",
        f"{len(missing):,} are missing now, and it shows {sum(map(len, after.values())):,}",
    )
    print("  by kind of file:", dict(Counter(path.suffix.lower() for path in before)))
    for path, field in missing:
        print("  missing:", path, field)


def main(data: Path, folder: Path) -> None:
    (photos := folder / "Photos").mkdir(parents=True)
    truth, later = build(data, photos)
    before = hashes(photos)
    shown_before = darktable.shown(sorted(before), folder / "darktable-before")
    train, model = ("train", "Photos", "--out", "archive.model"), ("archive.model", "Photos")
    report = "report", *model, "--out", "review.html"
    write = "annotate", *model, "--write-xmp", "--out", "labels.csv"
    run(folder, "train, killed", *train, kill_when=f"cache/dinov2*/*/* {N_KEYWORDED // 2}")
    run(folder, "train", *train)
    run(folder, "report, killed", *report, kill_when="cache/dinov2*/*/* 3200")
    run(folder, "report", *report)
    run(folder, "write-xmp, killed", *write, kill_when="Photos/**/*.xmp 1000")
    run(folder, "write-xmp", *write)
    run(folder, "search", "search", *model, "sunset water")
    score(folder, truth)
    after = hashes(photos)
    n_same = sum(after.get(path) == digest for path, digest in before.items())
    print(f"{n_same:,} of {len(before):,} originals unchanged")
    compare_in_darktable(shown_before, darktable.shown(sorted(before), folder / "darktable-after"))
    for name in later:
        (photos / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(data / "corel5k" / name, photos / name)
    described = len(list(folder.glob("cache/dinov2*/*/*")))
    run(folder, "write-xmp, 50 added", *write)
    print(len(list(folder.glob("cache/dinov2*/*/*"))) - described, "more pictures were described")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))

"""20,000 labels on 10,000 pictures: python -m benchmarks.vocabulary DATA FOLDER

The pictures are Corel5K's, and their mirror images. They keep their own labels, and get made-up
ones at random, most of them rare. FOLDER gets the copies, and a cache that starts empty.
"""

import csv
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.archive import run

N_PICTURES, N_LABELS = 10_000, 20_000


def build(corel: Path, folder: Path) -> None:
    rows = []
    for split in ("train", "test"):
        with (corel / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file)
    (folder / "photos").mkdir(parents=True)
    labels = []
    for number, row in zip(range(N_PICTURES), cycle(rows)):
        with Image.open(corel / row["file"]) as photo:
            own = photo if number < len(rows) else ImageOps.mirror(photo)
            own.save(folder / f"photos/{number}.jpg", quality=95)
        labels.append(set(row["labels"].split(";")) - {""})

    rng = np.random.default_rng(0)
    for rank in range(1, N_LABELS - len(set().union(*labels)) + 1):
        for number in rng.choice(N_PICTURES, 1 + 2000 // (rank + 20)):
            labels[number].add(f"word {rank}")
    lines = (f"photos/{number}.jpg,{';'.join(sorted(own))}" for number, own in enumerate(labels))
    (folder / "labels.csv").write_text("\n".join(["file,labels", *lines]), "utf-8")


if __name__ == "__main__":
    data, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    build(data / "corel5k", folder)
    run(folder, "train", "train", "labels.csv", "--out", "large.model")
    run(folder, "annotate", "annotate", "large.model", "photos", "--out", "found.csv")
    print(f"the model takes {(folder / 'large.model').stat().st_size / 1e6:,.0f} MB")

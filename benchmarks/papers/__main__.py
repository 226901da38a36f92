import argparse
import warnings
from pathlib import Path

from benchmarks.papers import blobs, flickr, perplexity, retrieval, sentences
from benchmarks.papers.folder import Folder
from mmtopics import DataWarning

PARTS = {"perplexity": perplexity, "retrieval": retrieval, "blobs": blobs, "flickr": flickr}
PARTS["sentences"] = sentences

parser = argparse.ArgumentParser(
    "python -m benchmarks.papers",
    description="Reproduce both papers. Repeat the command to resume; empty --out to start anew.",
)
parser.add_argument(
    "data", type=Path, help="the folder that holds corel5k/, mirflickr/ and flickr8k/"
)
parser.add_argument("--out", type=Path, default=Path("papers-output"))
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
arguments = parser.parse_args()
for name in ("corel5k", "mirflickr"):
    if not (arguments.data / name / "train.csv").is_file():
        parser.error(f"{arguments.data} has no {name}/train.csv; see docs/figures.md")

warnings.simplefilter("ignore", DataWarning)
for name in arguments.only:
    PARTS[name].run(Folder(arguments.data, arguments.out))
print(f"The tables and charts are in {arguments.out}. Its gallery-* files show the photographs.")

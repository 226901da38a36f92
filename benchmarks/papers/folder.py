"""Where the data comes from and the results go. What is there already is not made again."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mmtopics import Corpus, load, read_corpus
from mmtopics._utils.files import write_atomically

COLUMNS = {"map": "MAP", "precision": "P", "recall": "R", "ap": "AP"}


@cache
def _read(path: Path, features: str) -> Corpus:
    return read_corpus(path, features=features, verbose=True)


@dataclass(frozen=True)
class Folder:
    data: Path
    out: Path

    def corpora(self, pattern: str, features: str = "sift") -> list[Corpus]:
        return [_read(self.data / pattern.format(part), features) for part in ("train", "test")]

    def _kept(self, name: str) -> Path:
        (self.out / "runs").mkdir(parents=True, exist_ok=True)
        return self.out / "runs" / name

    def once(self, name: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        path = self._kept(f"{name}.json")
        if not path.exists():
            write_atomically(path, json.dumps(compute(*arguments)).encode())
        return json.loads(path.read_bytes())

    def model(self, name: str, estimator: Any, train: Corpus) -> Any:
        path, checkpoint = self._kept(f"{name}.model"), self._kept(f"{name}.checkpoint")
        if not path.exists():
            began = time.monotonic()
            estimator.fit(train, checkpoint=checkpoint).save(path)
            checkpoint.unlink(missing_ok=True)
            print(f"trained {name} in {time.monotonic() - began:.0f} s", file=sys.stderr)
        return load(path)

    def table(self, name: str, headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
        lines = (" | ".join(map(str, row)) for row in (headings, ["---"] * len(headings), *rows))
        text = "".join(f"| {line} |\n" for line in lines)
        write_atomically(self.out / f"{name}.md", text.encode())
        print(f"\n{name}\n\n{text}", flush=True)

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=90)


def short(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}".removeprefix("0")

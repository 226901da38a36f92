"""`annotate --write-xmp`: which labels may be written, and the account of what was."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mmtopics.cli import options, output
from mmtopics.errors import InputError, counted, listing, warn

if TYPE_CHECKING:
    from mmtopics.photos.archive.collection import Collection
    from mmtopics.photos.archive.sidecar_writer import Change

LeastTrust = Literal["reviewed", "high", "medium", "any"]
# As the page names a table, and as browsers number the `review.csv` of a page of version 0.2.
_SAVED_NAME = re.compile(r"review(-\d+(-\w+)?| ?\(\d+\))?\.csv")


def default_trust(collection: "Collection", review: Path | None) -> LeastTrust:
    """With a review, whether as `--review` or as DATA, only its decisions are written."""
    from mmtopics.photos.datasets.review import KIND

    return "reviewed" if review or getattr(collection.source, "kind", "") == KIND else "high"


def trusted(collection: "Collection", trust: LeastTrust) -> set[str]:
    """The labels that may be written without a review."""
    model = collection.model
    if trust in ("reviewed", "any"):
        return set(model.labels_ if trust == "any" else ())
    if not hasattr(model, "reliability_"):
        raise InputError(
            f"{collection.model_file} has no held-out figures to say which labels are reliable; "
            "train the default model, or add --trust any or --trust reviewed"
        )
    if not (found := {row.label for row in model.reliability_ if row.trust in ("high", trust)}):
        warn(f"no label has {trust} trust; keyword more pictures, or lower --trust")
    return found


def review_command(
    model_file: Path, data: Path, code: str | None, weights: str | None, **reading: Any
) -> str:
    """The command that writes a review's decisions, but for its last word: the table's name."""
    words = ["annotate", str(model_file.absolute()), str(data.absolute())]
    if weights and Path(weights).is_dir():
        weights = str(Path(weights).absolute())
    given = {"model": code and str(Path(code).absolute()), "weights": weights, **reading}
    given |= {"review": None, "pictures": reading["pictures"] and reading["pictures"].absolute()}
    return options.command_line(words, given, ["--write-xmp", "--review"])


def warn_of_newer(table: Path) -> None:
    """Warn if a table that the page saved later lies beside this one."""
    with suppress(OSError):
        saved = [one for one in table.parent.glob("review*.csv") if _SAVED_NAME.fullmatch(one.name)]
        if table in saved and (newest := max([table, *saved], key=os.path.getmtime)) != table:
            warn(f"{newest} is newer than {table.name}; give it if it is for the same pictures")


def listed(made: Iterable["Change"]) -> list["Change"]:
    """Print every change as CSV, as soon as it is made, and return them all."""
    from mmtopics.photos.archive.sidecar_writer import Change

    changes = []
    with output.csv_rows(None, *Change._fields, outlast_reader=True) as write:
        write(())
        for change in made:
            write([change])
            changes.append(change)
    return changes


def sum_up(changes: list["Change"], *, dry_run: bool) -> None:
    """Say how much was written, and raise InputError if anything could not be."""
    made = Counter(change.action for change in changes)
    n_changed = len({(one.id, one.sidecar) for one in changes if one.action != "failed"})
    counts = [f"{made[action]:,} {action}" for action in ("suggested", "accepted", "rejected")]
    counts += [f"{made[action]:,} {action}" for action in ("cleared", "updated") if made[action]]
    verb = "would change" if dry_run else "changed"
    print(f"{verb} {counted(n_changed, 'sidecar')}: {', '.join(counts)}", file=sys.stderr)
    if failed := [f"{one.id}: {one.label}" for one in changes if one.action == "failed"]:
        raise InputError(f"could not make {counted(len(failed), 'change')}: {listing(failed, 3)}")

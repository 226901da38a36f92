"""`annotate --write-xmp`: which labels may be written, and the account of what was."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any, Literal

from mmtopics.cli import output
from mmtopics.errors import InputError, counted, listing, warn

if TYPE_CHECKING:
    from mmtopics.archive.collection import Collection

LeastTrust = Literal["reviewed", "high", "medium", "any"]


def trusted(collection: "Collection", trust: LeastTrust) -> set[str]:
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


def write_and_list(suggestions: list[Any], hierarchy: Any, adobe: bool, dry_run: bool) -> None:
    from mmtopics.archive.sidecars import Change, write_sidecars

    changes = []
    with output.csv_rows(None, *Change._fields) as write:
        write(())
        for change in write_sidecars(suggestions, hierarchy, adobe=adobe, dry_run=dry_run):
            write([change])
            changes.append(change)
    failed = [f"{change.id}: {change.label}" for change in changes if change.action == "failed"]
    made = Counter(change.action for change in changes)
    n_changed = len({change.id for change in changes}) - len(failed)
    print(
        f"{'would change' if dry_run else 'changed'} {counted(n_changed, 'sidecar')}: "
        + ", ".join(
            f"{made[action]:,} {action}" for action in ("suggested", "accepted", "rejected")
        ),
        file=sys.stderr,
    )
    if failed:
        raise InputError(f"left {counted(len(failed), 'sidecar')} unchanged: {listing(failed, 3)}")

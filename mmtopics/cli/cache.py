"""`mmtopics cache`."""

from collections import Counter
from typing import Annotated

from mmtopics._utils.files import cache_folder
from mmtopics.cli import output
from mmtopics.cli.options import option
from mmtopics.errors import InputError


def cache(
    prune: Annotated[
        bool, option("Delete everything, or what the next two options say.", "--prune")
    ] = False,
    older_than: Annotated[
        float | None, option("Prune what has not been used for so long.", metavar="DAYS", min=0)
    ] = None,
    keep: Annotated[
        float | None,
        option("Prune the least recently used, down to this size.", metavar="GB", min=0),
    ] = None,
) -> None:
    """Show the cache's size, or prune it. Whatever is pruned is computed again when needed."""
    from mmtopics.photos.cache import held, pruned

    if not prune and (older_than, keep) != (None, None):
        raise InputError("--older-than and --keep need --prune")
    entries = list(held())
    if prune:
        before, entries = sum(one.size for one in entries), pruned(entries, older_than, keep)
        print(f"deleted {_megabytes(before - sum(one.size for one in entries))}")
    sizes, counts = Counter[str](), Counter(one.kind for one in entries)
    for one in entries:
        sizes[one.kind] += one.size
    rows = [(kind, f"{counts[kind]:,}", _megabytes(size)) for kind, size in sizes.most_common()]
    output.say(str(cache_folder()))
    output.print_table(
        [("", "files", "size"), *rows, ("in all", f"{len(entries):,}", _megabytes(sizes.total()))]
    )


def _megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.1f} MB"

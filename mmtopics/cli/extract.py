"""`mmtopics extract`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from mmtopics.cli import options
from mmtopics.cli.options import option
from mmtopics.errors import counted


@options.reads_data
def extract(
    data: options.Data,
    out: Annotated[Path, option("The folder to write.", metavar="DIR")],
    features: Annotated[options.Features, option("How pictures become regions.")] = "dinov2",
    weights: options.WeightsName = None,
    patches: options.Patches = None,
    **reading: Any,
) -> None:
    """Write the data as a corpus on disk, which the other commands then stream as DATA."""
    from mmtopics.photos.features.recipes import recipe_of
    from mmtopics.photos.reading import corpora
    from mmtopics.readers.sources import Reading

    corpus = corpora.extract(data, out, recipe_of(features, weights, patches), Reading(**reading))
    print(f"saved {out}: {counted(len(corpus), 'document')}", file=sys.stderr)

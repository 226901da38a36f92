"""The commands that show what is in a model or in a data file."""

import json
from collections import Counter
from typing import Annotated

import typer

from mmtopics.cli import options
from mmtopics.errors import counted

_COMMONEST = 20


def topics(
    model_file: options.ModelFile,
    top: Annotated[int, options.option("Labels for each topic.", min=1)] = 8,
) -> None:
    """List each topic's likeliest labels."""
    from mmtopics.estimators import load

    for number, labels in enumerate(load(model_file).topics(top)):
        print(f"{number:>3}  " + ", ".join(f"{label} {chance:.2f}" for label, chance in labels))


def inspect(
    context: typer.Context,
    data: options.Data,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    tag_column: options.TagColumn = None,
    separator: options.Separator = None,
) -> None:
    """Show how the data is understood, and what would be skipped, without extracting features."""
    from mmtopics._reading import read_listing

    documents, skipped = read_listing(data, **options.table_options(context))
    if as_json:
        kept, left = [row._asdict() for row in documents], [row._asdict() for row in skipped]
        print(json.dumps({"documents": kept, "skipped": left}))
        return
    unlabelled = sum(not document.labels for document in documents)
    print(f"{counted(len(documents), 'document')}, {unlabelled:,} without labels")
    for noun, words in {
        "label": Counter(word for document in documents for word in document.labels),
        "tag": Counter(word for document in documents for word in document.tags),
    }.items():
        if words:
            shown = ", ".join(f"{word} ({n:,})" for word, n in words.most_common(_COMMONEST))
            print(f"{counted(len(words), noun)}: {shown}{', ...' * (len(words) > _COMMONEST)}")
    print(f"{len(skipped):,} skipped")
    for entry in skipped:
        print(f"  {entry.id}: {entry.reason}")

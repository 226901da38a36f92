"""The commands that show what is in a model or in a data file."""

import json
import sys
from collections import Counter
from typing import Annotated, Any

from mmtopics.cli import options, output, own_model
from mmtopics.errors import InputError, counted

_COMMONEST = 20


def topics(
    model_file: options.ModelFile,
    top: Annotated[int, options.option("Words for each topic.", min=1)] = 10,
    code: options.OwnModel = None,
    modality: Annotated[
        str | None,
        options.option("Whose words: labels, regions or tags. [default: labels, if there are any]"),
    ] = None,
    frex: Annotated[
        bool, options.option("Add the words that are most each topic's own.", "--frex")
    ] = False,
) -> None:
    """List each topic's likeliest labels, or other words."""
    from mmtopics import load
    from mmtopics.estimators import display
    from mmtopics.estimators.base import fitted_of, spec_of

    model = load(model_file, model=code and own_model.named_estimator(code))
    every = (listed := display.topic_table(fitted_of(model), modality)).likeliest(top)
    shown = display.informative_topics(every, len(listed.words))
    by_label = listed.modality != "labels" and spec_of(model).has_topic_for_each_label
    # The words of a large vocabulary are each too rare for two decimals.
    digits = 2 if listed.modality == "labels" else 3
    if len(shown) < len(every):
        print(f"left out {counted(len(every) - len(shown), 'flat topic')}", file=sys.stderr)
    own_words = listed.likeliest(top, "frex") if frex else []
    for number, labels in shown.items():
        words = ", ".join(f"{label} {chance:.{digits}f}" for label, chance in labels)
        name = (*model.labels_[number : number + 1], "(background)")[0]
        output.say(f"{name}: {words}" if by_label else f"{number:>3}  {words}")
        if frex:
            output.say(f"     FREX: {', '.join(word for word, _ in own_words[number])}")


def reliability(
    model_file: options.ModelFile, as_json: options.Json = False, code: options.OwnModel = None
) -> None:
    """Show how an m3lda+ model did on held-out training pictures, and label by label."""
    from mmtopics import M3LDAPlus, load

    model = load(model_file, model=code and own_model.named_estimator(code))
    if not isinstance(model, M3LDAPlus):
        raise InputError(f"{model_file} is not an m3lda+ model; only that holds pictures out")
    if as_json:
        labels = [row._asdict() for row in model.reliability_]
        print(json.dumps({"held_out": model.held_out_, "chosen": model.chosen_, "labels": labels}))
        return
    output.print_held_out(model)
    print("\nsuggested: pictures that scored 0.5 or more; right: those that have the label")
    best_first = sorted(model.reliability_, key=lambda row: -row.average_precision)
    rows = [(*map(str, row[:-1]), f"{row.average_precision:.3f}") for row in best_first]
    output.print_table([("label", "trust", "examples", "suggested", "right", "AP"), *rows], 2)


@options.reads_data
def inspect(data: options.Data, as_json: options.Json = False, **reading: Any) -> None:
    """Show how the data is understood, and what would be skipped, without extracting features."""
    from mmtopics.photos.reading.corpora import WORDS, read_listing

    documents, skipped, kind, of_text = read_listing(data, **reading)
    if as_json:
        kept, left = [row._asdict() for row in documents], [row._asdict() for row in skipped]
        print(json.dumps({"documents": kept, "skipped": left}))
        return
    unlabelled = sum(not document.labels for document in documents)
    output.say(f"read as {kind}")
    print(f"{counted(len(documents), 'document')}, {unlabelled:,} without labels")
    for noun, words in {
        "word": Counter(of_text),
        "label": Counter(word for document in documents for word in document.labels),
        "tag": Counter(word for document in documents for word in document.tags),
    }.items():
        if words:
            shown = ", ".join(f"{word} ({n:,})" for word, n in words.most_common(_COMMONEST))
            output.say(f"{counted(len(words), noun)}: {shown}{', ...' * (len(words) > _COMMONEST)}")
    print(f"{len(skipped):,} skipped")
    for entry in skipped:
        output.say(f"  {entry.id}: {entry.reason}")
    if unlabelled < len(documents):
        n_labels = len({word for document in documents for word in document.labels})
        what = counted(len(documents) - unlabelled, "labelled document")
        what += f" and {counted(n_labels, 'label')}"
    elif documents and kind == WORDS:
        what = f"the words of {counted(len(documents), 'document')}, as plain LDA"
    else:
        fault = "no document has a label" if documents else "no picture was found; see --pictures"
        print(f"It would train on nothing: {fault}.")
        return
    command = options.command_line(["train", str(data)], reading, ["--out", "my.model"])
    output.say(f"It would train on {what}: {command}")

"""`mmtopics train`, and `mmtopics extract`, which does its first step alone."""

import copy
import shlex
import sys
import textwrap
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

import typer

from mmtopics._utils.files import require_replaceable
from mmtopics.cli import options, output, own_model, settings
from mmtopics.cli.options import option
from mmtopics.errors import InputError, counted
from mmtopics.settings.declaring import check

if TYPE_CHECKING:
    from mmtopics import M3LDAPlus
    from mmtopics.estimators.base import Estimator

# What `--features`, `--weights` and `--patches` say.
Described = tuple[str | None, str | None, int | None]
ModelName = Literal["m3lda+", "mmlda", "clda", "trmmlda", "m3lda", "lda", "stm"]
Metric = Literal["map", "perplexity", "precision", "recall", "f1", "ap", "coherence", "exclusivity"]


@options.reads_data
@options.with_options(settings.OPTIONS)
def train(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, option("Where to save the model.", metavar="MODEL")],
    model: Annotated[
        ModelName,
        option(
            "m3lda+, mmlda, clda, trmmlda, m3lda, lda, stm, or FILE.py:NAME for a model of your "
            "own. By default, --prevalence or --seed-words gets stm, and words without labels lda.",
            metavar="NAME",
            parser=own_model.stock_or_own(get_args(ModelName)),
        ),
    ] = "m3lda+",
    features: Annotated[
        options.Features | None,
        option("How pictures become regions. [default: dinov2 for m3lda+, or sift]"),
    ] = None,
    weights: options.WeightsName = None,
    patches: options.Patches = None,
    choose: Annotated[
        list[str] | None,
        option("Try values on held-out rows, as in topics=25,50. Repeatable.", metavar="FLAG=A,B"),
    ] = None,
    choose_by: Annotated[Metric, option("What --choose compares.")] = "map",
    partial_labels: Annotated[
        bool, option("A label that is not given is unknown, not absent.", "--partial-labels")
    ] = False,
    verbose: Annotated[bool, option("Show progress.", "--verbose/--quiet")] = True,
    **reading: Any,
) -> None:
    """Train a model and save it. An interrupted run resumes when the command is repeated."""
    chosen = {name: own for name in settings.OPTIONS if (own := reading.pop(name)) is not None}
    output.require_writable(out, data, reading["review"], is_csv=False)
    from mmtopics._loading import stock_class
    from mmtopics.encoding.formula import covariates_in
    from mmtopics.inference.drivers import devices
    from mmtopics.readers.sources import is_finished

    source = context.get_parameter_source("model")
    if source and source.name == "DEFAULT":
        is_study = chosen.keys() & {"prevalence", "seeds"}
        model = "stm" if is_study else "lda" if _is_plain_text(data, reading) else model
    if "prevalence" in chosen and not is_finished(data):
        named = [*(reading["extra_columns"] or ()), *covariates_in(chosen["prevalence"])]
        reading["extra_columns"] = list(dict.fromkeys(named))
    is_stock = model in settings.MODELS
    estimator = stock_class(model)() if is_stock else own_model.named_estimator(model)
    if "devices" in chosen:
        chosen["devices"] = settings.parsed(chosen["devices"])
    candidates = dict(map(settings.candidates, choose or ()))
    if foreign := sorted({*chosen, *candidates} - estimator.get_params().keys()):
        flag, takers = settings.flag_of(foreign[0]), ", ".join(settings.takers(foreign[0]))
        raise InputError(f"{flag} does not apply to --model {model}; it is for {takers}")
    estimator.__dict__.update(chosen, verbose=verbose)
    flags = {name: settings.flag_of(name) for name in settings.OPTIONS}
    for tried in ({}, *({name: own} for name, values in candidates.items() for own in values)):
        check(copy.copy(estimator).set_params(**tried), flags)
    devices.chosen(estimator.devices)  # A cluster is joined before the features use JAX.
    if (features or weights or patches) and (is_finished(data) or reading["text_column"]):
        unused = "--features, --patches and --weights"
        raise InputError(f"{data} is a finished corpus; leave out {unused}")
    described = features, weights, patches
    choice = (candidates, choose_by) if candidates else None
    trained = train_and_save(estimator, data, out, choice, described, partial_labels, **reading)
    if verbose and hasattr(trained, "reliability_"):
        _print_reliability(cast("M3LDAPlus", trained), out)
    if verbose and hasattr(trained, "treatments_"):
        print(trained.treatments_)


def _is_plain_text(data: Path, reading: Any) -> bool:
    """Whether DATA holds words, and no labels."""
    from mmtopics.corpus import Counts
    from mmtopics.corpus.sharded import first_shard
    from mmtopics.readers.sources import Reading, is_finished, read_documents
    from mmtopics.readers.text_folder import holds_texts

    if data.is_dir() and not is_finished(data):
        return holds_texts(data)
    if reading["text_column"] is not None or not is_finished(data):
        return reading["text_column"] is not None and reading["label_column"] is None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It is read again, to train.
        first = first_shard(read_documents(data, Reading(**reading)))
    return isinstance(first.regions, Counts) and not first.labels.n_words


def train_and_save(
    estimator: "Estimator",
    data: Path,
    out: Path,
    choice: tuple[dict[str, list[Any]], str] | None = None,
    described: Described = (None, None, None),
    is_partial: bool = False,
    **reading: Any,
) -> "Estimator":
    """Read the data, train with a checkpoint beside `out`, and save the model.

    `choice` holds the candidate settings to try first, and the metric to compare them by.
    """
    import jax

    from mmtopics import choose
    from mmtopics._utils.compiled_code import keep_compiled_code
    from mmtopics.corpus.sharded import map_shards
    from mmtopics.estimators.base import title_of
    from mmtopics.inference.drivers import devices

    began = time.monotonic()
    keep_compiled_code()
    where = devices.described(devices.chosen(estimator.devices))
    corpus, hierarchy = _training_corpus(estimator, data, described, reading)
    require_replaceable(out)
    if estimator.verbose:
        print(f"training on {where}", file=sys.stderr)
    corpus = map_shards(corpus, _as_partial) if is_partial else corpus
    if choice:
        estimator, trials = choose(estimator, corpus, choice[0], metric=choice[1])
        rows = [(*map(str, t.settings.values()), *output.metric_cells(t.metrics)) for t in trials]
        print("On a fifth of the training documents, held out; the first row is kept")
        headings = output.metric_headings(trials[0].metrics)
        output.print_table([(*trials[0].settings, *headings), *rows], 0)
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    estimator.fit(corpus, checkpoint=checkpoint)
    if jax.process_index():  # The first host of a cluster saves for all.
        return estimator
    estimator.hierarchy_ = hierarchy
    estimator.save(out)
    checkpoint.unlink(missing_ok=True)
    if estimator.verbose:
        ending = "converged after" if estimator.converged_ else "stopped at the limit of"
        labels = f" and {len(estimator.labels_):,} labels" * bool(estimator.labels_)
        print(
            f"saved {out}: {title_of(estimator)} on {len(corpus):,} documents{labels}, "
            f"{ending} {estimator.n_iter_} passes, "
            f"{time.monotonic() - began:.0f} s",
            file=sys.stderr,
        )
    return estimator


def _as_partial(corpus: Any) -> Any:
    """Every document may have more labels. Those that a review rejected stay absent."""
    return replace(corpus.with_unknown_labels(), absent=corpus.absent)


def _training_corpus(
    estimator: "Estimator", data: Path, described: Described, reading: Any
) -> tuple[Any, list[tuple[str, ...]]]:
    """Read the corpus and its keyword hierarchy.

    Features are extracted from unlabelled pictures only if the model can learn from them.
    """
    from mmtopics.estimators.base import spec_of
    from mmtopics.readers.sources import Reading, holds_documents, read_documents

    if holds_documents(data, asked := Reading(**reading)):
        return read_documents(data, asked), []

    from mmtopics.photos.datasets.class_folders import warn_of_doubts
    from mmtopics.photos.datasets.sources import read_source
    from mmtopics.photos.features.recipes import recipe_of
    from mmtopics.photos.item import Source
    from mmtopics.photos.reading.corpora import documents_of

    name, weights, patches = described
    spec = spec_of(estimator)
    features = recipe_of(name or spec.features, weights, patches)
    source = read_source(data, asked)
    if not isinstance(source, Source):
        return source, []
    labelled = [item for item in source.items if item.labels]
    if not (labelled or spec.learns_without_labels):
        raise InputError(f"{data}: no document has a label, so there is nothing to learn")
    warn_of_doubts(source, asked=bool(asked.labels_from))
    judged = [item for item in source.items if item.labels or item.refused]
    used = source._replace(items=judged) if spec.needs_labels else source
    corpus = documents_of(data, used, features, estimator.verbose)
    if estimator.verbose:
        counts = f"{len(labelled):,} of {len(source.items):,} files have labels"
        print(output.printable(f"read as {source.kind}: {counts}"), file=sys.stderr)
    return corpus, sorted({trail for item in labelled for trail in item.trails if trail[1:]})


def _print_reliability(model: "M3LDAPlus", out: Path) -> None:
    output.print_held_out(model)
    chosen = (f"{name} {value}" for name, value in model.chosen_.items() if value is not None)
    print(textwrap.fill(f"chosen: {', '.join(chosen)}", 100, subsequent_indent="  "))
    for trust in ("high", "medium", "low", "unknown"):
        if names := [row.label for row in model.reliability_ if row.trust == trust]:
            text = f"{trust} trust ({len(names):,}): {'; '.join(names)}"
            print(textwrap.fill(output.printable(text), 100, subsequent_indent="  "))
    print(f"For each label's figures: mmtopics reliability {shlex.quote(str(out))}")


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

"""`mmtopics train`."""

import copy
import shlex
import sys
import textwrap
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from mmtopics._utils.files import require_replaceable
from mmtopics.cli import options, output, own_model
from mmtopics.cli.options import option
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics.estimators.base import Estimator

Whole = int | None
Real = float | None
ModelName = Literal["m3lda+", "mmlda", "clda", "trmmlda", "m3lda", "lda"]
Metric = Literal["map", "perplexity", "precision", "recall", "f1", "ap"]


@options.reads_data
def train(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, option("Where to save the model.", metavar="MODEL")],
    model: Annotated[
        ModelName,
        option(
            "m3lda+, mmlda, clda, trmmlda, m3lda, lda, or FILE.py:NAME for a model of your own. "
            "Words without labels get lda by default.",
            metavar="NAME",
            parser=own_model.stock_or_own(get_args(ModelName)),
        ),
    ] = "m3lda+",
    features: Annotated[
        options.Features | None,
        option("How pictures become regions. [default: dinov2 for m3lda+, or sift]"),
    ] = None,
    weights: options.Weights = None,
    patches: options.Patches = None,
    choose: Annotated[
        list[str] | None,
        option("Try values on held-out rows, as in topics=25,50. Repeatable.", metavar="FLAG=A,B"),
    ] = None,
    choose_by: Annotated[Metric, option("What --choose compares.")] = "map",
    method: Annotated[str | None, option("cavi, svi, gibbs, or m3lda's collapsed.")] = None,
    batch_size: Annotated[Whole, option("svi: documents in a minibatch.")] = None,
    learning_rate: Annotated[Real, option("svi: a constant weight for each minibatch.")] = None,
    devices: Annotated[
        str | None, option("Train on N devices, all, or a cluster's.", metavar="N|all|cluster")
    ] = None,
    n_topics: Annotated[Whole, option("K, the number of topics. [default: 50]", "--topics")] = None,
    random_state: Annotated[Whole, option("The random seed. [default: 0]", "--seed")] = None,
    max_iter: Annotated[Whole, option("The most passes over the data.")] = None,
    tol: Annotated[Real, option("Stop when a pass gains fewer nats a token.")] = None,
    n_visual_words: Annotated[
        Whole, option("The codebook's size; 0 for none.", "--visual-words")
    ] = None,
    concentration: Annotated[Real, option("kappa, the precision of continuous regions.")] = None,
    n_init: Annotated[
        Whole, option("Random starts, of which the best is kept.", "--starts")
    ] = None,
    learn_smoothing: Annotated[
        bool,
        option("Learn the Dirichlet priors, as lda does.", "--learn-smoothing/--fix-smoothing"),
    ] = False,
    topic_smoothing: Annotated[Real, option("Dirichlet prior on topic proportions.")] = None,
    visual_smoothing: Annotated[Real, option("Dirichlet prior on visual words.")] = None,
    label_smoothing: Annotated[Real, option("Dirichlet prior on labels.")] = None,
    n_text_topics: Annotated[Whole, option("trmmlda: L, the text topics.", "--text-topics")] = None,
    ridge: Annotated[Real, option("trmmlda: prior precision of the regression.")] = None,
    tag_smoothing: Annotated[Real, option("m3lda: Dirichlet prior on tags.")] = None,
    label_strength: Annotated[Real, option("m3lda: eta in training.")] = None,
    topic_strength: Annotated[Real, option("m3lda: eta in prediction.")] = None,
    label_prior: Annotated[Real, option("m3lda: xi, every label's prior in prediction.")] = None,
    tag_weight: Annotated[Real, option("m3lda: lambda, the tags' share of the weight.")] = None,
    modalities: Annotated[str | None, option("m3lda: all, visual or tags.")] = None,
    classifier: Annotated[str | None, option("m3lda: svm, for the paper's M3LDA+.")] = None,
    classifier_strength: Annotated[Real, option("m3lda: the classifier's weight in xi.")] = None,
    prediction: Annotated[str | None, option("m3lda: auto, sample or expect.")] = None,
    n_chains: Annotated[Whole, option("Chains that a sampler predicts with.", "--chains")] = None,
    burn_in: Annotated[Whole, option("Sweeps that each chain discards.")] = None,
    n_sweeps: Annotated[Whole, option("Sweeps that each chain averages.", "--sweeps")] = None,
    n_background: Annotated[
        Whole, option("m3lda: background components; 0 for none. m3lda+ decides.", "--background")
    ] = None,
    partial_labels: Annotated[
        bool, option("A label that is not given is unknown, not absent.", "--partial-labels")
    ] = False,
    verbose: Annotated[bool, option("Show progress.", "--verbose/--quiet")] = True,
    **reading: Any,
) -> None:
    """Train a model and save it. An interrupted run resumes when the command is repeated."""
    output.require_writable(out, data, reading["review"], is_csv=False)
    from mmtopics._loading import BY_NAME
    from mmtopics.estimators import settings
    from mmtopics.estimators.definition import definition_of
    from mmtopics.inference.drivers.devices import chosen
    from mmtopics.photos.features.recipes import recipe_of
    from mmtopics.readers.sources import is_finished

    model = model if _is_given(context, "model") or not _is_plain_text(data, reading) else "lda"
    estimator: Any = BY_NAME[model]() if model in BY_NAME else own_model.named_estimator(model)
    known = {name for kind in BY_NAME.values() for name in kind().get_params()}
    flags = {one.name: one.opts[0] for one in context.command.params if one.name in known}
    given = {name: v for name, v in context.params.items() if name in known and v is not None}
    given |= {"devices": _value(devices)} if devices else {}
    if not _is_given(context, "learn_smoothing"):  # The estimator may have it on by default.
        del given["learn_smoothing"]
    candidates = dict(_candidates(text, flags) for text in choose or ())
    accepted = estimator.get_params().keys() | {"verbose"}
    if foreign := sorted((given.keys() | candidates.keys()) - accepted):
        takers = [name for name, other in BY_NAME.items() if foreign[0] in other().get_params()]
        raise InputError(
            f"{flags[foreign[0]]} does not apply to --model {model}; it is for {', '.join(takers)}"
        )
    for name, values in candidates.items():
        for value in values:
            settings.check(copy.copy(estimator).set_params(**{name: value}), flags)
    vars(estimator).update(given)
    settings.check(estimator, flags)
    chosen(estimator.devices)  # A cluster is joined before the features use JAX.
    if (features or weights or patches) and (is_finished(data) or reading["text_column"]):
        raise InputError(
            f"{data} is a finished corpus; leave out --features, --patches and --weights"
        )
    recipe = recipe_of(features or definition_of(estimator).features, weights, patches)
    choice = (candidates, choose_by) if candidates else None
    trained = train_and_save(estimator, data, out, choice, recipe, partial_labels, **reading)
    if verbose and hasattr(trained, "reliability_"):
        _print_reliability(trained, out)
    if verbose and hasattr(trained, "treatments_"):
        print(trained.treatments_)


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _is_plain_text(data: Path, reading: Any) -> bool:
    """Whether DATA holds words, and no labels."""
    from mmtopics.corpus import Counts
    from mmtopics.corpus.sharded import first_shard
    from mmtopics.photos.datasets.sources import read_source
    from mmtopics.readers.sources import Reading, is_finished

    if reading["text_column"] is not None or not is_finished(data):
        return reading["text_column"] is not None and reading["label_column"] is None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It is read again, to train.
        first = first_shard(read_source(data, Reading(**reading)))  # type: ignore[arg-type]
    return isinstance(first.regions, Counts) and not first.labels.n_words


def _candidates(text: str, flags: dict[Any, str]) -> tuple[str, list[Any]]:
    flag, _, values = text.partition("=")
    for name, own in flags.items():
        if values and own == f"--{flag.strip().lstrip('-')}":
            return name, [_value(value.strip()) for value in values.split(",")]
    raise InputError(
        f"--choose takes a setting's flag and values, as in topics=25,50; not {text!r}"
    )


def _value(text: str) -> Any:
    """Parse a number, None or text. The setting's own check refuses a wrong type later."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None if text.lower() == "none" else text


def train_and_save(
    estimator: "Estimator",
    data: Path,
    out: Path,
    choice: tuple[dict[str, list[Any]], str] | None = None,
    features: Any = "sift",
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
    from mmtopics.estimators import settings
    from mmtopics.estimators.display import title_of
    from mmtopics.inference.drivers import devices

    began = time.monotonic()
    keep_compiled_code()
    settings.check(estimator)
    where = devices.described(devices.chosen(estimator.devices))
    corpus, hierarchy = _training_corpus(estimator, data, features, reading)
    require_replaceable(out)
    if estimator.verbose:
        print(f"training on {where}", file=sys.stderr)
    corpus = map_shards(corpus, _as_partial) if is_partial else corpus
    if choice:
        estimator, trials = choose(estimator, corpus, choice[0], metric=choice[1])
        rows = [(*map(str, t.settings.values()), *output.metric_cells(t.metrics)) for t in trials]
        print("On a fifth of the training documents, held out; the first row is kept")
        headings = output.METRIC_HEADINGS[: len(output.metric_cells(trials[0].metrics))]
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
    estimator: "Estimator", data: Path, features: Any, reading: Any
) -> tuple[Any, list[tuple[str, ...]]]:
    """Read the corpus and its keyword hierarchy.

    Features are extracted from unlabelled pictures only if the model can learn from them.
    """
    from mmtopics.estimators.definition import definition_of
    from mmtopics.photos.datasets.class_folders import warn_of_doubts
    from mmtopics.photos.datasets.sources import read_source
    from mmtopics.photos.item import Source
    from mmtopics.photos.reading.corpora import documents_of
    from mmtopics.readers.sources import Reading

    source = read_source(data, asked := Reading(**reading))
    if not isinstance(source, Source):
        return documents_of(data, source, features, estimator.verbose), []
    labelled = [item for item in source.items if item.labels]
    if not (labelled or definition_of(estimator).learns_without_labels):
        raise InputError(f"{data}: no document has a label, so there is nothing to learn")
    warn_of_doubts(source, asked=bool(asked.labels_from))
    judged = [item for item in source.items if item.labels or item.refused]
    used = source._replace(items=judged) if definition_of(estimator).needs_labels else source
    corpus = documents_of(data, used, features, estimator.verbose)
    if estimator.verbose:
        counts = f"{len(labelled):,} of {len(source.items):,} files have labels"
        print(output.printable(f"read as {source.kind}: {counts}"), file=sys.stderr)
    return corpus, sorted({trail for item in labelled for trail in item.trails if trail[1:]})


def _print_reliability(model: Any, out: Path) -> None:
    output.print_held_out(model)
    chosen = (f"{name} {value}" for name, value in model.chosen_.items() if value is not None)
    print(textwrap.fill(f"chosen: {', '.join(chosen)}", 100, subsequent_indent="  "))
    for trust in ("high", "medium", "low", "unknown"):
        if names := [row.label for row in model.reliability_ if row.trust == trust]:
            text = f"{trust} trust ({len(names):,}): {'; '.join(names)}"
            print(textwrap.fill(output.printable(text), 100, subsequent_indent="  "))
    print(f"For each label's figures: mmtopics reliability {shlex.quote(str(out))}")

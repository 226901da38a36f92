"""`mmtopics train`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mmtopics.cli import options
from mmtopics.cli.options import option
from mmtopics.cli.output import require_writable
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics.estimators.base import TopicModel

Whole = int | None
Real = float | None
ModelName = Literal["mmlda", "clda", "trmmlda", "m3lda"]


def train(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, option("Where to save the model.", metavar="MODEL")],
    model: Annotated[ModelName, option("Which model.")] = "m3lda",
    features: Annotated[Literal["sift"], option("How pictures become regions.")] = "sift",
    method: Annotated[str | None, option("cavi or gibbs; by default, the paper's.")] = None,
    n_topics: Annotated[Whole, option("K, the number of topics. [default: 50]", "--topics")] = None,
    random_state: Annotated[Whole, option("The random seed. [default: 0]", "--seed")] = None,
    max_iter: Annotated[Whole, option("The most passes over the data.")] = None,
    tol: Annotated[Real, option("Stop when a pass gains fewer nats a token.")] = None,
    n_visual_words: Annotated[Whole, option("The codebook's size.", "--visual-words")] = None,
    topic_smoothing: Annotated[Real, option("Dirichlet prior on topic proportions.")] = None,
    visual_smoothing: Annotated[Real, option("Dirichlet prior on visual words.")] = None,
    label_smoothing: Annotated[Real, option("Dirichlet prior on labels.")] = None,
    n_text_topics: Annotated[Whole, option("trmmlda: L, the text topics.", "--text-topics")] = None,
    ridge: Annotated[Real, option("trmmlda: prior precision of the regression.")] = None,
    tag_smoothing: Annotated[Real, option("m3lda: Dirichlet prior on tags.")] = None,
    label_strength: Annotated[Real, option("m3lda: eta in training.")] = None,
    topic_strength: Annotated[Real, option("m3lda: eta in prediction.")] = None,
    label_prior: Annotated[Real, option("m3lda: xi, every label's prior in prediction.")] = None,
    n_chains: Annotated[Whole, option("Chains that a sampler predicts with.", "--chains")] = None,
    burn_in: Annotated[Whole, option("Sweeps that each chain discards.")] = None,
    n_sweeps: Annotated[Whole, option("Sweeps that each chain averages.", "--sweeps")] = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    tag_column: options.TagColumn = None,
    separator: options.Separator = None,
    verbose: Annotated[bool, option("Show progress.", "--verbose/--quiet")] = True,
) -> None:
    """Train a model and save it. An interrupted run resumes when the command is repeated."""
    require_writable(out, data)
    from mmtopics.estimators import BY_NAME, settings

    known = {name for estimator in BY_NAME.values() for name in estimator().get_params()}
    given = {name: v for name, v in context.params.items() if name in known and v is not None}
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    if foreign := sorted(given.keys() - BY_NAME[model]().get_params()):
        raise InputError(f"{flags[foreign[0]]} does not apply to --model {model}")
    estimator = BY_NAME[model](**given)
    settings.check(estimator, flags)
    train_and_save(estimator, data, out, features=features, **options.table_options(context))


def train_and_save(estimator: "TopicModel", data: Path, out: Path, **reading: Any) -> None:
    from mmtopics import read_corpus

    began = time.monotonic()
    corpus = read_corpus(data, verbose=estimator.verbose, **reading)
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    estimator.fit(corpus, checkpoint=checkpoint).save(out)
    checkpoint.unlink(missing_ok=True)
    if estimator.verbose:
        ending = "converged after" if estimator.converged_ else "stopped at the limit of"
        print(
            f"saved {out}: {type(estimator).__name__} on {len(corpus):,} documents and "
            f"{len(estimator.labels_):,} labels, {ending} {estimator.n_iter_} passes, "
            f"{time.monotonic() - began:.0f} s",
            file=sys.stderr,
        )

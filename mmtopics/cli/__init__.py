"""The `mmtopics` command. Each command imports what it needs, so that `--help` is instant."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from mmtopics._utils.files import guarding_inputs
from mmtopics._version import __version__
from mmtopics.cli import annotate, apply, cache, check, demo, describe, output, study, train
from mmtopics.cli.options import option
from mmtopics.errors import DataWarning, InputError

app = typer.Typer(
    help="Learn from pictures that carry words, then label and search new ones.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mmtopics {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, option("Print the version.", "--version", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


for command in (
    demo.demo,
    train.extract,
    train.train,
    annotate.annotate,
    apply.report,
    apply.search,
    apply.similar,
    apply.transform,
    apply.evaluate,
    study.effect,
    study.examples,
    describe.topics,
    describe.reliability,
    describe.inspect,
    check.check,
    cache.cache,
):
    # A covariate's value, such as -1, is no option.
    app.command(context_settings={"ignore_unknown_options": command is study.effect})(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gets one line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), guarding_inputs():
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
        try:
            return int(app(arguments or ["--help"], "mmtopics", standalone_mode=False) or 0)
        except typer.TyperException as error:
            _tell("error", error.format_message().replace(": Value error, ", ": "))
            return 2
        except InputError as error:
            _tell("error", error)
        except OSError as error:
            _tell("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        finally:
            try:  # Flush now, because at Python's exit a closed pipe would print a traceback.
                sys.stdout.flush()
            except BrokenPipeError:
                output.discard_output()
    return 1


def _tell(level: str, message: object) -> None:
    print(output.printable(f"{level}: {' '.join(str(message).splitlines())}"), file=sys.stderr)

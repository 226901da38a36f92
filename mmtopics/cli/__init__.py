"""The `mmtopics` command. Each command imports what it needs, so that `--help` is instant."""

import glob
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from mmtopics._utils.files import cache_folder, guarding_inputs
from mmtopics._version import __version__
from mmtopics.cli import (
    annotate,
    apply,
    cache,
    check,
    demo,
    describe,
    documents,
    extract,
    output,
    train,
)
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
    extract.extract,
    train.train,
    annotate.annotate,
    apply.report,
    apply.search,
    documents.similar,
    documents.transform,
    apply.evaluate,
    describe.topics,
    describe.reliability,
    describe.inspect,
    check.check,
    cache.cache,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gets one line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    _keep_compiled_code()
    with warnings.catch_warnings(), guarding_inputs():
        # A full cache costs only time.
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: _warn(message)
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
            _flush()
    return 1


def _keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, unless JAX is imported already or has one set."""
    if "jax" not in sys.modules and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache_folder() / "compiled")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.03")


def _warn(message: object) -> None:
    """Show a warning. JAX never replaces damaged code in its cache, so that is deleted instead."""
    damaged = re.match(
        r"Error reading persistent compilation cache entry for '(.*?)'", str(message)
    )
    if not damaged:
        _tell("warning", message)
        return
    with suppress(OSError):
        for path in (cache_folder() / "compiled").glob(f"{glob.escape(damaged[1])}-*-cache"):
            path.unlink()


def _flush() -> None:
    """Flush now, because at Python's exit a closed pipe would print a traceback."""
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        output.discard_output()


def _tell(level: str, message: object) -> None:
    print(output.printable(f"{level}: {' '.join(str(message).splitlines())}"), file=sys.stderr)

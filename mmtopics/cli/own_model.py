"""`--model FILE.py:NAME`: running a user's file, and taking the estimator that it defines."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from mmtopics._utils.files import note_input
from mmtopics.errors import InputError, listing

if TYPE_CHECKING:
    from mmtopics.estimators.base import Estimator


def stock_or_own(stock: Sequence[str]) -> Callable[[str], str]:
    """A parser for `--model`, which accepts FILE.py:NAME or one of the `stock` names."""

    def parse(text: str) -> str:
        if text not in stock and not text.rpartition(":")[0].endswith(".py"):
            choices = f"one of {listing(stock, len(stock))}, nor " if stock else ""
            raise typer.BadParameter(f"{text!r} is not {choices}FILE.py:NAME.")
        return text

    return parse


def named_estimator(text: str) -> "Estimator":
    """Run FILE.py, and return an unfitted estimator from NAME: a model, an estimator or a class."""
    from sklearn.base import clone

    from mmtopics.estimators.base import Estimator
    from mmtopics.estimators.topic_model import TopicModel

    file, _, name = text.rpartition(":")
    defined = _run(Path(file))
    if name not in defined:
        others = [key for key, value in defined.items() if isinstance(value, Estimator)]
        raise InputError(
            f"{file} defines no {name!r}" + f"; it has {listing(others)}" * bool(others)
        )
    found = defined[name]
    if isinstance(found, type) and issubclass(found, Estimator) and found is not TopicModel:
        found = found()
    elif callable(found) and not isinstance(found, type):
        found = TopicModel(found)
    if not isinstance(found, Estimator):
        raise InputError(f"{text} is neither a NumPyro model nor an estimator such as a TopicModel")
    estimator: Estimator = clone(found)
    return estimator


def _run(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    note_input(file)
    # Under its own name, the file could take the place of a module that the library imports.
    spec = importlib.util.spec_from_file_location(f"mmtopics_model_{file.stem}", file)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.absolute().parent))  # For the modules beside it.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {one.lineno}" for one in frames if one.filename == spec.origin]
        raise InputError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    return vars(module)

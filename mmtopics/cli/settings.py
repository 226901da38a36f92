"""The flags of `train` that are an estimator's settings. They follow from its declarations."""

import re
from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any, get_args

from mmtopics.cli.options import option
from mmtopics.errors import InputError
from mmtopics.photos.plus.settings import PlusSettings
from mmtopics.settings.declaring import declared
from mmtopics.settings.stock import STOCK
from mmtopics.settings.structural import StructuralSettings

MODELS = {**STOCK, "m3lda+": PlusSettings, "stm": StructuralSettings}


def takers(name: str) -> list[str]:
    """The models that have this setting."""
    return [model for model, kind in MODELS.items() if name in declared(kind)]


def flag_of(name: str) -> str:
    """A setting's flag. For a switch, it is the flags for on and off, around a slash."""
    return declared(MODELS[takers(name)[0]])[name].flag or f"--{name.replace('_', '-')}"


def _as_option(name: str) -> Any:
    """The setting's annotation for Typer, with the first sentence of its meaning as the help."""
    models = takers(name)
    kind = MODELS[models[0]]
    usual, *others = (getattr(MODELS[model], name) for model in models)
    defaults = [f"{m} {own}" for m, own in zip(models[1:], others, strict=True) if own != usual]
    text = re.split(r"(?<=\.) ", declared(kind)[name].meaning)[0]
    text += f" For {', '.join(models)}." * (len(models) < len(MODELS) / 2)
    text += f" [default: {'; '.join([str(usual), *defaults])}]" * (usual is not None)
    annotation = next(own.type for own in fields(kind) if own.name == name)
    allowed = get_args(annotation) or [annotation]
    typed = next((one for one in (str, float, int, bool) if one in allowed), str)
    return Annotated[typed | None, option(text, flag_of(name))]


# The command shows progress by default, so it has a `verbose` of its own.
OPTIONS = {
    name: _as_option(name)
    for kind in MODELS.values()
    for name in declared(kind)
    if name != "verbose"
}


def parsed(text: str) -> Any:
    """Parse a number, None or text. The setting's own check refuses a wrong type later."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None if text.lower() == "none" else text


def candidates(text: str) -> tuple[str, list[Any]]:
    """The setting and the values in one `--choose`."""
    flag, _, values = text.partition("=")
    for name in OPTIONS:
        if values and flag_of(name).split("/")[0] == f"--{flag.strip().lstrip('-')}":
            return name, [parsed(value.strip()) for value in values.split(",")]
    raise InputError(
        f"--choose takes a setting's flag and values, as in topics=25,50; not {text!r}"
    )

"""Declaring a setting as a field of a dataclass, and what follows from such declarations."""

import inspect
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import field, fields
from typing import Literal, NamedTuple, TypeVar

from mmtopics.errors import InputError
from mmtopics.settings.rules import Rule

Value = TypeVar("Value")
Class = TypeVar("Class", bound=type)

# What the data must have for a setting to apply.
Need = Literal["labels", "tags", "vectors for a codebook", "vectors"]


class Setting(NamedTuple):
    """What is declared of one setting, besides its type and its default."""

    meaning: str
    rule: Rule | None
    needs: Need | None
    # The command's flag, if that is not the setting's name with hyphens.
    flag: str | None
    # Whether only prediction reads it, so that a new value needs no new training.
    for_prediction: bool
    # True for what a model's file holds in another way, or not at all.
    unsaved: bool


def setting(
    default: Value,
    meaning: str,
    rule: Rule | None = None,
    *,
    needs: Need | None = None,
    flag: str | None = None,
    for_prediction: bool = False,
    unsaved: bool = False,
) -> Value:
    """Declare a field. A subclass gives only what it changes, or just assigns a new default."""
    own = Setting(meaning, rule, needs, flag, for_prediction, unsaved)
    return field(default=default, metadata={Setting: own})


def declared(kind: type) -> dict[str, Setting]:
    """The settings of a class, by name."""
    found: dict[str, Setting] = {}
    for base in reversed(kind.__mro__):
        for name, own in vars(base).get("__dataclass_fields__", {}).items():
            # A class also lists the fields that it only inherits.
            if name in inspect.get_annotations(base) and Setting in own.metadata:
                new = own.metadata[Setting]
                changes = {key: value for key, value in new._asdict().items() if value}
                found[name] = found.get(name, new)._replace(**changes)
    return {own.name: found[own.name] for own in fields(kind) if own.name in found}


def check(settings: object, shown_as: Mapping[str, str] | None = None) -> None:
    """Raise InputError for the first wrong setting. `shown_as` gives other names, such as flags."""
    for name, own in declared(type(settings)).items():
        if own.rule:
            own.rule(getattr(settings, name), (shown_as or {}).get(name, name))


def checked(kind: type[Value], source: object) -> Value:
    """Copy the settings of this kind from an object that has them, and check them."""
    check(settings := kind(**{name: getattr(source, name) for name in declared(kind)}))
    return settings


def require_applicable(settings: object, lacking: Collection[Need]) -> None:
    """Raise InputError if a setting has been changed, and needs something that the data lacks."""
    for name, own in declared(kind := type(settings)).items():
        if own.needs in lacking and (value := getattr(settings, name)) != getattr(kind, name):
            raise InputError(
                f"{name}={value!r} applies only to {own.needs}, and the corpus has none; "
                "leave it out"
            )


def with_settings(estimator: Class) -> Class:
    """Decorate a class, to put its settings' meanings in place of `{settings}` in its docstring."""
    lines = (
        textwrap.fill(
            f"{name}: {own.meaning}", 96, initial_indent=4 * " ", subsequent_indent=8 * " "
        )
        for name, own in declared(estimator).items()
    )
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text.replace("    {settings}", "\n".join(lines))
    return estimator

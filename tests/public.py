"""The public interface as lines of text: python -m tests.public > tests/fixtures/public.txt"""

import dataclasses
import inspect
import typing
from importlib import import_module

import typer

from mmtopics import Corpus, ShardedCorpus, checks
from mmtopics.cli import app
from mmtopics.corpus import Counts, Skipped
from mmtopics.estimators import ranking, reliability, selection
from mmtopics.estimators.base import Hit
from mmtopics.models.simulation import Simulation

MODELS = "mmlda", "clda", "trmmlda", "m3lda"
MODULES = {
    **dict.fromkeys(
        ["", ".checks", ".inference", ".metrics", ".models", ".models.parts", ".plots"]
    ),
    **{f".models.{model}": ["Params", "Priors", "model", "summed_model"] for model in MODELS},
    **{f".inference.{m}_{method}": ["kernel"] for m in MODELS for method in ("cavi", "gibbs")},
}
# Users receive these, and do not make them.
RESULTS = (
    *(ranking.Annotation, ranking.RegionLabel, ranking.TagLabel, Hit, reliability.Reliability),
    *(selection.Choice, selection.Trial, Simulation, Skipped, Counts),
)
NOT_CONSTRUCTED = Corpus, ShardedCorpus, checks.Posterior, Counts
# Where a class has other members, which are the library's own.
MEMBERS = {
    "Counts": ["matrix", "named_rows", "names", "words"],
    "Checkpoint": [],
    "ShardedCorpus": ["load", "shards", "skipped"],
    "Corpus": [
        *("boxes", "codebook", "from_counts", "from_regions", "ids", "labelled", "labels", "paths"),
        *("recipe", "region_totals", "skipped", "tags", "visual_counts", "with_label_priors"),
    ],
}


def _signature(function):
    def plain(one):
        literal = one.default is one.empty or isinstance(one.default, str | int | float | None)
        return one.replace(annotation=one.empty, default=one.default if literal else "...")

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(one) for one in parameters if one.name != "self"]))


def _lines(name, thing):
    if inspect.ismodule(thing) or not callable(thing):
        yield name
    elif not inspect.isclass(thing):
        yield name + _signature(thing)
    else:
        made = thing not in NOT_CONSTRUCTED and not issubclass(thing, Exception)
        yield name + (_signature(thing) if made else "")
        ours = (vars(base) for base in thing.__mro__ if base.__module__.startswith("mmtopics"))
        settings = inspect.signature(thing).parameters if made else ()
        fields = (
            getattr(thing, "__dataclass_fields__", ()) if dataclasses.is_dataclass(thing) else ()
        )
        found = {n for own in (*ours, fields) for n in own if n[0] != "_" and n not in settings}
        for member in MEMBERS.get(thing.__name__, sorted(found)):
            if member.startswith("set_") and member.endswith("_request"):
                continue  # scikit-learn's metadata routing
            assert member in found
            yield from _lines(f"{name}.{member}", getattr(thing, member, None))


def _choices(annotation):
    for part in typing.get_args(annotation):
        yield from [part] if isinstance(part, str) else _choices(part)


def interface():
    for suffix, names in MODULES.items():
        module = import_module(f"mmtopics{suffix}")
        for name in names or module.__all__:
            yield from _lines(f"{module.__name__}.{name}", getattr(module, name))
    for result in RESULTS:
        yield from _lines(result.__name__, result)
    commands = typer.main.get_command(app).commands
    for function in (command.callback for command in app.registered_commands):
        name, declared = function.__name__, inspect.signature(function).parameters
        for one in commands[name].params:
            flags = (
                one.metavar
                if one.param_type_name == "argument"
                else "/".join([*one.opts, *one.secondary_opts])
            )
            choices = "|".join(_choices(declared[one.name].annotation))
            default = "" if one.required or one.default is None else f"= {one.default}"
            yield " ".join(filter(None, ["$ mmtopics", name, flags, choices, default]))


if __name__ == "__main__":
    print(*interface(), sep="\n")

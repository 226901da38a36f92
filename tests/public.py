"""The public interface as lines of text: python -m tests.public > tests/fixtures/public.txt"""

import dataclasses
import inspect
import typing
from importlib import import_module

import typer

from mmtopics import Corpus, Hit, Outcome, ShardedCorpus, checks
from mmtopics.cli import app
from mmtopics.corpus import Counts, Skipped
from mmtopics.estimators import selection
from mmtopics.models.simulation import Simulation
from mmtopics.photos.plus import reliability
from mmtopics.results import ranking

MODELS = "mmlda", "clda", "trmmlda", "m3lda"
MODULES = {
    **dict.fromkeys(
        ["", ".analysis", ".checks", ".inference", ".inference.blocks", ".metrics", ".models"]
    ),
    **dict.fromkeys([".models.parts", ".plots"]),
    **{f".models.{model}": ["Params", "Priors", "model", "summed_model"] for model in MODELS},
    **{f".inference.{m}_{method}": ["kernel"] for m in MODELS for method in ("cavi", "gibbs")},
    ".inference.m3lda_collapsed": ["kernel"],
}
# The first release returned these without exporting them, so they are also pinned by bare name.
RESULTS = (
    *(ranking.Annotation, ranking.RegionLabel, ranking.TagLabel, Hit, reliability.Reliability),
    *(selection.Choice, selection.Trial, Simulation, Skipped, Counts),
)
NOT_CONSTRUCTED = Corpus, ShardedCorpus, checks.Posterior, Counts, Outcome
# Where a class has other members, which are the library's own.
MEMBERS = {
    "Counts": ["matrix", "named_rows", "names", "words"],
    "Checkpoint": [],
    "Outcome": ["annotations", "prior", "regions", "scores", "shares", "tags", "unfamiliar"],
    "ShardedCorpus": ["load", "shards", "skipped"],
    "Corpus": [
        *("boxes", "codebook", "from_counts", "from_regions", "ids", "labelled", "labels", "paths"),
        *("recipe", "region_totals", "skipped", "tags", "visual_counts", "with_label_priors"),
        *("extras", "with_extras", "unknown_labels", "with_unknown_labels"),
    ],
}


def _signature(function):
    def plain(one):
        literal = one.default is one.empty or isinstance(one.default, str | int | float | None)
        return one.replace(annotation=one.empty, default=one.default if literal else "...")

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(one) for one in parameters if one.name != "self"]))


def is_called_by_users(thing):
    if not inspect.isclass(thing):
        return callable(thing)
    return thing not in NOT_CONSTRUCTED and not issubclass(thing, Exception)


def _lines(name, thing):
    for own, member in _with_members(name, thing):
        yield own + (_signature(member) if is_called_by_users(member) else "")


def _with_members(name, thing):
    yield name, thing
    if inspect.isclass(thing):
        made = is_called_by_users(thing)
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
            yield from _with_members(f"{name}.{member}", getattr(thing, member, None))


def _choices(annotation):
    for part in typing.get_args(annotation):
        yield from [part] if isinstance(part, str) else _choices(part)


def exported():
    for suffix, names in MODULES.items():
        module = import_module(f"mmtopics{suffix}")
        for name in names or module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def documented():
    """Each public class, function, method and property."""
    members = (pair for name, thing in exported() for pair in _with_members(name, thing))
    return [(name, one) for name, one in members if callable(one) or isinstance(one, property)]


def interface():
    for name, thing in exported():
        yield from _lines(name, thing)
    for result in RESULTS:
        yield from _lines(result.__name__, result)
    commands = (group := typer.main.get_command(app)).commands
    yield "$ mmtopics --version" * any("--version" in one.opts for one in group.params)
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

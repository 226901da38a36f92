"""Rebuilding an estimator from its file, and from the user's own code where it needs that."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mmtopics.errors import InputError, listing
from mmtopics.estimators import own_models
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.definition import definition_of, is_stock
from mmtopics.estimators.own_models import name_of
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.models.simulation import as_sites
from mmtopics.storage import fingerprint, stored_priors
from mmtopics.storage.model_file import ModelFile


def load(path: Path, stock: Mapping[str, Any], model: Any, kernel: Any, strict: bool) -> Any:
    """As `mmtopics.load`. `stock` has the library's own estimators by name."""
    file = ModelFile.read(path)
    try:
        code, name = file.header.get("code"), file.header["model"]
        if code is None:
            estimator = stock[name](**file.header["settings"])
            _require_no_other(path, estimator, model, kernel)
        else:
            estimator = _from_code(path, code, file.header["settings"], model, kernel)
        if definition_of(estimator).name != name:
            raise InputError(
                f"{path} holds another kind of model than this {name_of(type(estimator))}"
            )
        if name is not None:
            estimator._fitted = file.fitted(definition_of(estimator).params)
            return estimator
        known = [type(getattr(estimator, "priors", None)), *_names_beside(estimator)]
        estimator.priors = stored_priors.from_json(file.header["priors"], known)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or from a newer mmtopics ({error})") from error
    _restore_own(path, file, estimator, strict)
    return estimator


def _require_no_other(path: Path, estimator: Estimator, model: Any, kernel: Any) -> None:
    kind = type(estimator)
    if kernel is not None or not (model is None or model is kind or type(model) is kind):
        raise InputError(f"{path} holds a plain {kind.__name__}, which needs no code; give none")


def _from_code(
    path: Path, code: Mapping[str, str], settings: Mapping[str, Any], model: Any, kernel: Any
) -> Any:
    """An estimator with the file's settings, from the user's functions, class or estimator."""
    estimator: Any
    if isinstance(model, Estimator):
        estimator = copy.copy(model)
        own_models.forget_kernel(estimator)
    elif isinstance(model, type) and issubclass(model, Estimator):
        accepted = inspect.signature(model).parameters
        if "model" in accepted and accepted["model"].default is inspect.Parameter.empty:
            raise InputError(f"give load a {name_of(model)} that has its model, and not the class")
        estimator = model(**{name: settings[name] for name in accepted if name in settings})
    elif code["class"] != TopicModel.__name__:
        raise InputError(
            f"{path} holds a {code['class']}, a class of your own; give it to load as "
            f"model={code['class']}, or to a command as --model FILE.py:{code['class']}"
        )
    elif model is None and not code["kernel"]:
        raise InputError(
            f"{path} holds a model of your own; give load model={code['model']}, or give a "
            f"command --model FILE.py:{code['model']}"
        )
    elif model is None or (kernel is None and code["kernel"]):
        raise InputError(
            f"{path} holds a model of your own; give load model={code['model']} and "
            f"kernel={code['kernel']}, or name their TopicModel with --model FILE.py:NAME"
        )
    else:
        estimator = TopicModel(model)
    if name_of(type(estimator)) != code["class"] or is_stock(estimator):
        raise InputError(f"{path} holds a {code['class']}, and not this {name_of(type(estimator))}")
    vars(estimator).update(settings, **({} if kernel is None else {"kernel": kernel}))
    return estimator


def _names_beside(estimator: Any) -> Iterator[Any]:
    """Everything in the model's and the kernel's modules, where the priors' class may be."""
    for function in (estimator.model, estimator.kernel):
        while isinstance(function, partial):
            function = function.func
        yield from getattr(inspect.unwrap(function), "__globals__", {}).values()


def _restore_own(path: Path, file: ModelFile, estimator: Any, strict: bool) -> None:
    """Give a user's estimator its fitted state, or refuse if other code trained the model."""
    code, saved = file.header["code"], file.group("behaviour")
    kernel = f"the kernel {code['kernel']}" if code["kernel"] else "a derived kernel"
    other = f"{path} was trained with the model {code['model']} and {kernel}"
    if strict and own_models.is_derived(estimator) != (code["kernel"] is None):
        raise InputError(f"{other}; give the same, or call load with strict=False")
    try:
        params = own_models.params_like(estimator, file.encoding().example())
        estimator._fitted = file.fitted(type(params))
        found = fingerprint.behaviour(estimator) if saved and strict else {}
    except Exception as error:  # Another model's code may fail in any way on these priors.
        raise InputError(f"{other}, and those given fail on it ({error!r})") from error
    if unlike := sorted(as_sites(params).keys() ^ file.group("params").keys()):
        raise InputError(f"{other}, whose parameters differ from these in {listing(unlike)}")
    if not strict:
        return
    differing = fingerprint.differences(saved, found)
    # A model or kernel whose behaviour was not saved is compared by its name.
    unproven = {"model": not saved, "kernel": "the kernel's predictions" not in saved}
    unproven["kernel"] &= code["kernel"] is not None
    for part in (part for part in unproven if unproven[part]):
        differing += [f"the {part}'s name"] * (name_of(getattr(estimator, part)) != code[part])
    if differing:
        raise InputError(
            f"{other}, and those given differ in {differing[0]}; "
            "if you mean to use changed code, call load with strict=False"
        )

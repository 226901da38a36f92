"""`load`: rebuilding an estimator from its file, and from the user's code where it needs that."""

import copy
import inspect
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mmtopics.errors import InputError, listing
from mmtopics.estimators.base import Estimator, spec_of
from mmtopics.estimators.lda import LDA
from mmtopics.estimators.presets import M3LDA, MMLDA, CorrLDA, TrMMLDA
from mmtopics.estimators.structural import StructuralTopicModel
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.models.simulation import as_sites
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.own import OwnSpec, name_of
from mmtopics.storage import fingerprint, stored_priors
from mmtopics.storage.model_file import ModelFile


def stock_class(name: str) -> type[Estimator]:
    """The estimator that has this name in the command and in saved files."""
    if name == "m3lda+":
        from mmtopics.photos.plus.estimator import M3LDAPlus

        return M3LDAPlus
    if name == "stm":
        return StructuralTopicModel
    return {"lda": LDA, "mmlda": MMLDA, "clda": CorrLDA, "trmmlda": TrMMLDA, "m3lda": M3LDA}[name]


def load(
    path: str | os.PathLike[str], *, model: Any = None, kernel: Any = None, strict: bool = True
) -> Any:
    """Read a model that `save` or `mmtopics train` wrote.

    A file holds no code, and never makes this function import any. So for a model of your own, give
    your code again. The settings and the priors come from the file.

    Args:
        path: The model's file.
        model: Only for a model of your own: its NumPyro function, a `TopicModel` that has it, or
            your own subclass of an estimator.
        kernel: With a NumPyro function, what makes its kernel. None if that was derived.
        strict: Refuse functions that compute something else than those that trained the model.
            False lets you try a changed `predict` on the same parameters.

    Returns:
        The fitted estimator, of the class that was saved.

    Raises:
        InputError: The file is damaged, or needs other code than was given. The message names it.

    Examples:
        >>> from mmtopics import MMLDA, Corpus, load
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> MMLDA(n_topics=2).fit(corpus).save("my.model")
        >>> load("my.model").labels_
        ('grass', 'sky')
    """
    file = ModelFile.read(path := Path(path))
    try:
        code, name = file.header.get("code"), file.header["model"]
        if code is None:
            estimator = stock_class(name)(**file.settings())
            _require_no_other(path, type(estimator), model, kernel)
        else:
            estimator = _from_code(path, code, file.settings(), model, kernel)
        if (spec := spec_of(estimator)).name != name:
            raise InputError(
                f"{path} holds another kind of model than this {name_of(type(estimator))}"
            )
        if name is not None or not isinstance(spec, OwnSpec):
            estimator._fitted = file.fitted(spec.params_type(file.encoding()))
            return estimator
        known = [type(spec.settings.priors), *_names_beside(spec)]
        estimator.__dict__["priors"] = priors = stored_priors.from_json(
            file.header["priors"], known
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or from a newer mmtopics ({error})") from error
    estimator._fitted = _own_fitted(path, file, spec.changed(priors=priors), strict)
    return estimator


def _require_no_other(path: Path, kind: type, model: Any, kernel: Any) -> None:
    if kernel is not None or not (model is None or model is kind or type(model) is kind):
        raise InputError(f"{path} holds a plain {kind.__name__}, which needs no code; give none")


def _from_code(
    path: Path, code: Mapping[str, str], settings: Mapping[str, Any], model: Any, kernel: Any
) -> Estimator:
    """An estimator with the file's settings, from the user's functions, class or estimator."""
    estimator: Estimator
    if isinstance(model, Estimator):
        estimator = copy.copy(model)
        estimator._begin_afresh()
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
    if name_of(type(estimator)) != code["class"]:
        raise InputError(f"{path} holds a {code['class']}, and not this {name_of(type(estimator))}")
    estimator.__dict__.update(settings, **({} if kernel is None else {"kernel": kernel}))
    return estimator


def _names_beside(spec: OwnSpec) -> Iterator[Any]:
    """Everything in the model's and the kernel's modules, where the priors' class may be."""
    function: Any
    for function in (spec.model, spec.settings.kernel):
        while isinstance(function, partial):
            function = function.func
        yield from getattr(inspect.unwrap(function), "__globals__", {}).values()


def _own_fitted(path: Path, file: ModelFile, spec: OwnSpec, strict: bool) -> Fitted:
    """What a user's model has learned. Raise InputError if other code trained it."""
    code, saved = file.header["code"], file.group("behaviour")
    kernel = f"the kernel {code['kernel']}" if code["kernel"] else "a derived kernel"
    other = f"{path} was trained with the model {code['model']} and {kernel}"
    if strict and (spec.settings.kernel is None) != (code["kernel"] is None):
        raise InputError(f"{other}; give the same, or call load with strict=False")
    try:
        params = spec.params_like(file.encoding().example())
        fitted = file.fitted(type(params))
        found = fingerprint.behaviour(spec, fitted) if saved and strict else {}
    except Exception as error:  # Another model's code may fail in any way on these priors.
        raise InputError(f"{other}, and those given fail on it ({error!r})") from error
    if unlike := sorted(as_sites(params).keys() ^ file.group("params").keys()):
        raise InputError(f"{other}, whose parameters differ from these in {listing(unlike)}")
    if not strict:
        return fitted
    differing = fingerprint.differences(saved, found)
    # A model or kernel whose behaviour was not saved is compared by its name.
    unproven = {"model": not saved, "kernel": "the kernel's predictions" not in saved}
    unproven["kernel"] &= code["kernel"] is not None
    for part in (part for part in unproven if unproven[part]):
        differing += [f"the {part}'s name"] * (name_of(getattr(spec.settings, part)) != code[part])
    if differing:
        raise InputError(
            f"{other}, and those given differ in {differing[0]}; "
            "if you mean to use changed code, call load with strict=False"
        )
    return fitted

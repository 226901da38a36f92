"""Plots of a fitted model's numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, title_of
from mmtopics.inference.drivers.training import Fit
from mmtopics.metrics import Curve
from mmtopics.plots.layout import chosen_topics, literal, panels


def convergence(*models: Estimator | Fit, names: Sequence[str] | None = None) -> Figure:
    """Plot the training objective of one or more runs at every pass, on one pair of axes.

    A variational bound and a sampler's log-likelihood differ in kind, so compare only their shapes.

    Args:
        *models: Fitted models, or the `Fit`s that the drivers return.
        names: What the legend calls each. By default a model goes by its class, with the settings
            in which it differs from the others of that class.

    Returns:
        The figure.
    """
    if not models or not all(isinstance(one, Estimator | Fit) for one in models):
        raise InputError("convergence takes one or more fitted models, or Fits")
    if names is not None and (isinstance(names, str) or len(names) != len(models)):
        raise InputError(f"give a list of {len(models)} names, one for each run")
    figure, (axes,) = panels(1, 1, 5.5, 3.2)
    texts, lines, kinds = [], [], set()
    for number, model in enumerate(models):
        if isinstance(model, Fit):
            history, converged, kind = model.history, model.converged, "objective"
        else:
            history, converged = model.history_, model.converged_
            kind = "bound" if model.method_ in ("cavi", "svi") else "log-likelihood"
        name = _name_among(model, models, number) if names is None else str(names[number])
        texts.append(name + ("" if converged else ", not converged"))
        lines += axes.plot(np.arange(len(history)) + 1, history, label=texts[-1])
        kinds.add(kind)
    axes.set(xlabel="pass", ylabel=kinds.pop() if len(kinds) == 1 else "objective")
    axes.set_title(texts[0] if len(models) == 1 else "")
    axes.legend(lines, texts, fontsize=8, loc="lower right")
    return literal(figure)


def _name_among(model: Estimator | Fit, runs: Sequence[Estimator | Fit], number: int) -> str:
    if isinstance(model, Fit):
        return f"run {number + 1}"
    others = [one.get_params() for one in runs if type(one) is type(model)]
    differing = [
        f"{name}={value!s}"
        for name, value in model.get_params().items()
        if np.isscalar(value) and any(repr(own.get(name)) != repr(value) for own in others)
    ]
    return ", ".join([title_of(model), *differing])


def label_topics(
    model: Estimator,
    topics: Sequence[int] | None = None,
    *,
    top: int = 6,
    modality: str | None = None,
) -> Figure:
    """Plot the likeliest labels, or other words, of each topic as bars.

    Args:
        model: A fitted model.
        topics: The numbers of the topics to show. By default, the first 20.
        top: How many labels to show for each topic.
        modality: Whose words, as for the model's `topics`.

    Returns:
        The figure, with a panel for each topic.
    """
    words = model.topics(top, modality=modality)
    topics = chosen_topics(topics, range(len(words)), 20)
    figure, each = panels(len(topics), 5, 2.5, 0.5 + 0.2 * top)
    for axes, topic in zip(each, topics, strict=True):
        labels, chances = zip(*words[topic], strict=True)
        axes.barh(range(len(labels)), chances, tick_label=labels)
        axes.invert_yaxis()
        axes.tick_params(labelsize=8)
        axes.set_title(f"topic {topic}", fontsize=9)
    return literal(figure)


def regression_matrix(model: Estimator) -> Figure:
    """Plot how strongly each of tr-mmLDA's visual topics favours each text topic.

    The values are A + μ. They are centred across text topics, because the data determine only the
    differences between those. Visual topics are ordered by the text topic that they favour most.

    Args:
        model: A fitted `TrMMLDA`.

    Returns:
        The figure, a heat map of text topics × visual topics.
    """
    params = model.params_
    if not hasattr(params, "regression"):
        raise InputError(f"{title_of(model)} has no regression matrix; TrMMLDA has")
    effect = params.regression + params.intercept[:, None]
    effect = effect - effect.mean(0)
    order, limit = np.argsort(effect.argmax(0), kind="stable"), np.abs(effect).max()
    height, width = np.minimum(0.16 * np.array(effect.shape), 30)
    figure, (axes,) = panels(1, 1, 4 + width, 1 + max(height, 2))
    image = axes.imshow(effect[:, order], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    names = [", ".join(label for label, _ in words) for words in model.topics(3)]
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set_xticks(range(len(order)), order, fontsize=6, rotation=90)
    axes.set(xlabel="visual topic", ylabel="text topic")
    figure.colorbar(image, label="log-odds in a picture of that topic alone")
    return literal(figure)


def precision_recall(curves: Mapping[str, Mapping[str, Curve]]) -> Figure:
    """Compare models by their precision-recall curves.

    Args:
        curves: A dict from each model's name to what its `retrieval_curves` returned.

    Returns:
        The figure, with a panel for each query and a line for each model.
    """
    queries = list(dict.fromkeys(query for found in curves.values() for query in found))
    figure, each = panels(len(queries), 4, 3.4, 2.9)
    for axes, query in zip(each, queries, strict=True):
        for index, (name, found) in enumerate(curves.items()):
            if query in found:
                precision, recall, average = found[query]
                # Average precision is the area under these steps.
                points = np.append(0, recall), np.append(precision[0], precision)
                axes.step(*points, color=f"C{index}", label=f"{name} (AP {average:.2f})")
        axes.set(title=query, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(fontsize=8)
    return literal(figure)

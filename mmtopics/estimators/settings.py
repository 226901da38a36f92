"""What each setting means and which values it takes: the source of both `help` and the checks."""

import inspect
import math
import textwrap
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from mmtopics.errors import InputError, listing

MAX_TOPICS = 10_000

# A rule takes a value and the name to show, and raises InputError if the value is not allowed.
Rule = Callable[[Any, str], None]
Class = TypeVar("Class", bound=type)


class Setting(NamedTuple):
    """One argument of an estimator's constructor."""

    meaning: str
    rule: Rule | None = None
    # True if only prediction reads it, so that a new value needs no new training.
    for_prediction: bool = False


def whole_number(least: int = 1, most: int = 2**31 - 1, *, optional: bool = False) -> Rule:
    """The rule for an integer in this range, or for None too if it is `optional`."""
    return _between(Integral, "a whole number", least, most, optional)


def number(least: float = 1e-6, most: float = 1e6, *, optional: bool = False) -> Rule:
    """The rule for any number in this range, or for None too if it is `optional`."""
    return _between(Real, "a number", least, most, optional)


def _between(kind: type, noun: str, least: float, most: float, optional: bool) -> Rule:
    def rule(value: Any, name: str) -> None:
        if value is None and optional:
            return
        if not isinstance(value, kind) or math.isnan(value) or not least <= value <= most:  # type: ignore[arg-type, operator]
            raise InputError(f"{name} must be {noun} from {least:,} to {most:,.0f}, not {value!r}")

    return rule


def one_of(*options: str, optional: bool = False) -> Rule:
    """The rule for a choice among these words, or for None too if it is `optional`."""

    def rule(value: Any, name: str) -> None:
        if value not in options and not (value is None and optional):
            raise InputError(f"{name} must be one of {listing(options)}, not {value!r}")

    return rule


def _require_devices(value: Any, name: str) -> None:
    if not (value in (None, "all", "cluster") or (isinstance(value, Integral) and int(value) > 0)):
        raise InputError(f"{name} must be a number of devices, 'all' or 'cluster', not {value!r}")


def _require_rate(value: Any, name: str) -> None:
    is_rate = isinstance(value, Real) and 0 < float(value) <= 1
    if not (value is None or callable(value) or is_rate):
        raise InputError(f"{name} must be above 0 and at most 1, or a schedule, not {value!r}")


COMMON = {
    "n_topics": Setting("K, the number of topics.", whole_number(most=MAX_TOPICS)),
    "max_iter": Setting("The most passes over the data.", whole_number()),
    "tol": Setting(
        "Stop once a pass gains less than this many nats a token; 0 runs every pass. A sampler "
        "compares means of 50 sweeps, so it runs at least 152.",
        number(least=0),
    ),
    "n_init": Setting(
        "How many random starts to train from. The one whose objective ends highest is kept.",
        whole_number(most=1000),
    ),
    "topic_smoothing": Setting(
        "α, the Dirichlet prior on a document's topic proportions. A smaller value gives each "
        "document fewer topics.",
        number(),
    ),
    "visual_smoothing": Setting(
        "β, the Dirichlet prior on a topic's visual words. For continuous regions, the precision "
        "of the Normal prior on a topic's mean.",
        number(),
    ),
    "label_smoothing": Setting("β, the Dirichlet prior on a topic's labels.", number()),
    "learn_smoothing": Setting(
        "Learn α, one for each topic, and every Dirichlet β, starting from the values given."
    ),
    "n_visual_words": Setting(
        "Where regions are vectors, the size of the k-means codebook that turns them into words; "
        "0 keeps them continuous. None is 256 for SIFT, 1,000 for OpponentSIFT, and otherwise 0.",
        whole_number(0, 100_000, optional=True),
    ),
    "concentration": Setting(
        "κ, the precision of a continuous region, as a unit vector, about its topic. None is 30.",
        number(0.01, 10_000, optional=True),
    ),
    "random_state": Setting(
        "The random seed. None picks one.", whole_number(0, 2**32 - 1, optional=True)
    ),
    "devices": Setting(
        'Share training between this many devices, "all" of them, or all those of a "cluster" of '
        "hosts. None uses one device, which on a CPU is all its cores.",
        _require_devices,
    ),
    "verbose": Setting("Show progress on standard error."),
    "method": Setting(
        'How to train: "cavi" is variational EM, "svi" is the same with an M-step after each '
        'minibatch, and "gibbs" samples.',
        one_of("cavi", "svi", "gibbs"),
    ),
    "batch_size": Setting(
        'For "svi" and `partial_fit`, the documents in a minibatch. None is about a quarter of '
        "them, from 256 to 4,096.",
        whole_number(optional=True),
    ),
    "learning_rate": Setting(
        'For "svi" and `partial_fit`, each minibatch\'s weight: a number, or an Optax schedule '
        "over the steps, which is not saved. None averages over 8,192 documents at first, and in "
        "the end over all of them.",
        _require_rate,
    ),
}


def with_settings(own: Mapping[str, Setting]) -> Callable[[Class], Class]:
    """Decorate an estimator's class, whose arguments are the `own` settings and `COMMON` ones.

    Their meanings take the place of `{settings}` in its docstring.
    """

    def decorate(estimator: Class) -> Class:
        known = {**COMMON, **own}
        table = {name: known[name] for name in inspect.signature(estimator).parameters}
        lines = (
            textwrap.fill(
                f"{name}: {one.meaning}", 96, initial_indent=4 * " ", subsequent_indent=8 * " "
            )
            for name, one in table.items()
        )
        text = inspect.cleandoc(estimator.__doc__ or "")
        estimator.__doc__ = text.replace("    {settings}", "\n".join(lines))
        estimator._settings = table  # type: ignore[attr-defined]
        return estimator

    return decorate


def for_prediction(estimator: Any) -> set[str]:
    """The names of the settings that training does not read."""
    return {name for name, setting in estimator._settings.items() if setting.for_prediction}


def check(estimator: Any, shown_as: Mapping[Any, str] | None = None) -> None:
    """Raise InputError for the first wrong setting. `shown_as` gives other names, such as flags."""
    for name, setting in estimator._settings.items():
        if setting.rule:
            setting.rule(getattr(estimator, name), (shown_as or {}).get(name, name))

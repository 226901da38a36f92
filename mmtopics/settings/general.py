"""The settings that every estimator has, and those for a model of a user's own."""

from collections.abc import Callable
from dataclasses import KW_ONLY, MISSING, FrozenInstanceError, dataclass
from typing import TYPE_CHECKING, Any, cast

from mmtopics.settings import rules
from mmtopics.settings.declaring import setting
from mmtopics.settings.rules import number, one_of, whole_number

if TYPE_CHECKING:
    from mmtopics.inference.protocol import Kernel
    from mmtopics.models.probing import Model

MAX_TOPICS = 10_000


@dataclass(eq=False)
class Settings:
    """What every estimator has. Each setting is given once, and is frozen from then on."""

    n_topics: int = setting(
        50, "K, the number of topics.", whole_number(most=MAX_TOPICS), flag="--topics"
    )
    _: KW_ONLY
    max_iter: int = setting(500, "The most passes over the data.", whole_number())
    tol: float = setting(
        1e-4,
        "Stop once a pass gains less than this many nats a token; 0 runs every pass. A sampler "
        "compares means of 50 sweeps, so it runs at least 152.",
        number(least=0),
    )
    n_init: int = setting(
        1,
        "How many random starts to train from. The one whose objective ends highest is kept.",
        whole_number(most=1000),
        flag="--starts",
    )
    learn_smoothing: bool = setting(
        False,
        "Learn α, one for each topic, and every Dirichlet β, starting from the values given.",
        flag="--learn-smoothing/--fix-smoothing",
    )
    n_visual_words: int | None = setting(
        None,
        "Where regions are vectors, the size of the k-means codebook that turns them into words; "
        "0 keeps them continuous. None is 256 for SIFT, 1,000 for OpponentSIFT, and otherwise 0.",
        whole_number(0, 100_000, optional=True),
        needs="vectors for a codebook",
        flag="--visual-words",
    )
    concentration: float | None = setting(
        None,
        "κ, the precision of a continuous region, as a unit vector, about its topic. None is 30.",
        number(0.01, 10_000, optional=True),
        needs="vectors",
    )
    random_state: int | None = setting(
        0,
        "The random seed. None picks one.",
        whole_number(0, 2**32 - 1, optional=True),
        flag="--seed",
    )
    devices: int | str | None = setting(
        None,
        'Share training between this many devices, "all" of them, or all those of a "cluster" of '
        "hosts. None uses one device, which on a CPU is all its cores.",
        rules.devices,
        unsaved=True,
    )
    verbose: bool = setting(False, "Show progress on standard error.", unsaved=True)

    # A frozen dataclass would keep users from deriving a dataclass of their own from an estimator.
    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to the setting {name!r}")
        super().__setattr__(name, value)


@dataclass(eq=False, kw_only=True)
class KernelSettings(Settings):
    """What an estimator has if one kernel trains it."""

    method: str | None = setting(
        "cavi",
        'How to train: "cavi" is variational EM, "svi" is the same with an M-step after each '
        'minibatch, and "gibbs" samples.',
        one_of("cavi", "svi", "gibbs"),
    )
    batch_size: int | None = setting(
        None,
        'For "svi" and `partial_fit`, the documents in a minibatch. None is about a quarter of '
        "them, from 256 to 4,096.",
        whole_number(optional=True),
    )
    learning_rate: float | Callable[[Any], Any] | None = setting(
        None,
        'For "svi" and `partial_fit`, each minibatch\'s weight. It is a number, or an Optax '
        "schedule over the steps, which is not saved. None averages over 8,192 documents at first, "
        "and in the end over all of them.",
        rules.rate,
    )


@dataclass(eq=False)
class _ModelFirst:
    model: "Model" = setting(
        cast("Model", MISSING),
        "A NumPyro model, called as `model(batch, sizes, priors)`. It observes the site "
        '"regions", and may observe or read labels, tags and extras.',
        rules.model,
        unsaved=True,
    )


@dataclass(eq=False, kw_only=True)
class OwnSettings(KernelSettings, _ModelFirst):
    """The settings of `TopicModel`."""

    priors: Any = setting(
        None,
        "What the model and the kernel are given as their priors: a named tuple of numbers or "
        "arrays. If its field `visual` is a `Gaussian`, regions stay continuous.",
        unsaved=True,
    )
    kernel: "Callable[[Any], Kernel] | None" = setting(
        None,
        "A function that makes the model's `Kernel` from the priors. None derives the training "
        "code from the model; `treatments_` then says what it does with each site.",
        rules.function("from the priors to a Kernel", optional=True),
        unsaved=True,
    )
    summed_model: "Model | None" = setting(
        None,
        "The model with its assignments summed out, for `fit_nuts` and `fit_svi`. They need it "
        "only if a token depends on another token's assignment. It is not saved.",
        rules.function("of (batch, sizes, priors)", optional=True),
        unsaved=True,
    )
    learn_smoothing: bool = setting(
        False,
        "Learn α and every Dirichlet β. The kernel needs `topic_counts`, and the fields of a stock "
        "kernel. A derived kernel learns whichever priors the model draws.",
    )
    n_visual_words: int | None = setting(
        None,
        "Where regions are vectors, the size of the k-means codebook that turns them into words; "
        "0 keeps them continuous. None is 0 if the visual topics are `Gaussian`, and otherwise "
        "256, or 1,000 for OpponentSIFT.",
    )
    concentration: float | None = setting(
        None,
        "κ, the precision of a continuous region, as a unit vector, about its topic. None is 30 "
        "for `parts.emit`, and gives a likelihood of your own the vectors unchanged.",
    )
    method: str | None = setting(
        None,
        '"cavi" is variational EM, "svi" takes an M-step after each minibatch, "gibbs" samples, '
        'and "cvb0" is a fast heuristic for a model that is plain LDA or mmLDA. None runs a kernel '
        "of your own as it is. Otherwise it samples if the model has a hierarchy or no variational "
        'kernel, is "cvb0" where `LDA` would be, and is "cavi" for the rest.',
        one_of("cavi", "svi", "gibbs", "cvb0", optional=True),
    )
    n_chains: int = setting(
        2,
        "How many chains a derived sampler runs. Each makes `max_iter` passes, and keeps a draw "
        "from each pass of the second half.",
        whole_number(most=1024),
    )

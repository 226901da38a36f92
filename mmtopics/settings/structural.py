"""The settings of the structural topic model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mmtopics.errors import InputError
from mmtopics.settings.declaring import setting
from mmtopics.settings.general import MAX_TOPICS, KernelSettings
from mmtopics.settings.rules import one_of, whole_number

Seeds = Mapping[str, Sequence[str]] | Sequence[Sequence[str]] | str


def named_seeds(seeds: Seeds | None) -> dict[str, list[str]]:
    """Each seeded topic's words, by its name. One that has no name takes its first word."""
    pairs: list[tuple[Any, Any]]
    if isinstance(seeds, str):
        each = (part.rpartition(":") for part in seeds.split(";") if part.strip())
        pairs = [(name.strip(), words) for name, _, words in each]
    elif isinstance(seeds, Mapping):
        pairs = list(seeds.items())
    else:
        pairs = [("", own) for own in (seeds if isinstance(seeds, Collection) else [seeds])]
    found = {}
    for name, words in () if seeds is None else pairs:
        if isinstance(words, str) and (name or isinstance(seeds, str)):
            words = words.split(",") if "," in words else words.split()
        is_list = isinstance(words, list | tuple) and all(isinstance(own, str) for own in words)
        if not (is_list and isinstance(name, str) and (words := [w for w in words if w.strip()])):
            raise InputError(
                "seeds must give each topic a list of words, as in {'peace': ['peace', 'world']}, "
                f"not {seeds!r:.60}"
            )
        found[name or words[0].strip()] = [own.strip() for own in words]
    if seeds is not None and len(found) < len(pairs):
        raise InputError("two of the seeded topics have one name")
    return found


def _seeds(value: Any, name: str) -> None:
    named_seeds(value)


def _formula(value: Any, name: str) -> None:
    if not isinstance(value, str | None):
        raise InputError(f"{name} must be a formula, such as 'treated * party', not {value!r:.60}")


@dataclass(eq=False)
class StructuralSettings(KernelSettings):
    """The settings of `StructuralTopicModel`."""

    n_topics: int = setting(10, "K, the number of topics.", whole_number(2, MAX_TOPICS))
    _: KW_ONLY
    prevalence: str | None = setting(
        None,
        "A formula of the covariates that set the topics' shares, such as \"treated * party + "
        "bs(date, df=5)\". It names the corpus's extras. None uses no covariate.",
        _formula,
    )
    seeds: Mapping[str, Sequence[str]] | Sequence[Sequence[str]] | str | None = setting(
        None,
        'Words that name the first topics, as in "peace: peace world; law: law laws". It may also '
        "be a dict of each topic's name and its words, or a list of lists. The other topics are "
        "free.",
        _seeds,
        flag="--seed-words",
    )
    method: str | None = setting(
        "gibbs",
        '"gibbs" samples. "cavi" and "svi" are only variational, so '
        "they give no intervals, and their effects are too large.",
        one_of("cavi", "svi", "gibbs"),
    )
    n_chains: int = setting(
        2,
        "How many chains to run. Each makes `max_iter` passes, and keeps a draw from each pass of "
        "the second half.",
        whole_number(most=1024),
    )

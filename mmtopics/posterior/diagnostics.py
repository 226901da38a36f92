"""Whether chains have mixed, judged by quantities that relabelling the topics cannot change."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri
from scipy.stats import rankdata

from mmtopics.errors import listing
from mmtopics.inference.drivers.keeping import Kept
from mmtopics.models.batch import Sizes

# Each quantity is a few numbers for every draw, and is judged by the worst of them.
Quantity = Float[np.ndarray, "chains draws numbers"]

LIKELIHOOD = "log likelihood"
MOST_R_HAT, LEAST_EFFECTIVE = 1.05, 50
_LEAST_DRAWS, _MOST_NUMBERS = 4, 8
# The effective draws that a longer run aims at, and how many times as long it may be.
_AIMED_AT, _MOST_LONGER = 250, 6


def spaced(n_items: int) -> np.ndarray:
    """A few evenly spaced indices, with the first and the last."""
    return np.unique(np.linspace(0, n_items - 1, _MOST_NUMBERS).round().astype(int))


def of_sites(
    draws: Mapping[str, np.ndarray], roots: Collection[str] = (), vocabularies: Collection[int] = ()
) -> dict[str, Quantity]:
    """For each site, a few of its entries in order of size. For a scalar, that is itself.

    Args:
        draws: The sites that all documents share.
        roots: The Cholesky factors among them. Relabelling permutes only the entries of L Lᵀ.
        vocabularies: The sizes of last axes that are known to lie along words. How often a few
            common words share a topic then shows chains that group the words differently.
    """
    # A loop may draw `topic_0`, `topic_1` and so on, which relabelling exchanges.
    groups: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for name, own in draws.items():
        groups.setdefault((re.sub(r"\d+", "0", name), own.shape), []).append(name)
    found = {}
    for (_, shape), names in groups.items():
        if not np.prod(shape):
            continue
        words = None
        if len(shape) > 3 and shape[-1] in vocabularies:
            common = np.argsort(-draws[names[0]][0, 0].reshape(-1, shape[-1]).sum(0))[:100]
            words = common[spaced(len(common))]
        # One draw at a time, so as to copy no more than that.
        each = (np.stack([draws[name][at] for name in names]) for at in np.ndindex(shape[:2]))
        rows = [_symmetric(own, names[0] in roots, words) for own in each]
        found[", ".join(names)] = np.reshape(rows, (*shape[:2], -1))
    return found


def _symmetric(value: np.ndarray, is_root: bool, words: np.ndarray | None) -> np.ndarray:
    value = value @ value.swapaxes(-1, -2) if is_root else value
    ordered: np.ndarray = np.sort(value, axis=None)[spaced(value.size)]
    if words is None:
        return ordered
    table = value[..., words].reshape(-1, len(words))
    return np.append(ordered, (table.T @ table)[np.triu_indices(len(words), 1)])


def by_number(quantity: Quantity) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each number varies, then its split r-hat and effective draws, or NaN if it has none.

    Both are taken of the ranks' normal scores (Vehtari et al. 2021), since the small entries of a
    sparse topic span hundreds of orders of magnitude.
    """
    n_chains, n_draws, n_numbers = quantity.shape
    r_hat, effective = np.full((2, n_numbers), np.nan)
    if n_draws < _LEAST_DRAWS or not np.isfinite(quantity).all():
        return np.ones(n_numbers, bool), r_hat, effective
    rounding = (
        16 * np.finfo(np.result_type(quantity, np.float32)).eps * np.abs(quantity).max((0, 1))
    )
    if (varies := np.ptp(quantity, (0, 1)) > rounding).any():
        scores = _normal_scores(own := quantity[..., varies])
        # Distances from the median show chains that agree in place, but not in spread.
        folded = _normal_scores(np.abs(own - np.median(own, (0, 1))))
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat[varies] = np.fmax(*map(split_gelman_rubin, (scores, folded)))
            # NumPyro 0.21 gives NaN if one of the chains stands still.
            sizes = np.nan_to_num(effective_sample_size(scores), nan=1.0)
        # Draws that alternate can make the estimate huge, or negative.
        most = n_chains * n_draws * max(np.log10(n_chains * n_draws), 1)
        effective[varies] = np.where(sizes < 0, most, np.minimum(sizes, most))
    return varies, r_hat, effective


def judged(quantities: Mapping[str, Quantity]) -> tuple[dict[str, float], dict[str, float]]:
    """Each quantity's greatest r-hat and least effective draws. Constants are left out."""
    r_hat, effective = {}, {}
    for name, own in quantities.items():
        varies, ratios, sizes = by_number(own)
        if varies.any():
            r_hat[name], effective[name] = float(ratios[varies].max()), float(sizes[varies].min())
    # If nothing at all varies, the chains stood still.
    return r_hat or {LIKELIHOOD: np.nan}, effective or {LIKELIHOOD: np.nan}


def lies_along_words(draws: np.ndarray, sizes: Sizes) -> bool:
    """Whether a site has a column for each word, and those cannot be the topics."""
    vocabularies = {sizes.n_visual_words, sizes.n_labels, *sizes.n_tags}
    return draws.ndim > 3 and draws.shape[-1] in vocabularies - {
        sizes.n_topics,
        sizes.n_text_topics,
    }


def of_sweeps(kept: Kept, sizes: Sizes) -> dict[str, Quantity]:
    """What judges a Gibbs sampler, whose chains number their topics alike.

    Every entry of an effect or a spread counts. Topics have too many, so a few stand for them.
    """
    n_draws = kept.log_likelihood.shape[1]
    sites = {name: own for name, own in kept.sites.items() if own.shape[1] == n_draws and own.size}
    tables = {name: own for name, own in sites.items() if lies_along_words(own, sizes)}
    found = of_sites(tables, vocabularies={own.shape[-1] for own in tables.values()})
    found |= {n: own.reshape(*own.shape[:2], -1) for n, own in sites.items() if n not in tables}
    return {LIKELIHOOD: kept.log_likelihood[..., None]} | found


def how_many_more_sweeps(kept: Kept, sizes: Sizes, is_cheap: bool) -> int:
    """`how_much_longer` for a Gibbs sampler. Unless it is cheap, only effects and spreads count."""
    quantities = of_sweeps(kept, sizes)
    effects = [
        n for n in quantities if n in kept.sites and not lies_along_words(kept.sites[n], sizes)
    ]
    counted = [quantities[name] for name in (quantities if is_cheap else effects)]
    return how_much_longer(counted, is_cheap)


def how_much_longer(quantities: Iterable[Quantity], is_cheap: bool = False) -> int:
    """How many times as long the chains should be.

    It is 1 if they have mixed, or if steps are not cheap and the longest run could not be enough.
    """
    if not (each := [by_number(own) for own in quantities]):
        return 1
    varies, r_hat, effective = map(np.concatenate, zip(*each, strict=True))
    r_hat, effective = r_hat[varies], effective[varies]
    if not varies.any() or np.isnan(effective).any():
        return 1
    if r_hat.max() <= MOST_R_HAT and effective.min() >= LEAST_EFFECTIVE:
        return 1
    if not is_cheap and effective.min() * _MOST_LONGER < LEAST_EFFECTIVE:
        return 1
    return int(np.clip(np.ceil(_AIMED_AT / effective.min()), 2, _MOST_LONGER))


def _normal_scores(quantity: Quantity) -> Quantity:
    ranks = rankdata(quantity.reshape(-1, quantity.shape[-1]), axis=0)
    return np.reshape(ndtri(ranks / (len(ranks) + 1)), quantity.shape)


def worst(r_hat: Mapping[str, float], effective: Mapping[str, float]) -> str:
    """The greatest r-hat and the least effective draws, in words."""
    most, least = np.max(list(r_hat.values())), np.min(list(effective.values()))
    if np.isnan(most + least):
        return "r-hat and effective draws unknown"
    return f"r-hat up to {most:.2f}, at least {least:,.0f} effective draws"


def fault(r_hat: Mapping[str, float], effective: Mapping[str, float]) -> str | None:
    """Why the draws cannot be trusted, or None if these figures give no reason."""
    if unknown := [name for name in r_hat if np.isnan(r_hat[name] + effective[name])]:
        return (
            f"r-hat and effective draws are NaN for {listing(unknown)}, since the chains stood "
            f"still or have under {_LEAST_DRAWS} draws each, so nothing shows that they have mixed"
        )
    poor = [name for name in r_hat if r_hat[name] > MOST_R_HAT or effective[name] < LEAST_EFFECTIVE]
    figures = (
        f"{name!r} has r-hat {r_hat[name]:.2f} and {effective[name]:.0f} effective draws"
        for name in sorted(poor, key=r_hat.__getitem__, reverse=True)[:3]
    )
    wanted = f"r-hat should be at most {MOST_R_HAT}, with {LEAST_EFFECTIVE} effective draws or more"
    return f"the chains have not mixed: {', '.join(figures)} ({wanted})" if poor else None

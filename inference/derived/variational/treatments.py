"""Choosing how each site is updated, and refusing a model for which no choice is right."""

from collections.abc import Mapping
from itertools import accumulate
from math import prod
from typing import NamedTuple

from numpyro.distributions import biject_to, constraints

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import REGIONS, TAGS, Analysed, is_data
from mmtopics.inference.derived.analysis.structure import density_form
from mmtopics.inference.derived.families import family_of
from mmtopics.inference.derived.families.family import Exact
from mmtopics.inference.derived.reading.sites import SAMPLE_IT, Site, refuse
from mmtopics.inference.derived.reading.tracing import PRIME
from mmtopics.inference.derived.variational.groups import drawn_sites, groups_of
from mmtopics.inference.numerics.distributions import core_of

# Each number costs Newton's method a pass through the densities that read it.
_MOST_NEWTONIAN, _MOST_NEWTONIAN_IN_TOKENS = 512, 16
_WITHOUT_UNITS = constraints.simplex, constraints.corr_cholesky, constraints.corr_matrix


class Treatments(NamedTuple):
    """The names of the model's parameters, by how the M-step updates them."""

    # In closed form, each by its family.
    exact: Mapping[str, Exact]
    # By gradient steps.
    stepped: tuple[str, ...]
    # Those of the `stepped` that only priors read.
    hyperparameters: tuple[str, ...]
    # Those of the `stepped` that the tokens' densities read, such as topics on a logit scale.
    in_tokens: tuple[str, ...]
    # Those of the `stepped` that are small enough for Newton's method.
    newtonian: tuple[str, ...]

    @property
    def watched(self) -> tuple[str, ...]:
        """Those that must have stopped drifting. Topics need not, as the bound speaks for them."""
        known = *self.newtonian, *self.in_tokens
        return *self.newtonian, *(name for name in self.stepped if name not in known)


def choose(traced: Analysed) -> Treatments:
    """Give each parameter its update. Raise InputError if the model cannot be fitted rightly."""
    for site in traced.with_role("parameter", "local", "choice", "observed"):
        _require_separable(traced, site)
    parameters = traced.with_role("parameter")
    families = {site.name: family_of(traced, site) for site in parameters}
    exact = {name: own for name, own in families.items() if isinstance(own, Exact)}
    stepped = [site.name for site in parameters if site.name not in exact]
    for site in parameters:
        _require_mode(traced, site, site.name in exact and exact[site.name].integrates_out)
    likelihood = traced.with_role("choice", "observed")
    in_likelihood = density_form(traced, likelihood).reads
    hyperparameters = [name for name in stepped if name not in in_likelihood]
    by_tokens = density_form(traced, [s for s in likelihood if _is_by_token(traced, s)]).reads
    in_tokens = [name for name in stepped if name in by_tokens]
    newtonian = _smallest(traced, in_tokens, _MOST_NEWTONIAN_IN_TOKENS)
    newtonian += _smallest(traced, [n for n in stepped if n not in in_tokens], _MOST_NEWTONIAN)
    return Treatments(exact, *map(tuple, (stepped, hyperparameters, in_tokens, newtonian)))


def _is_by_token(traced: Analysed, site: Site) -> bool:
    """Whether the site has a term for each token, or for each word of a vocabulary."""
    is_words = site.role == "observed" and {REGIONS, TAGS} & structure.observed_data(traced, site)
    return bool(site.plate or is_words)


def _smallest(traced: Analysed, names: list[str], most: int) -> list[str]:
    """The smallest of these sites, with at most so many numbers in all.

    A simplex or a correlation matrix has no units to undo, so it is left out.
    """
    sizes = {}
    for site in map(traced.sites.__getitem__, names):
        support = traced.start({}).part(site, "support")
        if type(core_of(support)) not in map(type, _WITHOUT_UNITS):
            sizes[site.name] = prod(biject_to(support).inverse_shape(site.shape))
    ordered = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(map(sizes.__getitem__, ordered))
    return [name for name, total in zip(ordered, totals, strict=True) if total <= most]


def _require_separable(traced: Analysed, site: Site) -> None:
    """Tokens must be independent given their document, and share its topics."""
    reads = density_form(traced, [site]).reads
    for other in (traced.sites[name] for name in sorted(reads) if not is_data(name)):
        if other.role == "choice" and other.plate and other.plate != site.plate:
            if other.plate.rstrip(PRIME) == (site.plate or "").rstrip(PRIME):
                refuse(
                    site.name,
                    f"reads {other.name!r}, which was drawn when the plate "
                    f"{other.plate.rstrip(PRIME)!r} had other weights",
                    "enter it with the same weights, and leave tokens out with handlers.mask",
                )
            refuse(
                site.name,
                f"depends on the tokens' {other.name!r} together, as on their mean z̄, so they "
                "cannot be summed out one by one",
                SAMPLE_IT,
            )
    for name in sorted(traced.form(site, "topics").reads):
        if not is_data(name) and traced.sites[name].in_documents:
            way_on = (
                "stack the tables and choose a row with the index, or observe a dist.Categorical "
                "in parts.each"
            )
            refuse(site.name, f"has topics that depend on its document's {name!r}", way_on)


def _require_mode(traced: Analysed, site: Site, is_integrated_out: bool) -> None:
    if not is_integrated_out and (parents := sorted(traced.form(site, "spread").reads)):
        if parents[0] == site.name.removesuffix("_decentered") + "_centered":
            fault = "is a centring that LocScaleReparam would learn"
            refuse(parents[0], fault, "write LocScaleReparam(centered=0)")
        refuse(
            site.name,
            f"has a prior whose spread {parents[0]!r} is learned too, and point estimates of "
            "both would collapse to 0",
            SAMPLE_IT,
        )


def describe(traced: Analysed, chosen: Treatments) -> dict[str, str]:
    """Say in words what is done with each site of the model."""
    drawn = drawn_sites(traced, groups_of(traced))
    responses = structure.hidden_sites(traced, labels_too=False)

    def treatment(site: Site) -> str:
        if site.name in chosen.exact:
            return f"shared; {chosen.exact[site.name].update_name}"
        if site.role == "parameter":
            return "shared; gradient steps"
        if site.role == "local":
            update = "natural-gradient steps on draws" if site.name in drawn else "exact update"
            return f"for each document; {family_of(traced, site).q_name} q, {update}"
        if site.role == "choice":
            return f"for each {'token' if site.plate else 'document'}; summed out exactly"
        return "observed; a response" if site.name in responses else "observed"

    sites = traced.with_role("parameter", "local", "choice", "observed")
    return {site.name: treatment(site) for site in sites if site.kind != "implied"}

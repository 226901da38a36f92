"""Refusing a function that is no topic model, so that no back end could fit it."""

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed, is_data
from mmtopics.inference.derived.analysis.structure import density_form
from mmtopics.inference.derived.reading.sites import UNOBSERVED, Site, refuse


def require_topic_model(traced: Analysed) -> None:
    """Raise InputError unless the model observes documents that are independent of each other."""
    for site in traced.with_role("parameter", "local", "choice", "observed"):
        _require_no_chance(traced, site)
        _require_independent(traced, site)
    if not any(site.in_documents for site in traced.with_role("observed")):
        refuse("regions", "is missing", "observe it with parts.emit or parts.emit_from_mixture")


def _require_no_chance(traced: Analysed, site: Site) -> None:
    """A random number that is no site would be drawn once, and then taken for a constant."""
    if site.kind != "param" and traced.is_random(site, *structure.density_parts(site)):
        refuse(
            site.name,
            "depends on a random number that is no site, as from handlers.block or prng_key",
            "draw it with numpyro.sample where inference can see it, or give it a fixed value",
        )


def _require_independent(traced: Analysed, site: Site) -> None:
    """Documents must be independent given the parameters, and what is observed must be fixed."""
    reads = density_form(traced, [site]).reads - {site.name}
    latent = [traced.sites[name] for name in sorted(reads) if not is_data(name)]
    by_document = any(map(is_data, reads)) or any(other.in_documents for other in latent)
    if by_document and not site.in_documents:
        way_on = "put it inside `with parts.documents(batch)`"
        refuse(site.name, "is outside the plate of documents, but depends on them", way_on)
    for other in latent:
        if other.role == "missing":
            refuse(
                other.name.removesuffix(UNOBSERVED),
                f"has an obs_mask, and {site.name!r} computes with its missing values",
                "draw a latent site for those, and choose between the two with jnp.where",
            )
    for name in sorted(traced.form(site, "items", "weights", "value", "support").reads):
        if not is_data(name):
            refuse(site.name, f"has values or limits that depend on {name!r}", "fix them")

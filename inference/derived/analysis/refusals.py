"""Refusing a function that is no topic model, so that no back end could fit it."""

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import LABELS, REGIONS, Analysed, is_data
from mmtopics.inference.derived.analysis.fields import is_field_name
from mmtopics.inference.derived.analysis.structure import density_form
from mmtopics.inference.derived.reading.sites import SAMPLE_IT, UNOBSERVED, Site, refuse
from mmtopics.models.batch import Sizes

# What a back end's guards may find on real documents, each with the way on.
FAULTS = {
    "finite": (
        "has no finite density on the first documents",
        "look for a value outside its distribution's support, such as a class that is not "
        "numbered from 0, or for a covariate that needs rescaling",
    ),
    "weights": (
        "is in a parts.each whose weights are not the counts of its tokens",
        "give it the items' own weights, and weight the site with handlers.scale",
    ),
    "layout": (
        "has a density that changes with the other documents of a batch, with padding, or with "
        "merging equal tokens",
        "put tokens in parts.each, count them by their weights, and standardise covariates "
        "before they become extras",
    ),
    "tokens": (
        "depends on the choices of other tokens, so they cannot be summed out one by one",
        SAMPLE_IT,
    ),
}


def require_topic_model(traced: Analysed) -> None:
    """Raise InputError unless the model observes documents that are independent of each other."""
    for site in traced.with_role("parameter", "local", "choice", "observed"):
        _require_no_chance(traced, site)
        _require_independent(traced, site)
        _require_gradients(traced, site)
        if site.role == "parameter" and not is_field_name(site.name):
            way_on = 'give it a name that a variable may have, and give handlers.scope divider="_"'
            refuse(site.name, "cannot be a field of params_", way_on)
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
            way_on = "fix them; for a switch, choose its parameters with jnp.where, and not a mask"
            refuse(site.name, f"has values or limits that depend on {name!r}", way_on)


def _require_gradients(traced: Analysed, site: Site) -> None:
    form = density_form(traced, [site])
    for name in sorted(form.reads - form.smooth):
        if not is_data(name) and traced.sites[name].role != "choice":
            refuse(
                site.name,
                f"depends on {name!r} only through a step, such as a comparison or an argmax, "
                "which has no gradient",
                "use a smooth function, or a choice drawn with parts.assign",
            )


def require_whole_vocabularies(traced: Analysed, sizes: Sizes) -> None:
    """JAX would read a word that lies beyond a table as the table's last."""
    for field, name, n_words in (
        (REGIONS, "regions", sizes.n_visual_words),
        (LABELS, "labels", sizes.n_labels),
    ):
        site = traced.sites.get(name)
        is_plain = site and "topics" in site.parts and field in traced.form(site, "items").copies
        if site and is_plain and (width := traced.shape(site, "topics")[-1]) < n_words:
            fault = f"is emitted from topics of {width:,} columns, and the corpus has {n_words:,}"
            refuse(name, fault, "give draw_topics that modality's size")
        is_dense = site and site.is_count and "weights" not in site.parts
        if site and is_dense and (width := traced.shape(site, "value")[-1]) < n_words:
            fault = f"counts {width:,} words, and the corpus has {n_words:,}"
            refuse(name, fault, "give its rates that modality's size")

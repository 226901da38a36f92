"""The settings of M3LDAPlus."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmtopics.settings import rules
from mmtopics.settings.declaring import setting
from mmtopics.settings.stock import M3LDAPriors

# Where one of these is None, training chooses it.
CHOSEN = "concentration", "topic_strength", "classifier_strength", "tag_weight"


@dataclass(eq=False, kw_only=True)
class PlusSettings(M3LDAPriors):
    """Those of M3LDA that M3LDAPlus does not decide by itself."""

    concentration: float | None = setting(
        None,
        "κ, the precision of a continuous region, as a unit vector, about its label. None trains "
        "with 30, and chooses one for labelling regions.",
    )
    topic_strength: float | None = setting(
        None,
        "η: the weight of the label topics in labelling regions and tags. None chooses it.",
    )
    classifier_strength: float | None = setting(
        None,
        "The weight of a picture's own scores in labelling its regions and tags. None chooses it.",
    )
    tag_weight: float | Mapping[str, float] | None = setting(
        None,
        "λ, the tags' share of a document's weight, or a dict with a share for each modality. None "
        "trains with all tokens alike, and chooses one for labelling regions and tags.",
    )
    n_background: int | None = setting(
        None,
        "The M3LDA's background components, for what no label names. Such a region's label is "
        '"". 0 gives every region a label, and None decides from the data.',
        rules.whole_number(0, 1000, optional=True),
    )

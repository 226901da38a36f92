"""An analysed model with a treatment for each of its sites."""

from collections.abc import Callable
from typing import Any

from mmtopics.inference.derived.analysis.analysed import AnalysedModel
from mmtopics.inference.derived.analysis.refusals import require_topic_model
from mmtopics.inference.derived.variational import treatments
from mmtopics.inference.derived.variational.parameters import Parameters
from mmtopics.models.batch import Batch


class Derivation(AnalysedModel):
    """A model that variational EM can fit. Any other raises InputError."""

    def __init__(self, model: Callable[[Batch], Any], example: Batch) -> None:
        super().__init__(model, example)
        require_topic_model(self.on())
        self.treatments = treatments.choose(self.on())

    @property
    def parameters(self) -> Parameters:
        """The sites that all documents share."""
        return Parameters(self.on(), self.treatments)

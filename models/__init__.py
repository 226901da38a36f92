"""The four generative processes, as NumPyro models.

Each module has `model` (explicit assignments), `summed_model` (assignments summed out),
`Priors` and `Params`. `structural` is a fifth, whose kernels are derived. A model
is called as `model(batch, sizes, priors)`.
"""

from mmtopics.models import clda, m3lda, mmlda, parts, structural, trmmlda
from mmtopics.models.batch import Bags, Batch, Sizes, Vectors, Words, pad
from mmtopics.models.parts import Gaussian
from mmtopics.models.simulation import Simulation, score, simulate

__all__ = [
    "Bags",
    "Batch",
    "Gaussian",
    "Simulation",
    "Sizes",
    "Vectors",
    "Words",
    "clda",
    "m3lda",
    "mmlda",
    "pad",
    "parts",
    "score",
    "simulate",
    "structural",
    "trmmlda",
]

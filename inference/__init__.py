"""Hand-derived kernels on one protocol, and the drivers that run them."""

from mmtopics.inference.checkpoint import Checkpoint
from mmtopics.inference.exposure import Conditional, Sampler, Update, Variational
from mmtopics.inference.kernel import Info, Kernel, Prediction
from mmtopics.inference.prediction import predict
from mmtopics.inference.stochastic import fit_stochastic
from mmtopics.inference.training import Fit, fit

__all__ = [
    "Checkpoint",
    "Conditional",
    "Fit",
    "Info",
    "Kernel",
    "Prediction",
    "Sampler",
    "Update",
    "Variational",
    "fit",
    "fit_stochastic",
    "predict",
]

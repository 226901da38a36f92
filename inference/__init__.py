"""Hand-derived kernels on one protocol, and the drivers that run them."""

from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.inference.drivers.prediction import predict
from mmtopics.inference.drivers.stochastic import fit_stochastic
from mmtopics.inference.drivers.training import Fit, fit
from mmtopics.inference.protocol import (
    Conditional,
    Info,
    Kernel,
    Prediction,
    Sampler,
    Update,
    Variational,
)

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

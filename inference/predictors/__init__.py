"""Predictions that several kernels share, whichever of them trained the model."""

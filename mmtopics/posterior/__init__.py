"""Draws from a posterior: their diagnostics, predictions and export."""

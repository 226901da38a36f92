"""Applying a saved model to a collection of files: scores that are kept, search, and sidecars."""

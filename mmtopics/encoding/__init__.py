"""Putting a corpus into a model's own terms: vocabularies, codebooks and projections."""

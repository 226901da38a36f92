"""Readers of photo folders, and of the files in which labelling tools list pictures."""

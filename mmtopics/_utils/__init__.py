"""Plumbing: files, memory, caches and progress."""

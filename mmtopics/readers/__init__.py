"""Readers of text, tables and files of counts."""

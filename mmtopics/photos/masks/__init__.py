"""Masks, which give each pixel a label: their files, making them, and scoring them."""

"""Array operations, special functions and random draws, tuned for speed."""

"""A fitted model's file, and what tells one model or run from another."""

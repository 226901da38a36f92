"""M3LDAPlus, the default model for photographs. docs/photographs.md describes its parts."""

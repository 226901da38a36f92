"""The review page: one HTML file, in which a person accepts or rejects suggestions."""

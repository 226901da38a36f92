"""From a path to a corpus: this joins the readers in `io` to the extractors in `features`."""

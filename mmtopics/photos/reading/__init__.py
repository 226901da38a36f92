"""From a path to a corpus of pictures: this joins `datasets` to `features`."""

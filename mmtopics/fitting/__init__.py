"""From a `Spec` and a corpus to what is `Fitted`: at once, or a part at a time."""

"""A Griffe extension. An estimator's docstring gets its settings only when it is imported."""

import griffe


class FillSettings(griffe.Extension):
    """Read such a docstring from the class itself, and not from its source."""

    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        """Griffe calls this for each class, once its package is loaded."""
        if cls.docstring and "{settings}" in cls.docstring.value:
            cls.docstring.value = griffe.dynamic_import(cls.path).__doc__

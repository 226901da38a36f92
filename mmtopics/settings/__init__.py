"""Each setting, declared once, with its default, its meaning and the values that it takes.

The constructors, their docstrings, the checks and the command's flags all follow from here. Nothing
heavy is imported, so that `mmtopics --help` is instant.
"""

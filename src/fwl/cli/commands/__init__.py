"""A file per command. Each has a function `command`, whose docstring is its help."""

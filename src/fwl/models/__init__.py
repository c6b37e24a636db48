"""A file per model: a straight line from the arguments to a record of all that is known."""

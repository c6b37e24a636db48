"""The public functions and what they return. They check arguments and call the layers beneath."""

"""Files as people save them, to columns. Importing this package loads neither pyarrow nor pandas."""

from fwl.data.read.columns import read_columns, read_names, read_verbatim
from fwl.data.read.file import File, PathLike, as_file
from fwl.data.read.patterns import choose_columns
from fwl.data.read.times import parse_times

__all__ = [
    "File",
    "PathLike",
    "as_file",
    "choose_columns",
    "parse_times",
    "read_columns",
    "read_names",
    "read_verbatim",
]

"""Files as people save them, in and out. Importing this package loads neither pyarrow nor pandas."""

from fwl.data.files.atomic import atomic_path, check_writable
from fwl.data.files.file import File, PathLike, as_file
from fwl.data.files.read import read_columns, read_names, read_verbatim
from fwl.data.files.times import parse_times
from fwl.data.files.write import check_table_path, write_table

__all__ = [
    "File",
    "PathLike",
    "as_file",
    "atomic_path",
    "check_table_path",
    "check_writable",
    "parse_times",
    "read_columns",
    "read_names",
    "read_verbatim",
    "write_table",
]

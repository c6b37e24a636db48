"""Tables and pictures to files, whole or not at all. Importing this package loads neither pyarrow nor pandas."""

from fwl.data.write.atomic import atomic_path, check_writable
from fwl.data.write.beside import write_beside
from fwl.data.write.table import check_table_paths, write_table

__all__ = ["atomic_path", "check_table_paths", "check_writable", "write_beside", "write_table"]

import pytest

from fwl.data.read import File, read_columns


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def column(save):
    """Read the cells of column `v`, saved beside a row number."""

    def column(cells, role, separator=",", **options):
        lines = [f"n{separator}v", *(f"{n}{separator}{cell}" for n, cell in enumerate(cells))]
        return read_columns(File(save("\n".join(lines) + "\n"), **options), {"v": role})["v"].to_pylist()

    return column

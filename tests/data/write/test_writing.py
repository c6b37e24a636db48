"""Output is whole or absent, and keeps what it was given."""

import csv
import os
import subprocess
import sys
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from fwl.data.needs import Role
from fwl.data.read import File, read_columns, read_verbatim
from fwl.data.write import atomic_path, check_writable, write_table
from fwl.errors import FwlError

TABLE = pa.table({"id": ["01", 'a,"b"\nc', None, "NA"], "y": [-1.5, None, 1e-30, 0.1], "t": [date(2024, 1, 31)] * 4})
NEEDS = {"id": Role.ID, "y": Role.NUMBER, "t": Role.TIME}
NAMES = ["a.csv", "a.tsv", "a.csv.gz", "a.tsv.zst", "a.csv.bz2", "a.parquet", "a.arrow", "a.xlsx"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def copy_with_column(source, target):
    table = read_verbatim(source, {})
    write_table([table.append_column("new", pa.array([-0.5] * len(table)))], target, like=File(source))
    return target


@pytest.mark.parametrize("name", NAMES)
def test_batches_round_trip(tmp_path, name):
    write_table([TABLE[:0], TABLE[:1], TABLE[1:]], tmp_path / name)
    assert read_columns(File(tmp_path / name, na="id" if "xlsx" in name else None), NEEDS) == TABLE
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.arrow"])
def test_batches_with_their_own_dictionaries(tmp_path, name):
    write_table([pa.table({"g": pa.array([g]).dictionary_encode()}) for g in "ab"], tmp_path / name)
    assert read_columns(tmp_path / name, {"g": Role.ID})["g"].to_pylist() == ["a", "b"]


def test_other_columns_stay_as_typed(tmp_path, save):
    source = save('id;price; note\n007;1.234,50;"a;b"\n08;-0,10;NA\n')
    written = copy_with_column(source, tmp_path / "out.csv").read_text()
    assert written == 'id;price;note;new\n007;1.234,50;"a;b";-0,5\n08;-0,10;NA;-0,5\n'


@pytest.mark.parametrize("cells, ids", [(['"US"', "NA"], ["US", None]), (['"US"', '"NA"'], ["US", "NA"])])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_what_quotes_said_of_na_survives(tmp_path, save, cells, ids, name):
    target = copy_with_column(save(f"g,y\n{cells[0]},1\n{cells[1]},2\n"), tmp_path / name)
    assert read_columns(target, {"g": Role.ID})["g"].to_pylist() == ids


def test_numbers_from_a_csv_are_numbers_in_parquet(tmp_path, save):
    target = copy_with_column(save("id,n,y,z\n01,1,0.50,1e-5\n2,NA,2,.25\n"), tmp_path / "out.parquet")
    assert pq.read_table(target).to_pydict() == {
        "id": ["01", "2"],
        "n": [1, None],
        "y": [0.5, 2],
        "z": [1e-5, 0.25],
        "new": [-0.5, -0.5],
    }


FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "=\nA1"]
HARMLESS = ["-1.5", "-1,5", "+3", "-1e-5", "-5%", "-", "a=b"]


def test_formulas_stay_text_in_csv(tmp_path):
    write_table([pa.table({"=head": FORMULAS + HARMLESS})], path := tmp_path / "a.csv")
    with path.open(newline="") as text:
        assert [row[0] for row in csv.reader(text)] == ["'" + cell for cell in ["=head", *FORMULAS]] + HARMLESS


def test_formulas_and_long_ids_stay_text_in_a_workbook(tmp_path):
    write_table([pa.table({"=head": ["=1+1"], "id": [2**60], "y": [-1.5]})], path := tmp_path / "a.xlsx")
    cells = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells == [["=head", "id", "y"], ["=1+1", str(2**60), -1.5]]


@pytest.mark.parametrize(
    "name, values, message",
    [("a.xlsx", ["x" * 40_000], "does not fit"), ("a.csv", [[1]], "fits no cell"), ("a.dta", [1], "End it in")],
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, name, values, message):
    with pytest.raises(FwlError, match=message):
        write_table([pa.table({"v": values})], tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.fixture(params=["unnamed file", "hidden file"])
def mechanism(request, monkeypatch):
    if request.param == "hidden file":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def test_an_existing_file_is_replaced_only_by_force_and_success(tmp_path, save, mechanism):
    path = save("old", "a.html")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with pytest.raises(FwlError, match=r"already exists.*--force"), atomic_path(path, False):
        pass
    with pytest.raises(KeyboardInterrupt), atomic_path(path, True) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with atomic_path(path, True) as scratch:
        assert scratch.suffix == ".html"
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode, os.listdir(tmp_path)) == ("new", mode, ["a.html"])


def test_a_file_that_appears_meanwhile_is_kept(tmp_path, mechanism):
    with pytest.raises(FwlError, match="already exists"), atomic_path(path := tmp_path / "a.txt", False) as scratch:
        scratch.write_text("ours")
        path.write_text("theirs")
    assert (path.read_text(), os.listdir(tmp_path)) == ("theirs", ["a.txt"])


def test_bad_targets_are_refused_early(tmp_path):
    with pytest.raises(FwlError, match="no folder"):
        check_writable(tmp_path / "absent" / "a.csv", False)
    with pytest.raises(FwlError, match="is a folder"):
        check_writable(tmp_path, True)


WRITER = """
import os, resource, signal, sys
import numpy as np, pyarrow as pa
from fwl.data.write import write_table
from fwl.errors import FwlError

def batches():
    for _ in range(2):
        yield pa.table({"y": pa.Array.from_buffers(pa.float64(), 9000, [None, pa.py_buffer(np.random.rand(9000))])})
    if sys.argv[1] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    write_table(batches(), sys.argv[2], force=True)
except FwlError as error:
    sys.exit(str(error))
"""


@posix_only
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.arrow", "a.xlsx"])
@pytest.mark.parametrize("accident", ["full", "kill"])
def test_a_full_disk_or_a_kill_leaves_the_old_file(tmp_path, save, name, accident):
    path = save("old", f"out/{name}")
    command = [sys.executable, "-B", "-c", WRITER, accident, path]
    run = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TMPDIR": str(tmp_path)})
    if accident == "full":
        assert run.stderr == f"Cannot write '{path}': File too large. Nothing was changed.\n"
    else:
        assert run.returncode == -9
    assert path.read_text() == "old"
    if accident == "full" or sys.platform == "linux":
        assert os.listdir(path.parent) == [name]


def test_only_doubles_that_repeat_are_written_with_a_dictionary(tmp_path):
    values = np.random.default_rng(0).normal(size=100_000)
    table = pa.table({"distinct": values, "repeated": np.tile(values[:5000], 20)})
    write_table([table], tmp_path / "a.parquet")
    group = pq.read_metadata(tmp_path / "a.parquet").row_group(0)
    assert [group.column(c).has_dictionary_page for c in range(2)] == [False, True]
    assert pq.read_table(tmp_path / "a.parquet").equals(table)

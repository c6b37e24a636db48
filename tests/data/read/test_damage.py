"""Damaged and extreme input is read rightly or refused, and never crashes the process."""

import csv
import os
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from checks import assert_same_fit
from python_calamine import CalamineWorkbook

import fwl
from fwl.data.ids import factorize
from fwl.data.needs import Role
from fwl.data.read import read_columns, read_verbatim
from fwl.data.write import write_table

CODES = (np.arange(60) % 20).astype("int8")


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["y", "x"])


def overwrite(path, found, offset, byte):
    data = bytearray(path.read_bytes())
    data[data.index(found) + offset] = byte
    path.write_bytes(data)


@pytest.mark.parametrize("part", ["code", "offset"])
def test_a_changed_byte_in_a_feather_file(part, frame, tmp_path):
    ids = pa.array([f"{code:02}" for code in CODES], pa.string())
    table = pa.Table.from_pandas(frame).append_column("g", ids.dictionary_encode() if part == "code" else ids)
    with pa.ipc.new_file(path := tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    overwrite(path, (np.arange(20, dtype="<i4") * (1 if part == "code" else 2)).tobytes(), 23, 64)
    with pytest.raises(fwl.FwlError, match="damaged"):
        fwl.regress("y ~ x | g", path)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("part", ["text", "checksum"])
def test_a_changed_byte_in_a_parquet_file(part, stream, frame, tmp_path):
    frame["g"] = [f"firm {code}" for code in CODES]
    frame.to_parquet(path := tmp_path / "a.parquet", compression=None, write_page_checksum=part == "checksum")
    overwrite(path, b"firm 13", 0, 0xFF if part == "text" else ord("F"))
    with pytest.raises(fwl.FwlError, match="damaged"):
        fwl.regress("y ~ x | g", fwl.File(path, stream=stream))


@pytest.mark.parametrize("stream", [False, True])
def test_any_changed_byte_in_a_parquet_footer(stream, tmp_path):
    """Asking Arrow about some damaged columns aborts the process."""
    table = pa.table({"y": [1.0, 2, 4, 3], "g": list("aabb")})
    pq.write_table(table, path := tmp_path / "a.parquet", store_schema=False)
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 2]) + whole[position + 1 :])
        try:
            fwl.regress("y ~ C(g)", fwl.File(path, stream=stream))
        except fwl.FwlError:
            refused += 1
    assert refused > 50


def test_a_compressed_buffer_that_claims_to_be_huge(frame, tmp_path):
    frame.to_feather(path := tmp_path / "a.feather", compression="lz4")
    overwrite(path, (8 * len(frame)).to_bytes(8, "little") + b"\x04\x22\x4d\x18", 7, 1)
    with pytest.raises(fwl.FwlError, match="damaged"):
        fwl.regress("y ~ x", path)


def test_a_damaged_type_in_a_column_that_is_only_written(frame, tmp_path):
    frame.assign(p=pd.period_range("2020", periods=60, freq="D")).to_feather(path := tmp_path / "a.feather")
    path.write_bytes(path.read_bytes().replace(b'"freq": "D"', b'"freq": "E"'))
    with pytest.raises(fwl.FwlError, match="damaged in the type of 'p'"):
        write_table([read_verbatim(path, {})], tmp_path / "out.csv")


def test_a_date_beyond_the_calendar(frame):
    days = pa.array(CODES % 2 * np.int32(2**31 - 1), pa.int32()).cast(pa.date32())
    with pytest.raises(fwl.FwlError, match="outside the years"):
        fwl.regress("y ~ C(t)", pa.Table.from_pandas(frame).append_column("t", days))


def test_a_long_run_of_digits_does_not_stall_the_search_for_the_header(save):
    path = save("note,y\n" + "1" * 500_000 + "z,2\n")
    assert read_columns(path, {"y": Role.NUMBER})["y"].to_pylist() == [2]


def test_frames_with_codes_that_stand_for_nothing(frame):
    names = list("abc")
    arrow = pa.DictionaryArray.from_arrays(CODES, names, safe=False)
    for ids in (
        arrow,
        pa.chunked_array([arrow[:9], arrow[9:]]),
        pd.Categorical.from_codes(CODES, names, validate=False),
    ):
        with pytest.raises(fwl.FwlError, match="'g' is damaged"):
            fwl.regress("y ~ x | g", {"y": frame.y.to_numpy(), "x": frame.x.to_numpy(), "g": ids})


@pytest.mark.parametrize("written", [10**9, -5])
def test_an_id_that_is_written_to_while_it_is_coded(written):
    class Edited(np.ndarray):
        def max(self):
            highest = np.asarray(self).max()
            if self.dtype.kind == "i":
                values[-1] = written
            return highest

    values = np.arange(9) + 2**40
    with pytest.raises(fwl.FwlError, match="changed while it was being read"):
        factorize(values.view(Edited))
    for dtype in (np.int32, np.int64):  # small numbers are copied before their range is taken
        values = np.arange(9, dtype=dtype)
        ids = factorize(values.view(Edited))
        assert list(ids.labels[0][ids.codes]) == list(range(9))


@pytest.mark.parametrize("dtype", [">f8", ">i4", "longdouble"])
def test_masked_arrays_in_any_byte_order(dtype, frame):
    frame["x"] = (frame.x * 10).round()
    masked = {"y": frame.y.to_numpy(), "x": np.ma.array(frame.x.to_numpy(dtype), mask=CODES == 3)}
    masked["g"] = np.ma.array(np.array(["a", "b"] * 30), mask=CODES == 4)
    expected = fwl.regress("y ~ x | g", frame.assign(g=["a", "b"] * 30)[(CODES != 3) & (CODES != 4)])
    assert_same_fit(fwl.regress("y ~ x | g", masked), expected)


@pytest.mark.parametrize("field", ["q" * 10**7, '"' + "q\n" * 10**5 + '"'], ids=["10 MB", "many lines"])
def test_a_long_field(field, save):
    path = save("y,note\n" + "".join(f"{row},{field if row == 7 else 'a'}\n" for row in range(20)))
    assert read_columns(path, {"y": Role.NUMBER})["y"].to_pylist() == list(range(20))


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_from_a_sheets_table(cell, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        for name in ("Stray", "Formatted"):
            book.add_worksheet(name).write_column(0, 0, ["y", 1, 2])
        book.get_worksheet_by_name("Stray").write(cell, " ")
        book.get_worksheet_by_name("Formatted").write_blank(cell, None, book.add_format({"bold": True}))
    with pytest.raises(fwl.FwlError, match=f"'Stray'.*row 1,048,576 and column {cell[:-7]}"):
        read_columns(path, {"y": Role.NUMBER})
    assert len(read_columns(fwl.File(path, sheet="Formatted"), {"y": Role.NUMBER})) == 2


@pytest.mark.parametrize("scale", [0, 9])
def test_long_decimal_ids_are_text_in_a_workbook(scale, tmp_path):
    ids = pa.array([Decimal(10**17 + 1), Decimal(5)], pa.decimal128(38, scale))
    write_table([pa.table({"id": ids})], path := tmp_path / "a.xlsx")
    cells = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells == [["id"], [str(10**17 + 1)], [5]]


TERMINATED = """
import os, signal, sys
import pyarrow.parquet as pq
from fwl.data.write import write_table

def batches():
    yield pq.ParquetFile(sys.argv[1]).read()
    signal.raise_signal(signal.SIGTERM)

vars(os).pop("O_TMPFILE", None)
write_table(batches(), sys.argv[2])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["out.xlsx", "out.csv"])
def test_termination_leaves_no_rows_behind(name, tmp_path):
    pq.write_table(pa.table({"y": [1.5]}), path := tmp_path / "a.parquet")
    command = [sys.executable, "-c", TERMINATED, path, tmp_path / name]
    done = subprocess.run(command, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert (done.returncode, os.listdir(tmp_path)) == (-signal.SIGTERM, ["a.parquet"])


def test_the_programs_own_csv_limit_is_left_alone(save):
    before = csv.field_size_limit(1000)
    try:
        assert read_verbatim(save(f"y,note\n1,{'q' * 200_000}\n"), {})["note"].to_pylist() == ["q" * 200_000]
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)

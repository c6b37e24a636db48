"""Parquet, Arrow, Stata, Excel, folders and globs."""

import io
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from checks import assert_same_fit

import fwl
from fwl.data.needs import Role
from fwl.data.read import File, read_columns, read_names, read_verbatim
from fwl.errors import FwlError

TABLE = pa.table({"Firm": ["01", "001", None], "other": [1, 2, 3], "y": [0.1 + 0.2, None, 1e-20]})
NEEDS = {"y": Role.NUMBER, "firm": Role.ID}
VALUES = {"y": [0.1 + 0.2, None, 1e-20], "firm": ["01", "001", None]}


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


WRITERS = {
    "a.parquet": pq.write_table,
    "a.feather": pyarrow.feather.write_feather,
    "a.arrows": write_stream,
    "a.dta": lambda table, path: table.to_pandas().to_stata(path, write_index=False, version=118),
}


@pytest.mark.parametrize("name", WRITERS)
def test_typed_files(tmp_path, monkeypatch, name):
    WRITERS[name](TABLE, path := tmp_path / name)
    assert read_columns(path, NEEDS).to_pydict() == VALUES
    assert read_columns(path, {}).shape == (3, 0)
    assert read_verbatim(path, NEEDS).to_pydict() == TABLE.to_pydict()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read_columns("-", NEEDS).to_pydict() == VALUES


@pytest.mark.parametrize("name", [*WRITERS, "a.xlsx"])
@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, share):
    table = pa.concat_tables([TABLE] * 300).combine_chunks()
    WRITERS.get(name, lambda table, path: table.to_pandas().to_excel(path))(table, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FwlError, match="cut short"):
        read_columns(path, NEEDS)


def test_stata_labels_are_their_numbers(tmp_path):
    frame = pd.DataFrame({"union": [0, 1]})
    frame.to_stata(path := tmp_path / "a.dta", value_labels={"union": {0: "no", 1: "yes"}})
    assert read_columns(path, {"union": Role.TERM})["union"].to_pylist() == [0, 1]


def test_text_dates_in_a_typed_file_follow_the_option(tmp_path):
    days = pd.to_datetime([date(2024, month, day) for month in range(1, 7) for day in range(1, 7)])
    frame = pd.DataFrame({"t": days, "x": np.sin(np.arange(36) / 3), "y": np.cos(np.arange(36) / 4)})
    frame.assign(t=days.strftime("%d/%m/%Y")).to_parquet(path := tmp_path / "a.parquet")
    fits = [fwl.regress("y ~ x", data, vcov=fwl.NeweyWest("t", lags=2)) for data in (File(path, dayfirst=True), frame)]
    assert_same_fit(*fits)


def test_a_sheet_with_a_title_and_mixed_cells(tmp_path):
    rows = [
        ["Report"],
        [],
        ["Firm ", "Y", "t"],
        ["01", 1.234, date(2024, 2, 1)],
        [],
        [7, "NA", datetime(2024, 1, 2, 9)],
    ]
    path = write_workbook(tmp_path / "a.xlsx", data=[*rows, ["a", 1.23456789012345e-11, None]], empty=[])
    assert read_columns(path, {**NEEDS, "t": Role.TIME}).to_pydict() == {
        "y": [1.234, None, 1.23456789012345e-11],
        "firm": ["01", "7", "a"],
        "t": [datetime(2024, 2, 1), datetime(2024, 1, 2, 9), None],
    }
    assert read_verbatim(path, NEEDS)["t"].to_pylist() == [datetime(2024, 2, 1), datetime(2024, 1, 2, 9), None]
    with pytest.raises(FwlError, match="'a' in row 7"):
        read_columns(path, {"firm": Role.NUMBER})


def test_a_numeric_cell_is_never_ambiguous(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["y", "note"], [1.234, "0,5"], [2.345, "1,5"]])
    for decimal in (None, ".", ","):
        assert read_columns(File(path, decimal=decimal), {"y": Role.NUMBER})["y"].to_pylist() == [1.234, 2.345]


def test_several_sheets_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Old=[["y"], [1]], New=[["y"], [2]])
    with pytest.raises(FwlError, match=r"'Old', 'New'.*--sheet Old"):
        read_names(path, {})
    for sheet in ("new", 2, "2"):
        assert read_columns(File(path, sheet=sheet), {"y": Role.NUMBER})["y"].to_pylist() == [2]
    with pytest.raises(FwlError, match="Did you mean 'New'"):
        read_names(File(path, sheet="Nev"), {})


def test_notes_beside_the_data_need_no_choice(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["y", "the outcome"]], Data=[["x", "y"], [1, 2]])
    assert read_names(path, {}) == ["x", "y"]
    assert read_columns(path, {"y": Role.NUMBER})["y"].to_pylist() == [2]


def test_a_partitioned_folder(tmp_path, save):
    table = pa.table({"year": [2020, 2021, None], "code": ["01", "a/b", "1"], "y": [1.0, 2.0, 3.0]})
    pq.write_to_dataset(table, folder := tmp_path / "[set]", partition_cols=["year", "code"])
    for name in ("_SUCCESS", ".a.parquet", "_temporary/b.parquet", "README.txt", "notes.md"):
        save("", f"[set]/{name}")
    needs = {"year": Role.ID, "code": Role.ID, "y": Role.NUMBER}
    for path in (folder, folder / "**" / "*.parquet", folder / "year=*"):
        assert File(path).format == "parquet"
        assert read_names(path, {}) == ["y", "year", "code"]
        assert read_columns(path, needs) == table
        assert read_verbatim(path, needs).select(list(needs)) == table


def test_text_files_are_parsed_as_one(tmp_path, save):
    save("firm,y\n1,1\n", "a.csv")
    save("Y;Firm\n2,5;01\n", "b.csv")
    assert read_columns(tmp_path, NEEDS).to_pydict() == {"y": [1, 2.5], "firm": ["1", "01"]}
    save("firm,y\n1,oops\n", "c.csv")
    with pytest.raises(FwlError, match=r"'oops' in row 2 of .*c\.csv"):
        read_columns(tmp_path / "*.csv", NEEDS)
    save("firm,z\n1,1\n", "c.csv")
    with pytest.raises(FwlError, match=r"c\.csv' has no column 'y'"):
        read_columns(tmp_path, NEEDS)


def test_files_that_disagree_are_refused(tmp_path, save):
    pq.write_table(pa.table({"y": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [1.5]}), tmp_path / "b.parquet")
    assert read_columns(tmp_path, {"y": Role.NUMBER})["y"].to_pylist() == [1, 1.5]
    pq.write_table(pa.table({"y": ["x"]}), tmp_path / "c.parquet")
    with pytest.raises(FwlError, match="disagree"):
        read_columns(tmp_path, {"y": Role.NUMBER})
    save("y\n1\n")
    with pytest.raises(FwlError, match="mixes the formats"):
        read_columns(tmp_path, {"y": Role.NUMBER})


@pytest.mark.parametrize("name, message", [("a.csv", "no file or folder"), ("*.csv", "that matches"), ("", "file in")])
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(FwlError, match=message):
        File(tmp_path / name).paths()


@pytest.mark.parametrize("options", [{"decimal": ";"}, {"na": "yes"}, {"sep": ";;"}, {"encoding": "klingon"}])
def test_bad_options(options):
    with pytest.raises(FwlError, match=next(iter(options))):
        File("a.csv", **options)

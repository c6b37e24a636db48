"""What lies around a table: notes, further tables, and word of numbers that mean missing."""

import csv
import gzip

import pandas as pd
import pytest
import xlsxwriter

import fwl
from fwl.cli import main
from fwl.data.needs import Role
from fwl.data.read import File, read_columns, read_verbatim
from fwl.errors import FwlError

RETURNS = """Portfolio returns, in percent, made up for a test.
Missing data are shown as -99.99 or -999.

  Weighted by value -- Monthly
,Food ,Steel
200101,   1.50,  -0.25
200102, -99.99,   2.00
200103,   0.75,   -999

  Weighted equally -- Monthly
,Food ,Steel
200101,   3.00,   4.00

  Yearly
,Food ,Steel,Coal
  2001,   9.00,   8.00,   7.00

Copyright 2002 Nobody
"""
NEEDS = {"Food": Role.NUMBER, "Steel": Role.TERM}


@pytest.fixture(params=["csv", "padded", "gzip", "windows", "sheet"])
def saved(request, save):
    """Text as it is typed, or as a spreadsheet would hold or save it."""

    def saved(text):
        rows = list(csv.reader(text.splitlines()))
        if request.param == "sheet":
            with xlsxwriter.Workbook(path := save("", "a.xlsx"), {"strings_to_numbers": True}) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            return path
        if request.param == "padded":
            width = max(map(len, rows))
            return save("".join(",".join(row + [""] * (width - len(row))) + "\n" for row in rows))
        if request.param == "windows":
            return save("\ufeff" + text.replace("\n", "\r\n"))
        return save(gzip.compress(text.encode()), "a.csv.gz") if request.param == "gzip" else save(text)

    return saved


def test_further_tables_are_named(saved):
    message = r"3 tables: 1\. 'Weighted by value -- Monthly' .* 2\. 'Weighted equally.* 3\. 'Yearly' .*--table 1"
    with pytest.raises(FwlError, match=message):
        read_columns(saved(RETURNS), NEEDS)


@pytest.mark.parametrize(
    "table, food", [(1, [1.5, None, 0.75]), ("2", [3]), ("equally", [3]), (3, [9]), ("yearly", [9])]
)
def test_a_table_is_chosen_by_number_or_title(saved, table, food):
    file = File(saved(RETURNS), table=table, missing=[-99.99, -999])
    assert read_columns(file, NEEDS)["Food"].to_pylist() == food
    assert len(read_verbatim(file, {})) == len(food)


@pytest.mark.parametrize("table", [0, 4, "Monthly", "weekly"])
def test_a_choice_must_fit_one_table(saved, table):
    with pytest.raises(FwlError, match="no single table"):
        read_columns(File(saved(RETURNS), table=table), NEEDS)


@pytest.mark.parametrize("names", ["<= 0,Low,High", "Low,2,High"])
def test_prose_with_commas_does_not_change_the_numbering(saved, names):
    tables = "".join(f"\nPart {n}, by size\n,{names}\n" + f"2001,{n},{n},{n}\n" * 3 for n in (1, 2, 3))
    path = saved("It has returns, weighted by value, for size, and more\n" + tables)
    for table in (1, 2, 3):
        assert read_columns(File(path, table=table), {"High": Role.NUMBER})[0].to_pylist() == [table] * 3
    assert read_columns(File(path, table="part 2"), {"Low": Role.NUMBER})[0].to_pylist() == [2] * 3


def test_a_wider_table_below_does_not_hide_the_first(saved):
    with pytest.raises(FwlError, match="2 tables"):
        read_columns(saved("Food,Steel\n1,2\n3,4\n\nFood,Steel,Coal\n5,6,7\n8,9,1\n2,3,4\n"), NEEDS)


def test_announced_marks_are_not_read_as_data(saved):
    path = saved(RETURNS)
    with pytest.raises(FwlError, match=r"'-99.99' in row 7.*Missing data are shown.*--missing -99.99,-999"):
        read_columns(File(path, table=1), NEEDS)
    assert read_columns(File(path, table=1, missing=[]), NEEDS)["Steel"].to_pylist() == [-0.25, 2, -999]
    assert read_columns(File(path, table=1), {"Unnamed: 0": Role.TIME})[0].to_pylist() == [200101, 200102, 200103]


@pytest.mark.parametrize("text", ["Missing: -9\n\nFood,Steel\n1,-9\n", "Food,Steel\n1,-9\n\nNote: -9 is missing\n"])
def test_marks_may_be_announced_above_or_below(saved, text):
    with pytest.raises(FwlError, match="--missing -9"):
        read_columns(saved(text), NEEDS)


def test_a_range_of_years_announces_no_mark(saved):
    assert len(read_columns(saved("No months are missing in 1990-99\n\nFood,Steel\n-99,99\n"), NEEDS)) == 1


@pytest.mark.parametrize("options", [["a.csv"], ["a.parquet", "--load"], ["a.parquet", "--stream"]])
def test_marks_are_missing_in_any_file_and_stay_in_the_output(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"y": [1, 3, 2, -999, 7, 5, 4], "x": [1, 2, -99.99, 4, 5, 3, 8], "g": [*"aaaaaa", "-999"]})
    frame.to_csv("a.csv", index=False)
    frame.astype({"x": "float32", "g": "category"}).to_parquet("a.parquet")
    with pytest.raises(SystemExit):
        main(["regress", *options, "y ~ x | g", "--missing", "-99.99,-999", "-o", "out.csv"])
    written = pd.read_csv("out.csv")
    assert list(written.y) == list(frame.y)
    assert list(written.resid.dropna().index) == [0, 1, 4, 5]
    assert list(written.resid.dropna()) == pytest.approx(list(fwl.regress("y ~ x", frame.iloc[[0, 1, 4, 5]]).resid()))


@pytest.mark.parametrize("missing", ["NA", True, [None], float("nan")])
def test_marks_must_be_numbers(missing):
    with pytest.raises(FwlError, match="missing must be"):
        File("a.csv", missing=missing)


TABLE = "firm,Food,Steel\nAcme,1,2\nBolt,3,4\n"


@pytest.mark.parametrize(
    "notes",
    [
        "\nAll figures are in dollars\n",
        "Source: the firms\n",
        "\nNotes:\nFood is in tons\n\n* Steel is estimated\n",
        ",May price is the 1st close,May estimated\n",
        "\nCopyright 2002 Nobody",
    ],
)
def test_notes_below_are_skipped(saved, notes):
    path = saved(TABLE + notes)
    assert read_columns(path, NEEDS).to_pydict() == {"Food": [1, 3], "Steel": [2, 4]}
    assert read_columns(path, {"firm": Role.ID})[0].to_pylist() == ["Acme", "Bolt"]
    assert len(read_verbatim(path, {})) == 2


@pytest.mark.parametrize(
    "row", ["Cog,,\n", "\nCog Co,,\n", "First Bank of Cog,NA,NA\n", "Note: Cog,5,6\n", "\nCog,5,6\n", ",NA,NA\n"]
)
@pytest.mark.parametrize("notes", ["", "\nSource: the firms\n"])
def test_a_last_row_is_not_taken_for_a_note(saved, row, notes):
    assert len(read_columns(saved(TABLE + row + notes), NEEDS)) == 3


@pytest.mark.parametrize("rest", ["Cog Co", "Cog,oops,\n", "\nA remark in the middle\nCog,5,6\n"])
def test_what_may_be_a_damaged_row_is_refused(save, rest):
    with pytest.raises(FwlError, match=r"[Rr]ow [45]"):
        read_columns(save(TABLE + rest), NEEDS)

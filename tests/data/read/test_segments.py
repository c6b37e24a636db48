"""Where a CSV is cut into segments changes neither its cells nor its refusals."""

import csv
import gzip
import io
import multiprocessing
import random

import pytest

from fwl.data.needs import Role
from fwl.data.read import csv_parser, read_columns, read_verbatim
from fwl.data.read.header import HEAD_ROWS
from fwl.errors import FwlError

NEEDS = {"y": Role.NUMBER}
PLAIN = ["a", "é", "b c", "\ufeffd", 'say "e"', "f,g"]
BROKEN = ["h\ni", "j\n1,k,l\n2,m,n", "o\r\np", "q\n", "\nr", "s" * 200]


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(csv_parser, "SEGMENT_BYTES", 64)


@pytest.mark.parametrize("seed", range(60))
def test_the_cells_are_those_that_were_written(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(csv_parser, "SEGMENT_BYTES", rng.randrange(32, 100))
    rows = [[rng.choice(PLAIN), str(number), rng.choice(PLAIN)] for number in range(30)]
    rows[0][0] = "a"  # a byte-order mark is dropped there
    if seed % 3:
        rng.choice(rows)[rng.choice([0, 2])] = rng.choice(BROKEN)
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if seed % 3 else csv.QUOTE_MINIMAL
    csv.writer(text, lineterminator=rng.choice(["\n", "\r\n", "\r"]), quoting=quoting).writerows([list("gyh"), *rows])
    name, pack = rng.choice([("a.csv", bytes), ("a.csv.gz", gzip.compress)])
    (path := tmp_path / name).write_bytes(pack(text.getvalue().encode()))
    assert [list(row.values()) for row in read_verbatim(path, NEEDS).to_pylist()] == rows
    assert read_columns(path, NEEDS)["y"].to_pylist() == list(range(30))


def test_a_quoted_cell_that_looks_like_rows_is_one_cell_wherever_the_cut_falls(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text('y,g\n1,a\n2,"b\n3,c\n4,d"\n5,e\n')
    for size in range(4, 30):
        monkeypatch.setattr(csv_parser, "SEGMENT_BYTES", size)
        assert read_columns(path, NEEDS)["y"].to_pylist() == [1, 2, 5]


def test_quotes_without_line_breaks_are_parsed_once(tmp_path, monkeypatch, short_segments):
    monkeypatch.delattr(csv_parser.CellParser, "whole")
    (path := tmp_path / "a.csv").write_bytes(b'"y","g"\r\n' + b'1,"a,b"\r\n' * 100)
    assert len(read_columns(path, NEEDS)) == 100


@pytest.mark.parametrize(
    "row, message",
    [(b"1", "Row 52 .* 1 field"), (b"1,a,b", "Row 52 .* 3 fields"), (b'1,"a', "Row 52 .* quote"), (b"1,\xe9", "UTF-8")],
)
def test_a_bad_row_in_a_later_segment_is_refused(tmp_path, short_segments, row, message):
    (path := tmp_path / "a.csv").write_bytes(b"y,g\n" + b"1,a\n" * 50 + row + b"\n" + b"1,a\n" * 50)
    with pytest.raises(FwlError, match=message):
        read_columns(path, NEEDS | {"g": Role.ID})


@pytest.mark.parametrize(
    "late, expected", [("0", [7, 0]), ("", [7, None]), ("07", ["7", "07"]), ("9" * 20, ["7", "9" * 20])]
)
def test_one_late_id_decides_whether_all_are_numbers(tmp_path, short_segments, late, expected):
    (path := tmp_path / "a.csv").write_text("y,g\n" + "1,7\n" * 100 + f"1,{late}\n")
    assert read_columns(path, {"g": Role.ID})["g"].to_pylist()[-2:] == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_a_forked_child_reads_after_its_parent_has(tmp_path, short_segments):
    (path := tmp_path / "a.csv").write_text("y,g\n" + "1,a\n" * 100)
    expected = read_columns(path, NEEDS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(read_columns, (path, NEEDS)).get(timeout=60) == expected


ODD_CELLS = [
    *["", " ", '""', "NA", '"NA"', " NA", ".", "NULL", "nan", "-NaN", "None", "inf", "-Infinity", "1e999", "true"],
    *["7", "+7", "-0", "7.", ".5", "1e3", "1d3", "0x10", "1_0", " 2.5", "2.5\t", '"2.5"', '"2.5\n"', '"2.5', "2.5\xa0"],
    *['"1,234"', '"1,234.5"', "5%", "$5", "(5)", "abc", "9007199254740993", "0.1000000000000000055511151231257827"],
]
ODD_ROWS = ["", ",,", "NA,,", ",NA,", "1.5,2.5", "y,x,g", "Note: -99 is missing,,", "\nSource: here", "NA,NA,NA"]


@pytest.mark.parametrize("odd", [*(f"1.5,{cell},a" for cell in ODD_CELLS), "1.5,2.5,", "1.5,2.5,NULL", *ODD_ROWS])
@pytest.mark.parametrize("rows_after", [0, 3])
def test_parsing_straight_to_floats_changes_no_value_or_refusal(tmp_path, monkeypatch, odd, rows_after):
    lines = ["y,x,g", "-99,1.5,a", *["0.5,-1.25,b"] * HEAD_ROWS, odd, *["0.5,3,c"] * rows_after]
    (path := tmp_path / "a.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")

    def outcome():
        try:
            return read_columns(path, {"y": Role.NUMBER, "x": Role.TERM, "g": Role.ID})
        except FwlError as error:
            return str(error)

    straight = outcome()
    monkeypatch.setattr("fwl.data.read.dataset.are_plain_floats", lambda *_: False)
    assert straight == outcome()


def test_floats_with_gaps_are_not_read_as_text_first(tmp_path, monkeypatch):
    monkeypatch.delattr("fwl.data.read.text_columns.parse_numbers")
    (path := tmp_path / "a.csv").write_text("y,g\n0.5,1.10\nNA,1.1\n,1.1\n")
    found = read_columns(path, NEEDS | {"g": Role.ID}).to_pydict()
    assert found == {"y": [0.5, None, None], "g": ["1.10", "1.1", "1.1"]}

"""Where a CSV is cut into segments changes neither its cells nor its refusals."""

import csv
import gzip
import io
import multiprocessing
import random

import pytest

from fwl.data.needs import Role
from fwl.data.read import csv_parser, read_columns, read_verbatim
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

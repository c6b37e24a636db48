"""Separators, headers, blank rows and damage in text files."""

import bz2
import csv
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import threading
import zipfile

import pytest

from fwl.data.needs import Role
from fwl.data.read import File, read_columns, read_names, read_verbatim
from fwl.errors import FwlError

CLEAN = "firm,y,x\n01,1.5,-2\n001,2.25,3\n02,,4\n"
NEEDS = {"firm": Role.ID, "y": Role.NUMBER, "x": Role.TERM}
VALUES = {"firm": ["01", "001", "02"], "y": [1.5, 2.25, None], "x": [-2, 3, 4]}

SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Returns, by firm, year, sector and more\n\n" + CLEAN,
    "padded title that names a column": "firm,Acme,\nx,2,\n,,\n" + CLEAN,
    "title with a quote": 'The 12" report\n' + CLEAN,
    "groups above the names": "Who,What,\n" + CLEAN,
    "blank rows": CLEAN.replace("-2\n", "-2\n\n   \n,,\n , ,\n") + ",,\n,\n\n",
    "header case and spaces": CLEAN.replace("firm,y,x", " Firm ,Y, X"),
    "spaces after separators": 'firm, y, x, note\n01, 1.5, -2, "a, b"\n001, 2.25, 3, c\n02, , 4, d\n',
    "separator after every line": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("x\n", "x,\n"),
    "separator after the rows": CLEAN.replace("\n", ",\n").replace("x,\n", "x\n"),
    "everything quoted": '"firm","y","x"\n"01","1.5","-2"\n"001","2.25","3"\n"02","","4"\n',
    "line break in a cell": 'firm,y,x,note\n01,1.5,-2,"a\n\nb"\n001,2.25,3,\n02,,4,"c\n"\n',
    "pandas index": ",firm,y,x\n0,01,1.5,-2\n1,001,2.25,3\n2,02,,4\n",
    "another encoding in an unused column": b"firm,y,x,note\n01,1.5,-2,caf\xe9\n001,2.25,3,\n02,,4,\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_clean_values(save, way):
    path = save(SAVED[way])
    assert read_columns(path, NEEDS).to_pydict() == VALUES
    for name, role in NEEDS.items():
        assert read_columns(path, {name: role}).to_pydict() == {name: VALUES[name]}
    assert len(read_columns(path, {})) == 3
    assert set(NEEDS) <= {name.lower() for name in read_names(path, {})}


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data.csv", data)
    return packed.getvalue()


@pytest.mark.parametrize(
    "name, pack",
    [("a.csv.gz", gzip.compress), ("a.CSV.bz2", bz2.compress), ("a.csv.xz", lzma.compress), ("a.zip", zipped)],
)
def test_compressed_files_are_read_and_truncated_ones_refused(save, name, pack):
    packed = pack(CLEAN.encode())
    assert read_columns(save(packed, name), NEEDS).to_pydict() == VALUES
    with pytest.raises(FwlError, match="cut short"):
        read_columns(save(packed[:-12], name), NEEDS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_can_be_read_again(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CLEAN.encode()))))
    assert read_names("-", {}) == ["firm", "y", "x"]
    assert read_columns("-", NEEDS).to_pydict() == VALUES


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_can_be_read_again(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert read_names(pipe, {}) == ["firm", "y", "x"]
    assert read_columns(pipe, NEEDS).to_pydict() == VALUES


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        (CLEAN + "03,1", "Row 5 .* has 2 fields .* cut short"),
        (CLEAN + "03,1,5,2\n", "Row 5 .* has 4 fields .* needs quotes"),
        ('firm,y,x,note\n1,2,3,"a\n4,5,6,b\n7,8,9,c\n', "Row 2 .* quote"),
        ('firm,y,x,note\n1,2,3,"a\n4,5,6,b\n7,8,9,c', "Row 2 .* quote"),
        ('firm,y,x,note\n1,2,3,"a\n4,5,6,b\n7,8,9,"c\n1,1,1,d\n', "Row 2 .* quote"),
        ('firm,y,x\n0,0,0\n"1,2,3\n4,5,6\n', "Row 3 .* quote"),
        (CLEAN + "Total,3.75,5\n", "Row 5 .* totals row"),
        (CLEAN.replace("x\n", "x\n,kg,cm\n"), "'kg' in row 2"),
        ("firm,y,x,x\n1,2,3,4\n", "2 columns that could be 'x'"),
        (CLEAN.replace("firm", "firms"), "no column 'firm'. Did you mean 'firms'"),
        (CLEAN.replace("02", "1.23457E+11"), "row 4 .* spreadsheet has rounded"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("02", "é").encode("cp1252"), "--encoding"),
    ],
)
def test_damage_is_refused_with_its_cause(save, content, message):
    with pytest.raises(FwlError, match=message):
        read_columns(save(content), NEEDS)


def test_a_firm_called_total_is_an_observation(save):
    assert len(read_columns(save(CLEAN + "Total,9,1\n"), NEEDS)) == 4


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_named_encoding_is_used(save, encoding):
    file = File(save("año,y\né,1\n".encode(encoding)), encoding=encoding)
    assert read_columns(file, {"año": Role.ID}).to_pydict() == {"año": ["é"]}


def test_a_named_separator_is_used(save):
    assert read_columns(File(save("y x\n1 2\n"), sep=" "), {"x": Role.TERM}).to_pydict() == {"x": [2]}


def test_the_exact_spelling_wins(save):
    table = read_columns(save("x,X\n1,2\n"), {"X": Role.NUMBER, "x": Role.NUMBER})
    assert table.to_pydict() == {"X": [2], "x": [1]}


def test_names_are_spelt_as_asked(save):
    assert read_names(save("Title\n RET ,Sig_1 \n1,2\n"), {"ret": Role.NUMBER, "np": Role.TERM}) == ["ret", "Sig_1"]


def test_a_value_is_not_taken_for_the_header(save):
    with pytest.raises(FwlError, match="no column 'tech'"):
        read_columns(save("sector,y,x\ntech,1,2\noil,3,4\n"), {"tech": Role.ID})


def test_a_header_alone_has_no_rows(save):
    assert read_columns(save("firm,y,x\n"), NEEDS).shape == (0, 3)


def test_one_column(save):
    assert read_columns(save("y\n1.5\n2\n"), {"y": Role.NUMBER}).to_pydict() == {"y": [1.5, 2]}


def test_decimals_that_start_late_are_kept(save):
    rows = 300_000
    path = save("firm,y,x\n" + "1000001,1,1\n" * rows + "2,0.25,1\n")
    assert read_columns(path, NEEDS)["y"][rows].as_py() == 0.25


@pytest.mark.parametrize("seed", range(30))
def test_random_cells_come_back_as_pythons_csv_wrote_them(save, seed):
    rng = random.Random(seed)
    words = ["a", "b,c", "d;e", 'f"g', "h\ni", "", "1", "é", "\tj"]
    rows = [[str(n), *rng.choices(words, k=3)] for n in range(rng.randint(1, 30))]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting).writerows([["n", "p", "q", "r"], *rows])
    table = read_verbatim(save(text.getvalue()), {})
    assert [[cell or "" for cell in row.values()] for row in table.to_pylist()] == rows


def test_reading_leaves_pandas_alone(save):
    path = save("g;t;y\né;31.01.2024;1,5\nb;1.2.2024;NA\n")
    script = f"""
import sys
from fwl.data.read import read_columns, read_verbatim
from fwl.data.write import write_table
from fwl.data.needs import Role
assert "pyarrow" not in sys.modules
needs = dict(g=Role.TERM, t=Role.TIME, y=Role.NUMBER)
write_table([read_columns({str(path)!r}, needs)], {str(path.with_suffix(".parquet"))!r})
read_columns({str(path.with_suffix(".parquet"))!r}, needs)
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

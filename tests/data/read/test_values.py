"""Numbers, ids and times typed as text."""

import math
import random
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from fwl.data.needs import Role
from fwl.data.read import parse_times, read_columns
from fwl.errors import FwlError, FwlWarning


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (["1", " 2 ", "+3", "1e2"], [1, 2, 3, 100]),
        (["0.5", "NA", ".", "#N/A", "", "nan", "#DIV/0!", ".a", "NULL", " "], [0.5, *[None] * 9]),
        (["inf", "-Inf", "n.a."], [math.inf, -math.inf, None]),
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "0,5"], [1234.5, 2000, 0.5]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["(1.5)", "2.5-", "\u22123"], [-1.5, -2.5, -3]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12.5%", "-50 %", "0"], [0.125, -0.5, 0]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["", ""], [None, None]),
    ],
)
@pytest.mark.parametrize("role", [Role.NUMBER, Role.TERM])
def test_numbers(column, cells, numbers, role):
    assert column(cells, role, ";") == numbers


@pytest.mark.parametrize(
    "cells, message",
    [
        (["1", "2", "see note", "4"], "'see note' in row 4"),
        (["1", "-", "3"], "'-' in row 3"),
        (["1,234", "987"], "'1,234' in row 2 .* ambiguous.*decimal=','.*--decimal ','"),
        (["1.234", "987"], "ambiguous"),
        (["0.5", "1,234", "1234.5"], "'1,234' in row 3 .* ambiguous"),
        (["1.5", "2,5"], "mixes decimal marks"),
        (["5%", "0.05"], "mixes percentages"),
        (["$5", "€5"], "mixes the currencies"),
        ([f"{n} kg" for n in range(60)], "'0 kg' in row 2"),
    ],
)
@pytest.mark.parametrize("role", [Role.NUMBER, Role.TERM])
def test_doubtful_numbers_are_refused(column, cells, message, role):
    with pytest.raises(FwlError, match=message):
        column(cells, role, ";")


def test_the_option_settles_the_decimal_mark(column):
    assert column(['"1,234"', "5"], Role.NUMBER, decimal=".") == [1234, 5]
    assert column(['"1,234"', "5"], Role.NUMBER, decimal=",") == [1.234, 5]
    assert column(["1.234", "5"], Role.NUMBER, decimal=",") == [1234, 5]
    assert column(["1.234", "5"], Role.NUMBER) == [1.234, 5]
    with pytest.raises(FwlError, match=r"'1\.5' in row 2"):
        column(["1.5"], Role.NUMBER, decimal=",")


def test_another_column_can_show_the_decimal_mark(save):
    assert read_columns(save("y;x\n1,234;0,5\n"), {"y": Role.NUMBER})["y"].to_pylist() == [1.234]


def test_the_row_of_a_stray_word_counts_titles_and_blank_rows(save):
    with pytest.raises(FwlError, match="'oops' in row 7"):
        read_columns(save("Title\n\ny,x\n1,2\n\n,\noops,3\n"), {"y": Role.NUMBER})


@pytest.mark.parametrize("separator, mark", [(",", "."), (";", ",")])
def test_floats_come_back_bit_for_bit(column, separator, mark):
    rng = random.Random(0)
    numbers = [rng.gauss(0, 1) * 10.0 ** rng.randint(-30, 30) for _ in range(500)]
    assert column([repr(number).replace(".", mark) for number in numbers], Role.NUMBER, separator) == numbers


def test_a_term_that_is_plainly_text_stays_text(column):
    assert column(["low", " high ", "", "None", "3"], Role.TERM) == ["low", "high", None, "None", "3"]
    with pytest.raises(FwlError, match="'low' in row 2"):
        column(["low", "high"], Role.NUMBER)


@pytest.mark.parametrize(
    "cells, ids",
    [
        (["01", "001", "1", "NA"], ["01", "001", "1", None]),
        (["10", "9", "NA", ".", " 9"], [10, 9, None, None, 9]),
        (["1", "1.0", "2.0", ""], [1, 1, 2, None]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["0.5", "2"], [0.5, 2]),
        (["9007199254740993", "9007199254740992", ""], [9007199254740993, 9007199254740992, None]),
        (["9" * 20, "9" * 19 + "8"], ["9" * 20, "9" * 19 + "8"]),
        (["1E5", "10E4"], ["1E5", "10E4"]),
        (["caf\u00e9", "cafe\u0301", "#N/A"], ["caf\u00e9", "caf\u00e9", None]),
        (['"US"', "NA"], ["US", None]),
        (['"US"', '"NA"', "NA"], ["US", "NA", None]),
        (["US", '"NA"'], ["US", "NA"]),
    ],
)
def test_ids(column, cells, ids):
    found = column(cells, Role.ID)
    assert found == ids
    assert type(found[0]) is type(ids[0])


@pytest.mark.parametrize("content", ["g,y\nUS,1\nNA,2\n", 'g,y\n"U, S",1\nNA,2\n', '"g","y"\n"US","1"\n"NA","2"\n'])
def test_na_among_text_is_ambiguous_unless_quotes_settle_it(save, content):
    with pytest.raises(FwlError, match=r"'NA' in row 3.*na='missing'.*--na id"):
        read_columns(save(content), {"g": Role.ID})


def test_the_option_settles_na(column):
    assert column(["US", "NA"], Role.ID, na="id") == ["US", "NA"]
    assert column(["US", "NA"], Role.ID, na="missing") == ["US", None]


def test_quotes_settle_na_past_blank_rows(save):
    assert read_columns(save('g,y\n,\n"US",1\nNA,2\n'), {"g": Role.ID})["g"].to_pylist() == ["US", None]


def test_ids_that_differ_only_in_case_get_a_notice(column):
    with pytest.warns(FwlWarning, match="'Tech' and 'tech'"):
        assert column(["Tech", "tech"], Role.ID) == ["Tech", "tech"]


IN_ORDER = [
    ["9", "10", "100"],
    ["2020.25", "2020.5", "2021"],
    ["199912", "200001"],
    ["2020.2", "2020.9", "2020.10", "2020.11"],
    ["2020.02", "2020.1", "2020.11"],
    ["12.2019", "01.2020"],
    ["31122019", "01012020"],
    ["2019-12-31", "2020-1-9", "2020/1/10"],
    ["2020-01-01 09:30", "2020-01-01T10:00:00.5", "2020-01-02"],
    ["2020-01-01T12:00:00+05:00", "2020-01-01T08:00:00Z"],
    ["31/12/2019", "2/1/2020", "1/2/2020"],
    ["12/31/2019", "1/2/2020", "2/1/2020"],
    ["12/31/99", "1/2/00"],
    ["1/13/2020 12:05 AM", "1/13/2020 9:30 AM", "1/13/2020 12:00 PM", "1/13/2020 1:00 PM"],
    ["31dec2019", "9 Jan 2020", "January 10th, 2020", "Sat, 1 Feb 2020", "01-Sept-20"],
    ["Dec-19", "Jan-20", "February 2020", "2020 Mar"],
    ["2019Q4", "2020-q1", "Q2 2020", "3Q20"],
    ["2020m2", "2020M10"],
    ["2020-2", "2020-10"],
    ["2020:2", "2020:10", "2021:1"],
    ["2020w9", "2020-W10", "2020w53", "2021w1"],
    ["2020-9", "2020-52", "2021-1"],
    ["9:30", "10:00"],
]


@pytest.mark.parametrize("texts", IN_ORDER, ids=lambda texts: texts[0])
def test_times_sort_by_time(texts):
    *times, missing = parse_times(pa.array([*texts, "NA"]), "t").to_pylist()
    assert times == sorted(set(times))
    assert missing is None


def test_the_option_settles_day_and_month(column):
    assert column(["01/02/2024"], Role.TIME, dayfirst=True) == [date(2024, 2, 1)]
    assert column(["01/02/2024"], Role.TIME, dayfirst=False) == [date(2024, 1, 2)]
    with pytest.raises(FwlError, match=r"'01/02/2024' in row 2.*dayfirst=True.*--monthfirst"):
        column(["01/02/2024"], Role.TIME)


def test_times_keep_their_value(column):
    starts = [date(2024, 1, 29), date(2024, 2, 1), date(2024, 7, 1), date(2024, 10, 1)]
    assert column(["2024w5", "2024m2", "2024h2", "2024q4"], Role.TIME) == starts
    assert column(["Jan-70", "Jan-24"], Role.TIME) == [date(1970, 1, 1), date(2024, 1, 1)]
    assert column(["1/13/2020 1:05 PM"], Role.TIME) == [datetime(2020, 1, 13, 13, 5)]
    assert column(["13.1.2020 12:00+01:00"], Role.TIME) == [datetime(2020, 1, 13, 11, tzinfo=UTC)]
    assert column(["2020,5", "2020,25"], Role.TIME, ";") == [2020.5, 2020.25]


@pytest.mark.parametrize(
    "texts, message",
    [
        (["2020-01-01", "soon"], "'soon', which is not a date"),
        (["2020-02-30"], "not a date"),
        (["Jan", "Feb"], "not a date"),
        (["13/01/2020", "01/13/2020"], "other way round"),
        (["20-01-15", "20-01-16"], "ambiguous"),
        (["12/31/68", "12/31/69"], "century"),
        (["2020-01-01T10:00Z", "2020-01-01T11:00"], "time zone"),
    ],
)
def test_doubtful_times_are_refused(texts, message):
    with pytest.raises(FwlError, match=message):
        parse_times(pa.array(texts), "t")


def test_a_no_break_space_in_an_id_is_a_space(column):
    assert column(["Acme Co", "Acme\xa0Co"], Role.ID) == ["Acme Co", "Acme Co"]

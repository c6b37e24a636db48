"""Every type of column gives one model, whichever frame, file or query brings it."""

import subprocess
import sys
import uuid
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sources
from checks import assert_close

import fwl
from fwl.cli import main

ROWS = 48
LEVEL = np.random.default_rng(0).permutation(ROWS) % 4
DAYS = pd.to_datetime(["2020-03-01", "2020-01-01", "2020-11-01", "2020-02-01"])[LEVEL]
WORDS = np.array(["mid", "lo", "top", "hi"])[LEVEL]
ORDER = ["top", "unused", "lo", "mid", "hi"]

# Each type, with the term that uses it.
TYPES = {
    "integer": ("v", LEVEL * 3 - 4),
    "unsigned": ("C(v)", LEVEL.astype("uint8") * 50),
    "nullable": ("v", pd.array([None, *LEVEL[1:]], "Int64")),
    "float32": ("v", (LEVEL / 8).astype("float32")),
    "boolean": ("x:v", LEVEL > 1),
    "text": ("v", WORDS),
    "category": ("v", pd.Categorical(WORDS, ORDER)),
    "ordered": ("v", pd.Categorical(WORDS, ORDER, ordered=True)),
    "date": ("C(v)", DAYS.date),
    "timestamp": ("C(v)", DAYS + pd.Timedelta(hours=9)),
    "zoned": ("C(v)", DAYS.tz_localize("Asia/Tokyo")),
    "duration": ("C(v)", pd.to_timedelta(LEVEL, unit="D")),
    "period": ("C(v)", DAYS.to_period("M")),
    "interval": ("v", pd.IntervalIndex.from_arrays(LEVEL, LEVEL + 1)),
    "decimal": ("v", [Decimal(int(level)) / 4 + Decimal("0.00") for level in LEVEL]),
    "long id": ("C(v // 10)", [Decimal(10**17 + 10 * int(level)) for level in LEVEL]),
    "uuid": ("v", [uuid.UUID(int=int(level) << 124 | 10**30) for level in LEVEL]),
}


def saved(name, write, **options):
    def route(frame, folder):
        write(frame, folder / name)
        return fwl.File(folder / name, **options)

    return route


def in_two_files(frame, folder):
    folder.mkdir()
    frame[:20].to_parquet(folder / "a.parquet")
    frame[20:].to_parquet(folder / "b.parquet")


def as_polars(frame):
    table = pl.from_pandas(frame)
    return (
        table.with_columns(pl.col("v").cast(pl.String).cast(pl.Enum(ORDER))) if frame.v.dtype == "category" else table
    )


PANDAS_ONLY = {"period", "interval", "uuid"}
# Each route, with the types that it cannot hold.
ROUTES = {
    "arrow": (lambda frame, _: pa.Table.from_pandas(frame), set()),
    "polars": (lambda frame, _: as_polars(frame), PANDAS_ONLY),
    "lazy polars": (lambda frame, _: as_polars(frame).lazy(), PANDAS_ONLY),
    "duckdb": (lambda frame, _: duckdb.connect().from_df(frame), {"period", "interval", "zoned", "duration"}),
    "dask": (lambda frame, _: dd.from_pandas(frame, 2), {"decimal", "long id"}),
    "parquet": (saved("a.parquet", pd.DataFrame.to_parquet), set()),
    "streamed": (saved("a.parquet", lambda frame, path: frame.to_parquet(path, row_group_size=9), stream=True), set()),
    "folder": (saved("a", in_two_files), set()),
    "streamed folder": (saved("a", in_two_files, stream=True), set()),
    "keys": (
        saved("a", lambda frame, path: frame.to_parquet(path, partition_cols=["v"])),
        {"category", "ordered", "zoned", "duration", *PANDAS_ONLY},
    ),
    "feather": (saved("a.feather", pd.DataFrame.to_feather), set()),
    "stata": (
        saved("a.dta", lambda frame, path: frame.to_stata(path, write_index=False)),
        set(TYPES) - {"integer", "unsigned", "nullable", "float32", "boolean", "text", "timestamp"},
    ),
    "csv": (saved("a.csv", pd.DataFrame.to_csv), {"category", "ordered", "duration", "period"}),
}
CASES = [(route, kind) for route, (_, lost) in ROUTES.items() for kind in TYPES if kind not in lost]


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    return pd.DataFrame({"y": rng.normal(size=ROWS), "x": rng.normal(size=ROWS)})


def assert_same_model(fit, expected):
    assert list(fit.coef().index) == list(expected.coef().index)
    assert_close(fit.coef(), expected.coef(), 1e-9)


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["regress", *map(str, arguments)])
    assert not ended.value.code


@pytest.mark.parametrize("route, kind", CASES)
def test_one_model_whatever_the_route(route, kind, frame, tmp_path):
    term, frame["v"] = TYPES[kind]
    data, formula = ROUTES[route][0](frame, tmp_path), f"y ~ x + {term}"
    fit, expected = fwl.regress(formula, data), fwl.regress(formula, frame)
    assert_same_model(fit, expected)
    assert_close(fit.predict(frame), expected.predict(frame), 1e-9)


DATE_ROUTES = {name: route for name, (route, _) in ROUTES.items()} | {
    "pandas": lambda frame, _: frame,
    # Dask itself would turn a column of objects into text.
    "dask": lambda frame, _: dd.from_pandas(frame.astype({"v": pd.ArrowDtype(pa.date32())}), 2),
    "stata": saved("a.dta", lambda frame, path: frame.astype({"v": "M8[s]"}).to_stata(path, convert_dates={"v": "td"})),
}


@pytest.mark.parametrize("route", DATE_ROUTES)
@pytest.mark.parametrize("term", ["I(v.dt.month)", "I(v >= '2020-03-01')", "C(v.dt.quarter)"])
def test_a_date_is_a_timestamp_in_a_formula(term, route, frame, tmp_path):
    data, formula = DATE_ROUTES[route](frame.assign(v=DAYS.date), tmp_path), f"y ~ x + {term}"
    assert_same_model(fwl.regress(formula, data), fwl.regress(formula, frame.assign(v=DAYS)))


@pytest.mark.parametrize("stream", ["--stream", "--load"])
def test_periods_in_a_process_without_pandas_types(stream, frame, tmp_path):
    frame.assign(v=TYPES["period"][1]).to_parquet(path := tmp_path / "a.parquet")
    command = [sys.executable, "-m", "fwl", "regress", path, "y ~ C(v)", stream, "-o", tmp_path / "out.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "C(v)[T.2020-02-01" in done.stdout
    assert list(pd.read_csv(tmp_path / "out.csv").v) == list(DAYS.strftime("%Y-%m"))


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Object])
def test_polars_types_that_arrow_lacks(dtype, frame):
    values = [1000 + int(level) for level in LEVEL]
    table = pl.from_pandas(frame).with_columns(pl.Series("v", values, dtype))
    for data in (table, table.lazy()):
        assert_same_model(fwl.regress("y ~ C(v)", data), fwl.regress("y ~ C(v)", frame.assign(v=values)))


@pytest.mark.parametrize("route", ["parquet", "streamed", "feather"])
def test_a_named_range_index_is_a_column(route, frame, tmp_path, monkeypatch):
    monkeypatch.setattr("fwl.data.sources.parquet.partition_rows", lambda columns: 7)
    frame.index = pd.RangeIndex(1900, 1900 + 2 * ROWS, 2, name="t")
    file = ROUTES[route][0](frame, tmp_path)
    for formula in ("y ~ x + t", "t ~ x"):
        assert_same_model(fwl.regress(formula, file), fwl.regress(formula, frame))
    for name, read in (("out.csv", lambda path: pd.read_csv(path, index_col="t")), ("out.parquet", pd.read_parquet)):
        run(file.path, "y ~ x", "-o", tmp_path / name)
        pd.testing.assert_frame_equal(read(tmp_path / name)[["y", "x"]], frame, rtol=1e-12, atol=0)


@pytest.mark.parametrize("name", ["out.arrow", "out.parquet"])
def test_output_keeps_the_order_of_categories(name, frame, tmp_path, monkeypatch):
    sources.force_streaming(monkeypatch, 7)
    (folder := tmp_path / "in").mkdir()
    frame["v"] = TYPES["category"][1]
    frame.to_parquet(folder / "a.parquet")
    frame.assign(v=frame.v.cat.rename_categories({"hi": "new"})).to_parquet(folder / "b.parquet")
    run(folder, "y ~ x", "-o", tmp_path / name)
    assert_same_model(fwl.regress("y ~ v", tmp_path / name), fwl.regress("y ~ v", pd.read_parquet(folder)))


@pytest.mark.parametrize("route", ["parquet", "streamed"])
def test_numbers_that_were_categories_are_pointed_out(route, frame, tmp_path):
    file = ROUTES[route][0](frame.assign(v=pd.Categorical(LEVEL)), tmp_path)
    with pytest.warns(fwl.FwlWarning, match=r"saved from categories.*C\(v\)"):
        fit = fwl.regress("y ~ v", file)
    assert_same_model(fit, fwl.regress("y ~ v", pq.read_table(file.path).to_pandas()))


@pytest.mark.parametrize("term", ["year", "I(year >= 2002)", "C(year, Treatment(2002))"])
def test_a_stata_year_is_a_number(term, frame, tmp_path):
    frame["year"] = 2000 + LEVEL
    dated = frame.assign(year=pd.to_datetime(frame.year.astype(str)))
    dated.to_stata(path := tmp_path / "a.dta", convert_dates={"year": "ty"})
    assert_close(fwl.regress(f"y ~ {term}", path).coef(), fwl.regress(f"y ~ {term}", frame).coef())


SAME_DAYS = {
    "dates": DAYS.date,
    "seconds": DAYS.as_unit("s"),
    "nanoseconds": DAYS.as_unit("ns"),
    "zoned": DAYS.tz_localize("America/New_York"),
    "periods": DAYS.to_period("D"),
    "categories": pd.Categorical(DAYS),
    "text": DAYS.strftime("%Y-%m-%d"),
    "text with a clock": DAYS.strftime("%Y-%m-%d %H:%M:%S"),
}


@pytest.mark.parametrize("fitted", SAME_DAYS)
def test_the_same_days_are_the_same_levels(fitted, frame, tmp_path):
    fit = fwl.regress("y ~ x | v", frame.assign(v=SAME_DAYS[fitted]))
    for days in SAME_DAYS.values():
        assert_close(fit.predict(frame.assign(v=days)), fit.fitted())
    frame.assign(v=DAYS).to_csv(tmp_path / "a.csv")
    assert_close(fit.predict(tmp_path / "a.csv"), fit.fitted())
    assert fit.predict(frame.assign(v=DAYS + pd.Timedelta(hours=1))).isna().all()


@pytest.mark.parametrize("values", [LEVEL > 1, pd.Categorical(LEVEL), pd.Categorical(LEVEL.astype(str)), LEVEL / 2])
def test_other_ids_match_between_a_frame_and_a_csv(values, frame, tmp_path):
    frame["v"] = values
    frame.to_csv(path := tmp_path / "a.csv")
    for fitted, new in ((frame, path), (path, frame)):
        fit = fwl.regress("y ~ x | v", fitted)
        assert_close(fit.predict(new), fit.fitted())


def test_ids_that_cannot_be_dates_are_refused_plainly(frame):
    fit = fwl.regress("y ~ x | v", frame.assign(v=DAYS))
    with pytest.raises(fwl.FwlError, match="'v' has another type here than in the fit: dates in one"):
        fit.predict(frame.assign(v=LEVEL))

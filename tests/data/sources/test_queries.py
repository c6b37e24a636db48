"""LazyFrames and DuckDB relations, which may be slow and need not give their rows the same way twice."""

import errno
import tempfile

import duckdb
import numpy as np
import polars as pl
import pytest
import sources
from checks import assert_close, assert_same_fit

import fwl

FORMULA = "y ~ x | g + name"


@pytest.fixture(params=["loaded", "streamed"], autouse=True)
def streamed(request, monkeypatch):
    sources.force_streaming(monkeypatch, 64)
    if request.param == "loaded":
        monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", 10**6)
    return request.param == "streamed"


def scanned(frame, batches):
    """A LazyFrame whose every run gives `batches(table)`, and the list of its runs."""
    table, runs = pl.from_pandas(frame), []

    def scan(columns, *_):
        runs.append(columns)
        yield from (batch.select(columns or table.columns) for batch in batches(table))

    return pl.io.plugins.register_io_source(scan, schema=table.schema), runs


def test_a_fit_runs_the_query_once_on_the_columns_it_needs(frame, streamed):
    lazy, runs = scanned(frame, lambda table: [table])
    fit = fwl.regress(FORMULA, lazy, cluster="g")
    assert [sorted(columns) for columns in runs] == [["g", "name", "x", "y"]]
    assert fit._regression.design.sample.streamed == streamed
    if not streamed:
        assert_same_fit(fit.with_vcov("hc3"), fwl.regress(FORMULA, frame, vcov="hc3"))


def test_batch_boundaries_may_move(frame):
    lengths = iter([7, 333, 50])
    lazy, _ = scanned(frame, lambda table: table.iter_slices(next(lengths)))
    fit, expected = fwl.regress(FORMULA, lazy), fwl.regress(FORMULA, frame)
    assert_close(fit.resid(), expected.resid(), 1e-10)
    assert_same_fit(fit.with_vcov(cluster="h"), expected.with_vcov(cluster="h"))


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_rows_in_no_fixed_order_fit_but_give_no_values_by_row(engine, frame):
    if engine == "polars":
        data, _ = scanned(frame, lambda table: [table.sample(fraction=1, shuffle=True)])
    else:
        data = duckdb.connect().from_df(frame).order("random()")
    fit = fwl.regress(FORMULA, data, cluster="name")
    assert_same_fit(fit, fwl.regress(FORMULA, frame, cluster="name"))
    for ask in (fit.resid, lambda: fit.with_vcov(cluster="h")):
        with pytest.raises(fwl.FwlError, match=r"another order.*(sort|ORDER BY)"):
            ask()
    ordered = data.sort("row") if engine == "polars" else data.order('"row"')
    assert_close(fwl.regress(FORMULA, ordered).resid(), fwl.regress(FORMULA, frame).resid(), 1e-10)


@pytest.mark.parametrize("change", ["update t set x = x + 1e-6 where g = 3", "delete from t where row > 590"])
def test_a_table_that_changes_is_an_error(change, frame):
    connection = duckdb.connect()
    connection.from_df(frame).create("t")
    fit = fwl.regress(FORMULA, connection.table("t"))
    connection.execute(change)
    with pytest.raises(fwl.FwlError, match="have changed"):
        fit.with_vcov(cluster="h")


def test_sums_may_differ_in_their_last_digits(frame):
    factors = iter([1, 1 + 4e-16])
    lazy, _ = scanned(frame, lambda table: [table.with_columns(pl.col("x") * next(factors))])
    assert_close(fwl.regress(FORMULA, lazy).resid(), fwl.regress(FORMULA, frame).resid(), 1e-10)


@pytest.mark.parametrize("name", ['a "b"; --', "^x.*$", "*", "t.x"])
def test_names_stay_text(name, frame):
    named, expected = frame.rename(columns={"h": name}), fwl.regress("y ~ x", frame, controls=["h"])
    for data in (pl.from_pandas(named).lazy(), duckdb.connect().from_df(named)):
        assert_same_fit(fwl.regress("y ~ x", data, controls=[name]), expected)


def test_enums_categoricals_and_wide_integers(frame):
    levels = sorted(set(frame.name), reverse=True)
    for kind in (pl.Enum(levels), pl.Categorical):
        table = pl.from_pandas(frame).with_columns(pl.col("name").cast(kind))
        assert_same_fit(fwl.regress("y ~ x + name", table.lazy()), fwl.regress("y ~ x + name", table))
    relation = duckdb.connect().from_df(frame).project("y, x, g::hugeint as g, name")
    assert_same_fit(fwl.regress(FORMULA, relation), fwl.regress(FORMULA, frame))


def test_a_failing_query_is_a_refusal(frame):
    for data in (
        pl.from_pandas(frame).lazy().with_columns(pl.col("name").cast(pl.Int64)),
        duckdb.connect().from_df(frame).project("y, x, g, name::int as name"),
    ):
        with pytest.raises(fwl.FwlError, match="The query failed"):
            fwl.regress(FORMULA, data)


def test_the_temporary_copy_has_no_name_and_a_full_disk_is_explained(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("fwl.data.sources.source.LOADED_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    lazy = pl.from_pandas(frame).lazy()
    fit = fwl.regress(FORMULA, lazy)
    assert not list(tmp_path.iterdir()) and np.isfinite(fit.resid()).all()

    class Full:
        def seek(self, *_):
            return 0

        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

        def close(self):
            pass

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(fwl.FwlError, match=r"No space left.*TMPDIR"):
        fwl.regress(FORMULA, lazy)


@pytest.mark.parametrize("kind, version", [("polars", "1.37.0"), ("duckdb", "1.4.4")])
def test_an_engine_that_is_too_old_is_refused(kind, version, frame, tmp_path, monkeypatch):
    query = sources.build(kind, frame, tmp_path, monkeypatch)
    monkeypatch.setattr(f"{kind}.__version__", version)
    with pytest.raises(fwl.FwlError, match=f"or later, and this is {version}. Load it with"):
        fwl.regress("y ~ x", query)

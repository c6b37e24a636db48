"""What is held follows the levels and the distinct cells, not the rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sources
from checks import assert_same_fit

import fwl
from fwl.data.ids import factorize
from fwl.formula.variable import column
from fwl.sample.cell_collector import CellCollector, CellRows
from fwl.sample.cells import cells_of, one_row_each
from fwl.sample.level_union import LevelUnion


def test_peak_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    def peak(rows):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({name: rng.normal(size=rows) for name in "yx"})
        frame["g"], frame["h"] = rng.integers(0, 200, rows), rng.integers(0, 50, rows)
        data = sources.build("parquet", frame, tmp_path, monkeypatch, [10_000] * (rows // 10_000))
        tracemalloc.start()
        fit = fwl.regress("y ~ x | g + h", data, cluster="h", threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(cells_of(fit._regression.design.sample).weights) <= 2.2 * 200 * 50
        assert_same_fit(fit, fwl.regress("y ~ x | g + h", frame, cluster="h"))
        return most

    peak(100_000)  # loads the kernels
    assert peak(1_000_000) < 1.5 * peak(250_000)


@pytest.mark.parametrize("distinct", [3, 5_000, 40_000, 10**9])
def test_a_collector_holds_a_bounded_multiple_of_the_distinct_cells_and_loses_nothing(distinct):
    rng, collectors = np.random.default_rng(0), [CellCollector([2**20, 1000]), CellCollector([2**20, 1000])]
    cells, weights = rng.integers(0, distinct, (60, 5000)), rng.random((60, 5000))
    for number, (ids, w) in enumerate(zip(cells, weights, strict=True)):
        collector = collectors[number // 30]
        collector.add(CellRows([part.astype(np.uint32) for part in np.divmod(ids, 1000)], [], w, None))
        assert collector._size <= 5 * distinct + 10_000
    found = collectors[0].merge(collectors[1]).finish()
    ids = found.codes[0].astype(np.int64) * 1000 + found.codes[1]
    counts = np.ones(len(ids)) if found.counts is None else found.counts
    expected = pd.Series(weights.ravel()).groupby(cells.ravel())
    np.testing.assert_allclose(pd.Series(found.weights).groupby(ids).sum(), expected.sum(), rtol=1e-12)
    pd.testing.assert_series_equal(
        pd.Series(counts).groupby(ids).sum(), expected.size().astype(float), check_exact=True
    )


def test_a_union_holds_each_label_a_few_times_and_finds_every_partitions(monkeypatch):
    monkeypatch.setattr("fwl.sample.level_union._FEW", 10)
    rng, unions = np.random.default_rng(0), [LevelUnion((column("g"),)) for _ in range(3)]
    sets = [factorize(pa.chunked_array([[f"g{i}" for i in rng.integers(0, 100, 60)]])).labels for _ in range(90)]
    for position, labels in enumerate(sets):
        unions[position // 30].add(position, labels)
        assert unions[position // 30]._held <= 410
    levels = unions[0].merge(unions[1].merge(unions[2])).levels(91)
    assert levels.size == 100 and not len(levels.renumbering[90])
    for (labels,), places in zip(sets, levels.renumbering, strict=False):
        assert levels.labels[0].take(places).to_pylist() == labels.to_pylist()


@pytest.mark.parametrize("kind", ["folder", "dask"])
@pytest.mark.parametrize("repeated", [[], [3]])
def test_a_repeated_pair_is_seen_across_partitions(repeated, kind, frame, tmp_path, monkeypatch):
    frame = frame.assign(stock=frame.row % 23, date=frame.row // 23).iloc[[*range(600), *repeated]]
    data, clusters = sources.build(kind, frame, tmp_path, monkeypatch), ["stock", "date"]
    fit = fwl.regress("y ~ x", data, cluster=clusters)
    sample = fit._regression.design.sample
    assert one_row_each(sample, sample.levels([(column(name),) for name in clusters])) == (not repeated)
    assert_same_fit(fit, fwl.regress("y ~ x", frame, cluster=clusters))

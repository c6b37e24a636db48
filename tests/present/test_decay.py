"""`plot_decay` draws what the table holds."""

import numpy as np
import pandas as pd
import panels
import pytest
from matplotlib.figure import Figure

import fwl
from fwl.api.screen import plot_decay

FRAME = panels.draw(0, dates=24, stocks=20)


def screened(signals=("s0", "s1"), frame=FRAME, **options):
    return fwl.screen(frame, ["y2", "y"], signals, by="date", **options)


def drawn(table, *arguments, **options):
    (ax,) = plot_decay(table, *arguments, ax=Figure().add_subplot(), **options).axes
    return ax


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("measure", ["ic", "rank_ic"])
def test_points_and_intervals_lie_at_their_horizons(measure):
    table = screened(horizon={"y": 1, "y2": 4})
    ax = drawn(table, measure, signals="s1")
    rows = table[table.term == "s1"].sort_values("horizon")
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), rows[["horizon", measure]])
    np.testing.assert_array_equal(
        np.array(ax.collections[0].get_segments())[:, :, 1], rows[[f"{measure}_low", f"{measure}_high"]]
    )
    assert ax.get_ylim()[0] < rows[f"{measure}_low"].min() and ax.get_xlim()[1] > 4


@pytest.mark.parametrize(("measure", "title"), [("ic", "Decay of the IC"), ("rank_ic", "Decay of the rank IC")])
def test_the_title_names_the_measure(measure, title):
    assert drawn(screened(), measure).get_title("left") == title


def test_outcomes_without_a_horizon_keep_their_order_and_names():
    table = screened(horizon={"y2": 4})
    assert texts(drawn(table).get_xticklabels()) == ["y2", "y"]
    assert texts(drawn(table.set_index("term"), horizon={"y": 2}).get_xticklabels()) == ["2", "4"]


def test_of_many_signals_the_strongest_are_named():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(FRAME), 20)), FRAME.index).add_prefix("n")
    frame = FRAME.join(noise).rename(columns={"s0": "_$s$"})
    legend = texts(drawn(screened([*noise, "_$s$", "country"], frame)).get_legend().get_texts())
    assert (legend[0], len(legend), legend[-1]) == (r"_\$s\$", 6, "17 others")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: drawn(screened(rank_ic=False), "rank_ic"), "leave rank_ic on"),
        (lambda: drawn(screened(), "t"), "'ic' or 'rank_ic'"),
        (lambda: drawn(screened(), signals="s11"), "Did you mean 's1'"),
        (lambda: drawn(FRAME), "what screen returns"),
        (lambda: drawn(fwl.screen_periods(FRAME, "y", "s0", by="date")), "several rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fwl.FwlError, match=message):
        call()

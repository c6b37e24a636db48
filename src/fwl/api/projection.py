"""`Projection` and `residualize`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fwl.models.panel import parse_partialling
from fwl.models.residualize import (
    diagnose_columns,
    parse_rescaling,
    prepare_panel,
    residual_batches,
    residualize_columns,
)
from fwl.models.signal_transform import parse_transform
from fwl.models.signal_values import names_in
from fwl.models.window_rule import parse_window
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fwl.api.fitted import FittedProjection


class Projection:
    """The projection on controls and absorbed effects, built once and applied to any columns.

    Args:
        data: As for `regress`.
        controls: A formula string, or a list of literal column names. There is a constant unless it says `0 +`.
        absorb: Absorbed effects, as right of a formula's bar, or a list of literal column names.
        where: The rows to use, as for `regress`. The others get NaN.
        weights: The column of weights, or code such as `"np.sqrt(cap)"`. Rows with weight zero get NaN.
        by: A column, or several: each of its groups, such as each date, gets a projection of its own.
        fit_on: A column of truth values. All is fitted and learnt on the rows where it is true, and applied to every
            row. The others need no weight, and get NaN where the fit does not identify their value.
        min_size: A column gets NaN in a group, or a window, where it has fewer usable rows than this. For a
            window the default is its count of rows, or else ten more than the terms.
        window: Project each row on the last so many usable rows of its group, itself included, or on those within a
            span such as `"90D"`. It needs `time`.
        halflife: Weigh the group's earlier rows by half for every so many rows, or for every span, that they lie back.
        time: The column that puts each group's rows in order, for a window or for lags.
        unit, time_step: What `lag(x)` in `controls`, `weights` or `where` goes by, with `time` or else with `by`.
            In windows the unit is `by`.
        lag: End each window this many usable rows earlier. With 1, a row has no part in its own coefficients.
        columns: Columns that will be residualized later, so that a file or query is read once and in the right parts.
        threads: How many threads to use; by default one per core.
    """

    def __init__(
        self,
        data: Any,
        *,
        controls: str | Iterable[str] | None = None,
        absorb: str | Iterable[str] | None = None,
        where: Where = None,
        weights: str | None = None,
        by: str | Sequence[str] | None = None,
        fit_on: str | None = None,
        min_size: int | None = None,
        window: int | str | None = None,
        halflife: float | str | None = None,
        time: str | None = None,
        lag: int = 0,
        unit: str | None = None,
        time_step: float | str | None = None,
        columns: Sequence[str] = (),
        threads: int | None = None,
    ) -> None:
        model = parse_partialling(
            data,
            controls=controls,
            absorb=absorb,
            weights=weights,
            by=by,
            min_size=min_size,
            fit_on=fit_on,
            where=where,
            unit=_unit_of_lags(unit, by, time, window, halflife),
            time=time,
            time_step=time_step,
        )
        rule = parse_window(model, window=window, halflife=halflife, time=time, lag=lag, min_size=min_size)
        self._panel = prepare_panel(data, model, window=rule, columns=columns, threads=threads)
        self._panel.sample.exposed = True

    def __repr__(self) -> str:
        return f"Projection({self._panel.describe()})"

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that get NaN in every column, by reason."""
        return self._panel.dropped_rows

    def residualize(
        self, columns: Any, *, transform: str | None = None, proportion: float = 1.0, standardize: bool = False
    ) -> Any:
        """Columns less their projections, each found on that column's own non-missing rows.

        Args:
            columns: A name or a list of names, which gives a frame of the data's type with the same rows and index.
                Or an array, Series or frame with one row per input row, which gives the same kind back.
            transform: What is first done to each column, within each group and on its own usable rows: `"rank"`,
                `"normal_scores"`, `"scale"`, `"winsorize"` (1% in each tail), or as in `"winsorize(0.05)"`. With
                `fit_on`, the other rows are placed in the distribution of those that are fitted on.
            proportion: The share of the projection to subtract.
            standardize: Give the result mean 0 and standard deviation 1 in each group.

        A column is NaN in a group where nothing of it is left, with a warning; `diagnose` has the reasons.
        """
        rescaling = parse_rescaling(proportion=proportion, standardize=standardize)
        return residualize_columns(self._panel, columns, rescaling, parse_transform(transform))

    def batches(
        self,
        columns: str | Iterable[str],
        *,
        transform: str | None = None,
        proportion: float = 1.0,
        standardize: bool = False,
    ) -> Iterator[dict[str, np.ndarray]]:
        """What `residualize` gives for named columns, as consecutive batches of rows. Only a few are held at a time."""
        rescaling = parse_rescaling(proportion=proportion, standardize=standardize)
        return residual_batches(self._panel, columns, rescaling, parse_transform(transform))

    def fit(
        self,
        columns: str | Iterable[str],
        *,
        transform: str | None = None,
        proportion: float = 1.0,
        standardize: bool = False,
    ) -> FittedProjection:
        """Fit named columns, and keep what residualizes them in any rows: coefficients, levels and learnt transforms.

        The options are those of `residualize`, whose results it repeats in these rows. Ranks, lags and rolling windows
        are refused, as they need the rows themselves.
        """
        from fwl.api.fitted import FittedProjection
        from fwl.models.fitted.fit import fit_projection

        rescaling = parse_rescaling(proportion=proportion, standardize=standardize)
        return FittedProjection(fit_projection(self._panel, columns, rescaling, parse_transform(transform)))

    def diagnose(self, columns: Any, *, transform: str | None = None) -> pd.DataFrame:
        """A row per column and group: `nobs`, the `surviving_share` of its variance, and a `status`."""
        return diagnose_columns(self._panel, columns, parse_transform(transform))


def residualize(
    data: Any,
    columns: Any,
    *,
    controls: str | Iterable[str] | None = None,
    absorb: str | Iterable[str] | None = None,
    where: Where = None,
    weights: str | None = None,
    by: str | Sequence[str] | None = None,
    fit_on: str | None = None,
    transform: str | None = None,
    proportion: float = 1.0,
    standardize: bool = False,
    min_size: int | None = None,
    window: int | str | None = None,
    halflife: float | str | None = None,
    time: str | None = None,
    lag: int = 0,
    unit: str | None = None,
    time_step: float | str | None = None,
    threads: int | None = None,
) -> Any:
    """The named columns net of controls and absorbed effects, in the data's frame type, with its rows and index.

    Each column is projected on its own non-missing rows. The arguments are those of `Projection` and of its
    `residualize`.
    """
    rescaling = parse_rescaling(proportion=proportion, standardize=standardize)
    names, first = names_in(columns), parse_transform(transform)
    model = parse_partialling(
        data,
        controls=controls,
        absorb=absorb,
        weights=weights,
        by=by,
        min_size=min_size,
        fit_on=fit_on,
        where=where,
        unit=_unit_of_lags(unit, by, time, window, halflife),
        time=time,
        time_step=time_step,
    )
    rule = parse_window(model, window=window, halflife=halflife, time=time, lag=lag, min_size=min_size)
    panel = prepare_panel(data, model, window=rule, columns=names, threads=threads)
    return residualize_columns(panel, names or columns, rescaling, first)


def _unit_of_lags(
    unit: str | None, by: str | Sequence[str] | None, time: str | None, window: Any, halflife: Any
) -> str | Sequence[str] | None:
    """Windows run along time within each group, so there a group is a unit."""
    is_rolling = time is not None and (window is not None or halflife is not None)
    return by if unit is None and is_rolling else unit

"""`betas`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from fwl.api.keywords import knowing_other_names
from fwl.models.betas.fit import fit_betas, parse_betas
from fwl.models.window_rule import Length
from fwl.present.betas import betas_frame
from fwl.sample.row_filter import Where


@knowing_other_names
def betas(
    formula: str,
    data: Any,
    *,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
    window: Length | None = None,
    halflife: Length | None = None,
    lag: int = 0,
    min_size: int | None = None,
    where: Where = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    controls: str | Iterable[str] | None = None,
    prefix: str = "",
    threads: int | None = None,
) -> Any:
    """Each group's own coefficients, with standard errors, as a frame of the data's type.

    With `window` or `halflife` it has the data's rows, order and index, and no later row has any part in a row's
    values. With neither it has a row for each group. The columns are each term, each term followed by `_se`, `nobs`,
    `r2`, `resid_sd` and, with `halflife`, `effective_nobs`. A term is NaN where it is not identified.

    Args:
        formula, data, controls, where, time_step, weights, threads: As for `regress`.
        by: A column, or several, such as the stock. Without it the data is one series.
        time: The column that puts each group's rows in order, for windows and for terms such as `lag(market)`.
        window: The last so many usable rows of the group, the row itself included; or those within a span, such as
            `"90D"`, `"36M"` or a timedelta; or `"expanding"` for all of them.
        halflife: Weigh earlier rows by half for every so many rows, or for every span, that they lie back.
        lag: End each window this many usable rows earlier. With 1, a row has no part in its own coefficients, and
            gets them even if its own values are missing.
        min_size: The fewest usable rows that a window or group may have. By default it is `window` if that counts
            rows. Any other window needs ten more rows than terms, and a whole group one more than parameters.
        prefix: Put before the name of every column, so that they can stand beside the data's own.
    """
    model = parse_betas(
        formula,
        data,
        by=by,
        time=time,
        window=window,
        halflife=halflife,
        lag=lag,
        min_size=min_size,
        where=where,
        time_step=time_step,
        weights=weights,
        controls=controls,
        prefix=prefix,
    )
    return betas_frame(fit_betas(model, data, threads), data)

"""`fwl betas`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import (
    Controls,
    Force,
    Formula,
    Input,
    Output,
    Threads,
    TimeStep,
    Weights,
    WhereOption,
    text_option,
)
from fwl.cli.parameters import Option
from fwl.data.needs import as_ids
from fwl.data.read import read_names
from fwl.data.write import check_table_paths, write_beside, write_table
from fwl.errors import FwlError

# Beside the input, a term's own name is taken.
_PREFIX_BESIDE = "beta_"


def command(
    data: Input,
    formula: Formula,
    by: Annotated[str | None, text_option("COLUMN", "Fit each of its groups, such as stocks.", "--by")] = None,
    time: Annotated[str | None, text_option("COLUMN", "The order of the rows.", "--time")] = None,
    window: Annotated[
        str | None, text_option("N|SPAN", "The last N rows, a span such as 90D or 36M, or expanding.", "--window")
    ] = None,
    halflife: Annotated[
        str | None, text_option("N|SPAN", "Halve the weights every N rows, or every span.", "--halflife")
    ] = None,
    lag: Annotated[int, Option("--lag", metavar="N", help="End each window N rows earlier.")] = 0,
    min_size: Annotated[
        int | None, text_option("N", "The fewest usable rows in a window or group.", "--min-size")
    ] = None,
    controls: Controls = None,
    where: WhereOption = None,
    time_step: TimeStep = None,
    weights: Weights = None,
    prefix: Annotated[
        str | None, text_option("TEXT", "Starts the new columns' names. Default: beta_ beside the input.", "--prefix")
    ] = None,
    threads: Threads = None,
    output: Output = None,
    force: Force = False,
) -> None:
    """Each group's own coefficients, rolling or over all its rows.

    \b
    Examples:
      fwl betas panel.csv "ret ~ market + smb" --by stock --time date --window 252 --lag 1 -o out.parquet
      fwl betas panel.csv "ret ~ market" --by stock --time date --halflife 90D --min-size 60
      fwl betas panel.csv "ret ~ market" --by stock

    With --window or --halflife, the output is the input with new columns such as beta_market and beta_market_se. With
    neither, it has a row for each group. Without -o it goes to standard output as CSV.
    """
    from fwl.models.betas.fit import fit_betas, parse_betas
    from fwl.present.betas import groups_table

    path, beside = output or "-", window is not None or halflife is not None
    check_table_paths(path, force=force)
    if prefix is None:
        prefix = _PREFIX_BESIDE if beside else ""
    model = parse_betas(
        formula,
        data.file,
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
    record = fit_betas(model, data.file, threads)
    notice_of_dropped(record.sample.dropped_rows, "Rows left empty" if beside and not lag else "Rows left out")
    if not beside:
        write_table([groups_table(record)], path, force=force, like=data.file)
        return
    used = list(model.rules.needs)
    present = {name.strip() for name in read_names(data.file, as_ids(used))}
    if taken := [name for name in record.columns if name in present]:
        raise FwlError(f"The input already has a column '{taken[0]}'. Choose another beginning with --prefix.")
    # As batches, which refuse where the order of a folder's files is in dispute.
    batches = record.sample.batches(lambda partition, scan: record.columns, [])
    write_beside(data.file, batches, path, force=force, used=used)

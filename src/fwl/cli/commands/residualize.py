"""`fwl residualize`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import Force, Input, Output, text_option
from fwl.cli.parameters import Option
from fwl.cli.signal_options import PartiallingOptions
from fwl.data.needs import as_ids
from fwl.data.read import choose_columns, read_names
from fwl.data.write import check_table_paths, write_beside
from fwl.errors import FwlError


def command(
    data: Input,
    columns: Annotated[
        list[str],
        text_option("NAMES", 'Names between commas, or a glob such as "sig_*". May be repeated.', "--columns"),
    ],
    partialling: PartiallingOptions,
    fit_on: Annotated[
        str | None, text_option("COLUMN", "Fit on the rows where it is true, and apply to all.", "--fit-on")
    ] = None,
    transform: Annotated[
        str | None,
        text_option("NAME", 'First rank, normal_scores, scale, winsorize or "winsorize(0.05)".', "--transform"),
    ] = None,
    proportion: Annotated[
        float, Option("--proportion", metavar="P", help="Share of the projection to subtract.")
    ] = 1.0,
    standardize: Annotated[
        bool, Option("--standardize", help="Mean 0 and standard deviation 1 in each group.")
    ] = False,
    window: Annotated[
        str | None, text_option("N", "Project each row on its group's last N rows, or a span such as 90D.", "--window")
    ] = None,
    halflife: Annotated[
        str | None, text_option("N", "Halve the weight of earlier rows every N rows, or span.", "--halflife")
    ] = None,
    time: Annotated[str | None, text_option("COLUMN", "The order of the rows, for a window.", "--time")] = None,
    lag: Annotated[int, Option("--lag", metavar="N", help="End each window N rows earlier.")] = 0,
    suffix: Annotated[str, Option("--suffix", metavar="TEXT", help="Ends the names of the new columns.")] = "_resid",
    output: Output = None,
    force: Force = False,
) -> None:
    """Add columns net of controls and absorbed effects.

    \b
    Examples:
      fwl residualize panel.csv --columns "sig_*" --absorb sector --by date -o out.parquet
      fwl residualize panel.csv --columns value,momentum --controls "size + beta" --by date --standardize
      fwl residualize panel.csv --columns value --transform rank --by date --fit-on in_index
      fwl residualize panel.csv --columns ret --controls market --by stock --window 252 --time date

    The output is the input with a new column, such as value_resid, for each one named. Without -o it goes to standard
    output as CSV.
    """
    import fwl
    from fwl.models.signal_transform import parse_transform

    check_table_paths(output or "-", force=force)
    parse_transform(transform)  # refuses before the file is read
    used = [*partialling.model(data).columns, *filter(None, [time, fit_on])]
    names = choose_columns(data.file, columns, beside=used)
    present = {name.strip() for name in read_names(data.file, as_ids([*used, *names]))}
    for name in names:
        if name + suffix in present:
            raise FwlError(f"The input already has a column '{name}{suffix}'. Choose another ending with --suffix.")
    projection = fwl.Projection(
        data.file,
        **vars(partialling),
        fit_on=fit_on,
        window=window,
        halflife=halflife,
        time=time,
        lag=lag,
        columns=names,
    )
    notice_of_dropped(projection.dropped_rows, "Rows left empty")
    batches = projection.batches(names, transform=transform, proportion=proportion, standardize=standardize)
    renamed = ({name + suffix: values for name, values in batch.items()} for batch in batches)
    write_beside(data.file, renamed, output or "-", force=force, used=[*used, *names])

"""`fwl residualize`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import Force, Input, Output, TimeStep, Unit, text_option
from fwl.cli.parameters import Option
from fwl.cli.signal_options import PartiallingOptions
from fwl.data.needs import as_ids
from fwl.data.read import choose_columns, read_names
from fwl.data.write import check_table_paths, write_beside
from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.data.sources.source import Columns


def command(
    data: Input,
    columns: Annotated[
        list[str] | None,
        text_option("NAMES", 'Names between commas, or a glob such as "sig_*". May be repeated.', "--columns"),
    ] = None,
    *,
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
    time: Annotated[
        str | None, text_option("COLUMN", "The order of the rows, for a window or lag().", "--time")
    ] = None,
    lag: Annotated[int, Option("--lag", metavar="N", help="End each window N rows earlier.")] = 0,
    unit: Unit = None,
    time_step: TimeStep = None,
    save: Annotated[str | None, text_option("FILE", "Save the fitted projection, for --using.", "--save")] = None,
    using: Annotated[str | None, text_option("FILE", "Apply a saved projection, and fit nothing.", "--using")] = None,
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
      fwl residualize history.csv --columns "sig_*" --controls "size + beta" --absorb sector --save neutral.fwl
      fwl residualize today.csv --using neutral.fwl -o out.csv

    The output is the input with a new column, such as value_resid, for each one named. Without -o it goes to standard
    output as CSV, unless there is --save.
    """
    import fwl
    from fwl.models.signal_transform import parse_transform

    check_table_paths(output or "-", force=force)
    rows = _RowsOutput(data, output or "-", suffix, force)
    panel: dict[str, Any] = {"fit_on": fit_on, "window": window, "halflife": halflife, "time": time, "lag": lag}
    panel |= {"unit": unit, "time_step": time_step}
    steps: dict[str, Any] = {"transform": transform, "proportion": proportion, "standardize": standardize}
    if using is not None:
        _refuse_beside_using(vars(partialling) | panel | steps | {"save": save})
        _apply_saved(using, columns, rows, partialling.threads)
        return
    if not columns:
        raise FwlError("Missing option '--columns'. Name the columns to residualize, or a saved fit with --using.")
    if save is not None:
        _check_save(save, data, output, force)
    parse_transform(transform)  # refuses before the file is read
    used = [*partialling.model(data, unit=unit, time=time, time_step=time_step).columns, *filter(None, [time, fit_on])]
    names = choose_columns(data.file, columns, beside=used)
    writes_rows = save is None or output is not None
    if writes_rows:
        rows.check(names, used)
    projection = fwl.Projection(data.file, **vars(partialling), **panel, columns=names)
    notice_of_dropped(projection.dropped_rows, "Rows left empty" if writes_rows else "Rows left out")
    if save is not None:
        projection.fit(names, **steps).save(save, force=force)
    if writes_rows:
        rows.write(projection.batches(names, **steps), [*used, *names])


@dataclass(frozen=True)
class _RowsOutput:
    """The input's rows with the new columns beside them."""

    data: Input
    path: str
    suffix: str
    force: bool

    def check(self, names: list[str], used: list[str]) -> None:
        """Refuse a new column whose name is taken."""
        present = {name.strip() for name in read_names(self.data.file, as_ids([*used, *names]))}
        for name in (name + self.suffix for name in names):
            if name in present:
                raise FwlError(f"The input already has a column '{name}'. Choose another ending with --suffix.")

    def write(self, batches: Iterable[Columns], used: list[str]) -> None:
        """Write them, whole or not at all."""
        renamed = ({name + self.suffix: values for name, values in batch.items()} for batch in batches)
        write_beside(self.data.file, renamed, self.path, force=self.force, used=used)


def _apply_saved(path: str, columns: list[str] | None, rows: _RowsOutput, threads: int | None) -> None:
    import fwl

    fitted, file = fwl.load(path), rows.data.file
    names = choose_columns(file, columns, beside=fitted.inputs) if columns else fitted.columns
    rows.check(names, fitted.inputs)
    rows.write(fitted.batches(file, names, threads=threads), [*fitted.inputs, *names])


def _refuse_beside_using(options: dict[str, Any]) -> None:
    defaults = {"lag": 0, "proportion": 1.0, "standardize": False}
    for name, value in options.items():
        if name != "threads" and value != defaults.get(name):
            raise FwlError(f"--{name.replace('_', '-')} cannot go with --using, which applies the fit as it was saved.")


def _check_save(path: str, data: Input, output: str | None, force: bool) -> None:
    from fwl.data.container import check_savable

    if os.path.realpath(path) in {os.path.realpath(other) for other in (data.path, output) if other}:
        raise FwlError(f"--save needs a file of its own, but '{path}' also holds rows. Use a name such as fit.fwl.")
    check_savable(path, force)

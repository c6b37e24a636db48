"""`fwl regress`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.options import (
    Force,
    Format,
    FormatOption,
    Formula,
    Input,
    Level,
    ModelOptions,
    Output,
    refuse_without,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Option
from fwl.data.write import check_table_paths, write_beside, write_table

if TYPE_CHECKING:
    from fwl.api.fit import Fit
    from fwl.inference.hypotheses.test import Test

# A name in backticks, or a bare one.
_WORD = re.compile(r"(?<=`)[^`]+(?=`)|\w+")


@dataclass(frozen=True)
class TestOptions:
    """Tests to run on the fit."""

    test: Annotated[
        list[str] | None, text_option("NULL", 'Wald test, as in "x = 0, z = 2*w". May be repeated.', "--test")
    ] = None
    overid: Annotated[bool, Option("--overid", help="Test the overidentifying instruments.")] = False
    anderson_rubin: Annotated[
        bool, Option("--anderson-rubin", help="Test and confidence set that hold with weak instruments.")
    ] = False
    bootstrap: Annotated[
        list[str] | None, text_option("TERM", "Wild cluster bootstrap of a term. May be repeated.", "--bootstrap")
    ] = None
    reps: Annotated[int | None, text_option("N", "Bootstrap draws. Default: 9999.", "--reps")] = None
    seed: Annotated[int | None, text_option("N", "Seed of the bootstrap. Default: 0.", "--seed")] = None
    bootstrap_weights: Annotated[
        str | None, text_option("KIND", "rademacher (default) or webb.", "--bootstrap-weights")
    ] = None

    def check(self) -> None:
        """Refuse options that would be ignored."""
        if not self.bootstrap:
            refuse_without("--bootstrap", reps=self.reps, seed=self.seed, bootstrap_weights=self.bootstrap_weights)

    def run(self, fit: Fit, level: float) -> dict[str, list[dict[str, Any]]]:
        """The rows of each kind of test that was asked for."""
        given = {"reps": self.reps, "seed": self.seed, "weights": self.bootstrap_weights}
        settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        results: dict[str, list[dict[str, Any]]] = {}
        if self.test:
            results["tests"] = [_test_row(fit.test(null)) for null in self.test]
        if self.overid:
            results["overid"] = [_test_row(fit.overid())]
        if self.anderson_rubin:
            test = fit.anderson_rubin(level=level)
            results["anderson_rubin"] = [_test_row(test) | {"conf_set": test.conf_set}]
        for term in self.bootstrap or ():
            drawn = fit.wild_bootstrap(term, level=level, **settings)
            low, high = drawn.conf_int
            row = {"p_value": drawn.pvalue, "conf_low": low, "conf_high": high}
            results.setdefault("bootstrap", []).append({"term": term, **row})
        return results


@dataclass(frozen=True)
class OutputOptions:
    """Files to write from the fit."""

    output: Output = None
    leverage: Annotated[bool, Option("--leverage", help="Add each row's leverage to the output.")] = False
    predict: Annotated[
        str | None, text_option("FILE", "Output this file's rows, with predictions, instead.", "--predict")
    ] = None
    fixef: Annotated[str | None, text_option("FILE", "Write the absorbed effects to this file.", "--fixef")] = None
    force: Force = False

    @property
    def rows_path(self) -> str | None:
        """Where the rows go. Predictions go to standard output unless told otherwise."""
        return "-" if self.output is None and self.predict is not None else self.output

    def check(self, data: Input) -> None:
        """Refuse before the fit what would fail after it."""
        if self.output is None or self.predict is not None:
            refuse_without("-o, and none with --predict", leverage=self.leverage)
        if self.predict is not None:
            replace(data, path=self.predict).file.paths()
        check_table_paths(self.rows_path, self.fixef, force=self.force)

    def write(self, fit: Fit, data: Input) -> None:
        """Write the files. The effects are found first, so that their refusal leaves nothing written."""
        words = _WORD.findall(fit.formula)  # they help to find a text file's header
        effects = {} if self.fixef is None else fit.fixef()
        if self.predict is not None:
            other = replace(data, path=self.predict, sheet=None, table=None, stream=None, scheduler=None)
            new = (data if self.predict == data.path else other).file
            write_beside(new, {"predicted": fit.predict(new)}, self.rows_path or "-", force=self.force, used=words)
        elif self.output is not None:
            # Leverage is found only for data in memory, whose rows are a single batch.
            more = {"leverage": fit.leverage()} if self.leverage else {}
            added = (batch | more for batch in fit.row_batches())
            write_beside(data.file, added, self.output, force=self.force, used=words)
        if self.fixef is not None:
            from fwl.present.exports import effects_table

            write_table([effects_table(effects)], self.fixef, force=self.force)


_TITLES = {
    "tests": "Wald tests",
    "overid": "Overidentification",
    "anderson_rubin": "Anderson-Rubin",
    "bootstrap": "Wild cluster bootstrap",
}


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    tests: TestOptions,
    outputs: OutputOptions,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit a regression, net of controls and absorbed effects.

    \b
    Examples:
      fwl regress panel.csv "ret ~ score | sector + date" --controls "size + beta" --cluster date
      fwl regress panel.csv "ret ~ score | stock" --vcov dk --time date --format json
      fwl regress plots.csv "crop ~ rain" --vcov conley --lat lat --lon lon --cutoff-km 100
      fwl regress wages.dta "np.log(wage) ~ age + [school ~ distance] | state" --vcov hc1
      fwl regress panel.csv "ret ~ score | sector" -o with_residuals.parquet

    -o writes the input's rows with the columns `fitted` and `resid` added.
    """
    from fwl.present.formats import columns_of

    tests.check()
    outputs.check(data)
    fit = model.fit(formula, data)
    about = fit.to_dict(level=level)
    tested = tests.run(fit, level)
    outputs.write(fit, data)
    if "-" not in (outputs.rows_path, outputs.fixef):
        main = PrintedTable(columns_of(about["coefficients"]), text=fit.summary(level=level))
        show(format, about | tested, main, *(_test_table(kind, rows) for kind, rows in tested.items()))


def _test_row(test: Test) -> dict[str, Any]:
    figures = {"statistic": test.statistic, "df_num": test.df_num, "df_den": test.df_den, "p_value": test.pvalue}
    return {"null": test.null, **figures, "method": test.method, "notes": test.notes}


def _test_table(kind: str, rows: list[dict[str, Any]]) -> PrintedTable:
    from fwl.present.formats import columns_of

    columns = columns_of(rows)
    notes = [*columns.pop("method", ()), *chain.from_iterable(columns.pop("notes", ()))]
    columns.pop("conf_set", None)  # the notes spell it out
    return PrintedTable(columns, _TITLES[kind], list(dict.fromkeys(notes)))

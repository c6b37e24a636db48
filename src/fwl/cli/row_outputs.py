"""The files of rows and effects that `fwl regress` writes from one fit."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from fwl.cli.options import Force, Input, Output, refuse_without, text_option
from fwl.cli.parameters import Option
from fwl.data.write import check_table_paths, write_beside, write_table
from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.api.fit import Fit

# A name in backticks, or a bare one.
_WORD = re.compile(r"(?<=`)[^`]+(?=`)|\w+")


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

    def refuse_for_several(self) -> None:
        """Refuse what only one model can fill."""
        for name, path in (("-o", self.output), ("--predict", self.predict), ("--fixef", self.fixef)):
            if path is not None:
                raise FwlError(
                    f"{name} writes the rows or effects of one model, and this call has several. Fit that one alone. "
                    "To write the table, use --save-table."
                )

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

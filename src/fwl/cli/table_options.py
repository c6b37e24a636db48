"""The options of a table of fits side by side."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.options import text_option
from fwl.cli.parameters import Option
from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.api.coefficients import Results

# A name may hold an = of its own: in brackets as i(t, ref=0) does, in rel::<=-5, or between spaces as a subsample does.
_LABEL = re.compile(r"((?:\([^()]*\)|[<>]=| = |[^=])++)=(.*)")
_SPACED_LABEL = re.compile(r"([^=]+)=(.*)")


@dataclass(frozen=True)
class SideBySideOptions:
    """What `fwl.table` takes. Any of these gives even one model that layout."""

    side_by_side: Annotated[
        bool, Option("--side-by-side", help="Print even one model as a column with its errors in brackets.")
    ] = False
    labels: Annotated[
        list[str] | None,
        text_option(
            "NAME=TEXT", "Text to show for a name in the table and plot. May be repeated.", "--label", "--labels"
        ),
    ] = None
    digits: Annotated[str | None, text_option("N", "Decimals; or s3 for three significant digits.", "--digits")] = None
    stars: Annotated[
        str | None, text_option("P,P,P", "The p-values that earn stars, or none. Default: 0.05,0.01,0.001.", "--stars")
    ] = None
    keep: Annotated[str | None, text_option("TERMS", 'The table\'s terms, in order, as in "x, z*".', "--keep")] = None
    drop: Annotated[str | None, text_option("TERMS", "Terms to leave out of the table.", "--drop")] = None
    stats: Annotated[str | None, text_option("NAMES", "The table's foot, as in nobs,mean.", "--stats")] = None
    caption: Annotated[str | None, text_option("TEXT", "The table's title.", "--caption")] = None
    save_table: Annotated[
        str | None, text_option("FILE", "Write the table to .tex, .md, .html, .txt, .csv or .xlsx.", "--save-table")
    ] = None

    @property
    def asked_for(self) -> bool:
        """Whether any of these was given."""
        return any(value not in (None, False) for value in asdict(self).values())

    @property
    def labels_by_name(self) -> dict[str, str]:
        """`--label` as the library takes it."""
        labels = {}
        for given in self.labels or ():
            found = _LABEL.fullmatch(given) or _SPACED_LABEL.fullmatch(given)
            if found is None:
                raise FwlError(f"--label takes a name and its text, as in --label \"educ=Schooling\", not '{given}'.")
            labels[found[1].strip()] = found[2].strip()
        return labels

    def check(self, *, force: bool) -> None:
        """Refuse before the fit what would fail after it."""
        self._arguments()
        if self.save_table is not None:
            from fwl.api.table import check_table_file

            check_table_file(self.save_table, force=force)

    def text(self, fits: Results, format: str) -> str:
        """The table to print."""
        import fwl

        return fwl.table(fits, format, **self._arguments())

    def write(self, fits: Results, *, force: bool) -> None:
        """Write the file, if one was asked for."""
        import fwl

        if self.save_table is not None:
            fwl.table(fits, path=self.save_table, force=force, **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        digits = int(self.digits) if self.digits and self.digits.isdecimal() else self.digits
        chosen = {"keep": self.keep, "drop": self.drop, "stats": self.stats, "caption": self.caption}
        return chosen | {"labels": self.labels_by_name, "digits": digits, "stars": _star_levels(self.stars)}


def _star_levels(text: str | None) -> bool | list[float]:
    if text is None or text.lower() in ("none", "no", "false"):
        return text is None
    try:
        return [float(size) for size in text.replace(",", " ").split()]
    except ValueError:
        raise FwlError(f"--stars takes p-values between commas, as in 0.1,0.05,0.01, or none, not '{text}'.") from None

"""The arguments and options that commands share. A dataclass here is a group: name it as a parameter's type."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from fwl.cli.parameters import Argument, Option
from fwl.data.read import File
from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.api.fit import Fit
    from fwl.inference.covariance.named import Vcov
    from fwl.inference.covariance.spatial import Conley


class Format(StrEnum):
    """How results are printed."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


def text_option(metavar: str, help: str, *names: str) -> Option:
    """An option whose value is shown in the help as `metavar`."""
    return Option(*names, metavar=metavar, help=help, show_default=False)


Formula = Annotated[
    str, Argument(metavar="FORMULA", help='"outcome ~ terms | absorbed effects", as in "ret ~ score | sector + date".')
]
FormatOption = Annotated[Format, Option("--format", help="How to print the results.")]
Level = Annotated[float, Option("--level", metavar="P", help="Coverage of the confidence intervals.")]
Force = Annotated[bool, Option("--force", help="Replace output files that exist.")]
Output = Annotated[
    str | None,
    text_option("FILE", "Write the rows to .csv, .tsv, .parquet, .arrow, .xlsx, or - for stdout.", "-o", "--output"),
]
Controls = Annotated[
    str | None, text_option("TERMS", 'Terms to partial out and not report, as in "size + beta".', "--controls")
]
Weights = Annotated[str | None, text_option("COLUMN", 'The column of weights, or code such as "1 / var".', "--weights")]
WhereOption = Annotated[str | None, text_option("CONDITION", 'The rows to use, as in "year > 2003".', "--where")]
Unit = Annotated[str | None, text_option("COLUMN", "The panel's unit, for lag(), lead() and diff().", "--unit")]
TimeStep = Annotated[
    str | None,
    text_option("STEP", "One period, if --time leaves it open: a number, month, observed...", "--time-step"),
]
Threads = Annotated[int | None, text_option("N", "Threads to use. Default: all cores.", "--threads")]
Cluster = Annotated[
    list[str] | None,
    text_option("COLUMN", 'Cluster by a column or by cells "a^b". Repeat it for multiway clustering.', "--cluster"),
]


@dataclass(frozen=True)
class Input:
    """The data file, and the options that settle what it leaves ambiguous."""

    path: Annotated[
        str,
        Argument(
            metavar="FILE", help="CSV, TSV, Parquet, Arrow, Excel or Stata; a folder; a quoted glob; - for stdin."
        ),
    ]
    sheet: Annotated[str | None, text_option("NAME", "The workbook's sheet, by name or number.", "--sheet")] = None
    table: Annotated[
        str | None, text_option("N", "One of several tables in the file, by number or title.", "--table")
    ] = None
    decimal: Annotated[str | None, text_option("MARK", "The decimal mark, '.' or ','.", "--decimal")] = None
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.", show_default=False)
    ] = None
    na: Annotated[str | None, text_option("missing|id", "What NA means among text ids.", "--na")] = None
    missing: Annotated[
        str | None, text_option("NUMBERS", "Numbers that mean missing, as in -99.99,-999; or none.", "--missing")
    ] = None
    sep: Annotated[str | None, text_option("CHAR", "The field separator, if not , ; | or tab.", "--sep")] = None
    encoding: Annotated[str | None, text_option("NAME", "The text encoding, if not UTF-8.", "--encoding")] = None
    order: Annotated[
        str, Option("--order", metavar="pandas|dask", help="Whose order of a folder's files the output's rows follow.")
    ] = "pandas"
    stream: Annotated[
        bool | None,
        Option("--stream/--load", help="Read Parquet in partitions, or whole. Default: by size.", show_default=False),
    ] = None
    scheduler: Annotated[
        str | None, text_option("ADDRESS", "Stream Parquet on the workers of this Dask scheduler.", "--scheduler")
    ] = None

    @property
    def file(self) -> File:
        """What the library takes as `data`."""
        return File(**{field.name: getattr(self, field.name) for field in fields(File)})


@dataclass(frozen=True)
class PlaceOptions:
    """What `--vcov conley` takes."""

    lat: Annotated[str | None, text_option("COLUMN", "Latitudes in degrees, for --vcov conley.", "--lat")] = None
    lon: Annotated[str | None, text_option("COLUMN", "Longitudes in degrees, for --vcov conley.", "--lon")] = None
    cutoff_km: Annotated[
        float | None, text_option("KM", "The distance beyond which errors are independent.", "--cutoff-km")
    ] = None
    kernel: Annotated[
        str | None, text_option("KIND", "Conley's weights: bartlett (default) or uniform.", "--kernel")
    ] = None

    def covariance(
        self, vcov: str | None, *, time: str | None = None, unit: str | None = None, lags: int | None = None
    ) -> Conley | None:
        """Conley's covariance, if `--vcov` asks for it."""
        import fwl

        if not (vcov or "").lower().startswith("conley"):
            refuse_without("--vcov conley", **asdict(self))
            return None
        if self.lat is None or self.lon is None or self.cutoff_km is None or str(vcov).lower() != "conley":
            raise FwlError("Conley errors need all of: --vcov conley --lat COLUMN --lon COLUMN --cutoff-km KM.")
        if time is None:
            refuse_without("--time", unit=unit, lags=lags)
        kernel = self.kernel or "bartlett"
        return fwl.Conley(self.lat, self.lon, self.cutoff_km, kernel, time=time, unit=unit, lags=lags)


@dataclass(frozen=True)
class ModelOptions:
    """What `fwl.regress` takes beside the formula and the data."""

    over_time: ClassVar[str] = "nw, dk"  # the covariances beside conley that take --time
    controls: Controls = None
    where: WhereOption = None
    weights: Weights = None
    weight_kind: Annotated[
        str, Option("--weight-kind", metavar="KIND", help="analytic, or frequency (as if rows were repeated).")
    ] = "analytic"
    vcov: Annotated[
        str | None,
        text_option(
            "KIND",
            "iid (default), hc0 to hc3; with --cluster cr0 to cr3 (default cr1); "
            "with --time nw (Newey-West) or dk (Driscoll-Kraay); with --lat and --lon conley.",
            "--vcov",
        ),
    ] = None
    cluster: Cluster = None
    time: Annotated[str | None, text_option("COLUMN", "The time, for lag(), nw, dk or conley.", "--time")] = None
    unit: Annotated[str | None, text_option("COLUMN", "The panel's unit, for lag(), nw or conley.", "--unit")] = None
    time_step: TimeStep = None
    lags: Annotated[int | None, text_option("N", "Lags, with --time. Default: from the periods.", "--lags")] = None
    places: PlaceOptions = PlaceOptions()
    singletons: Annotated[
        str, Option("--singletons", metavar="drop|keep", help="Rows alone in a level of an absorbed effect.")
    ] = "drop"
    connected: Annotated[
        str | None,
        text_option("largest|leave-out", "Keep one connected set of the two largest effects.", "--connected"),
    ] = None
    threads: Threads = None

    def fit(self, formula: str, data: Input) -> Fit:
        """Run the regression."""
        import fwl

        return fwl.regress(formula, data.file, **self.arguments(formula))

    def arguments(self, formula: str) -> dict[str, Any]:
        """The keywords of `fwl.regress`, and of the functions that take the same."""
        has_lags = self.has_lags(formula)
        if not has_lags:
            refuse_without("lag(), lead() or diff()", time_step=self.time_step)
        return {
            "controls": self.controls,
            "where": self.where,
            "unit": self.unit,
            "time": self.time,
            "time_step": self.time_step,
            "weights": self.weights,
            "weight_kind": self.weight_kind,
            "vcov": self._covariance(has_lags=has_lags),
            "cluster": clusters(self.cluster),
            "singletons": self.singletons,
            "connected": self.connected,
            "threads": self.threads,
        }

    def has_lags(self, formula: str) -> bool:
        """Whether the formula or these options call lag(), lead() or diff()."""
        from fwl.formula.lag_call import mentions_lags

        return any(mentions_lags(text or "") for text in (formula, self.controls, self.where, self.weights))

    def _covariance(self, *, has_lags: bool) -> Vcov:
        import fwl

        # With lags, --time and --unit have an effect whatever the covariance.
        time, unit = (None, None) if has_lags else (self.time, self.unit)
        if conley := self.places.covariance(self.vcov, time=self.time, unit=self.unit, lags=self.lags):
            return conley
        kind = (self.vcov or "").lower().replace("-", "").replace("_", "")
        if kind not in ("nw", "neweywest", "dk", "driscollkraay"):
            refuse_without(f"--vcov {self.over_time} or conley, or lag() in the formula", time=time, unit=unit)
            refuse_without(f"--vcov {self.over_time} or conley", lags=self.lags)
            return self.vcov
        if self.time is None:
            raise FwlError(f"--vcov {self.vcov} needs the order of the rows. Name the time column with --time.")
        if kind in ("nw", "neweywest"):
            return fwl.NeweyWest(self.time, unit=self.unit, lags=self.lags)
        refuse_without("--vcov conley" + " or nw" * ("nw" in self.over_time), unit=unit)
        return fwl.DriscollKraay(self.time, lags=self.lags)


def clusters(given: list[str] | None) -> str | list[str] | None:
    """`--cluster`, given once or several times, as the library takes it."""
    if not given:
        return None
    return given[0] if len(given) == 1 else given


def refuse_without(needed: str, **options: object) -> None:
    """Refuse any of `options` that was given, as it would be ignored without `needed`."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise FwlError(f"--{name.replace('_', '-')} has no effect without {needed}.")

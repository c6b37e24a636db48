"""What the analyses of a fit return: their figures, with tables, summaries and plots."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from fwl.analysis.binned.outcome import BinnedOutcome
from fwl.analysis.nested import NestedF
from fwl.analysis.omitted import Omission
from fwl.analysis.partial import PartialRegression
from fwl.analysis.routes import Routes
from fwl.analysis.sensitivity import Confounding
from fwl.api.coefficients import Summarised
from fwl.checks import flag
from fwl.errors import FwlError
from fwl.inference.hypotheses.test import Test
from fwl.present import sections as words
from fwl.present.formats import records_of
from fwl.present.plots import bias as bias_plots
from fwl.present.plots import scatter
from fwl.present.plots.binned import draw_binned
from fwl.present.plots.canvas import axes_or_new, figure_of, new_figure
from fwl.present.sections import Section
from fwl.present.summary import Summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12


def indexed_frame(columns: dict[str, list[Any]]) -> pd.DataFrame:
    """Columns as a frame whose index is the first of them."""
    import pandas as pd

    return pd.DataFrame(columns).set_index(next(iter(columns)))


class Analysis(Summarised):
    """A result whose summary is a list of tables with sentences beneath."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The summary's tables, each with a `title`, `columns` and `notes`."""

    def summary(self) -> Summary:
        """The figures and what they mean, as text to print."""
        return words.summary_of(self.sections())


class Partial(Analysis, PartialRegression):
    """The outcome and some terms net of the rest of the model. Get one from `Fit.partial`."""

    def sections(self) -> list[Section]:
        return words.partial_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per term: `slope, std_error, surviving, vif, vif_within`."""
        return indexed_frame(self.columns_of_table())

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""
        return {"terms": records_of(self.columns_of_table()), "partial_r2": self.partial_r2}

    def plot(
        self,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        mark: int = 3,
        label: str | None = None,
        bins: int | None = None,
    ) -> Figure:
        """The added-variable plot; for a block, one for each term.

        Args:
            ax: Axes to draw on, for a single term.
            level: Coverage of the slope's interval.
            mark: How many of the rows that move the slope most to mark.
            label: A column, or several as in `"firm + year"`, that names the rows. By default the index or position.
            bins: Show the means of this many bins, which `bins()` gives as data. By default 40, above 2,000 rows.
        """
        count = len(self.terms)
        if count > (_MOST_PANELS if ax is None else 1):
            room = f"{_MOST_PANELS} fit in one figure" if ax is None else "ax= holds one"
            raise FwlError(f"This block has {count} terms to plot, and {room}. Call partial() on fewer.")
        if count == 1:
            axes = [axes_or_new(ax)]
        else:
            across = min(count, 2 if count == 4 else 3)
            down = -(-count // across)
            figure = new_figure(5.2 * across, 4.0 * down)
            axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
        for one, term in zip(axes, self.terms, strict=True):
            scatter.draw_partial(one, self, term, level, mark, label, bins)
        return figure_of(axes[0])


class Binscatter(Analysis, BinnedOutcome):
    """The outcome by bins of one variable, net of the rest of the model. Get one from `Fit.binscatter`."""

    def sections(self) -> list[Section]:
        return words.binned_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per bin: `x_min, x_max, x_mean, nobs, estimate, corrected, std_error, df, conf_low, conf_high, fitted`.

        `estimate` is the dot. `corrected` allows for a slope in each bin, and the error and the interval are its own.
        `fitted` is the mean of the fit's curve in the bin.
        """
        return indexed_frame(self.columns_of_table())

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""
        about = {"term": self.term, "outcome": self.outcome, "level": self.level, "vcov": self.covariance_label}
        figures = {"cuts": self.cuts.tolist(), "bins": records_of(self.columns_of_table())}
        return about | figures | {"notes": list(self.notes)}

    def plot(self, ax: Axes | None = None, *, intervals: bool = True, line: bool = True) -> Figure:
        """The dots, with their `intervals` and the fit's own `line` or curve."""
        intervals, line = flag(intervals, "intervals"), flag(line, "line")
        ax = axes_or_new(ax)
        draw_binned(ax, self, intervals=intervals, line=line)
        return figure_of(ax)


class Explanation(Analysis, Routes):
    """The right and wrong routes to one coefficient. Get one from `Fit.explain`."""

    def sections(self) -> list[Section]:
        with self.regression.design.sample.checked():
            return words.route_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per route: `slope, std_error, df, same_slope, same_residuals, intercept`."""
        return indexed_frame(self.columns_of_table())

    def robust_table(self) -> pd.DataFrame:
        """HC0 to HC3 of the `full` and of the `residualised` regression. HC2 and HC3 are NaN on streamed data."""
        return indexed_frame(self.robust_errors(("hc0", "hc1", "hc2", "hc3")))

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""
        (figures,) = records_of(self.partial.columns_of_table())
        tables = {"routes": self.columns_of_table(), "robust": self.sections()[1].columns}
        return figures | {"partial_r2": self.partial.partial_r2} | {n: records_of(t) for n, t in tables.items()}

    def plot(self, *, label: str | None = None, figure: Figure | None = None) -> Figure:
        """The one-sided and the two-sided picture, side by side, in a new `figure` or an empty one of yours.

        `label` names the rows, as in `Partial.plot`.
        """
        figure = new_figure(10.0, 4.2) if figure is None else figure
        left = figure.add_subplot(1, 2, 1)
        right = figure.add_subplot(1, 2, 2)
        scatter.draw_one_sided(left, self, label)
        scatter.draw_two_sided(right, self, label)
        limits = [*left.get_ylim(), *right.get_ylim()]
        # The same scales on both sides, so that a flatter line looks flatter.
        half = max(ax.get_xlim()[1] - ax.get_xlim()[0] for ax in (left, right)) / 2
        for ax in (left, right):
            middle = sum(ax.get_xlim()) / 2
            ax.set(xlim=(middle - half, middle + half), ylim=(min(limits), max(limits)))
        return figure


class NestedTest(Analysis, NestedF):
    """The test of nested models, a `Test`. Get one from `Fit.f_test` or `compare`.

    It follows the fit's covariance: `classical` under iid errors, and otherwise `robust`, the Wald test. Where there is
    no such test, `robust` is None, the figures are NaN, `rejects()` is None and `notes` say why.
    """

    @classmethod
    def of(cls, test: NestedF) -> NestedTest:
        """The public face of a test."""
        return cls(**{field.name: getattr(test, field.name) for field in fields(test)})

    def sections(self) -> list[Section]:
        return words.nested_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per term of both models: `short, long, shift, variance_inflation`."""
        return indexed_frame(self.costs)

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""

        def figures(test: Test) -> dict[str, Any]:
            plain = {name: getattr(test, name) for name in ("method", "statistic", "df_num", "df_den")}
            decision = {"critical_value": test.critical_value(self.alpha), "rejects": test.rejects(self.alpha)}
            return plain | {"p_value": test.pvalue} | decision

        own = {name: getattr(self, name) for name in ("null", "alpha", "rss_small", "rss_big")}
        both = {"classical": figures(self.classical), "robust": self.robust and figures(self.robust)}
        return figures(self) | own | both | {"costs": records_of(self.costs), "notes": list(self.notes)}


class OmittedBias(Analysis, Omission):
    """The `short` and `long` coefficients and the `bias` between them. Get one from `Fit.omitted_bias`."""

    @property
    def std_error(self) -> float:
        """The standard error of `bias`."""
        return float(self.uncertainty.errors[-1])

    def sections(self) -> list[Section]:
        return words.omission_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per omitted group: `share, std_error, fraction` of the bias, and the `df` of its error.

        For a single column, `share` is the product of `slope_on_term` and `coefficient`.
        """
        return indexed_frame(self.columns_of_table())

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""
        figures = {name: getattr(self, name) for name in ("term", "short", "long", "bias", "std_error", "notes")}
        return figures | {"shares": records_of(self.columns_of_table())}

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Figure:
        """A waterfall from the long coefficient to the short one, with a step for each share."""
        ax = axes_or_new(ax, height=bias_plots.waterfall_height(self))
        bias_plots.draw_waterfall(ax, self, level)
        return figure_of(ax)


class Sensitivity(Analysis, Confounding):
    """How strong an unobserved confounder would have to be. Get one from `Fit.sensitivity`."""

    def sections(self) -> list[Section]:
        return words.confounding_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per benchmark and multiple: `r2_term, r2_outcome, estimate, std_error, conf_low, conf_high`."""
        return indexed_frame(self.columns_of_table())

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data."""
        (figures,) = records_of(self.sections()[0].columns)
        return {"term": self.term} | figures | {"bounds": records_of(self.columns_of_table()), "notes": self.notes}

    def plot(self, ax: Axes | None = None, *, of: str = "estimate") -> Figure:
        """Contours of the adjusted `"estimate"` or `"t"` statistic, with the benchmarks marked."""
        ax = axes_or_new(ax, height=4.8)
        bias_plots.draw_contours(ax, self, of)
        return figure_of(ax)

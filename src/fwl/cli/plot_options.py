"""The options of a plot of coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from fwl.cli.options import refuse_without, text_option
from fwl.cli.parameters import Option
from fwl.cli.pictures import check_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fwl.api.coefficients import Results


@dataclass(frozen=True)
class PlotOptions:
    """What `fwl.coefplot` takes."""

    plot: Annotated[
        str | None,
        text_option("FILE", "Draw the coefficients, or an i() term's path, to .png, .svg or .pdf.", "--plot"),
    ] = None
    plot_terms: Annotated[
        str | None, text_option("TERMS", "What to draw. Default: the first i() term, or else all.", "--plot-terms")
    ] = None
    simultaneous: Annotated[
        bool, Option("--simultaneous", help="Add a band that holds all of a model's plotted terms at once.")
    ] = False

    def check(self, *, force: bool) -> None:
        """Refuse before the fit what would fail after it."""
        if self.plot is None:
            refuse_without("--plot", plot_terms=self.plot_terms, simultaneous=self.simultaneous)
        check_plot(self.plot, force=force)

    def draw(self, fits: Results, *, labels: Mapping[str, str], level: float, seed: int | None) -> Figure | None:
        """The figure, if one was asked for."""
        if self.plot is None:
            return None
        from fwl.api.coefplot import coefplot, coefplot_size
        from fwl.present.plots.canvas import new_figure

        ax = new_figure(*coefplot_size(fits, self.plot_terms), managed=False).add_subplot()
        return coefplot(
            fits, self.plot_terms, ax, labels=labels, level=level, simultaneous=self.simultaneous, seed=seed or 0
        )

    def write(self, figure: Figure | None, *, force: bool) -> None:
        """Write the figure that `draw` gave."""
        if figure is not None and self.plot is not None:
            from fwl.present.plots.canvas import save_picture

            save_picture(figure, self.plot, force)

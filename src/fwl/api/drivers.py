"""What the analyses of who drives a coefficient return."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fwl.analysis.cases import label_index
from fwl.analysis.effective_sample import group_shares, sample_means
from fwl.analysis.influence import LeaveOneOut
from fwl.analysis.names import Names
from fwl.analysis.overturn import GOALS, MOST_SHARE, Overturning, Removal
from fwl.analysis.treated_cells import TreatedWeights
from fwl.api.analyses import Analysis, indexed_frame
from fwl.checks import one_of, whole_number
from fwl.errors import FwlError
from fwl.present import drivers as words
from fwl.present.formats import plain_label, records_of
from fwl.present.plots import drivers as plots
from fwl.present.plots.canvas import axes_or_new, figure_of
from fwl.present.sections import Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ImpliedWeights(Analysis, TreatedWeights):
    """Whose effects a coefficient averages. Get one from `Fit.implied_weights`."""

    def sections(self) -> list[Section]:
        with self.sample.checked():
            return words.weights_sections(self)

    def table(self, by: Names | None = None, *, bins: int | None = None) -> pd.DataFrame:
        """A row per group: `nobs`, its `nominal` and `effective` shares, their `ratio`, and its `weight` on effects.

        For a binary term, `negative` is the sum of its rows' negative weights. Without `by`, the table has the most of
        the effective sample that some shares of the nominal one hold.

        Args:
            by: Any column of the data, or several as in `"region + year"`. Rows that lack a value make a group.
            bins: Pool a numeric column into this many bins. By default 10, for over 50 values that are not all whole.
        """
        import pandas as pd

        with self.sample.checked():
            if by is None:
                _refuse_bins(bins)
                return indexed_frame(words.concentration_columns(self))
            shares = group_shares(self, by, bins)
        return pd.DataFrame(shares.figures, label_index(list(shares.labels), list(shares.labels.values())))

    def means(self, columns: Names) -> pd.DataFrame:
        """The means of numeric columns in the `nominal` and in the `effective` sample, over the rows that have each."""
        return indexed_frame(sample_means(self, columns))

    def to_dict(self) -> dict[str, Any]:
        """The summary's figures as plain Python data."""
        with self.sample.checked():
            panel, negative, concentration = self.panel, self.negative, words.concentration_columns(self)
        return {
            "term": self.term,
            "estimate": self.estimate,
            "concentration": records_of(concentration),
            "unit": panel and panel.units.name,
            "time": panel and panel.times.name,
            "negative": negative and asdict(negative),
        }

    def plot(self, ax: Axes | None = None, *, by: Names | None = None, bins: int | None = None) -> Figure:
        """The nominal and the effective shares by a column, as in `table`.

        Without `by`: for a binary term in a panel, the weight of each treated cell by unit and time; and otherwise the
        effective share against the nominal one.
        """
        if isinstance(ax, str | list):
            raise FwlError(f"The first argument of plot is the axes to draw on. Write by={ax!r}.")
        with self.sample.checked():
            if by is not None:
                shares = group_shares(self, by, bins)
                ax = axes_or_new(ax, height=plots.shares_height(shares))
                plots.draw_shares(ax, self.term, shares)
            else:
                _refuse_bins(bins)
                ax = axes_or_new(ax, height=plots.WEIGHTS_HEIGHT)
                plots.draw_weights(ax, self)
        return figure_of(ax)


def _refuse_bins(bins: int | None) -> None:
    if bins is not None:
        raise FwlError("bins= pools the values of a column. Name it with by=.")


class Influence(Analysis, LeaveOneOut):
    """A coefficient without each row or each group. Get one from `Fit.influence`."""

    def sections(self) -> list[Section]:
        return words.influence_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per row or group: `nobs, partial_leverage, estimate_without, change, change_over_se, identified`.

        `change` is `estimate_without` less the fit's coefficient, and NaN where the term is not `identified`.
        """
        import pandas as pd

        order = self.cases.in_order
        return pd.DataFrame(self.figures(order), self.cases.index(order), copy=False)

    def to_dict(self, most: int = 1000) -> dict[str, Any]:
        """The figures as plain Python data. `cases` holds up to `most` rows or groups, those first that matter most."""
        strongest = self.strongest(whole_number(most, "most", least=0))
        figures = {name: values.tolist() for name, values in self.figures(strongest).items()}
        about = {"term": self.term, "estimate": self.estimate, "std_error": self.std_error, "by": self.cases.name}
        cases = records_of({"without": plain_label(self.cases.labels(strongest))} | figures)
        return about | {"count": self.cases.count, "cases": cases}

    def plot(self, ax: Axes | None = None, *, level: float = 0.95, mark: int = 5) -> Figure:
        """The coefficient without each, over the fit's interval at `level`.

        Up to 20 get a line each. More are drawn against their partial leverage, and the `mark` strongest are named.
        """
        mark = whole_number(mark, "mark", least=0)
        ax = axes_or_new(ax, height=plots.influence_height(self))
        plots.draw_influence(ax, self, level, mark)
        return figure_of(ax)

    def overturn(self, goal: str | None = None, *, alpha: float = 0.05, most: float = MOST_SHARE) -> Overturn:
        """Search for a small set of these rows or groups whose removal changes the sign, and one for the significance.

        Each answer is a refit under the fit's kind of covariance. A smaller set may exist.

        Args:
            goal: `"sign"` or `"significance"`, to search for one only.
            alpha: The size of the test. A significant coefficient is to lose that verdict, and any other to gain it.
            most: The most to remove: a count, or a share below one.
        """
        with self.regression.design.sample.checked():
            return Overturn(self, goal, alpha, most)


class Overturn(Analysis, Overturning):
    """Sets of rows or groups that overturn a coefficient. Get one from `Influence.overturn`."""

    def sections(self) -> list[Section]:
        return words.overturn_sections(self)

    def table(self) -> pd.DataFrame:
        """A row per goal: `found`, the number `removed`, their `share`, and the refit's figures.

        Those are `estimate, std_error, p_value, nobs`. Where nothing was found, they are of the nearest attempt.
        """
        return indexed_frame(words.overturn_columns(self))

    def removed(self, goal: str | None = None) -> list[Any] | None:
        """The labels of the set for `"sign"` or `"significance"`, in the order chosen; None if none was found."""
        removal = self._removal(goal)
        return self.cases.labels(removal.cases) if removal.found else None

    def kept(self, goal: str | None = None) -> Any:
        """For each input row, whether the fit uses it and it is outside that set: `where=` for the same refit."""
        removal = self._removal(goal)
        if not removal.found:
            raise FwlError("No such set was found, so no row is left out. To search further, raise most=.")
        partition = self.cases.partition
        return partition.values.table.series(partition.spread(self.cases.outside(removal.cases), False), "kept")

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python data, with the labels of each set in `without`."""
        columns = words.overturn_columns(self) | {"without": plain_label(list(map(self.removed, self.removals)))}
        about = {"term": self.term, "by": self.cases.name, "alpha": self.alpha, "most": self.most}
        return about | {"estimate": self.whole.estimate, "p_value": self.whole.pvalue, "goals": records_of(columns)}

    def _removal(self, goal: str | None) -> Removal:
        if goal is None and len(self.removals) == 1:
            (goal,) = self.removals
        goal = one_of(goal, "goal", GOALS)
        if goal not in self.removals:
            raise FwlError(f"This search was not for the {goal}. Call overturn('{goal}').")
        return self.removals[goal]

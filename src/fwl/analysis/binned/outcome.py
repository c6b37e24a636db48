"""The outcome by bins of one variable, estimated jointly with the rest of a model (Cattaneo et al., 2024).

The dots come from a step in each bin. Controls pick up whatever slope the steps leave within the bins, a bias that
does not shrink with the sample. So the intervals come from a second regression with a slope in each bin too.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from fwl.analysis.binned.columns import Binning, BinSums, Moderated, sums_by_bin
from fwl.analysis.binned.cuts import Bins, cuts_of
from fwl.analysis.binned.heights import Anchor, free_directions, heaviest_linked, height_covariance, is_identified
from fwl.analysis.binned.terms import CurveColumn, binned_variable, split_regressors
from fwl.analysis.names import require_least_squares
from fwl.columns.column import Column, Product
from fwl.errors import NotEstimable, listing, warn
from fwl.estimation.roles import design_with_roles
from fwl.estimation.solve import Estimate, solve
from fwl.formula.variable import Variable
from fwl.inference.distributions import check_share, t_critical
from fwl.models.regress import Regression
from fwl.sample.sample import Sample


class BinnedOutcome:
    """The figures of a binned scatter plot, with a value for each bin. It holds no rows."""

    def __init__(self, regression: Regression, term: str, bins: Bins, level: float) -> None:
        require_least_squares(regression, "A binned scatter plot")
        self.level = check_share("level", level)
        variable = binned_variable(regression, term)
        held, curve = split_regressors(regression, variable)
        model = _BinnedModel(regression, variable, bins, held, curve)
        self.term, self.outcome = variable.name, model.outcome.name
        self.cuts = model.binning.cuts
        self.fewer_than_asked = isinstance(bins, Integral) and model.binning.size < int(bins)
        self.adjusted = bool(held or regression.design.effects or model.moderated)
        self.curve_terms = list(dict.fromkeys(one.whole.term.name for one in curve if one.whole.term))
        self.moderated = bool(model.moderated)
        self.notes = [] if model.linked.all() else [model.unlinked_note()]
        corrected, errors, df, self.covariance_label = model.corrected_heights(self.notes)
        margins = t_critical(self.level, df) * errors
        self._columns = {
            "bin": np.arange(1, model.binning.size + 1),
            "x_min": model.sums.least,
            "x_max": model.sums.greatest,
            "x_mean": model.x_means,
            "nobs": model.sums.nobs,
            "estimate": model.heights(model.steps),
            "corrected": corrected,
            "std_error": errors,
            "df": df,
            "conf_low": corrected - margins,
            "conf_high": corrected + margins,
            "fitted": model.fitted(),
        }
        for note in self.notes:
            warn(note)

    def values(self, name: str) -> np.ndarray:
        """One column of the table."""
        return self._columns[name].copy()

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per bin, as plain lists."""
        return {name: values.tolist() for name, values in self._columns.items()}

    @property
    def biased(self) -> bool:
        """Whether the correction moves some dot by more than a standard error, and by more than rounding."""
        estimates, corrected, errors = (self._columns[name] for name in ("estimate", "corrected", "std_error"))
        return bool((np.abs(estimates - corrected) > errors + 1e-9 * np.nanmax(np.abs(estimates))).any())


class _BinnedModel:
    """One design with the bins' dummies and slopes, and the two regressions on it."""

    def __init__(
        self, regression: Regression, variable: Variable, bins: Bins, held: list[Column], curve: list[CurveColumn]
    ) -> None:
        self.regression, self.curve = regression, curve
        sample, effects = regression.design.sample, regression.design.effects
        self.outcome = regression.design.columns[regression.roles.outcome]
        x = next((one.whole for one in curve if one.whole.name == variable.name), None)
        x = x or Product(variable.name, numbers=((variable, ""),))
        factors = [column for one in curve for column in (one.whole, one.function, one.moderator) if column]
        self.binning, self.sums = _filled_bins(sample, variable, bins, [x, self.outcome, *factors])
        self.x_means = np.clip(self.sums.means[x], self.sums.least, self.sums.greatest)
        self.moderated = {
            one: Moderated(one.whole.name, one.function, one.moderator, self._moderator_mean(one))
            for one in curve
            if one.moderator
        }
        varying = np.flatnonzero(self.sums.least < self.sums.greatest).tolist()
        design, roles = design_with_roles(
            sample,
            effects,
            intercept=True,
            controls=[*held, *self.moderated.values()],
            focal=[
                *(self.binning.dummy(code) for code in range(1, self.binning.size)),
                *(self.binning.slope(code, self.x_means) for code in varying),
            ],
            outcome=self.outcome,
        )
        self._dummies, slopes = roles.focal[: self.binning.size - 1], roles.focal[self.binning.size - 1 :]
        self._interactions = roles.controls[len(held) :]
        reported, without_slopes = self._interactions + self._dummies, roles.constant + roles.controls + self._dummies
        self.steps = solve(design, roles.outcome, without_slopes, reported)
        self.sloped = solve(design, roles.outcome, without_slopes + slopes, reported)
        if self.sloped.df_resid <= 0:
            raise NotEstimable(
                f"{sample.nobs:,} observations are too few for {self.binning.size} bins and the rest of the model. "
                "Use fewer bins."
            )
        moves = np.pad(free_directions(self.steps)[self._dummies], ((1, 0), (0, 0)))  # the first bin is the base
        self.linked = heaviest_linked(moves, self.sums.weights)
        if not self.linked.any() or not is_identified(self.steps, self._contrasts()):
            raise NotEstimable(f"No two bins of '{variable.name}' can be compared: {self._cause()}.")

    def _mean(self, column: Column) -> float:
        """A column's weighted mean over the linked bins."""
        return float(np.average(self.sums.means[column][self.linked], weights=self.sums.weights[self.linked]))

    def _moderator_mean(self, one: CurveColumn) -> float:
        return float(np.average(self.sums.means[one.moderator], weights=self.sums.weights)) if one.moderator else 1.0

    def _contrasts(self) -> np.ndarray:
        """For each linked bin, the design's columns there and at the controls' means, less the columns' means."""
        shares = self.sums.weights * self.linked / self.sums.weights[self.linked].sum()
        contrasts = np.zeros((self.binning.size, len(self.steps.residual)))
        contrasts[:, self._dummies] = (np.eye(self.binning.size) - shares)[:, 1:]
        for position, (one, column) in zip(self._interactions, self.moderated.items(), strict=True):
            contrasts[:, position] = column.mean * self._mean(one.function) - self._mean(one.whole)
        return contrasts[self.linked]

    def _by_bin(self, values: np.ndarray | float) -> np.ndarray:
        """Values of the linked bins, with NaN for the others."""
        whole = np.full(self.binning.size, np.nan)
        whole[self.linked] = values
        return whole

    def heights(self, estimate: Estimate) -> np.ndarray:
        """Each bin's outcome at the controls' means, by one of the two regressions."""
        return self._by_bin(self._mean(self.outcome) + self._contrasts()[:, estimate.reported] @ estimate.coefficients)

    def corrected_heights(self, notes: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
        """The heights with a slope in each bin, their errors and degrees of freedom, and the covariance's label.

        It adds to `notes` why any is missing.
        """
        contrasts = self._contrasts()
        if not is_identified(self.sloped, contrasts):
            notes.append(f"There are no intervals: with a slope in each bin, {self._cause(self.sloped)}.")
            return self._by_bin(np.nan), self._by_bin(np.nan), self._by_bin(np.nan), self.regression.covariance.label
        anchor = Anchor(self.binning.dummy(self.linked), weight=float(self.sums.weights[self.linked].sum()))
        combined = self.sloped.combined(contrasts[:, self.sloped.reported])
        covariance = height_covariance(combined, anchor, self.regression.estimator)
        errors, df = self._by_bin(np.sqrt(covariance.matrix.diagonal())), self._by_bin(covariance.each_df)
        lost = self.linked & np.isnan(errors + df)
        if lost.any():
            notes.append(f"No interval for {_named(lost)}: too few rows or clusters show how much it varies by chance.")
        return self.heights(self.sloped), errors, df, covariance.label

    def fitted(self) -> np.ndarray:
        """The mean in each bin of the fit's own curve, at the same values of the controls as the heights."""
        fitted = np.full(self.binning.size, self._mean(self.outcome))
        for one in self.curve:
            coefficient = -self.regression.estimate.residual[one.position]
            fitted += coefficient * (self.sums.means[one.function] * self._moderator_mean(one) - self._mean(one.whole))
        return fitted

    def unlinked_note(self) -> str:
        """Which bins have no height, and why."""
        return (
            f"No estimate for {_named(~self.linked)} of '{self.binning.variable.name}': {self._cause()}. "
            "The controls' means are those of the other bins."
        )

    def _cause(self, estimate: Estimate | None = None) -> str:
        """What spans some of the bins, and the way out."""
        estimate = estimate or self.steps
        first_bin, columns = self._dummies[0], estimate.design.columns
        parts = {part for column, parts in estimate.dependent.items() if column >= first_bin for part in parts}
        names = [
            columns[part].name for part in sorted(parts) if part < first_bin and part not in estimate.design.constant
        ]
        if names:
            return f"the bins are collinear with {listing(names)}. Leave that out, or use fewer bins"
        if estimate.design.effects:
            return "no level of the absorbed effects links them to the other bins. Fewer bins may be linked"
        return "an interaction is collinear with the other terms"


def _filled_bins(sample: Sample, variable: Variable, bins: Bins, columns: list[Column]) -> tuple[Binning, BinSums]:
    """The bins that hold any row, and the means of some columns in them."""
    binning = Binning.of(sample, variable, cuts_of(sample, variable, bins))
    sums = sums_by_bin(sample, binning, columns)
    filled = np.flatnonzero(sums.nobs)
    if len(filled) < 2:
        raise NotEstimable(
            f"All rows fall into one bin: '{variable.name}' runs from {sums.least.min():g} to {sums.greatest.max():g}. "
            "Give edges inside that range in bins."
        )
    if len(filled) == binning.size:
        return binning, sums
    binning = Binning.of(sample, variable, binning.cuts[filled[:-1]])
    return binning, sums_by_bin(sample, binning, columns)


def _named(mask: np.ndarray) -> str:
    numbers = (np.flatnonzero(mask) + 1).tolist()
    shown = ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10} more" if numbers[10:] else "")
    return f"bin{'s' * (len(numbers) > 1)} {shown}"

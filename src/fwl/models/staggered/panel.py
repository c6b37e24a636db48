"""The rows of a staggered study, each with its unit, period and cohort."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.models.staggered.adoption import Adoption
from fwl.models.staggered.study import Study
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class StaggeredPanel:
    """A sample and when its units adopt. Arrays have an entry for each sample row unless they say otherwise."""

    study: Study
    sample: Sample
    adoption: Adoption

    def keeping(self, rows: np.ndarray, reason: str) -> StaggeredPanel:
        """The panel of some of these rows. The others are counted under `reason`."""
        if rows.all():
            return self
        return StaggeredPanel(self.study, self.sample.where(lambda _: rows, (), reason=reason), self.adoption)

    def in_sample(self, values: np.ndarray) -> np.ndarray:
        """Values of all the data's rows, in the sample rows."""
        rows = self.sample.partition().rows
        return values if rows is None else values.take(rows)

    @cached_property
    def units(self) -> np.ndarray:
        """The unit, as `adoption` numbers them."""
        return self.in_sample(self.adoption.units).astype(np.intp)

    @cached_property
    def periods(self) -> np.ndarray:
        """The period."""
        return self.in_sample(self.adoption.periods).astype(np.intp)

    @cached_property
    def starts(self) -> np.ndarray:
        """The period in which the unit adopts."""
        return self.adoption.starts.astype(np.intp).take(self.units)

    @cached_property
    def treated(self) -> np.ndarray:
        """Whether the unit has adopted."""
        return self.periods >= self.starts

    @cached_property
    def is_dated(self) -> np.ndarray:
        """Whether the unit's cohort is known, or makes no difference because it adopts after these rows' periods."""
        return self.adoption.is_dated.take(self.units) | (self.starts > self.periods.max())

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight; ones if there is none."""
        weights = self.sample.partition().weights
        return np.ones(self.sample.size) if weights is None else weights

    @cached_property
    def has_repeats(self) -> bool:
        """Whether some unit has several rows in one period."""
        from fwl.sample.cells import one_row_each

        return not one_row_each(self.sample, self.sample.levels([self.study.unit, (self.study.time,)]))

    def units_with(self, rows: np.ndarray) -> np.ndarray:
        """For each of `adoption`'s units, whether it has any of some rows."""
        found = np.zeros(len(self.adoption.starts), bool)
        found[self.units[rows]] = True
        return found

    def periods_with(self, rows: np.ndarray) -> np.ndarray:
        """For each period, and last for "never", whether it has any of some rows."""
        found = np.zeros(self.adoption.never + 1, bool)
        found[self.periods[rows]] = True
        return found

    @cached_property
    def in_treated_cohort(self) -> np.ndarray:
        """Whether some unit of the cohort is treated in these rows."""
        cohorts = np.zeros(self.adoption.never + 1, bool)
        cohorts[self.starts[self.treated]] = True
        return cohorts.take(self.starts)

    @cached_property
    def is_base(self) -> np.ndarray:
        """Whether the row is in its cohort's last period before adoption, among those in which the cohort has rows."""
        before = self.in_treated_cohort & ~self.treated
        last = np.full(self.adoption.never + 1, -1, np.intp)
        np.maximum.at(last, self.starts[before], self.periods[before])
        return self.periods == last.take(self.starts)

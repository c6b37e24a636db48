"""`test` for results whose coefficients are not those of one regression."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fwl.api.coefficients import CoefficientResult
from fwl.errors import NotEstimable, listing
from fwl.inference.hypotheses.restrictions import Restrictions, read_restrictions
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import independent_restrictions

# What tells one level of a category from the others in its name: `C(g)[T.b]`, `sector::banks`.
_LEVEL = re.compile(r"(?<=[\w)])\[.*?\](?=:|$)|::.*")


class TestedResult(CoefficientResult):
    """A result that can test restrictions on several of its terms at once."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald F test of linear restrictions such as `"a = 0, b = 2*c"`, written as for `Fit.test`.

        A name alone means that it is zero, and the name of a category stands for all its levels.
        """
        table = self._table
        matrix, values, null = self._restrictions(restrictions)
        untested = matrix.any(axis=0) & ~(table.errors > 0)
        if untested.any():
            names = listing(np.array(table.terms)[untested], 4)
            raise NotEstimable(f"There is no test of '{null}': no standard error for {names}. Leave that out.")
        kept = independent_restrictions(matrix.T, values, null)
        if len(kept) > 1:
            return self._joint_test(Restrictions(matrix[kept], values[kept], null))
        weights, value = matrix[kept[0]], values[kept[0]]
        spread = self._error_of_sum(weights, null)
        if not spread.error > 0:
            raise NotEstimable(f"There is no test of '{null}': that combination does not vary.")
        distance = weights @ np.nan_to_num(table.estimates) - value
        return Test(float(distance / spread.error) ** 2, 1, spread.df, null, "Wald test")

    @abstractmethod
    def _joint_test(self, restrictions: Restrictions) -> Test:
        """The test of several independent restrictions, on terms that all have standard errors."""

    def _restrictions(self, text: str | Sequence[str]) -> Restrictions:
        table, level_terms = self._table, self._level_terms()
        identified = [table.terms[position] for position in np.flatnonzero(~np.isnan(table.estimates))]
        groups: dict[str, list[str]] = {}
        if not level_terms:
            for term in identified:
                groups.setdefault(_LEVEL.sub("", term), []).append(term)
        groups |= {term: [term] for term in (*table.terms, *self._unidentified)}
        return read_restrictions(
            text, groups, level_terms, identified=identified, position=self._position, size=len(table.terms)
        )
